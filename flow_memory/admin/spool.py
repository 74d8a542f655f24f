"""The temporary files in which a backup keeps what it has read, so that its memory does not grow with the data."""

import marshal
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import IO, Any

from flow_memory.admin.archive import Piece
from flow_memory.backends.interface import VALUE
from flow_memory.codec import values


@dataclass(slots=True)
class _Copy:
    kind: bytes
    stamp: bytes | None
    expires_at_ms: int | None
    length: int = 0
    offsets: list[int] = field(default_factory=list)


class Copies:
    """Whole keys, which can be compared with the store and replaced before they go into the backup."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.by_key: dict[str, _Copy] = {}

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if not piece.continued:
                self.by_key[piece.key] = _Copy(piece.kind, piece.stamp, piece.expires_at_ms)
            copy = self.by_key[piece.key]
            copy.length += len(piece.items[0] if piece.kind == VALUE else piece.items)
            copy.offsets.append(self._file.seek(0, os.SEEK_END))
            marshal.dump(tuple[Any, ...](piece), self._file)

    def drop(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.by_key.pop(key, None)

    def is_current(self, key: str, stat: list[Any] | None, now_ms: int) -> bool:
        """Compare a copy with a reply to `stat`. A key that has only expired counts too, since a restore skips it."""
        copy = self.by_key[key]
        if not stat:
            return copy.expires_at_ms is not None and copy.expires_at_ms <= now_ms
        return (copy.kind, copy.length, copy.stamp) == (stat[0], stat[1], stat[3])

    def pieces(self, key: str) -> Iterator[Piece]:
        for offset in self.by_key[key].offsets:
            self._file.seek(offset)
            yield Piece(*marshal.load(self._file))


class Spool:
    """The items of lists and dictionaries, found by their digests."""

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
