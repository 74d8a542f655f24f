"""This process's copy of what was said in a user's threads, with its search index. Each search brings it up to date."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Any

from flow_memory.backends.interface import Command, Namespace, ReadEach
from flow_memory.codec import values
from flow_memory.codec.shapes import shape_of
from flow_memory.codec.times import time_of
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute
from flow_memory.engine.speech import Speech, speech_of
from flow_memory.search.caches import caches
from flow_memory.search.embeddings import Embedder
from flow_memory.search.index import Index
from flow_memory.threads.graph_cache import GraphCache
from flow_memory.threads.graph_state import timed_messages
from flow_memory.threads.keys import LATEST, MESSAGES, OPTIONS
from flow_memory.threads.summaries import summary_time
from flow_memory.threads.vectors import drop_other_vectors, read_vectors, store_vectors, vector_name

# The bytes that a cache takes for each thread, message and character, besides the vectors.
_THREAD, _MESSAGE, _CHARACTER = 2000, 1000, 20
_EMBED_BATCH = 128
_NEWEST_COMPARED = 3
_STAT, _HEAD = commands.stat(MESSAGES), commands.get_items(LATEST, [""])
_CHECKS = commands.read(OPTIONS), _STAT, commands.range_(MESSAGES, -_NEWEST_COMPARED, -1), _HEAD
_QUICK_CHECKS = {"list": (commands.range_(MESSAGES, -1, -1), _STAT), "graph": (_HEAD,)}
_CHECKED_AT_ONCE = 200
# Equal scores rank by id, so ids count down to put the later message first.
_ids = map(str, count(10**18 - 1, -1))


@dataclass(slots=True, eq=False)
class Said:
    """A message that has words of the user or the assistant, or a summary."""

    thread: "ThreadCopy"
    name: str
    """The name of its stored vector."""
    role: str
    text: str
    at: datetime | None
    id: str = field(default_factory=_ids.__next__)
    position: int = 0
    """Its index in `thread.said`."""


@dataclass(eq=False)
class ThreadCopy:
    namespace: Namespace
    said: list[Said] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    length: int = 0
    newest: list[str] = field(default_factory=list)
    """Hashes of the last items, or of a graph's latest checkpoint. With `options` and `length` they show a change."""
    quick_check: tuple[str, Hashable] = ("", None)
    """Which of the `_QUICK_CHECKS` is enough to show a change, if any, and the `_signature` of its replies."""

    def read(self, user_id: str | None, checked: list[Any]) -> Plan[list[Said] | None]:
        """Return all that is said in the thread now, or None if that is unchanged. `checked` answers `_CHECKS`."""
        options, (stat, newest, latest) = _if_permitted(user_id, checked)
        is_graph, length = options.get("has_checkpoints"), stat[1] if stat else 0
        names, self.quick_check = _names(list(filter(None, latest)) if is_graph else newest), ("", None)
        if (options, length, names) == (self.options, self.length, self.newest):
            if is_graph and names:
                self.quick_check = "graph", _signature(latest)
            # Each write of this release changes the stamp. One of release 0.2 does not, but it either shortens the
            # list or ends it with an item that has no time.
            elif newest and stat[3] and time_of(newest[-1]):
                self.quick_check = "list", _signature(newest[-1:], stat)
            return None
        if is_graph:
            return (yield from self._read_graph(options, names))
        if options == self.options and length > self.length > 0:  # probably added to, and no more
            overlap = len(self.newest)
            options, (items,) = yield from self._permitted(user_id, commands.range_(MESSAGES, self.length - overlap))
            if options == self.options and _names(items[:overlap]) == self.newest:
                added = self._said_in(items[overlap:])
                self.length, self.newest = self.length + len(items) - overlap, _names(items)
                return self.said + added
        options, (items,) = yield from self._permitted(user_id, commands.range_(MESSAGES))
        said = self._said_in(items[1:] if _is_kept_for_its_prompt(options, items) else items)
        if summary := options.get("summary"):
            said.insert(0, Said(self, vector_name(summary.encode()), "summary", summary, summary_time(options)))
        self.options, self.length, self.newest = options, len(items), _names(items)
        return said

    def _permitted(self, user_id: str | None, *reads: Command) -> Plan[tuple[dict[str, Any], list[Any]]]:
        return _if_permitted(user_id, (yield from execute(self.namespace, commands.read(OPTIONS), *reads)))

    def _read_graph(self, options: dict[str, Any], newest: list[str]) -> Plan[list[Said]]:
        messages = yield from timed_messages(self.namespace)
        # Those were several requests, between which the thread could have been deleted, and started by another user.
        if (yield from self._permitted(None))[0].get("life") != options["life"]:
            messages, options = [], {}
        speeches = ((speech_of(message), at) for message, at in messages)
        said = [self._said(values.dumps(list(each)), each, at) for each, at in speeches if each.text]
        self.options, self.length, self.newest = options, 0, newest
        return said

    def _said_in(self, items: Sequence[bytes]) -> list[Said]:
        speeches = ((json, speech_of(values.decode(json))) for json in items)
        return [self._said(json, speech, time_of(json)) for json, speech in speeches if speech.text]

    def _said(self, stored: bytes, speech: Speech, at: datetime | None) -> Said:
        return Said(self, vector_name(stored), speech.role, speech.text, at)


def _if_permitted(user_id: str | None, replies: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """Split replies into the options, which come first, and the rest. Another user's thread reads as an empty one."""
    stored, *rest = replies
    options = values.decode_entry(stored) if stored else {}
    return (options, rest) if user_id in (None, options.get("owner")) else ({}, [[] for _ in rest])


def _signature(items: list[Any], stat: Any = None) -> Hashable:
    """Reduce the replies to a quick check to a hash of the items, and the list's length and stamp."""
    return hash(tuple(items)), stat and (stat[1], stat[3])


def _read_each(threads: list[ThreadCopy], reads: Sequence[Command]) -> Plan[list[tuple[ThreadCopy, list[Any]]]]:
    replies = (yield ReadEach([each.namespace for each in threads], reads)) if threads else []
    return list(zip(threads, replies, strict=True))


def _names(items: Sequence[bytes]) -> list[str]:
    return list(map(vector_name, items[-_NEWEST_COMPARED:]))


def _is_kept_for_its_prompt(options: dict[str, Any], items: Sequence[bytes]) -> bool:
    """pydantic-ai's first request has the system prompt, so it stays stored after its question counts as trimmed."""
    is_trimmed = 0 < len(items) < options.get("added", 0)
    return is_trimmed and any(part.name == "system" for part in shape_of(values.decode(items[0])).parts)


class Cache:
    """One user's threads or, for an operator, everybody's."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.said: dict[str, Said] = {}
        self._threads: dict[str, ThreadCopy] = {}
        self._index = Index()
        self._model: str | None = None
        self._unindexed: dict[str, Said] = {}
        self._without_vector: dict[str, Said] = {}
        self._characters = 0

    def size(self) -> int:
        """Estimate the bytes of memory that this cache takes."""
        vectors = self._index.vectors.size() if self._index.vectors else 0
        return _THREAD * (len(self._threads) + 1) + _MESSAGE * len(self.said) + _CHARACTER * self._characters + vectors

    def catch_up(self, namespaces: Sequence[Namespace], user_id: str | None) -> Plan[None]:
        """Make the cache hold these threads and no others, as they are now."""
        before = self._threads
        self._threads = {each.path: before.get(each.path) or ThreadCopy(each) for each in namespaces}
        for gone in before.keys() - self._threads.keys():
            self._replace(before[gone], [])
        threads = list(self._threads.values())
        for start in range(0, len(threads), _CHECKED_AT_ONCE):
            yield from self._check(threads[start : start + _CHECKED_AT_ONCE], user_id)

    def _check(self, threads: list[ThreadCopy], user_id: str | None) -> Plan[None]:
        doubtful = [each for each in threads if not each.quick_check[0]]
        for kind, reads in _QUICK_CHECKS.items():
            found = yield from _read_each([each for each in threads if each.quick_check[0] == kind], reads)
            doubtful += [each for each, replies in found if each.quick_check[1] != _signature(*replies)]
        for thread, checked in (yield from _read_each(doubtful, _CHECKS)):
            if (said := (yield from thread.read(user_id, checked))) is not None:
                lost_none = bool(thread.said) and said[: len(thread.said)] == thread.said
                self._replace(thread, said)
                if user_id and thread.options and not lost_none:
                    yield from drop_other_vectors(thread.namespace, {each.name for each in said})

    def _replace(self, thread: ThreadCopy, said: list[Said]) -> None:
        """Give the thread these messages. Those that it had already keep their place in the index."""
        old: dict[tuple[str, datetime | None], list[Said]] = {}
        for each in thread.said:
            old.setdefault((each.name, each.at), []).append(each)
        thread.said = [same.pop() if (same := old.get((each.name, each.at))) else each for each in said]
        for position, each in enumerate(thread.said):
            each.position = position
            if each.id not in self.said:
                self.said[each.id] = self._unindexed[each.id] = self._without_vector[each.id] = each
                self._characters += len(each.text)
        for each in (each for left in old.values() for each in left):
            for held in (self.said, self._unindexed, self._without_vector):
                held.pop(each.id, None)
            self._index.remove(each.id)
            self._characters -= len(each.text)

    def index(self, embedder: Embedder | None, max_items: int) -> Plan[Index]:
        """Index the new messages. With an embedder, fetch their vectors, and compute and store those that lack."""
        for each in self._unindexed.values():
            self._index.put(each.id, each.text)
        self._unindexed.clear()
        if not embedder:
            return self._index
        if embedder.name != self._model:
            self._model, self._index.vectors, self._without_vector = embedder.name, None, dict(self.said)
        by_thread: dict[ThreadCopy, list[Said]] = {}
        for each in self._without_vector.values():
            by_thread.setdefault(each.thread, []).append(each)
        for thread, waiting in by_thread.items():
            for start in range(0, len(waiting), _EMBED_BATCH):
                yield from self._add_vectors(thread, waiting[start : start + _EMBED_BATCH], embedder, max_items)
        return self._index

    def _add_vectors(self, thread: ThreadCopy, said: list[Said], embedder: Embedder, max_items: int) -> Plan[None]:
        vectors = yield from read_vectors(thread.namespace, embedder.name, [each.name for each in said])
        if texts := {each.name: each.text for each in said if each.name not in vectors}:
            made = dict(zip(texts, embedder.embed(list(texts.values())), strict=True))
            yield from store_vectors(thread.namespace, thread.options, embedder.name, made, max_items)
            vectors |= made
        for each in said:
            self._index.set_vector(each.id, vectors[each.name])
            del self._without_vector[each.id]


@contextmanager
def cached(memory: Bound, user_id: str | None, storage_keys: frozenset[str] | None) -> Iterator[Cache]:
    """Yield the user's cache, locked, or with no user the operator's."""
    cache = caches.of(((Cache, user_id), (memory._backend.location, memory._settings.project, storage_keys)), Cache)
    with caches.locked([cache], memory._settings.cache_bytes):
        yield cache


def drop_caches(user_id: str) -> None:
    """Remove an erased user's caches from this process's memory, and the others that may hold their words."""
    caches.drop((Cache, user_id), (Cache, None), GraphCache)
