"""This process's copy of a partition and its search index, kept current from the partition's list of changes."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from hashlib import sha256

from flow_memory.backends.interface import Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.errors import StoreUnavailable
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.layout import Partition, to_item
from flow_memory.facts.repository import Repository
from flow_memory.facts.vectors import vectors_for
from flow_memory.search.embeddings import Embedder
from flow_memory.search.index import Index

# Estimates of the bytes that a cache takes, for each fact and for each character, from tracemalloc.
_EMPTY, _FACT, _CHARACTER, _INDEXED_FACT, _INDEXED_CHARACTER = 2000, 500, 2, 500, 60
_RECENT_CHANGES = 8
_EMBED_AT_ONCE = 128


class _Reusing:
    """An embedder that has one text's vector already."""

    def __init__(self, embedder: Embedder, text: str, vector: bytes) -> None:
        self.name, self._embedder = embedder.name, embedder
        self._digest, self._vector = sha256(text.encode()).digest(), vector

    def knows(self, text: str) -> bool:
        return sha256(text.encode()).digest() == self._digest

    def embed(self, texts: Sequence[str]) -> list[bytes]:
        return [self._vector] if len(texts) == 1 and self.knows(texts[0]) else self._embedder.embed(texts)


class Cache:
    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.lock = threading.Lock()
        self._embedding = threading.Lock()
        self.items: dict[str, MemoryItem] = {}
        self._last_change: bytes | None = None
        self._index: Index | None = None
        self._model: str | None = None
        self._without_vector: set[str] = set()
        self._characters = 0
        self._reusing: _Reusing | None = None

    def size(self) -> int:
        """About how many bytes it takes."""
        indexed = self._index is not None
        vectors = self._index.vectors.size() if self._index and self._index.vectors else 0
        facts = len(self.items) * (_FACT + indexed * _INDEXED_FACT)
        return _EMPTY + facts + self._characters * (_CHARACTER + indexed * _INDEXED_CHARACTER) + vectors

    def current(self) -> list[MemoryItem]:
        """The items that have not expired, oldest first."""
        return sorted(filter(is_current, self.items.values()), key=lambda item: item.created_at)

    def catch_up(self, repository: Repository, recent: list[bytes]) -> None:
        """What is read here may be newer than `recent`. That is harmless: it is read again next time."""
        if recent and self._last_change and self._last_change not in recent:
            (recent,) = repository.execute(commands.range_(self.partition.changes))
        known = self._last_change in recent
        changes = (
            values.decode_list(recent[recent.index(self._last_change) + 1 :]) if known and self._last_change else []
        )
        if known and all(ids is not None for _, ids in changes):
            changed = dict.fromkeys(item_id for _, ids in changes for item_id in ids)
            found = repository.fetch(self.partition.items, changed)
            records = {item_id: json and values.decode(json) for item_id, json in found.items()}
        else:
            stored = dict(repository.scan(self.partition.items)) if recent else {}
            records = {**dict.fromkeys(self.items), **stored}
        for item_id, record in records.items():
            self._note(item_id, to_item(self.partition, item_id, record) if record else None)
        self._last_change = recent[-1] if recent else None

    def _note(self, item_id: str, item: MemoryItem | None) -> None:
        old = self.items.get(item_id)
        self._characters += len(item.content if item else "") - len(old.content if old else "")
        if item is None:
            if old and self._reusing and self._reusing.knows(old.content):
                self._reusing = None
            self.items.pop(item_id, None)
            self._without_vector.discard(item_id)
            if self._index is not None:
                self._index.remove(item_id)
            return
        self.items[item_id] = item
        if self._index is not None and (old is None or old.content != item.content):
            self._index.put(item_id, item.content)
            self._without_vector.add(item_id)

    def index(self, embedder: Embedder | None) -> Index:
        """Built when first needed, with this model's vectors and no other's."""
        model = embedder.name if embedder else None
        if self._index is None or model != self._model:
            index = Index()
            for item in self.items.values():
                index.put(item.item_id, item.content)
            self._index, self._model, self._without_vector = index, model, set(self.items)
        return self._index

    def expect(self, embedder: Embedder, text: str, vector: bytes) -> None:
        """Keep the vector of a fact that is about to be written, which saves the next search a run of the model."""
        self._reusing = _Reusing(embedder, text, vector)

    def lacks_vectors(self, embedder: Embedder) -> bool:
        self.index(embedder)
        return bool(self._without_vector)

    def add_vectors(self, repository: Repository, embedder: Embedder) -> None:
        """For a caller that does not hold the lock, which is free while the model runs."""
        with self._embedding:
            with self.lock:
                self.index(embedder)
                waiting = sorted((item_id, self.items[item_id].content) for item_id in self._without_vector)
                reusing, self._reusing = self._reusing, None
            source = reusing if reusing and reusing.name == embedder.name else embedder
            for start in range(0, len(waiting), _EMBED_AT_ONCE):
                texts = dict(waiting[start : start + _EMBED_AT_ONCE])
                vectors = vectors_for(repository, self.partition, source, texts)
                with self.lock:
                    index = self.index(embedder)
                    for item_id, vector in vectors.items():
                        if (item := self.items.get(item_id)) and item.content == texts[item_id]:
                            index.set_vector(item_id, vector)
                            self._without_vector.discard(item_id)


def is_current(item: MemoryItem) -> bool:
    return item.expires_at is None or item.expires_at > datetime.now(UTC)


class _Caches:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[tuple[str, Namespace, Partition], Cache] = OrderedDict()
        self._sizes: dict[tuple[str, Namespace, Partition], int] = {}
        self._total = 0

    def of(self, repository: Repository, partition: Partition) -> Cache:
        key = (repository.location, repository.namespace, partition)
        with self._lock:
            cache = self._kept[key] = self._kept.get(key) or Cache(partition)
            self._kept.move_to_end(key)
        return cache

    def weigh(self, repository: Repository, used: Sequence[Cache]) -> None:
        """Note the sizes of the caches just used, and drop the least recently used others beyond the limit."""
        with self._lock:
            for cache in used:
                if self._kept.get(key := (repository.location, repository.namespace, cache.partition)) is cache:
                    size = cache.size()
                    self._total += size - self._sizes.get(key, 0)
                    self._sizes[key] = size
            while (
                self._total > repository.settings.cache_bytes and self._kept[key := next(iter(self._kept))] not in used
            ):
                self._drop(key)

    def _drop(self, key: tuple[str, Namespace, Partition]) -> None:
        del self._kept[key]
        self._total -= self._sizes.pop(key, 0)

    def held(self, repository: Repository, partition: Partition) -> bool:
        with self._lock:
            return (repository.location, repository.namespace, partition) in self._kept

    def drop(self, namespace: Namespace) -> None:
        with self._lock:
            for key in [key for key in self._kept if key[1] == namespace]:
                self._drop(key)


_caches = _Caches()
drop_caches = _caches.drop
if hasattr(os, "register_at_fork"):  # another thread of the parent may hold one of the locks
    os.register_at_fork(after_in_child=_caches.reset)


@contextmanager
def cached(repository: Repository, partitions: Sequence[Partition]) -> Iterator[list[Cache]]:
    """The partitions as they are now, for this thread alone. The user's partition must come first."""
    caches = [_caches.of(repository, partition) for partition in partitions]
    with ExitStack() as locks:
        for cache in caches:
            locks.enter_context(cache.lock)
        recent = repository.execute(*(commands.range_(partition.changes, -_RECENT_CHANGES) for partition in partitions))
        for cache, changes in zip(caches, recent, strict=True):
            cache.catch_up(repository, changes)
        locks.callback(_caches.weigh, repository, caches)
        yield caches


@contextmanager
def indexed(
    repository: Repository, partitions: Sequence[Partition], embedder: Embedder | None
) -> Iterator[list[Cache]]:
    """The same, once the facts that are there now have their vectors."""
    with cached(repository, partitions) as caches:
        if not (embedder and any(cache.lacks_vectors(embedder) for cache in caches)):
            yield caches
            return
    for cache in caches:
        cache.add_vectors(repository, embedder)
    with ExitStack() as locks:
        for cache in caches:
            locks.enter_context(cache.lock)
        locks.callback(_caches.weigh, repository, caches)
        yield caches


def purge_caches(repository: Repository, partitions: Sequence[Partition]) -> None:
    """Take what was just erased out of this process's copies now, rather than at its next read."""
    if held := [partition for partition in partitions if _caches.held(repository, partition)]:
        try:
            with cached(repository, held):
                pass
        except StoreUnavailable:
            drop_caches(repository.namespace)
