"""Lists threads, and reads one a page at a time, whatever its items are."""

from typing import Any, NamedTuple

from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound, follow, list_namespaces
from flow_memory.threads.log import KIND, Log


class Extent(NamedTuple):
    length: int
    ms_left: int | None


def list_threads(memory: Bound, storage_key: str | None = None) -> list[tuple[str, str]]:
    """The storage key and id of each thread, sorted."""
    start = [] if storage_key is None else [arguments.name(memory._settings, storage_key, "storage_key")]
    return [(each.names[0], each.names[1]) for each in follow(memory._backend, list_namespaces(memory, KIND, *start))]


class ThreadBrowser:
    def __init__(self, memory: Bound, storage_key: str, thread_id: str) -> None:
        self._backend = memory._backend
        self._log = Log(memory._settings, storage_key, thread_id, None, None)
        self.names = (storage_key, thread_id)

    def extent(self) -> Extent | None:
        """None if there is no such thread."""
        stat = follow(self._backend, self._log.stat())
        return Extent(stat[1], None if stat[2] < 0 else stat[2]) if stat else None

    def items(self, first: int = 0, last: int = -1) -> list[Any]:
        return follow(self._backend, self._log.between(first, last))
