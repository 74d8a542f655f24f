"""The changes that a request has made and not yet sent to PostgreSQL, and the statements that send them."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import Any

from flow_memory.backends.sql.rows import Entry
from flow_memory.databases.postgres_connections import Preparable, Statement

_DELETE = Preparable("SELECT flow_memory._store_delete_1(%s, %s)")
_OTHER_COLUMNS = attrgetter("kind", "length", "expiry", "own_expiry", "value", "stamp", "last_position")
_ON_CONFLICT = {
    # A long value is sent only if it was loaded.
    "entries": """ON CONFLICT (id) DO UPDATE SET key = excluded.key, length = excluded.length, stamp = excluded.stamp,
        expiry = excluded.expiry, own_expiry = excluded.own_expiry, last_position = excluded.last_position,
        value = CASE WHEN excluded.value = '' THEN stored.value ELSE excluded.value END""",
    "items": "",
    "receipts": """ON CONFLICT (namespace, id) DO UPDATE
        SET expiry = excluded.expiry, own_expiry = excluded.own_expiry, reply = excluded.reply""",
}
_ROWS_PER_STATEMENT, _FEW_ROWS = 100, 10
_AS_ARRAY = str.maketrans("[]()", "{}{}")


class Changes:
    def __init__(self) -> None:
        self.deleted_entries: list[int] = []
        self.deleted_items: list[tuple[int, int]] = []
        """Each is an entry's id and a position."""
        self.entries: dict[int, Entry] = {}
        self.items: defaultdict[int, dict[int, tuple[Any, ...]]] = defaultdict(dict)
        """The new rows, by their entry's id and their position."""
        self.receipts: list[tuple[Any, ...]] = []

    def statements(self, path: str, long_path: str | None) -> Iterator[Statement]:
        if any(deletions := (self.deleted_entries, self.deleted_items)):
            yield _DELETE, [str(each).translate(_AS_ARRAY) for each in deletions]
        entries = ((e.id, path, long_path, e.key.encode(), *_OTHER_COLUMNS(e)) for e in self.entries.values())
        yield from _inserts("entries", entries)
        yield from _inserts("items", (row for rows in self.items.values() for row in rows.values()))
        yield from _inserts("receipts", iter(self.receipts))


def _inserts(table: str, rows: Iterator[tuple[Any, ...]]) -> Iterator[Statement]:
    while piece := list(islice(rows, _ROWS_PER_STATEMENT)):
        yield _insert(table, len(piece[0]), len(piece)), [value for row in piece for value in row]


@cache
def _insert(table: str, columns: int, rows: int) -> str:
    """Only the common sizes are prepared, since each takes memory on the server."""
    values = ", ".join([f"({', '.join(['%s'] * columns)})"] * rows)
    statement = f"INSERT INTO flow_memory._store_{table} AS stored VALUES {values} {_ON_CONFLICT[table]}"
    return Preparable(statement) if rows <= _FEW_ROWS or rows == _ROWS_PER_STATEMENT else statement
