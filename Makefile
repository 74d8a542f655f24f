PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

export PREFECT_SERVER_ANALYTICS_ENABLED := false
export PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY := false
export DO_NOT_TRACK := 1

.PHONY: bench demo test test-all lint format

$(VENV)/.plain: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.plain

demo: $(VENV)/.plain
	@sh examples_flows/demo.sh $(BIN)/python

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup -m 'not slow'

# Many of the slow tests wait for a lease or a schedule, so three workers pay even on two cores.
test-all: $(VENV)/.dev
	$(BIN)/pytest -q -n 3 --dist worksteal

# The layers and the examples are checked on the package as it installs, with nodes/ inside it.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && trap 'rm -rf $$tree' EXIT \
		&& cp -R flow_memory examples_flows $$tree && cp -R nodes $$tree/flow_memory && cd $$tree \
		&& $(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache . \
		&& $(BIN)/lint-imports $(CURDIR)/pyproject.toml --no-cache

bench: $(VENV)/.dev
	for each in store patterns postgres limits flows sessions saver langgraph_store command; do $(BIN)/python -m benchmarks.$$each || exit; done

format: $(VENV)/.dev
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .
