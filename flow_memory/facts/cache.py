"""This process's copy of each partition's facts and search index, kept current from the stored list of changes."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256

from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.transactions import as_item
from flow_memory.errors import Conflict, StoreUnavailable
from flow_memory.facts.items import MemoryItem, with_category
from flow_memory.facts.layout import Partition, to_item
from flow_memory.facts.repository import Repository
from flow_memory.search.caches import Key, caches
from flow_memory.search.embeddings import Embedder
from flow_memory.search.index import Index

# The bytes that a cache takes when empty, per fact and per character, as measured with tracemalloc.
_EMPTY, _FACT, _CHARACTER, _INDEXED_FACT, _INDEXED_CHARACTER = 2000, 500, 2, 500, 60
_RECENT_CHANGES = 8
_EMBED_BATCH = 128


class _EmbedderWithVector:
    """Wraps an embedder, and answers for one text with a vector that was computed earlier."""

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
        self._embedding_lock = threading.Lock()
        self.items: dict[str, MemoryItem] = {}
        self._last_change: bytes | None = None
        self._index: Index | None = None
        self._model: str | None = None
        self._without_vector: set[str] = set()
        self._characters = 0
        self._prepared: _EmbedderWithVector | None = None

    def size(self) -> int:
        """Estimate the bytes of memory that this cache takes."""
        indexed = self._index is not None
        vectors = self._index.vectors.size() if self._index and self._index.vectors else 0
        facts = len(self.items) * (_FACT + indexed * _INDEXED_FACT)
        return _EMPTY + facts + self._characters * (_CHARACTER + indexed * _INDEXED_CHARACTER) + vectors

    def catch_up(self, repository: Repository, recent: list[bytes]) -> None:
        """Apply the changes made since the last call, or reload everything if they are no longer all listed.

        `recent` is the end of the list of changes. A fact may change again before it is fetched here. That is harmless,
        since the next call sees that change and fetches the fact again.
        """
        if recent and self._last_change and self._last_change not in recent:
            (recent,) = repository.execute(commands.range_(self.partition.changes))
        known = self._last_change in recent
        unseen = recent[recent.index(self._last_change) + 1 :] if known and self._last_change else []
        changes = values.decode_list(unseen)
        if known and all(ids is not None for _, ids in changes):
            changed = dict.fromkeys(item_id for _, ids in changes for item_id in ids)
            found = repository.fetch(self.partition.items, changed)
            records = {item_id: json and values.decode(json) for item_id, json in found.items()}
        else:
            stored = dict(repository.scan(self.partition.items)) if recent else {}
            records = {**dict.fromkeys(self.items), **stored}
        for item_id, record in records.items():
            self._apply(item_id, to_item(self.partition, item_id, record) if record else None)
        self._last_change = recent[-1] if recent else None

    def _apply(self, item_id: str, item: MemoryItem | None) -> None:
        old = self.items.get(item_id)
        self._characters += len(item.content if item else "") - len(old.content if old else "")
        if item is None:
            if old and self._prepared and self._prepared.knows(old.content):
                self._prepared = None
            self.items.pop(item_id, None)
            self._without_vector.discard(item_id)
            if self._index is not None:
                self._index.remove(item_id)
            return
        self.items[item_id] = item
        if self._index is not None and (old is None or with_category(old) != with_category(item)):
            self._index.put(item_id, with_category(item))
            self._without_vector.add(item_id)

    def index(self, embedder: Embedder | None) -> Index:
        """Return the search index. It is built on first use, and again if the embedding model changes."""
        model = embedder.name if embedder else None
        if self._index is None or model != self._model:
            index = Index()
            for item in self.items.values():
                index.put(item.item_id, with_category(item))
            self._index, self._model, self._without_vector = index, model, set(self.items)
        return self._index

    def keep_vector(self, embedder: Embedder, text: str, vector: bytes) -> None:
        """Keep the vector of a fact that is about to be written, so that the next search need not embed it."""
        self._prepared = _EmbedderWithVector(embedder, text, vector)

    def lacks_vectors(self, embedder: Embedder) -> bool:
        self.index(embedder)
        return bool(self._without_vector)

    def add_vectors(self, repository: Repository, embedder: Embedder) -> None:
        """Give every indexed fact its vector. Call it without `lock`, which stays free while the model runs."""
        with self._embedding_lock:
            with self.lock:
                self.index(embedder)
                waiting = sorted((item_id, self.items[item_id].content) for item_id in self._without_vector)
                prepared, self._prepared = self._prepared, None
            source = prepared if prepared and prepared.name == embedder.name else embedder
            for start in range(0, len(waiting), _EMBED_BATCH):
                texts = dict(waiting[start : start + _EMBED_BATCH])
                vectors = _vectors_for(repository, self.partition, source, texts)
                with self.lock:
                    index = self.index(embedder)
                    for item_id, vector in vectors.items():
                        if (item := self.items.get(item_id)) and item.content == texts[item_id]:
                            index.set_vector(item_id, vector)
                            self._without_vector.discard(item_id)


def _vectors_for(
    repository: Repository, partition: Partition, embedder: Embedder, texts: Mapping[str, str]
) -> dict[str, bytes]:
    """Return each text's vector by id. Missing ones are computed, and stored for other processes to use."""
    keys = partition.items, partition.vectors
    records, stored = repository.execute(*(commands.get_items(key, texts) for key in keys))
    vectors: dict[str, bytes] = {}
    unchanged: dict[str, bytes] = {}
    for item_id, record, json in zip(texts, records, stored, strict=True):
        if record and values.decode(record)["content"] == texts[item_id]:
            unchanged[item_id] = record
            if json and (found := values.decode(json))["model"] == embedder.name:
                vectors[item_id] = b64decode(found["vector"])
    missing = [item_id for item_id in texts if item_id not in vectors]
    made = embedder.embed([texts[item_id] for item_id in missing]) if missing else []
    vectors.update(zip(missing, made, strict=True))
    new = {
        item_id: as_item({"model": embedder.name, "vector": b64encode(vectors[item_id]).decode()})
        for item_id in missing
        if item_id in unchanged
    }
    if new:
        # Storing a vector only saves other processes from computing it, so a failure must not fail the search.
        with suppress(Conflict, StoreUnavailable):
            check = commands.expect_items(partition.items, {item_id: unchanged[item_id] for item_id in new})
            repository.execute(check, commands.set_items(partition.vectors, new, repository.settings.max_items))
    return vectors


def is_current(item: MemoryItem) -> bool:
    return item.expires_at is None or item.expires_at > datetime.now(UTC)


def current_items(items: Iterable[MemoryItem]) -> list[MemoryItem]:
    """Return the items that have not expired, oldest first."""
    return sorted(filter(is_current, items), key=lambda item: item.created_at)


def _key(repository: Repository, partition: Partition) -> Key:
    return repository.namespace, (repository.location, partition)


@contextmanager
def cached(repository: Repository, partitions: Sequence[Partition]) -> Iterator[list[Cache]]:
    """Yield the partitions' caches, up to date and locked. List the user's first: a fixed order avoids deadlock."""
    used = [caches.of(_key(repository, partition), partial(Cache, partition)) for partition in partitions]
    with caches.locked(used, repository.settings.cache_bytes):
        recent = repository.execute(*(commands.range_(partition.changes, -_RECENT_CHANGES) for partition in partitions))
        for cache, changes in zip(used, recent, strict=True):
            cache.catch_up(repository, changes)
        yield used


@contextmanager
def indexed(
    repository: Repository, partitions: Sequence[Partition], embedder: Embedder | None
) -> Iterator[list[Cache]]:
    """Yield the caches as `cached` does, after computing the vectors that their facts lack."""
    with cached(repository, partitions) as used:
        if not (embedder and any(cache.lacks_vectors(embedder) for cache in used)):
            yield used
            return
    for cache in used:
        cache.add_vectors(repository, embedder)
    with caches.locked(used, repository.settings.cache_bytes):
        yield used


def purge_caches(repository: Repository, partitions: Sequence[Partition]) -> None:
    """Remove erased facts from this process's memory at once, instead of at the next read."""
    if held := [partition for partition in partitions if _key(repository, partition) in caches]:
        try:
            with cached(repository, held):
                pass
        except StoreUnavailable:
            caches.drop(repository.namespace)
