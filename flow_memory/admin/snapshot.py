"""Reads a namespace as of one instant for a backup, in replies of bounded size, while others write to it.

A small namespace is listed and read by one request. The items of large keys are copied, a page at a time, to a
temporary file (the *spool*). Then one request reads the keys' *outlines*, which are the digests of their items in
order, and each digest is looked up in the spool. `_large_scope` says how a scope of any size is read.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from flow_memory.admin.archive import Piece
from flow_memory.admin.spool import Copies, Spool
from flow_memory.backends.interface import COMPANIONS, DICTIONARY, LIST, VALUE, Command, Execute, Namespace
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound
from flow_memory.errors import Conflict, WrongKind
from flow_memory.graph_store import layout as graph_store
from flow_memory.store.holds import TAKEN
from flow_memory.store.scopes import SCOPES

_KEYS_AT_ONCE = 1000
_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 4 << 20
_TRIES, _ROUNDS = 8, 5
_NAMES_AT_ONCE = 100
_PREFIXES = (*COMPANIONS, TAKEN)
"""The prefixes of a key's companions: the hidden keys that hold its history, its taken jobs and so on."""


def _owner(key: str) -> str:
    return next((key.removeprefix(start) for start in _PREFIXES if key.startswith(start)), key)


def _restore_order(key: str) -> tuple[str, bool, str]:
    """A key comes before its companions, since writing it could reset them."""
    return (owner := _owner(key)), key != owner, key


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class Snapshot:
    def __init__(self, memory: Bound, namespace: Namespace, folder: Path, tick: Callable[[], None]) -> None:
        """The spool is made in `folder`. `tick` is called after each round trip, to report progress."""
        self._backend, self._namespace, self._folder, self._tick = memory._backend, namespace, folder, tick

    def pieces(self) -> Iterator[Piece]:
        if (found := self._send(self._read_all(()))[0]) is not None:
            yield from self._pieces_in(found)
        elif self._namespace.kind in (*SCOPES, graph_store.KIND):
            yield from self._large_scope()
        else:  # a thread, or a user's facts, has few keys
            yield from self._in_pages(self._keys, skipped=())

    def _large_scope(self) -> Iterator[Piece]:
        """Copy the keys a few at a time. Then, in rounds, read at one instant all keys that have no copy.

        If the earlier copies are still current after that, the whole is the scope as of that instant. Otherwise those
        that changed are dropped, which leaves them to the next round.
        """
        with TemporaryFile(dir=self._folder) as file:
            copies = Copies(file)
            self._copy_missing(copies)
            busy: list[str] = []  # the lists and dictionaries that changed, which may be too long for one reply
            for _ in range(_ROUNDS):
                earlier = set(copies.by_key)
                try:
                    copies.add(self._in_pages(busy.copy, skipped=earlier))
                except Conflict:
                    self._copy_missing(copies)
                    busy.clear()
                    continue
                if not (changed := self._changed(copies, list(earlier))):
                    break
                copies.drop([*changed, *(copies.by_key.keys() - earlier)])
                busy += [key for key, stat in changed.items() if stat and stat[0] != VALUE]
                busy = busy[:_KEYS_AT_ONCE]
            else:
                self._copy_missing(copies)
                logging.getLogger("flow_memory").warning(
                    f"The backup of {self._namespace.path} is not of one instant, because too many of its keys kept "
                    "changing. Each key is whole, but what moved from one to another meanwhile may be missing or "
                    "there twice. To be sure, back up again with that scope's writers paused."
                )
            for key in sorted(copies.by_key, key=_restore_order):
                yield from copies.pieces(key)

    def _copy_missing(self, copies: Copies) -> None:
        """Copy each key that has no copy yet, at one instant with its companions."""
        owners = sorted({_owner(key) for key in self._keys() if key not in copies.by_key})
        groups = deque([key, *(start + key for start in _PREFIXES if users_key(key))] for key in owners)
        copies.drop(chain.from_iterable(groups))
        while groups:
            some = [groups.popleft() for _ in range(min(_KEYS_AT_ONCE, len(groups)))]
            left = []
            for group, pieces in zip(some, self._in_one_reply(some), strict=True):
                if pieces is None:
                    left.append(group)
                else:
                    copies.add(pieces)
            if left and left[0] is some[0]:  # the first group had the whole reply to itself, and still did not fit
                copies.add(self._in_pages(left.pop(0).copy))
            groups.extendleft(reversed(left))

    def _changed(self, copies: Copies, keys: list[str]) -> dict[str, Any]:
        """Return the stat of each key whose copy is out of date."""
        changed: dict[str, Any] = {}
        for some in (keys[start : start + _KEYS_AT_ONCE] for start in range(0, len(keys), _KEYS_AT_ONCE)):
            stats = zip(some, self._send(*map(commands.stat, some)), strict=True)
            changed |= {key: stat for key, stat in stats if not copies.is_current(key, stat, _now_ms())}
        return changed

    def _keys(self) -> list[str]:
        keys: list[str] = []
        after = b""
        while True:
            ((after, page),) = self._send(commands.keys("", after.decode(), _KEYS_AT_ONCE))
            keys += map(bytes.decode, page)
            if not after:
                return keys

    def _send(self, *sent: Command, reads: int = 0) -> list[Any]:
        self._sent_ms = _now_ms()
        replies = list(self._backend.perform(Execute(self._namespace, sent, reads=reads))) if sent else []
        self._tick()
        return replies

    def _page(self, key: str, cursor: int = 0) -> Command:
        return commands.page(key, cursor, _ITEMS_AT_ONCE, _BYTES_AT_ONCE)

    def _read_all(self, skipped: Iterable[str]) -> Command:
        return commands.read_all(skipped, _KEYS_AT_ONCE, _ITEMS_AT_ONCE, _BYTES_AT_ONCE)

    def _pieces_in(self, reply: list[Any]) -> list[Piece]:
        """Take a reply to `read_all`."""
        stats = self._with_deadlines([stat for _, stat, _ in reply])
        found = zip(reply, stats, strict=True)
        pieces = (self._piece(key.decode(), stat, page[1], page[3]) for (key, _, page), stat in found)
        return sorted(pieces, key=lambda piece: _restore_order(piece.key))

    def _piece(self, key: str, stat: list[Any], items: Sequence[bytes], names: Sequence[bytes]) -> Piece:
        namespace = (self._namespace.kind, *self._namespace.names)
        return Piece(namespace, key, stat[0], stat[2], items, names, stamp=stat[3])

    def _with_deadlines(self, replies: list[Any]) -> list[Any]:
        """In replies to `stat`, replace the time left with the time of expiry."""
        return [stat and [*stat[:2], None if stat[2] < 0 else self._sent_ms + stat[2], stat[3]] for stat in replies]

    def _in_one_reply(self, groups: list[list[str]]) -> Iterator[list[Piece] | None]:
        """Read the groups in one request. Yield the pieces of each, or None for a group that did not fit."""
        keys = list(chain.from_iterable(groups))
        replies = self._send(*map(commands.stat, keys), *map(self._page, keys))
        found = zip(keys, self._with_deadlines(replies[: len(keys)]), replies[len(keys) :], strict=True)
        for group in groups:
            present = [each for each in (next(found) for _ in group) if each[1]]
            is_whole = all(page and not page[0] for _, _, page in present)
            yield [self._piece(key, stat, page[1], page[3]) for key, stat, page in present] if is_whole else None

    def _in_pages(self, list_keys: Callable[[], list[str]], skipped: Collection[str] | None = None) -> Iterator[Piece]:
        """Read keys of any length at one instant, and with `skipped` also every other key that is not among those."""
        with TemporaryDirectory(dir=self._folder, prefix=".flow-memory-") as folder, closing(Spool(folder)) as spool:
            keys = list_keys()
            length = sum(self._spool_pages(spool, key, 0) for key in keys) + len(skipped or ())
            busy: dict[str, list[str]] = {}  # for each dictionary, the names of the items that keep changing
            for tries in range(_TRIES):
                room = _BYTES_AT_ONCE // len(keys or [0]) if tries else 0
                also = [] if skipped is None else [self._read_all(chain(skipped, keys))]
                try:
                    outlines, others = self._outlines(spool, keys, busy, length, room, also)
                    complete = [self._fetch_missing(spool, key, outline, busy) for key, outline in outlines.items()]
                except WrongKind:  # a key was replaced by another kind
                    busy.clear()
                    continue
                if None in others:  # they did not fit the reply
                    keys, before = list_keys(), keys
                    if keys == before:
                        break
                elif all(complete):
                    for key, outline in outlines.items():
                        yield from self._from_spool(spool, key, *outline)
                    yield from chain.from_iterable(map(self._pieces_in, others))
                    return
        raise Conflict(
            f"The keys {', '.join(map(repr, keys[:3]))} in {self._namespace.path} were rewritten faster than they "
            "could be read. Run the backup again, with their writers paused."
        )

    def _spool_pages(self, spool: Spool, key: str, cursor: int) -> int:
        count = 0
        while page := self._send(self._page(key, cursor))[0]:
            cursor, items, digests, names = page
            spool.add(key, digests, names, items[: len(digests)])
            count += len(items)
            if not cursor:
                break
        return count

    def _outlines(
        self, spool: Spool, keys: list[str], busy: dict[str, list[str]], length: int, room: int, also: list[Command]
    ) -> tuple[dict[str, Any], list[Any]]:
        """Read each key's stat, digests and names in one request. A plain value has its JSON in place of digests.

        The request also spools what is likeliest to have changed: the `busy` items, and each key's last `room` bytes.
        It ends with the commands in `also`, whose replies are returned too.
        """
        stats = self._send(*map(commands.stat, keys))
        plain = [key for key, stat in zip(keys, stats, strict=True) if stat and stat[0] == VALUE]
        sent = [*map(commands.stat, keys), *(commands.outline(key, room) for key in keys), *map(commands.read, plain)]
        replies = self._send(*sent, *(commands.get_items(*each) for each in busy.items()), *also, reads=length)
        for (key, names), items in zip(busy.items(), replies[len(sent) :], strict=False):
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
        return outlines, replies[len(sent) + len(busy) :]

    def _fetch_missing(self, spool: Spool, key: str, outline: Any, busy: dict[str, list[str]]) -> bool:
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
        self, spool: Spool, key: str, stat: list[Any], digests: list[bytes], names: list[bytes]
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
