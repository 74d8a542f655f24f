"""Ranks items for a query, on an index that this process keeps for each prefix that it has searched."""

import threading
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flow_memory.backends.interface import Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Offload, Plan
from flow_memory.errors import Conflict, StoreUnavailable
from flow_memory.graph_store import layout
from flow_memory.graph_store.layout import VALUE, VECTORS, Labels, Stored
from flow_memory.search.caches import caches
from flow_memory.search.embeddings import Embedder, load_embedder
from flow_memory.search.index import Index, rank
from flow_memory.search.keywords import keyword_scores
from flow_memory.search.passages import split
from flow_memory.search.scores import score

TextsAt = Callable[[Any, str], list[str]]
"""Gives the texts that a value has at a path such as `"notes[*].text"`."""

# Estimates of the bytes that an index takes: when empty, for each text, and for each character.
_EMPTY, _TEXT, _CHARACTER = 2000, 3000, 60


@dataclass
class _Entry:
    """What is searched of one version of an item."""

    item: Stored
    texts: list[str]
    vectors: list[bytes] | None


class _Cache:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.entries: dict[str, _Entry] = {}
        self._index = Index()

    def update(self, entries: dict[str, _Entry], embedder: Embedder | None) -> list[_Entry]:
        """Make the index hold just these entries. Return those whose vectors had to be computed."""
        kept = {
            key: old
            for key, old in self.entries.items()
            if key in entries and entries[key].item.version == old.item.version
        }
        added = {key: entry for key, entry in entries.items() if key not in kept}
        embedded = [entry for entry in added.values() if embedder and entry.texts and entry.vectors is None]
        if embedder and embedded:
            vectors = iter(embedder.embed([text for entry in embedded for text in entry.texts]))
            for entry in embedded:
                entry.vectors = [next(vectors) for _ in entry.texts]
        for key in self.entries.keys() - kept.keys():
            for number in range(len(self.entries[key].texts)):
                self._index.remove(f"{number}:{key}")
        for key, entry in added.items():
            for number, text in enumerate(entry.texts):
                self._index.put(f"{number}:{key}", text)
                if entry.vectors:
                    self._index.set_vector(f"{number}:{key}", entry.vectors[number])
        self.entries = kept | added
        return embedded

    def size(self) -> int:
        return _EMPTY + sum(_TEXT + _CHARACTER * len(text) for entry in self.entries.values() for text in entry.texts)

    def best(self, query: str, vector: bytes | None, among: Collection[str], count: int) -> dict[str, float]:
        """Return the scores of the first `count` items that match, best first. An item ranks as its best text."""
        keywords = keyword_scores([self._index.keywords], query)
        found: dict[str, float] = {}
        lowest = 1.0
        for text_id in rank([self._index], query, vector):
            if len(found) == count:
                break
            number, _, key = text_id.partition(":")
            if key in among and key not in found:
                vectors, bm25 = self.entries[key].vectors, keywords.get(text_id, 0)
                cosine = _cosine(vector, vectors[int(number)]) if vector and any(vector) and vectors else None
                # Callers such as LangMem sort by the score, so it must not contradict the ranking.
                found[key] = lowest = min(lowest, score(bm25 / (bm25 + 1), cosine, 0))
        return found


def best_matches(
    memory: Bound,
    prefix: Labels,
    items: Sequence[Stored],
    among: Collection[str],
    query: str,
    count: int,
    texts_at: TextsAt,
) -> Plan[dict[str, float]]:
    """Return the scores of up to `count` keys from `among`, best first. `items` are all those under the prefix."""
    settings, namespace = memory._settings, layout.namespace_of(memory._settings)
    embedder: Embedder | None = yield Offload(lambda: load_embedder(settings))
    model = embedder.name if embedder else None
    cache = caches.of((namespace, (memory._backend.location, prefix, model)), _Cache)
    known = cache.entries
    entries = {
        each.key: known[each.key]
        for each in items
        if each.key in known and known[each.key].item.version == each.version
    }
    changed = yield from layout.read(namespace, [each.key for each in items if each.key not in entries], VALUE, VECTORS)

    def ranked() -> tuple[list[_Entry], dict[str, float]]:
        entries.update((item.key, _entry(item, model, texts_at)) for item in changed)
        vector = embedder.embed([query])[0] if embedder else None
        with caches.locked([cache], settings.cache_bytes):
            return cache.update(entries, embedder), cache.best(query, vector, among, count)

    embedded, scores = yield Offload(ranked)
    yield from _store_vectors(namespace, embedded, model)
    return dict(scores)


def _entry(item: Stored, model: str | None, texts_at: TextsAt) -> _Entry:
    value, stored, fields = item.parts[VALUE], item.parts[VECTORS], item.about.fields
    texts = ["\n".join(_lines(value))] if fields is None else [text for at in fields for text in texts_at(value, at)]
    texts = [passage for text in texts for _, passage in split(text)]
    is_usable = stored and stored["model"] == model and len(stored["vectors"]) == len(texts)
    return _Entry(item._replace(parts={}), texts, list(map(b64decode, stored["vectors"])) if is_usable else None)


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """Yield `name: value` for each text, number and boolean. In JSON, an escape such as \\n would join two words."""
    if isinstance(value, dict):
        for field, part in value.items():
            yield from _lines(part, field)
    elif isinstance(value, list):
        for part in value:
            yield from _lines(part, name)
    elif value is not None:
        yield f"{name}: {value}"


def _cosine(one: bytes, other: bytes) -> float:
    from flow_memory.search.vectors import decoded

    return float(decoded(one) @ decoded(other))


def _store_vectors(namespace: Namespace, entries: Sequence[_Entry], model: str | None) -> Plan[None]:
    """Storing vectors only saves other processes from computing them, so a failure must not fail the search."""
    with suppress(StoreUnavailable):
        for start in range(0, len(entries), layout.PAGE):
            sent = []
            for entry in entries[start : start + layout.PAGE]:
                part = {"model": model, "vectors": [b64encode(vector).decode() for vector in entry.vectors or ()]}
                sent.append(layout.unchanged(entry.item.key, entry.item))
                sent.append(commands.set_items(entry.item.key, {VECTORS: values.item_of(part)}, commands.NO_LIMIT))
            with suppress(Conflict):
                yield from layout.write(namespace, sent)
