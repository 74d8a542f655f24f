"""The backup file: JSON Lines that end with a checksum. docs/reference/stored-format.md describes it."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from hashlib import sha256
from typing import Any, BinaryIO, NamedTuple

import orjson

from flow_memory.backends.interface import DICTIONARY, LIST, OWNED_KIND, VALUE
from flow_memory.codec.times import time_of, with_time, without_time
from flow_memory.codec.values import dumps
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import Settings

SIGNATURE = b'{"format":"flow-memory-backup",'
VERSION = 2
ENTRY_STARTS = (b'{"namespace":', b'{"collection":')
_LINE_ITEMS, _LINE_BYTES = 1000, 1 << 20


class Piece(NamedTuple):
    """A key and its items. A long key takes several pieces, of which all but the first are `continued`."""

    namespace: tuple[str, ...]
    """The namespace's kind, followed by its names."""
    key: str
    kind: bytes
    expires_at_ms: int | None
    items: Sequence[bytes]
    names: Sequence[bytes]
    continued: bool = False
    stamp: bytes | None = None


class Writer:
    def __init__(self, file: BinaryIO, project: str, *, has_collections: bool) -> None:
        self._file = file
        self._checksum = sha256()
        # Without collections the file is marked as version 1, so that release 0.1 can restore it.
        self.line({"format": "flow-memory-backup", "version": VERSION if has_collections else 1, "project": project})

    def write(self, piece: Piece) -> None:
        for start, end in _line_ranges(piece.items):
            items = piece.items[start:end]
            line = piece._asdict() | {
                "kind": piece.kind.decode(),
                "items": [orjson.Fragment(without_time(item)) for item in items],
                "names": [name.decode() for name in piece.names[start:end]],
                "continued": piece.continued or start > 0,
                "stamp": orjson.Fragment(piece.stamp) if piece.stamp else None,
            }
            times = list(map(time_of, items)) if piece.namespace[0] == OWNED_KIND else []
            self.line(line | {"times": times} if any(times) else line)

    def seal(self) -> None:
        self.line({"sha256": self._checksum.hexdigest()})

    def line(self, data: dict[str, Any]) -> None:
        line = orjson.dumps(data, option=orjson.OPT_APPEND_NEWLINE)
        self._checksum.update(line)
        self._file.write(line)


def _line_ranges(items: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    start = size = 0
    for position, item in enumerate(items):
        if position - start == _LINE_ITEMS or size > _LINE_BYTES:
            yield start, position
            start, size = position, 0
        size += len(item)
    yield start, len(items)


def project_of(header: bytes) -> str | None:
    """Return the project that a backup's first line names, or None if the line is damaged."""
    try:
        return str(orjson.loads(header)["project"])
    except (ValueError, KeyError):
        return None


def read_lines(file: BinaryIO, name: str, settings: Settings) -> Iterator[Piece | dict[str, Any]]:
    """Yield the store's lines as pieces, and the collections' as dicts. The checksum is verified only at the end."""
    header = file.readline(1 << 16)
    if not header.startswith(SIGNATURE):
        raise InvalidInput(f"{name} is not a Flow Memory backup, or its start is damaged. Pass a file made by backup.")
    checksum = sha256(header)
    number, previous = 1, None
    # JSON escapes can make an item six times as long, and one entry of a retry journal can hold a whole call.
    longest = 8 * settings.max_value_bytes + 4 * settings.max_call_bytes
    try:
        if (version := orjson.loads(header)["version"]) > VERSION:
            raise InvalidInput(f"{name} has format version {version}, which is newer than this release. Upgrade.")
        for number, line in enumerate(iter(partial(file.readline, longest + 1), b""), 2):
            if len(line) > longest:
                raise LimitExceeded(
                    f"{name} has more than {longest:,} bytes in line {number:,}. Use another copy, or the "
                    "FLOW_MEMORY_MAX_VALUE_BYTES of the store that it was made from."
                )
            data = orjson.loads(line)
            if "sha256" in data:
                if data["sha256"] != checksum.hexdigest() or not line.endswith(b"\n") or file.read(1):
                    raise InvalidInput(f"{name} is damaged: its checksum does not match. Use another copy.")
                return
            checksum.update(line)
            yield data if "collection" in data else (previous := _piece(data, previous))
    except InvalidInput:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InvalidInput(f"{name} is cut off or damaged at line {number:,}. Use another copy.") from None
    raise InvalidInput(f"{name} is cut off after line {number:,}. Use another copy.")


def _piece(data: dict[str, Any], previous: Piece | None) -> Piece:
    items = [dumps(item) for item in data["items"]]
    if "times" in data:
        items = [
            with_time(item, at and datetime.fromisoformat(at)) for item, at in zip(items, data["times"], strict=True)
        ]
    piece = Piece(
        tuple(data["namespace"]),
        data["key"],
        data["kind"].encode(),
        data["expires_at_ms"],
        items,
        [name.encode() for name in data["names"]],
        data["continued"],
        orjson.dumps(data["stamp"]) if data.get("stamp") else None,
    )
    count = len(piece.items)
    is_valid = (
        piece.namespace
        and all(isinstance(text, str) and text for text in (*piece.namespace, piece.key))
        and isinstance(piece.expires_at_ms, int | None)
        and (count, len(piece.names)) == {VALUE: (1, 0), LIST: (count, 0), DICTIONARY: (count, count)}[piece.kind]
        and (not piece.continued or (previous and previous[:3] == piece[:3] and piece.kind != VALUE and count))
    )
    if not is_valid:
        raise ValueError
    return piece
