"""The store's rows in SQLite. A statement costs no round trip there, so each step is one."""

import sqlite3
import time
from collections.abc import Sequence
from itertools import repeat
from typing import Any

from flow_memory.backends.interface import (
    COMPANIONS,
    OWNED_KIND,
    OWNER_ENTRY,
    OWNER_ITEM,
    Command,
    ListOwned,
    Namespace,
    path_of,
)
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sql.rows import SCRUBBED_ROWS, SWEPT_ITEMS, SWEPT_ROWS, Entry, Rows, item_columns, within

# With a plain `name = …` as an index's condition, SQLite would compile each statement that has `name = ?` at every use.
IS_OWNER = f"CAST(name AS TEXT) = '{OWNER_ITEM}'"
_SWEPT_BYTES = 1 << 20
_LIVE = "(expiry IS NULL OR expiry > ?)"
_COMPANION_KEYS = ", ".join("?" * len(COMPANIONS))


class SQLiteRows(Rows):
    def __init__(self, connection: sqlite3.Connection, namespace: Namespace, stamp: bytes = b"") -> None:
        super().__init__(namespace, stamp)
        self._connection = connection
        self.now = time.time_ns() // 1_000_000

    def _execute(self, statement: str, parameters: Sequence[Any], /) -> Any:
        return self._connection.execute(statement, parameters)

    @staticmethod
    def namespaces(connection: sqlite3.Connection, start: tuple[str, ...]) -> list[Namespace]:
        path = path_of(*start)
        found = connection.execute(
            "SELECT namespace FROM (SELECT DISTINCT namespace FROM entries WHERE namespace >= ? AND namespace < ?) "
            f"AS n WHERE EXISTS (SELECT 1 FROM entries WHERE namespace = n.namespace AND {_LIVE})",
            (path, path + ";", time.time_ns() // 1_000_000),  # ";" comes right after the separator ":"
        )
        return within(start, found)

    @staticmethod
    def owned(connection: sqlite3.Connection, request: ListOwned) -> list[Namespace]:
        found = connection.execute(
            "SELECT namespace FROM items INDEXED BY items_by_owner CROSS JOIN entries ON id = entry "
            f"WHERE {IS_OWNER} AND digest = ? AND key = ? AND {_LIVE}",
            (request.owner, OWNER_ENTRY, time.time_ns() // 1_000_000),
        )
        return within((request.project, OWNED_KIND), found)

    @staticmethod
    def delete_expired(connection: sqlite3.Connection) -> int:
        """Delete some expired entries, and return how many. The sweep may have taken the item that told their owner."""
        statement = "DELETE FROM entries WHERE id IN (SELECT id FROM entries WHERE expiry <= ? LIMIT ?)"
        return connection.execute(statement, (time.time_ns() // 1_000_000, SCRUBBED_ROWS)).rowcount

    # Entries

    def find(self, command: Command, kind: bytes | None = None) -> Entry | None:
        row = self._execute(
            "SELECT id, kind, length, expiry, own_expiry, value, key, stamp FROM entries "
            "WHERE namespace = ? AND key = ? AND (expiry IS NULL OR expiry > ?)",
            (self.path, command.key, self.now),
        ).fetchone()
        entry = Entry(*row) if row else None
        if entry and kind and entry.kind != kind:
            raise refusal("kind", command, entry.kind.decode())
        return entry

    def create(self, key: str, kind: bytes, *, defer_deletion: bool = False) -> Entry:
        self._execute(
            "UPDATE entries SET key = '~expired:' || id, expiry = 0 "
            "WHERE namespace = ? AND key = ? AND (? OR expiry <= ?)",
            (self.path, key, defer_deletion, self.now),
        )
        self._execute("DELETE FROM entries WHERE namespace = ? AND key = ?", (self.path, key))
        insert = "INSERT INTO entries (namespace, key, kind, length) VALUES (?, ?, ?, 0)"
        return Entry(self._execute(insert, (self.path, key, kind)).lastrowid, kind, 0, None, None, b"", key)

    def _update(self, entry: Entry) -> None:
        self._execute(
            "UPDATE entries SET length = ?, expiry = ?, own_expiry = ?, value = ?, stamp = ? WHERE id = ?",
            (entry.length, entry.expiry, entry.own_expiry, entry.value, entry.stamp, entry.id),
        )

    def share_expiry(self, entry: Entry) -> None:
        companions = [prefix + entry.key for prefix in COMPANIONS]
        self._execute(
            "UPDATE entries SET expiry = ?, own_expiry = ? "
            f"WHERE namespace = ? AND key IN ({_COMPANION_KEYS}) AND {_LIVE}",
            (self._within_lease(entry.own_expiry), entry.own_expiry, self.path, *companions, self.now),
        )

    def restamp(self, key: str, stamp: bytes) -> None:
        self._execute("UPDATE entries SET stamp = ? WHERE namespace = ? AND key = ?", (stamp, self.path, key))

    def delete(self, key: str) -> None:
        self._execute(
            f"DELETE FROM entries WHERE namespace = ? AND key IN (?, {_COMPANION_KEYS})",
            (self.path, key, *[prefix + key for prefix in COMPANIONS]),
        )

    def clear(self, spared_key: str) -> None:
        self._execute("DELETE FROM entries WHERE namespace = ? AND key != ?", (self.path, spared_key))
        self._execute("DELETE FROM receipts WHERE namespace = ?", (self.path,))

    def keys(self, first: bytes, stop: bytes, count: int) -> list[bytes]:
        found = self._execute(
            "SELECT CAST(key AS BLOB) FROM entries WHERE namespace = ? AND key >= CAST(? AS TEXT) "
            f"AND key < CAST(? AS TEXT) AND {_LIVE} ORDER BY key LIMIT ?",
            (self.path, first, stop, self.now, count),
        )
        return [key for (key,) in found]

    # Items

    def position_of(self, entry: Entry, digest: bytes) -> Any:
        query = "SELECT position FROM items WHERE entry = ? AND digest = ? AND name IS NULL ORDER BY position LIMIT 1"
        return self._scalar(query, entry.id, digest)

    def value_of(self, entry: Entry, name: bytes) -> Any:
        return self._scalar("SELECT value FROM items WHERE entry = ? AND name = ?", entry.id, name)

    def count_names(self, entry: Entry, first: bytes, stop: bytes) -> Any:
        query = "SELECT count(*) FROM items WHERE entry = ? AND name >= ? AND name < ?"
        return self._scalar(query, entry.id, first, stop)

    def add_items(self, entry: Entry, parts: Sequence[bytes], *, named: bool = False, at_head: bool = False) -> None:
        columns = item_columns(parts, named)
        count = len(columns[1])
        if at_head:
            first = self._first_position(entry) - count
        else:
            first = self._scalar("SELECT coalesce(max(position), 0) + 1 FROM items WHERE entry = ?", entry.id)
        self._connection.executemany(
            "INSERT INTO items (entry, position, name, value, digest) VALUES (?, ?, ?, ?, ?)",
            zip(repeat(entry.id), range(first, first + count), *columns, strict=False),
        )
        entry.length += count
        self._items_written += count

    def replace_item(self, entry: Entry, column: str, equal_to: int | bytes, value: bytes, digest: bytes) -> bool:
        statement = f"UPDATE items SET value = ?, digest = ? WHERE entry = ? AND {column} = ?"
        return bool(self._execute(statement, (value, digest, entry.id, equal_to)).rowcount)

    def delete_items(self, entry: Entry, column: str, among: Sequence[int | bytes]) -> int:
        statement = f"DELETE FROM items WHERE entry = ? AND {column} = ?"
        deleted: int = self._connection.executemany(statement, [(entry.id, each) for each in among]).rowcount
        entry.length -= deleted
        return deleted

    # Receipts and expiry

    def receipt(self, receipt_id: str) -> Any:
        query = "SELECT reply FROM receipts WHERE namespace = ? AND id = ? AND expiry > ?"
        return self._scalar(query, self.path, receipt_id, self.now)

    def _store_receipt(self, receipt_id: str, expiry: int | None, own_expiry: int, reply: bytes) -> None:
        self._execute(
            "REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", (self.path, receipt_id, expiry, own_expiry, reply)
        )

    def sweep(self, commands: int) -> None:
        """Delete some expired rows of any namespace: more than this request wrote, so that they cannot pile up."""
        self._execute(
            "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE expiry <= ? LIMIT ?)",
            (self.now, SWEPT_ROWS + commands),
        )
        items_left = SWEPT_ITEMS + self._items_written
        bytes_left = _SWEPT_BYTES * commands + 1000 * self._items_written
        expired = "SELECT id, length(value) FROM entries WHERE expiry <= ? LIMIT ?"
        for entry_id, size in self._execute(expired, (self.now, SWEPT_ROWS + commands)).fetchall():
            bytes_left -= size or 0
            items = "SELECT position, length(value) FROM items WHERE entry = ? ORDER BY position LIMIT ?"
            for position, item_size in self._execute(items, (entry_id, items_left)).fetchall():
                items_left, bytes_left = items_left - 1, bytes_left - item_size
                if items_left <= 0 or bytes_left <= 0:
                    self._execute("DELETE FROM items WHERE entry = ? AND position <= ?", (entry_id, position))
                    return
            self._execute("DELETE FROM entries WHERE id = ?", (entry_id,))  # cascades to its items
            if bytes_left <= 0:
                return
