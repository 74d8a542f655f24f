"""Reads a namespace for a backup, in replies of bounded size, while others write to it.

Keys that must agree are read at one instant if they fit one reply. Longer ones are first copied a page at a time into a
file, by digest. Then their *outlines*, the digests in order, are read at one instant, and filled in from that file.
"""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from flow_memory.admin.archive import Piece
from flow_memory.admin.copy import Copy
from flow_memory.backends.interface import COMPANIONS, DICTIONARY, LIST, VALUE, Command, Execute, Namespace
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound
from flow_memory.errors import Conflict, WrongKind
from flow_memory.store.queue import TAKEN
from flow_memory.store.scopes import SCOPES

_KEYS_AT_ONCE = 1000
_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 4 << 20
_TRIES = 8
_FEW = 100
_GOING_WITH_A_KEY = (*COMPANIONS, TAKEN)


class Reader:
    def __init__(self, memory: Bound, namespace: Namespace, folder: Path, tick: Callable[[], None]) -> None:
        """`folder` has room for a copy of the data. `tick` is called after each round trip."""
        self._backend, self._namespace, self._folder, self._tick = memory._backend, namespace, folder, tick
        self._names = (namespace.kind, *namespace.names)

    def pieces(self) -> Iterator[Piece]:
        if self._namespace.kind not in SCOPES:
            yield from self._whole_namespace()
            return
        groups = deque(self._groups())
        while groups:
            some = [groups.popleft() for _ in range(min(_KEYS_AT_ONCE, len(groups)))]
            left = []
            for group, pieces in zip(some, self._at_once(some), strict=True):
                if pieces is None:
                    left.append(group)
                else:
                    yield from pieces
            if left and left[0] is some[0]:  # it had the whole reply to itself
                yield from self._in_pages(left.pop(0).copy)
            groups.extendleft(reversed(left))

    def _whole_namespace(self) -> Iterator[Piece]:
        """A thread's keys must agree with each other, and so must a user's facts."""
        keys = self._keys()
        (pieces,) = self._at_once([keys])
        yield from pieces if pieces is not None and keys == self._keys() else self._in_pages(self._keys)

    def _groups(self) -> list[list[str]]:
        """Each key of a scope, with those that go with it. Queues come first: a job can leave for another list."""
        keys = self._keys()
        owners = {
            key: next((key.removeprefix(start) for start in _GOING_WITH_A_KEY if key.startswith(start)), key)
            for key in keys
        }
        ordered = sorted(set(owners.values()), key=lambda key: (TAKEN + key not in owners, key))
        return [[key, *(start + key for start in _GOING_WITH_A_KEY if users_key(key))] for key in ordered]

    def _keys(self) -> list[str]:
        keys: list[str] = []
        after = b""
        while True:
            ((after, page),) = self._run(commands.keys("", after.decode(), _KEYS_AT_ONCE))
            keys += map(bytes.decode, page)
            if not after:
                return keys

    def _run(self, *sent: Command, reads: int = 0) -> list[Any]:
        replies = list(self._backend.perform(Execute(self._namespace, sent, reads=reads))) if sent else []
        self._tick()
        return replies

    def _page(self, key: str, cursor: int = 0) -> Command:
        return commands.page(key, cursor, _ITEMS_AT_ONCE, _BYTES_AT_ONCE)

    def _piece(self, key: str, stat: list[Any], items: Sequence[bytes], names: Sequence[bytes]) -> Piece:
        return Piece(self._names, key, stat[0], stat[2], items, names, stamp=stat[3])

    def _stats(self, replies: list[Any]) -> list[Any]:
        """With the time at which each expires, in place of the time left."""
        now = time.time_ns() // 1_000_000
        return [stat and [*stat[:2], None if stat[2] < 0 else now + stat[2], stat[3]] for stat in replies]

    def _at_once(self, groups: list[list[str]]) -> Iterator[list[Piece] | None]:
        """None for each group that did not fit the reply."""
        keys = list(chain.from_iterable(groups))
        replies = self._run(*map(commands.stat, keys), *map(self._page, keys))
        found = zip(keys, self._stats(replies[: len(keys)]), replies[len(keys) :], strict=True)
        for group in groups:
            present = [each for each in (next(found) for _ in group) if each[1]]
            is_whole = all(page and not page[0] for _, _, page in present)
            yield [self._piece(key, stat, page[1], page[3]) for key, stat, page in present] if is_whole else None

    def _in_pages(self, list_keys: Callable[[], list[str]]) -> Iterator[Piece]:
        with (
            tempfile.TemporaryDirectory(dir=self._folder, prefix=".flow-memory-") as folder,
            closing(Copy(folder)) as copy,
        ):
            keys, length = list_keys(), 0
            for key in keys:
                length += self._copy_pages(copy, key, 0)
            busy: dict[str, list[str]] = {}
            for tries in range(_TRIES):
                try:
                    outlines = self._outlines(
                        copy, keys, busy, length, _BYTES_AT_ONCE // len(keys or [0]) if tries else 0
                    )
                    keys, before = list_keys(), keys
                    lacking = [key for key, outline in outlines.items() if not self._complete(copy, key, outline, busy)]
                except WrongKind:  # a key was replaced by another kind
                    busy.clear()
                    continue
                if not lacking and set(keys) <= set(before):
                    for key, outline in outlines.items():
                        yield from self._filled(copy, key, *outline)
                    return
        raise Conflict(
            f"The keys {', '.join(map(repr, keys[:3]))} in {self._namespace.path} were rewritten faster than they "
            "could be read. Run the backup again, with their writers paused."
        )

    def _copy_pages(self, copy: Copy, key: str, cursor: int) -> int:
        count = 0
        while page := self._run(self._page(key, cursor))[0]:
            cursor, items, digests, names = page
            copy.add(key, digests, names, items[: len(digests)])
            count += len(items)
            if not cursor:
                break
        return count

    def _outlines(
        self, copy: Copy, keys: list[str], busy: dict[str, list[str]], length: int, room: int
    ) -> dict[str, Any]:
        """For each key its stat, digests and names, or a value's JSON.

        The items that keep changing are read with them, and so are the newest of each key, in `room` bytes.
        """
        stats = self._run(*map(commands.stat, keys))
        plain = [key for key, stat in zip(keys, stats, strict=True) if stat and stat[0] == VALUE]
        sent = [*map(commands.stat, keys), *(commands.outline(key, room) for key in keys), *map(commands.read, plain)]
        replies = self._run(*sent, *(commands.get_items(*each) for each in busy.items()), reads=length)
        for (key, names), items in zip(busy.items(), replies[len(sent) :], strict=True):
            copy.add_named(key, names, items)
        contents = dict(zip(plain, replies[2 * len(keys) : len(sent)], strict=True))
        outlines = {}
        for key, stat, (digests, names, last) in zip(
            keys, self._stats(replies[: len(keys)]), replies[len(keys) :], strict=False
        ):
            if stat and stat[0] == VALUE and key not in contents:
                raise WrongKind
            if last:
                copy.add(key, digests[-len(last) :], names[-len(last) :], last[::-1])
            if stat:
                outlines[key] = stat, contents[key][1] if stat[0] == VALUE else digests, names
        return outlines

    def _complete(self, copy: Copy, key: str, outline: Any, busy: dict[str, list[str]]) -> bool:
        """Fetch the items that were written after their page was copied. Tells whether all were still there."""
        stat, digests, names = outline
        if stat[0] == VALUE or not (places := copy.lacking(key, digests, names)):
            return True
        if stat[0] == DICTIONARY:
            wanted = [names[place].decode() for place in places]
            for start in range(0, len(wanted), _FEW):
                some = wanted[start : start + _FEW]
                copy.add_named(key, some, self._run(commands.get_items(key, some))[0])
        else:  # a list only moves toward its head, by at most what has left it
            self._copy_pages(copy, key, max(places[0] - _ITEMS_AT_ONCE // 2, 0))
        places = copy.lacking(key, digests, names)
        if places and stat[0] == LIST:
            self._copy_pages(copy, key, 0)
            places = copy.lacking(key, digests, names)
        elif places:
            busy[key] = list({*busy.get(key, ()), *(names[place].decode() for place in places)})[:_KEYS_AT_ONCE]
        return not places

    def _filled(
        self, copy: Copy, key: str, stat: list[Any], digests: list[bytes], names: list[bytes]
    ) -> Iterator[Piece]:
        if stat[0] == VALUE or not digests:
            yield self._piece(key, stat, digests, names)
            return
        items: list[bytes] = []
        start = size = 0
        for end, item in enumerate(copy.items(key, digests, names), 1):
            items.append(item)
            size += len(item)
            if size >= _BYTES_AT_ONCE or len(items) == _ITEMS_AT_ONCE or end == len(digests):
                yield self._piece(key, stat, items, names[start:end])._replace(continued=start > 0)
                items, start, size = [], end, 0
