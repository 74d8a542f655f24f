"""Items by their digests, in a temporary file, so that a backup's memory does not grow with their size."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

from flow_memory.codec import values


class Copy:
    def __init__(self, folder: str) -> None:
        self._file = sqlite3.connect(Path(folder, "copy"))
        self._file.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE items (json BLOB NOT NULL)"
        )
        self._count = 0
        # By key, then by name and digest. Equal items of a list can differ in the order of their own keys.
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

    def lacking(self, key: str, digests: Sequence[bytes], names: Sequence[bytes]) -> list[int]:
        """The places in an outline whose items are not here."""
        rows = self._rows.get(key, {})
        return [place for place, label in enumerate(_labels(digests, names)) if label not in rows]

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
