import asyncio
import atexit
import inspect
import os
import re
import shutil
import tempfile
import uuid
from contextlib import ExitStack
from functools import cache, partial

import pytest
from hypothesis import HealthCheck, settings

from flow_memory import AsyncMemory, Memory
from flow_memory.backends.redis import scripts
from tests.servers import PostgresServer, Proxy, RedisServer, fake_redis
from tests.topologies import DEPLOYMENTS

# Before Prefect is imported: the tests see none of the developer's settings, servers or files.
for variable in [name for name in os.environ if name.startswith(("PREFECT_", "FLOW_MEMORY_"))]:
    del os.environ[variable]
HOME = tempfile.mkdtemp(prefix="flow-memory-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
os.environ.update(
    PREFECT_HOME=HOME,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120",
    PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW="ignore",
    # Recorded one at a time, task runs keep the server's database locked while the next flow waits to start.
    PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE="500",
    PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL="1",
    DO_NOT_TRACK="1",
    FLOW_MEMORY_EMBEDDINGS="off",
    FLOW_MEMORY_URL=f"sqlite:///{HOME}/memory.db",
)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Chooses what `make test` leaves out, beside the tests that are marked slow themselves."""
    file = f"{item.path.parent.name}/{item.path.name}"
    needs_prefect = "prefect_server" in getattr(item, "fixturenames", ())
    if (
        ("fakeredis" in item.name and file != "store/test_batch.py")  # it runs Lua slowly
        or (needs_prefect and file != "nodes/test_store.py")
        or (file.startswith("faults/") and file != "faults/test_network.py")
    ):
        item.add_marker(pytest.mark.slow)
    elif needs_prefect:
        item.add_marker(pytest.mark.xdist_group("prefect"))  # so that only one worker starts a server


@pytest.fixture
def quick_renewals(monkeypatch):
    """Leases are renewed often however long they are, so a test can see that without racing a short one."""
    monkeypatch.setattr("flow_memory.engine.leases.LONGEST_INTERVAL", 0.2)
    monkeypatch.setattr("flow_memory.engine.leases.LONGEST_NAMESPACE_INTERVAL", 0.2)


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_url(postgres_server):
    """Gives the URL of a database with pgvector, or of one without."""
    return cache(lambda pgvector=False: postgres_server.database(pgvector=pgvector))


@pytest.fixture(scope="session")
def fake_redis_url():
    with fake_redis() as url:
        yield url


@pytest.fixture(scope="session")
def deployment_url(tmp_path_factory):
    """Gives the URL of one of the DEPLOYMENTS, which starts when it is first asked for."""
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(DEPLOYMENTS[name](tmp_path_factory.mktemp(name))).url)


def url_of(backend, request):
    if backend in DEPLOYMENTS:
        return request.getfixturevalue("deployment_url")(backend)
    if backend == "postgres":
        return request.getfixturevalue("postgres_url")()
    if backend == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path') / 'memory.db'}"
    if backend == "fakeredis":
        request.getfixturevalue("monkeypatch").setattr(scripts, "flags_line", lambda *_: "")
        for cached in (scripts.script_for, scripts.owner_lookup_script):
            cached.cache_clear()
            request.addfinalizer(cached.cache_clear)
        return request.getfixturevalue("fake_redis_url")
    return request.getfixturevalue("redis_server").url


def slow(*backends):
    return [pytest.param(name, marks=pytest.mark.slow) for name in backends]


@pytest.fixture(params=["sqlite", "fakeredis", "redis", *slow("postgres", *DEPLOYMENTS)])
def url(request):
    """Every backend that the contract suite runs on."""
    return url_of(request.param, request)


@pytest.fixture(params=["sqlite", "redis", *slow("postgres")])
def real_url(request):
    """The backends that count as evidence of atomicity."""
    return url_of(request.param, request)


@pytest.fixture
def project(monkeypatch):
    """A project of this test's own."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    monkeypatch.setenv("FLOW_MEMORY_PROJECT", name)
    return name


class Awaited:
    """Gives an async object the look of a blocking one, so that one test covers both."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def _adapt(self, result):
        if inspect.iscoroutine(result):
            return self._runner.run(result)
        return Awaited(result, self._runner) if type(result).__name__.startswith("Async") else result

    def __getattr__(self, name):
        found = getattr(self._target, name)
        return (lambda *args, **kwargs: self._adapt(found(*args, **kwargs))) if callable(found) else found

    def __enter__(self):
        return self._adapt(self._runner.run(self._target.__aenter__()))

    def __exit__(self, *error):
        return self._runner.run(self._target.__aexit__(*error))


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch):
    """Opens the memory at a URL, with settings such as `max_items=3`, which stay set."""
    with asyncio.Runner() as runner:

        def open_(url, **options):
            for name, value in options.items():
                monkeypatch.setenv(f"FLOW_MEMORY_{name.upper()}", str(value))
            return Memory(url) if request.param == "sync" else Awaited(AsyncMemory(url), runner)

        yield open_


@pytest.fixture
def open_memory(connect, url, project):
    """Opens the test's own memory, on each backend."""
    return partial(connect, url)


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def store(memory):
    return memory.scope("group", "ticket-7")


@pytest.fixture
def redis_keys(all_redis_keys):
    """Gives the names of the project's keys in the real Redis, without what only recognises a resend."""
    return lambda: [key for key in all_redis_keys() if not re.search(r"}:(receipt:sender-\w+|receipts)$", key)]


@pytest.fixture
def all_redis_keys(redis_server, project):
    return lambda: sorted(key.decode() for key in redis_server.client.scan_iter(f"*{project}*", count=5000))


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as running:
        yield running


@pytest.fixture(scope="session")
def prefect_server():
    """A temporary Prefect server, and the environment that leads a child process to it."""
    from prefect.settings import get_current_settings
    from prefect.testing.utilities import prefect_test_harness

    with prefect_test_harness(server_startup_timeout=120):
        yield {"PREFECT_API_URL": get_current_settings().api.url}


@pytest.fixture
def flow_store(prefect_server, redis_server, project, monkeypatch):
    """Real flows on a real Redis. Gives the memory that their nodes use."""
    monkeypatch.setenv("FLOW_MEMORY_URL", redis_server.url)
    return Memory()
