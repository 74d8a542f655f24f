"""Reads a consistent snapshot of a namespace for a backup, in replies of bounded size, while others write to it.

Keys that must agree with each other are read in one request if they fit one reply. Otherwise their items are copied, a
page at a time, to a temporary file (the *spool*). Then one request reads their *outlines*, which are the digests of
their items in order, and each digest is looked up in the spool.
"""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flow_memory.admin.archive import Piece
from flow_memory.backends.interface import COMPANIONS, DICTIONARY, LIST, VALUE, Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound
from flow_memory.errors import Conflict, WrongKind
from flow_memory.store.holds import TAKEN
from flow_memory.store.scopes import SCOPES

_KEYS_AT_ONCE = 1000
_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 4 << 20
_TRIES = 8
_NAMES_AT_ONCE = 100
_PREFIXES = (*COMPANIONS, TAKEN)
"""The prefixes of a key's companions: the hidden keys that hold its history, its taken jobs and so on."""


class _Spool:
    """Items in a temporary file, found by their digests, so that a backup's memory does not grow with their size."""

    def __init__(self, folder: str) -> None:
        self._file = sqlite3.connect(Path(folder, "spool"))
        self._file.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE items (json BLOB)")
        self._count = 0
        # Row ids by key, then by digest and name. One digest can have several rows in a list, since equal
        # dictionaries share a digest but can differ in the order of their keys.
        self._rows: dict[str, dict[bytes, int | list[int]]] = {}

    def add(self, key: str, digests: Sequence[bytes], names: Sequence[bytes], items: Sequence[bytes]) -> None:
        rows = self._rows.setdefault(key, {})
        self._file.executemany("INSERT INTO items VALUES (?)", zip(items))
        for row, label in enumerate(_labels(digests, names), self._count + 1):
            earlier = None if names else rows.get(label)
            if isinstance(earlier, list):
                earlier.append(row)
            else:
                rows[label] = row if earlier is None else [earlier, row]
        self._count += len(items)

    def add_named(self, key: str, names: Sequence[str], items: Sequence[bytes | None]) -> None:
        found = {name.encode(): json for name, json in zip(names, items, strict=True) if json}
        self.add(key, [values.stored_item(json).digest for json in found.values()], list(found), list(found.values()))

    def missing(self, key: str, digests: Sequence[bytes], names: Sequence[bytes]) -> list[int]:
        """List the indexes of an outline's items that are not in the spool."""
        rows = self._rows.get(key, {})
        return [index for index, label in enumerate(_labels(digests, names)) if label not in rows]

    def items(self, key: str, digests: Sequence[bytes], names: Sequence[bytes]) -> Iterator[bytes]:
        rows, used = self._rows[key], dict[bytes, int]()
        for label in _labels(digests, names):
            row = rows[label]
            if isinstance(row, list):
                used[label] = used.get(label, -1) + 1
                row = row[min(used[label], len(row) - 1)]
            yield self._file.execute("SELECT json FROM items WHERE rowid = ?", (row,)).fetchone()[0]

    def close(self) -> None:
        self._file.close()


def _labels(digests: Sequence[bytes], names: Sequence[bytes]) -> Iterator[bytes]:
    return (digest + name for digest, name in zip(digests, names or repeat(b""), strict=False))


class Snapshot:
    def __init__(self, memory: Bound, namespace: Namespace, folder: Path, tick: Callable[[], None]) -> None:
        """The spool is made in `folder`. `tick` is called after each round trip, to report progress."""
        self._backend, self._namespace, self._folder, self._tick = memory._backend, namespace, folder, tick

    def pieces(self) -> Iterator[Piece]:
        if self._namespace.kind not in SCOPES:
            yield from self._whole_namespace()
            return
        groups = deque(self._groups())
        while groups:
            some = [groups.popleft() for _ in range(min(_KEYS_AT_ONCE, len(groups)))]
            left = []
            for group, pieces in zip(some, self._in_one_reply(some), strict=True):
                if pieces is None:
                    left.append(group)
                else:
                    yield from pieces
            if left and left[0] is some[0]:  # the first group had the whole reply to itself, and still did not fit
                yield from self._in_pages(left.pop(0).copy)
            groups.extendleft(reversed(left))

    def _whole_namespace(self) -> Iterator[Piece]:
        """Read all keys as one group, since a thread's keys must agree with each other, and so must a user's facts."""
        keys = self._keys()
        (pieces,) = self._in_one_reply([keys])
        yield from pieces if pieces is not None and keys == self._keys() else self._in_pages(self._keys)

    def _groups(self) -> list[list[str]]:
        """Group each key with its companions. Queues come first, so a job that moves to another list is not missed."""
        keys = set(self._keys())
        owners = {next((key.removeprefix(start) for start in _PREFIXES if key.startswith(start)), key) for key in keys}
        ordered = sorted(owners, key=lambda key: (TAKEN + key not in keys, key))
        return [[key, *(start + key for start in _PREFIXES if users_key(key))] for key in ordered]

    def _keys(self) -> list[str]:
        keys: list[str] = []
        after = b""
        while True:
            ((after, page),) = self._send(commands.keys("", after.decode(), _KEYS_AT_ONCE))
            keys += map(bytes.decode, page)
            if not after:
                return keys

    def _send(self, *sent: Command, reads: int = 0) -> list[Any]:
        replies = list(self._backend.perform(Execute(self._namespace, sent, reads=reads))) if sent else []
        self._tick()
        return replies

    def _page(self, key: str, cursor: int = 0) -> Command:
        return commands.page(key, cursor, _ITEMS_AT_ONCE, _BYTES_AT_ONCE)

    def _piece(self, key: str, stat: list[Any], items: Sequence[bytes], names: Sequence[bytes]) -> Piece:
        namespace = (self._namespace.kind, *self._namespace.names)
        return Piece(namespace, key, stat[0], stat[2], items, names, stamp=stat[3])

    def _with_deadlines(self, replies: list[Any]) -> list[Any]:
        """In replies to `stat`, replace the time left with the time of expiry."""
        now = time.time_ns() // 1_000_000
        return [stat and [*stat[:2], None if stat[2] < 0 else now + stat[2], stat[3]] for stat in replies]

    def _in_one_reply(self, groups: list[list[str]]) -> Iterator[list[Piece] | None]:
        """Read the groups in one request. Yield the pieces of each, or None for a group that did not fit."""
        keys = list(chain.from_iterable(groups))
        replies = self._send(*map(commands.stat, keys), *map(self._page, keys))
        found = zip(keys, self._with_deadlines(replies[: len(keys)]), replies[len(keys) :], strict=True)
        for group in groups:
            present = [each for each in (next(found) for _ in group) if each[1]]
            is_whole = all(page and not page[0] for _, _, page in present)
            yield [self._piece(key, stat, page[1], page[3]) for key, stat, page in present] if is_whole else None

    def _in_pages(self, list_keys: Callable[[], list[str]]) -> Iterator[Piece]:
        with TemporaryDirectory(dir=self._folder, prefix=".flow-memory-") as folder, closing(_Spool(folder)) as spool:
            keys = list_keys()
            length = sum(self._spool_pages(spool, key, 0) for key in keys)
            busy: dict[str, list[str]] = {}  # for each dictionary, the names of the items that keep changing
            for tries in range(_TRIES):
                room = _BYTES_AT_ONCE // len(keys or [0]) if tries else 0
                try:
                    outlines = self._outlines(spool, keys, busy, length, room)
                    keys, before = list_keys(), keys
                    complete = [self._fetch_missing(spool, key, outline, busy) for key, outline in outlines.items()]
                except WrongKind:  # a key was replaced by another kind
                    busy.clear()
                    continue
                if all(complete) and set(keys) <= set(before):
                    for key, outline in outlines.items():
                        yield from self._from_spool(spool, key, *outline)
                    return
        raise Conflict(
            f"The keys {', '.join(map(repr, keys[:3]))} in {self._namespace.path} were rewritten faster than they "
            "could be read. Run the backup again, with their writers paused."
        )

    def _spool_pages(self, spool: _Spool, key: str, cursor: int) -> int:
        count = 0
        while page := self._send(self._page(key, cursor))[0]:
            cursor, items, digests, names = page
            spool.add(key, digests, names, items[: len(digests)])
            count += len(items)
            if not cursor:
                break
        return count

    def _outlines(
        self, spool: _Spool, keys: list[str], busy: dict[str, list[str]], length: int, room: int
    ) -> dict[str, Any]:
        """Read each key's stat, digests and names in one request. A plain value has its JSON in place of digests.

        The request also spools what is likeliest to have changed: the `busy` items, and each key's last `room` bytes.
        """
        stats = self._send(*map(commands.stat, keys))
        plain = [key for key, stat in zip(keys, stats, strict=True) if stat and stat[0] == VALUE]
        sent = [*map(commands.stat, keys), *(commands.outline(key, room) for key in keys), *map(commands.read, plain)]
        replies = self._send(*sent, *(commands.get_items(*each) for each in busy.items()), reads=length)
        for (key, names), items in zip(busy.items(), replies[len(sent) :], strict=True):
            spool.add_named(key, names, items)
        contents = dict(zip(plain, replies[2 * len(keys) : len(sent)], strict=True))
        outlines = {}
        stats = self._with_deadlines(replies[: len(keys)])
        for key, stat, (digests, names, last) in zip(keys, stats, replies[len(keys) :], strict=False):
            if stat and stat[0] == VALUE and key not in contents:
                raise WrongKind
            if last:
                spool.add(key, digests[-len(last) :], names[-len(last) :], last[::-1])
            if stat:
                outlines[key] = stat, contents[key][1] if stat[0] == VALUE else digests, names
        return outlines

    def _fetch_missing(self, spool: _Spool, key: str, outline: Any, busy: dict[str, list[str]]) -> bool:
        """Spool the items that were written after their page was copied. Return whether all were still there."""
        stat, digests, names = outline
        if stat[0] == VALUE or not (indexes := spool.missing(key, digests, names)):
            return True
        if stat[0] == DICTIONARY:
            wanted = [names[index].decode() for index in indexes]
            for start in range(0, len(wanted), _NAMES_AT_ONCE):
                some = wanted[start : start + _NAMES_AT_ONCE]
                spool.add_named(key, some, self._send(commands.get_items(key, some))[0])
        else:  # pops shift a list's items toward its head, so start a little before the first missing one
            self._spool_pages(spool, key, max(indexes[0] - _ITEMS_AT_ONCE // 2, 0))
        indexes = spool.missing(key, digests, names)
        if indexes and stat[0] == LIST:
            self._spool_pages(spool, key, 0)
            indexes = spool.missing(key, digests, names)
        elif indexes:
            busy[key] = list({*busy.get(key, ()), *(names[index].decode() for index in indexes)})[:_KEYS_AT_ONCE]
        return not indexes

    def _from_spool(
        self, spool: _Spool, key: str, stat: list[Any], digests: list[bytes], names: list[bytes]
    ) -> Iterator[Piece]:
        if stat[0] == VALUE or not digests:
            yield self._piece(key, stat, digests, names)
            return
        items: list[bytes] = []
        start = size = 0
        for end, item in enumerate(spool.items(key, digests, names), 1):
            items.append(item)
            size += len(item)
            if size >= _BYTES_AT_ONCE or len(items) == _ITEMS_AT_ONCE or end == len(digests):
                yield self._piece(key, stat, items, names[start:end])._replace(continued=start > 0)
                items, start, size = [], end, 0
