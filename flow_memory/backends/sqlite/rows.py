"""One namespace's entries and receipts, inside a transaction."""

import sqlite3
import time
from dataclasses import dataclass

from flow_memory.backends.interface import COMPANIONS, IDEMPOTENCY_MS, KEEP_EXPIRY, Command, Namespace
from flow_memory.backends.refusals import refusal

_SWEEP = 32
_SWEPT_ITEMS, _SWEPT_BYTES = 100, 1 << 20
_OF_COMPANIONS = f"namespace = ? AND key IN ({', '.join('?' * len(COMPANIONS))})"


@dataclass(slots=True)
class Entry:
    id: int
    kind: bytes
    length: int
    """The number of items, or the bytes of a value's JSON."""
    expiry: int | None
    own_expiry: int | None
    value: bytes
    key: str
    stamp: bytes | None = None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Rows:
    def __init__(self, connection: sqlite3.Connection, namespace: Namespace, stamp: bytes = b"") -> None:
        self.execute = connection.execute
        self.execute_many = connection.executemany
        self.path = namespace.path
        self.now = now_ms()
        self.stamp = stamp
        self.items_read = self.bytes_read = self.items_written = 0
        self._lease_end = self.now + namespace.lease_ms if namespace.lease_ms else None

    def find(self, command: Command, kind: bytes | None = None) -> Entry | None:
        """The command's entry if it is live. With `kind`, any other kind is refused."""
        row = self.execute(
            "SELECT id, kind, length, expiry, own_expiry, value, key, stamp FROM entries "
            "WHERE namespace = ? AND key = ? AND (expiry IS NULL OR expiry > ?)",
            (self.path, command.key, self.now),
        ).fetchone()
        if row is None:
            return None
        entry = Entry(*row)
        if kind and entry.kind != kind:
            raise refusal("kind", command, entry.kind.decode())
        return entry

    def create(self, command: Command, kind: bytes) -> Entry:
        """An empty entry in place of whatever was there. `save` gives it its contents."""
        self.set_aside(command.key, only_expired=True)
        self.delete(command)
        made = self.execute(
            "INSERT INTO entries (namespace, key, kind, length) VALUES (?, ?, ?, 0)",
            (self.path, command.key, kind),
        )
        return Entry(made.lastrowid or 0, kind, 0, None, None, b"", command.key)

    def set_aside(self, key: str, *, only_expired: bool = False) -> None:
        """Leave an entry to the sweep, which deletes a long one a slice at a time."""
        self.execute(
            "UPDATE entries SET key = '~expired:' || id, expiry = 0 "
            "WHERE namespace = ? AND key = ? AND (NOT ? OR expiry <= ?)",
            (self.path, key, only_expired, self.now),
        )

    def delete(self, command: Command) -> None:
        self.execute("DELETE FROM entries WHERE namespace = ? AND key = ?", (self.path, command.key))

    def delete_companions(self, key: str) -> None:
        self.execute(f"DELETE FROM entries WHERE {_OF_COMPANIONS}", self._companions(key))

    def save(self, entry: Entry, ttl_ms: int = KEEP_EXPIRY, *, changed: bool = True) -> None:
        """`changed` is whether the contents did, and not only the expiry."""
        before = entry.own_expiry
        entry.own_expiry = before if ttl_ms == KEEP_EXPIRY else self.now + ttl_ms if ttl_ms else None
        self.execute(
            "UPDATE entries SET length = ?, expiry = ?, own_expiry = ?, value = ?, stamp = ? WHERE id = ?",
            (
                len(entry.value) or entry.length,
                self._within_lease(entry.own_expiry),
                entry.own_expiry,
                entry.value,
                (changed and self.stamp) or entry.stamp,
                entry.id,
            ),
        )
        if entry.own_expiry != before:
            self.share_expiry(entry)

    def share_expiry(self, entry: Entry) -> None:
        """Give the entry's companions its expiry."""
        self.execute(
            f"UPDATE entries SET expiry = ?, own_expiry = ? WHERE {_OF_COMPANIONS} AND (expiry IS NULL OR expiry > ?)",
            (self._within_lease(entry.own_expiry), entry.own_expiry, *self._companions(entry.key), self.now),
        )

    def _companions(self, key: str) -> tuple[str, ...]:
        return self.path, *(start + key for start in COMPANIONS)

    def receipt(self, receipt_id: str) -> bytes | None:
        row = self.execute(
            "SELECT reply FROM receipts WHERE namespace = ? AND id = ? AND expiry > ?",
            (self.path, receipt_id, self.now),
        ).fetchone()
        return row[0] if row else None

    def store_receipt(self, receipt_id: str, reply: bytes) -> None:
        own_expiry = self.now + IDEMPOTENCY_MS
        self.execute(
            "INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)",
            (self.path, receipt_id, self._within_lease(own_expiry), own_expiry, reply),
        )

    def renew(self, table: str, column: str, after: str, count: int) -> str | None:
        """Renew the next rows in the order of a column. Gives the last of them, unless there are no more."""
        found = self.execute(
            f"SELECT rowid, {column} FROM {table} WHERE namespace = ? AND {column} > ? ORDER BY {column} LIMIT ?",
            (self.path, after, count),
        ).fetchall()
        self.execute_many(
            f"UPDATE {table} SET expiry = min(coalesce(own_expiry, ?), ?) WHERE rowid = ? AND expiry > ?",
            [(self._lease_end, self._lease_end, rowid, self.now) for rowid, _ in found],
        )
        return found[-1][1] if len(found) == count else None

    def clear(self, spared: str) -> None:
        self.execute("DELETE FROM entries WHERE namespace = ? AND key != ?", (self.path, spared))
        self.execute("DELETE FROM receipts WHERE namespace = ?", (self.path,))

    def sweep(self, written: int) -> None:
        """Delete expired rows of any namespace, faster than writes can make them, and never many more."""
        self.execute(
            "DELETE FROM receipts WHERE rowid IN (SELECT rowid FROM receipts WHERE expiry <= ? LIMIT ?)",
            (self.now, _SWEEP + written),
        )
        items, size = _SWEPT_ITEMS + self.items_written, _SWEPT_BYTES * written + 1000 * self.items_written
        due = "SELECT id, length(value) FROM entries WHERE expiry <= ? LIMIT ?"
        for entry_id, its_size in self.execute(due, (self.now, _SWEEP + written)).fetchall():
            found = self.execute("SELECT rowid, length(value) FROM items WHERE entry = ? LIMIT ?", (entry_id, items))
            size -= its_size or 0
            for rowid, item_size in found.fetchall():
                self.execute("DELETE FROM items WHERE rowid = ?", (rowid,))
                items, size = items - 1, size - item_size
                if items <= 0 or size <= 0:
                    return
            self.execute("DELETE FROM entries WHERE id = ?", (entry_id,))
            if size <= 0:
                return

    def _within_lease(self, expiry: int | None) -> int | None:
        return min(expiry, self._lease_end) if expiry and self._lease_end else expiry or self._lease_end
