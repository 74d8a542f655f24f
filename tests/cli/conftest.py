import json

import pytest

from flow_memory import Memory
from flow_memory.cli.main import main

also_on_postgres = pytest.mark.parametrize(
    "flow_memory", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def flow_memory(flow_memory, request, monkeypatch):
    if getattr(request, "param", None) != "postgres":
        return flow_memory
    monkeypatch.setenv("FLOW_MEMORY_URL", request.getfixturevalue("postgres_url")())
    return Memory(project=request.getfixturevalue("project"))


@pytest.fixture
def cli(capsys, flow_memory):
    def run(*arguments, status=0):
        capsys.readouterr()  # what the test itself has logged
        assert main([str(each) for each in arguments]) == status
        out, err = capsys.readouterr()
        if status:
            assert out == "" and err.startswith("flow-memory: ") and err.count("\n") == 1
            return err
        return json.loads(out) if "--json" in arguments else out

    return run
