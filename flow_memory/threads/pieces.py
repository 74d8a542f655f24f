"""Stores a graph's long values in pieces that are named for their contents, so that a thread holds each piece once.

A value is cut between the items of its lists, at any depth. Where it is cut depends only on the items there, so after
a message is added, edited or removed, the other pieces stay the same. The names are in turn stored in groups, so a
step adds few names, however long the list.

A *reference* is `#` and the digest of some bytes, `*` and the digest of a group of references, or bytes in base64.
"""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple
from zlib import crc32

from flow_memory.backends.interface import Command, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import fetch
from flow_memory.errors import Conflict
from flow_memory.threads.keys import CHANNELS, WRITES, random_hex
from flow_memory.threads.msgpack_parts import ENCODING, is_message, parts_after, parts_of

Typed = tuple[str, bytes]
"""A serialised value: the name of its encoding, and its bytes."""

Stored = list[Any]
"""[encoding, base64], and where they apply a dictionary of the value's `pieces` and its messages' `times`."""

GENERATION = ""
"""The item of `WRITES` that each use of pieces changes. Release 0.2 fails on it, rather than skip the pieces."""

# Release 0.2 passes this to the serialiser as an encoding, and the serialiser's error repeats it.
_IN_PIECES = "pieces (upgrade flow-memory to read this thread)"
_BYTES, _GROUP = "#", "*"
_SMALLEST_CUT, _MOST_DEPTH = 2048, 12
_SMALLEST_PIECE, _PIECE_BYTES, _MOST_PIECES = 128, 512, 4096
_GROUP_SIZE, _MOST_UNGROUPED = 6, 16


class Seen(NamedTuple):
    """An item of `CHANNELS` that was read or written. For as long as it is stored, so are its pieces."""

    name: str
    json: bytes
    pieces: set[str]


class Cut:
    """A value in pieces. If it is a list that goes on from an `earlier` one, only its new items are looked at."""

    def __init__(self, data: bytes, size: int, depth: int, earlier: "Cut | None" = None) -> None:
        self.data, self._size = data, size
        self.contents: dict[str, Any] = {}
        """By name, a piece's bytes or a group's references."""
        self._ungrouped: list[str] = []
        self._pending = b""
        if earlier and earlier._size == size and (after := parts_after(earlier.data, data)):
            self.contents, self._ungrouped, self._pending = (
                {**earlier.contents},
                earlier._ungrouped[:],
                earlier._pending,
            )
            header, parts = after
        else:
            header, parts = parts_of(data)
        for part in parts:
            self._append(part, depth)
        items = self._grouped(self._ungrouped) + ([_base64(self._pending)] if self._pending else [])
        self.references = [_base64(header), *items] if items else []
        """They make up the data. There are none if it has no parts."""

    def _append(self, part: bytes, depth: int) -> None:
        size = self._size
        if len(part) < max(size, _SMALLEST_CUT):
            self._pending += part
            # The checksum ends a piece after about `size` bytes, at the same items whatever comes before them.
            ends = len(part) >= size or crc32(part) % size < len(part)
            if len(self._pending) >= (_SMALLEST_PIECE if ends else 4 * size):
                self._end_piece()
            return
        self._end_piece()
        if depth and not is_message(part) and (inner := Cut(part, size, depth - 1)).references:
            self.contents |= inner.contents
            self._ungrouped += inner.references
        else:
            self._pending = part
            self._end_piece()

    def _end_piece(self) -> None:
        data, self._pending = self._pending, b""
        if len(data) >= _SMALLEST_PIECE:
            self.contents[name := _BYTES + _digest(data)] = data
            self._ungrouped.append(name)
        elif data:
            self._ungrouped.append(_base64(data))

    def _grouped(self, references: list[str]) -> list[str]:
        """Replace runs of references with groups, and runs of those in turn. The last run may grow, so it stays."""
        if len(references) <= _MOST_UNGROUPED:
            return references
        groups, run = [], list[str]()
        for reference in references:
            run.append(reference)
            if len(run) >= _MOST_UNGROUPED or (len(run) > 2 and crc32(reference.encode()) % _GROUP_SIZE == 0):
                groups.append(_GROUP + _digest(" ".join(run).encode()))
                self.contents[groups[-1]], run = run, []
        return self._grouped(groups) + run


class Pieces:
    """The pieces of the values that one request stores."""

    def __init__(self, earlier: Mapping[str | None, Cut] | None = None) -> None:
        self._earlier = earlier or {}
        self.cuts: dict[str | None, Cut] = {}
        """Each channel's value, and under None the times. They can be a later request's `earlier`."""
        self.contents: dict[str, Any] = {}

    def stored(self, channel: str, value: Typed) -> Stored:
        """Return the form in which to store the value, and keep its pieces if it is long."""
        encoding, data = value
        if encoding != ENCODING or len(data) < _SMALLEST_CUT:
            return whole(value)
        # A very long value has larger pieces. Their size doubles, so that it is seldom cut anew.
        size = max(_PIECE_BYTES, 1 << (len(data) // _MOST_PIECES).bit_length())
        return self._cut(channel, data, size, _MOST_DEPTH)

    def with_times(self, stored: Stored, times: bytes) -> Stored:
        """Add the times of a stored list's messages. Each is short, so they have small pieces if the list has any."""
        if stored[0] != _IN_PIECES:
            return [*stored, {"times": whole((ENCODING, times))}]
        return [*stored[:2], stored[2] | {"times": self._cut(None, times, _SMALLEST_PIECE, 0)}]

    def _cut(self, channel: str | None, data: bytes, size: int, depth: int) -> Stored:
        if not (cut := Cut(data, size, depth, self._earlier.get(channel))).references:
            return whole((ENCODING, data))
        self.cuts[channel] = cut
        self.contents |= cut.contents
        return [_IN_PIECES, "", {"pieces": cut.references}]

    def writes(self, seen: Iterable[Seen]) -> list[Command]:
        """Return the commands that store the pieces. They skip those of `seen` values, and check that these remain."""
        if not self.contents:
            return []
        new, expected = set(self.contents), {}
        for value in seen:
            if not value.pieces.isdisjoint(new):
                new -= value.pieces
                expected[value.name] = value.json
        items = {
            name: values.item_of(_base64(self.contents[name]) if name[0] == _BYTES else self.contents[name])
            for name in new
        }
        sent = [commands.expect_items(CHANNELS, expected)] if expected else []
        sent.append(commands.set_items(WRITES, {GENERATION: values.item_of(random_hex(8))}, commands.NO_LIMIT))
        return [*sent, commands.set_items(CHANNELS, items, commands.NO_LIMIT)] if items else sent


def is_piece(name: str) -> bool:
    """Tell whether an item of a thread is a piece or their generation. The name of any other item is a path."""
    return ":" not in name


def whole(value: Typed) -> Stored:
    return [value[0], _base64(value[1])]


def extra(stored: Stored, name: str) -> Any:
    return stored[2].get(name) if len(stored) > 2 else None


def _references(stored: Stored) -> list[str]:
    times = extra(stored, "times")
    return [*(extra(stored, "pieces") or ()), *(_references(times) if times else ())]


def pieces_of(stored: Stored, pieces: Mapping[str, Any]) -> set[str]:
    """Return the names of the pieces that a value and its times use, given the contents of at least those."""
    references = _references(stored)
    for reference in references:  # the list grows as its groups are opened
        references += pieces[reference] if reference[0] == _GROUP else ()
    return pieces.keys() & references


def read_pieces(
    namespace: Namespace, stored: Iterable[Stored], found: dict[str, Any] | None = None, *, names_only: bool = False
) -> Plan[dict[str, Any]]:
    """Read the pieces of these values and their times, by name, adding to those `found` by an earlier call.

    Raise `Conflict` if one has been deleted.
    """
    found = {} if found is None else found
    references = [reference for value in stored for reference in _references(value)]
    while names := {each for each in references if each[0] in (_BYTES, _GROUP) and each not in found}:
        found |= dict.fromkeys(names)
        wanted, references = [name for name in names if name[0] == _GROUP or not names_only], []
        for name, json in (yield from fetch(namespace, CHANNELS, wanted)).items():
            if not json:
                raise Conflict(f"A checkpoint of thread {namespace.names[1]!r} was removed while it was read.")
            found[name] = values.decode(json) if name[0] == _GROUP else a2b_base64(values.decode(json))
            references += found[name] if name[0] == _GROUP else ()
    return found


def joined(stored: Stored, pieces: dict[str, Any]) -> Typed:
    """Return the value as it was serialised, given what `read_pieces` found."""

    def contents(references: Sequence[str]) -> Iterator[bytes]:
        for reference in references:
            if reference[0] == _GROUP:
                yield from contents(pieces[reference])
            else:
                yield pieces[reference] if reference[0] == _BYTES else a2b_base64(reference)

    if stored[0] == _IN_PIECES:
        return ENCODING, b"".join(contents(extra(stored, "pieces")))
    return stored[0], a2b_base64(stored[1])


def _base64(data: bytes) -> str:
    return b2a_base64(data, newline=False).decode()


def _digest(data: bytes) -> str:
    return _base64(sha256(data).digest()[:18])
