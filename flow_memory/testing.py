"""A pytest plugin for testing your own flows. Installing the package registers it."""

from collections.abc import Iterator

import pytest

from flow_memory.memory import Memory
from flow_memory.settings import UNDER_FIXTURE


@pytest.fixture
def flow_memory(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Iterator[Memory]:
    """An empty, private memory, which the nodes, `Memory()` and child processes use during the test.

    Code that no flow is running, such as `my_task.fn()`, gets Run, Flow and Deployment scopes that are named "test".
    """
    monkeypatch.setenv(UNDER_FIXTURE, "1")
    monkeypatch.setenv("FLOW_MEMORY_URL", f"sqlite:///{tmp_path_factory.mktemp('flow-memory') / 'memory.db'}")
    monkeypatch.delenv("FLOW_MEMORY_BLOCK", raising=False)
    monkeypatch.delenv("FLOW_MEMORY_COLLECTIONS_URL", raising=False)  # they are then beside the store
    with Memory() as memory:
        yield memory
