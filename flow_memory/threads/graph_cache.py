"""What this process last saw of a graph's thread. It saves round trips and work, and is never trusted to be current."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from flow_memory.engine.plans import Bound
from flow_memory.search.caches import caches
from flow_memory.threads.keys import thread_namespace
from flow_memory.threads.pieces import Cut

_MOST_SPACES = 1000  # each call of a subgraph has a new one
# The bytes that a cache takes for each space, and for each piece besides its contents.
_SPACE, _PIECE = 2000, 200


class Known(NamedTuple):
    """A thread's options and latest checkpoint. A write checks them, and reads them again if they are stale."""

    options: dict[str, Any]
    latest: bytes | None


class GraphCache:
    def __init__(self, memory: Bound, storage_key: str, thread_id: str) -> None:
        self.lock, self._limit = threading.Lock(), memory._settings.cache_bytes
        self.namespace = thread_namespace(memory._settings, storage_key, thread_id)
        self.known: dict[str, Known] = {}
        """By LangGraph's `checkpoint_ns`."""
        self.cuts: dict[str | None, Cut] = {}
        """The long values that were last stored. A piece is named for its contents, so it cannot be stale."""
        self._life: str | None = None
        """Another life shows that the thread was deleted, and then its words must not stay here."""

    def size(self) -> int:
        cuts = sum([2 * len(cut.data) + _PIECE * len(cut.contents) for cut in self.cuts.values()])
        return _SPACE * (1 + len(self.known)) + cuts

    def note(self, space: str, known: Known, cuts: Mapping[str | None, Cut] | None = None) -> Known:
        with caches.locked([self], self._limit):
            if len(self.known) > _MOST_SPACES or known.options.get("life") != self._life:
                self.known, self.cuts, self._life = {}, {}, known.options.get("life")
            self.known[space], self.cuts = known, {**self.cuts, **(cuts or {})}
        return known

    def clear(self) -> None:
        with caches.locked([self], self._limit):
            self.known, self.cuts = {}, {}

    def pieces(self) -> dict[str, Any]:
        return {name: piece for cut in self.cuts.values() for name, piece in cut.contents.items()}


def cache_of(memory: Bound, storage_key: str, thread_id: str) -> GraphCache:
    name = memory._backend.location, memory._settings.project, storage_key, thread_id
    cache = caches.of((GraphCache, name), lambda: GraphCache(memory, storage_key, thread_id))
    if not cache.known:
        with caches.locked([cache], memory._settings.cache_bytes):
            pass  # a new cache counts towards the limit even if the call fails before it notes anything
    return cache
