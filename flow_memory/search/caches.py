"""Keeps this process's search indexes of facts, threads and LangGraph's items, within one limit on their memory."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Protocol, TypeVar, cast

Key = tuple[Hashable, Hashable]
"""A group of caches that are dropped together, and a name within it."""


class Cache(Protocol):
    lock: threading.Lock

    def size(self) -> int:
        """Estimate the bytes of memory that this cache takes."""


_C = TypeVar("_C", bound=Cache)


class Caches:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[Key, Cache] = OrderedDict()  # the least recently used first
        self._sizes: dict[Cache, int] = {}
        self._total = 0

    def __contains__(self, key: Key) -> bool:
        return key in self._kept

    def of(self, key: Key, make: Callable[[], _C]) -> _C:
        """Return the key's cache, or a new one."""
        with self._lock:
            if key not in self._kept:
                self._kept[key] = made = make()
                self._sizes[made] = 0
            self._kept.move_to_end(key)
            return cast(_C, self._kept[key])

    @contextmanager
    def locked(self, used: Sequence[Cache], limit: int) -> Iterator[None]:
        """Lock these caches in order. Afterwards, evict the least recently used others while all are over the limit."""
        with ExitStack() as locks:
            for cache in used:
                locks.enter_context(cache.lock)
            locks.callback(self._evict, used, limit)
            yield

    def _evict(self, used: Sequence[Cache], limit: int) -> None:
        sizes = {cache: cache.size() for cache in used}
        with self._lock:
            for cache, size in sizes.items():
                if cache in self._sizes:  # it may have been dropped while it was in use
                    self._total += size - self._sizes[cache]
                    self._sizes[cache] = size
            while self._total > limit and self._kept[key := next(iter(self._kept))] not in used:
                self._remove(key)

    def drop(self, *groups: Hashable) -> None:
        """Remove these groups, so that what was erased leaves this process's memory at once."""
        with self._lock:
            for key in [key for key in self._kept if key[0] in groups]:
                self._remove(key)

    def _remove(self, key: Key) -> None:
        self._total -= self._sizes.pop(self._kept.pop(key))


caches = Caches()
if hasattr(os, "register_at_fork"):  # a child must not inherit a lock that another thread held during the fork
    os.register_at_fork(after_in_child=caches.reset)
