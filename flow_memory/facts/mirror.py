"""This process's copy of a shelf and its search index, kept current from the shelf's list of changes."""

import os
import threading
from base64 import b64decode, b64encode
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

from flow_memory.backends.interface import Namespace
from flow_memory.commands import primitives, values
from flow_memory.errors import Conflict, StoreUnavailable
from flow_memory.facts.cabinet import Cabinet, as_item
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.judging.overrides import Parsed
from flow_memory.facts.layout import Shelf, to_item
from flow_memory.facts.recall.embeddings import Embedder
from flow_memory.facts.recall.index import Index

_SHELVES_KEPT = 128
_RECENT_CHANGES = 8
_EMBED_AT_ONCE = 128


class Mirror:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf
        self.lock = threading.Lock()
        self.items: dict[str, MemoryItem] = {}
        self.parsed: dict[str, Parsed] = {}
        self._last_change: bytes | None = None
        self._index: Index | None = None
        self._model: str | None = None
        self._without_vector: set[str] = set()

    def current(self) -> list[MemoryItem]:
        """The items that have not expired, oldest first."""
        return sorted(filter(is_current, self.items.values()), key=lambda item: item.created_at)

    def catch_up(self, cabinet: Cabinet, recent: list[bytes]) -> None:
        """What is read here may be newer than `recent`. That is harmless: it is read again next time."""
        if recent and self._last_change and self._last_change not in recent:
            (recent,) = cabinet.run(primitives.range_(self.shelf.changes))
        known = self._last_change in recent
        changes = (
            values.decode_list(recent[recent.index(self._last_change) + 1 :]) if known and self._last_change else []
        )
        if known and all(ids is not None for _, ids in changes):
            changed = dict.fromkeys(item_id for _, ids in changes for item_id in ids)
            found = cabinet.fetch(self.shelf.items, changed)
            records = {item_id: json and values.decode(json) for item_id, json in found.items()}
        else:
            stored = dict(cabinet.scan(self.shelf.items)) if recent else {}
            records = {**dict.fromkeys(self.items), **stored}
        for item_id, record in records.items():
            self._note(item_id, to_item(self.shelf, item_id, record) if record else None)
        self._last_change = recent[-1] if recent else None

    def _note(self, item_id: str, item: MemoryItem | None) -> None:
        old = self.items.get(item_id)
        self.parsed.pop(item_id, None)
        if item is None:
            self.items.pop(item_id, None)
            self._without_vector.discard(item_id)
            if self._index is not None:
                self._index.remove(item_id)
            return
        self.items[item_id] = item
        if self._index is not None and (old is None or old.content != item.content):
            self._index.put(item_id, item.content)
            self._without_vector.add(item_id)

    def index(self, cabinet: Cabinet, embedder: Embedder | None) -> Index:
        """Built when first needed, with this model's vectors and no other's."""
        model = embedder.name if embedder else None
        if self._index is None or model != self._model:
            index = Index()
            for item in self.items.values():
                index.put(item.item_id, item.content)
            self._index, self._model, self._without_vector = index, model, set(self.items)
        if embedder:
            waiting = sorted(self._without_vector)
            for start in range(0, len(waiting), _EMBED_AT_ONCE):
                for item_id, vector in self._vectors(
                    cabinet, embedder, waiting[start : start + _EMBED_AT_ONCE]
                ).items():
                    self._index.set_vector(item_id, vector)
                    self._without_vector.discard(item_id)
        return self._index

    def _vectors(self, cabinet: Cabinet, embedder: Embedder, ids: list[str]) -> dict[str, bytes]:
        """The stored vectors, and new ones for the rest, which are stored while their items are unchanged."""
        shelf = self.shelf
        records, stored = cabinet.run(primitives.get_items(shelf.items, ids), primitives.get_items(shelf.vectors, ids))
        vectors: dict[str, bytes] = {}
        unchanged: dict[str, bytes] = {}
        for item_id, record, json in zip(ids, records, stored, strict=True):
            if record and values.decode(record)["content"] == self.items[item_id].content:
                unchanged[item_id] = record
                if json and (found := values.decode(json))["model"] == embedder.name:
                    vectors[item_id] = b64decode(found["vector"])
        missing = [item_id for item_id in ids if item_id not in vectors]
        made = embedder.embed([self.items[item_id].content for item_id in missing]) if missing else []
        vectors.update(zip(missing, made, strict=True))
        new = {
            item_id: as_item({"model": embedder.name, "vector": b64encode(vectors[item_id]).decode()})
            for item_id in missing
            if item_id in unchanged
        }
        if new:
            # Storing only saves other processes the work, so a full store must not fail the search.
            with suppress(Conflict, StoreUnavailable):
                checks = [primitives.expect_item(shelf.items, item_id, unchanged[item_id]) for item_id in new]
                cabinet.run(*checks, primitives.set_items(shelf.vectors, new, cabinet.settings.max_items))
        return vectors


def is_current(item: MemoryItem) -> bool:
    return item.expires_at is None or item.expires_at > datetime.now(UTC)


class _Mirrors:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[tuple[str, Namespace, Shelf], Mirror] = OrderedDict()

    def of(self, cabinet: Cabinet, shelf: Shelf) -> Mirror:
        key = (cabinet.location, cabinet.namespace, shelf)
        with self._lock:
            mirror = self._kept[key] = self._kept.get(key) or Mirror(shelf)
            self._kept.move_to_end(key)
            if len(self._kept) > _SHELVES_KEPT:
                self._kept.popitem(last=False)
        return mirror

    def held(self, cabinet: Cabinet, shelf: Shelf) -> bool:
        with self._lock:
            return (cabinet.location, cabinet.namespace, shelf) in self._kept

    def drop(self, namespace: Namespace) -> None:
        with self._lock:
            for key in [key for key in self._kept if key[1] == namespace]:
                del self._kept[key]


_mirrors = _Mirrors()
drop_mirrors = _mirrors.drop
if hasattr(os, "register_at_fork"):  # another thread of the parent may hold one of the locks
    os.register_at_fork(after_in_child=_mirrors.reset)


@contextmanager
def mirrored(cabinet: Cabinet, shelves: Sequence[Shelf]) -> Iterator[list[Mirror]]:
    """The shelves as they are now, for this thread alone. The user's shelf must come first."""
    mirrors = [_mirrors.of(cabinet, shelf) for shelf in shelves]
    with ExitStack() as locks:
        for mirror in mirrors:
            locks.enter_context(mirror.lock)
        recent = cabinet.run(*(primitives.range_(shelf.changes, -_RECENT_CHANGES) for shelf in shelves))
        for mirror, changes in zip(mirrors, recent, strict=True):
            mirror.catch_up(cabinet, changes)
        yield mirrors


def purge_mirrors(cabinet: Cabinet, shelves: Sequence[Shelf]) -> None:
    """Take what was just erased out of this process's copies now, rather than at its next read."""
    if held := [shelf for shelf in shelves if _mirrors.held(cabinet, shelf)]:
        try:
            with mirrored(cabinet, held):
                pass
        except StoreUnavailable:
            drop_mirrors(cabinet.namespace)
