"""All the SQL of the store's commands. docs/stored-format.md describes the tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol

from flow_memory.backends.interface import COMPANIONS, IDEMPOTENCY_MS, KEEP_EXPIRY, Command, Namespace, path_of
from flow_memory.backends.refusals import refusal

_SWEPT_ROWS, _SWEPT_ITEMS, _SWEPT_BYTES = 32, 100, 1 << 20
_LIVE = "(expiry IS NULL OR expiry > ?)"
_COMPANION_KEYS = ", ".join("?" * len(COMPANIONS))
_ORDER = {False: "ORDER BY position", True: "ORDER BY position DESC"}  # by whether to start from the end


class Connection(Protocol):
    """Takes statements with `?` for each parameter, and returns DB-API cursors."""

    def execute(self, statement: str, parameters: Sequence[Any], /) -> Any: ...

    def executemany(self, statement: str, parameters: Iterable[Sequence[Any]], /) -> Any: ...


@dataclass(slots=True)
class Entry:
    """A row of the table `entries`. Changes to it are stored by `Rows.save`."""

    id: int
    kind: bytes
    length: int
    """The number of items, or the bytes of a value's JSON."""
    expiry: int | None
    own_expiry: int | None
    """The expiry that the caller asked for. `expiry` is earlier if the namespace's lease ends first."""
    value: bytes
    key: str
    stamp: bytes | None = None


class Rows(ABC):
    """One namespace's rows, for the length of one transaction.

    The statements here are standard SQL, given text columns that sort by code point. A subclass for each database
    supplies the abstract methods.
    """

    def __init__(self, connection: Connection, namespace: Namespace, stamp: bytes = b"") -> None:
        self._execute, self._execute_many = connection.execute, connection.executemany
        self.path = namespace.path
        self.now = self.clock(connection)
        self.stamp = stamp
        self.items_read = self.bytes_read = self._items_written = 0
        self._lease_end = self.now + namespace.lease_ms if namespace.lease_ms else None

    @staticmethod
    @abstractmethod
    def clock(connection: Connection, /) -> int:
        """Return the database's time, in Unix milliseconds."""

    @abstractmethod
    def keys(self, first: bytes, stop: bytes, count: int) -> list[bytes]:
        """Return up to `count` live keys from `first` to before `stop`. The bounds need not be valid UTF-8."""

    @abstractmethod
    def _insert(self, statement: str, parameters: tuple[Any, ...]) -> int:
        """Execute an INSERT of one row, and return the id that the database gave it."""

    @abstractmethod
    def _sweep_receipts(self, count: int) -> None:
        """Delete up to `count` expired receipts, of any namespace."""

    @classmethod
    def namespaces(cls, connection: Connection, start: tuple[str, ...]) -> list[Namespace]:
        path = path_of(*start)
        found = connection.execute(
            "SELECT namespace FROM (SELECT DISTINCT namespace FROM entries WHERE namespace >= ? AND namespace < ?) "
            f"AS n WHERE EXISTS (SELECT 1 FROM entries WHERE namespace = n.namespace AND {_LIVE})",
            (path, path + ";", cls.clock(connection)),  # ";" comes right after the separator ":"
        )
        return [Namespace.from_path(each) for (each,) in sorted(found) if f"{each}:".startswith(f"{path}:")]

    # Entries

    def find(self, command: Command, kind: bytes | None = None) -> Entry | None:
        """Return the command's entry, unless it is missing or expired. Raise `WrongKind` if it is not of `kind`."""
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
        """Make an empty entry in place of the key's old one.

        An old entry that has expired, or any with `defer_deletion`, is renamed and left to `sweep`, since deleting a
        long list in one go would hold up other writers.
        """
        self._execute(
            "UPDATE entries SET key = '~expired:' || id, expiry = 0 "
            "WHERE namespace = ? AND key = ? AND (? OR expiry <= ?)",
            (self.path, key, defer_deletion, self.now),
        )
        self._execute("DELETE FROM entries WHERE namespace = ? AND key = ?", (self.path, key))
        insert = "INSERT INTO entries (namespace, key, kind, length) VALUES (?, ?, ?, 0)"
        return Entry(self._insert(insert, (self.path, key, kind)), kind, 0, None, None, b"", key)

    def save(self, entry: Entry, ttl_ms: int = KEEP_EXPIRY, *, changed: bool = True) -> None:
        """Store the entry, with the request's stamp if its contents have `changed`."""
        old_expiry = entry.own_expiry
        if ttl_ms != KEEP_EXPIRY:
            entry.own_expiry = self.now + ttl_ms if ttl_ms else None
        length, stamp = len(entry.value) or entry.length, (changed and self.stamp) or entry.stamp
        self._execute(
            "UPDATE entries SET length = ?, expiry = ?, own_expiry = ?, value = ?, stamp = ? WHERE id = ?",
            (length, self._within_lease(entry.own_expiry), entry.own_expiry, entry.value, stamp, entry.id),
        )
        if entry.own_expiry != old_expiry:
            self.share_expiry(entry)

    def share_expiry(self, entry: Entry) -> None:
        """Give the entry's companions its expiry."""
        companions = [prefix + entry.key for prefix in COMPANIONS]
        self._execute(
            "UPDATE entries SET expiry = ?, own_expiry = ? "
            f"WHERE namespace = ? AND key IN ({_COMPANION_KEYS}) AND {_LIVE}",
            (self._within_lease(entry.own_expiry), entry.own_expiry, self.path, *companions, self.now),
        )

    def restamp(self, key: str, stamp: bytes) -> None:
        self._execute("UPDATE entries SET stamp = ? WHERE namespace = ? AND key = ?", (stamp, self.path, key))

    def delete(self, key: str) -> None:
        """Delete the entry and its companions."""
        self._execute(
            f"DELETE FROM entries WHERE namespace = ? AND key IN (?, {_COMPANION_KEYS})",
            (self.path, key, *[prefix + key for prefix in COMPANIONS]),
        )

    def clear(self, spared_key: str) -> None:
        self._execute("DELETE FROM entries WHERE namespace = ? AND key != ?", (self.path, spared_key))
        self._execute("DELETE FROM receipts WHERE namespace = ?", (self.path,))

    # Items. Positions give their order, and have gaps. The methods that add or delete some update `entry.length`.

    def column(self, entry: Entry, name: str) -> list[bytes]:
        """Return the "value", "digest" or "name" of every item, in order."""
        found = self._execute(f"SELECT {name} FROM items WHERE entry = ? ORDER BY position", (entry.id,))
        return [each for (each,) in found]

    def items(
        self, entry: Entry, columns: str, count: int, *, skip: int = 0, after: int = -(2**63), from_end: bool = False
    ) -> Any:
        """Return a cursor over up to `count` items whose position is past `after`. Close it if it is left unread."""
        return self._execute(
            f"SELECT {columns} FROM items WHERE entry = ? AND position > ? {_ORDER[from_end]} LIMIT ? OFFSET ?",
            (entry.id, after, count, skip),
        )

    def item_at(self, entry: Entry, index: int, *, from_end: bool = False) -> Any:
        """Return an item's (position, value), or None if the list is too short."""
        query = f"SELECT position, value FROM items WHERE entry = ? {_ORDER[from_end]} LIMIT 1 OFFSET ?"
        return self._execute(query, (entry.id, index)).fetchone()

    def position_of(self, entry: Entry, digest: bytes) -> Any:
        """Return the position of a list's first item with this digest, or None."""
        query = "SELECT position FROM items WHERE entry = ? AND digest = ? AND name IS NULL ORDER BY position LIMIT 1"
        return self._scalar(query, entry.id, digest)

    def value_of(self, entry: Entry, name: bytes) -> Any:
        return self._scalar("SELECT value FROM items WHERE entry = ? AND name = ?", entry.id, name)

    def count_names(self, entry: Entry, first: bytes, stop: bytes) -> Any:
        query = "SELECT count(*) FROM items WHERE entry = ? AND name >= ? AND name < ?"
        return self._scalar(query, entry.id, first, stop)

    def add_items(self, entry: Entry, parts: Sequence[bytes], *, named: bool = False, at_head: bool = False) -> None:
        """Add items in order. `parts` has a value and a digest for each, preceded by a name if they are `named`."""
        columns = (parts[::3], parts[1::3], parts[2::3]) if named else (repeat(None), parts[::2], parts[1::2])
        count = len(parts) // (3 if named else 2)
        if at_head:
            first = self._scalar("SELECT coalesce(min(position), 2) FROM items WHERE entry = ?", entry.id) - count
        else:
            first = self._scalar("SELECT coalesce(max(position), 0) + 1 FROM items WHERE entry = ?", entry.id)
        self._execute_many(
            "INSERT INTO items (entry, position, name, value, digest) VALUES (?, ?, ?, ?, ?)",
            zip(repeat(entry.id), range(first, first + count), *columns, strict=False),
        )
        entry.length += count
        self._items_written += count

    def replace_item(self, entry: Entry, column: str, equal_to: int | bytes, value: bytes, digest: bytes) -> bool:
        """Replace the item with this "position" or "name", and return whether there is one."""
        statement = f"UPDATE items SET value = ?, digest = ? WHERE entry = ? AND {column} = ?"
        return bool(self._execute(statement, (value, digest, entry.id, equal_to)).rowcount)

    def delete_items(self, entry: Entry, column: str, among: Sequence[int | bytes]) -> int:
        """Delete items by "position" or "name", and return how many there were."""
        statement = f"DELETE FROM items WHERE entry = ? AND {column} = ?"
        deleted: int = self._execute_many(statement, [(entry.id, each) for each in among]).rowcount
        entry.length -= deleted
        return deleted

    def delete_oldest(self, entry: Entry, count: int, *, skip: int) -> None:
        self._execute(
            "DELETE FROM items WHERE entry = ? AND position IN "
            "(SELECT position FROM items WHERE entry = ? ORDER BY position LIMIT ? OFFSET ?)",
            (entry.id, entry.id, count, skip),
        )
        entry.length -= count

    def move_items(self, source: Entry, target: Entry, count: int, *, from_end: bool) -> None:
        """Move the first or last `count` items to another entry, at the same positions."""
        self._execute(
            "UPDATE items SET entry = ? WHERE entry = ? AND position IN "
            f"(SELECT position FROM items WHERE entry = ? {_ORDER[from_end]} LIMIT ?)",
            (target.id, source.id, source.id, count),
        )
        target.length += count

    # Receipts and expiry

    def receipt(self, receipt_id: str) -> Any:
        """Return the reply that the receipt holds, or None."""
        query = "SELECT reply FROM receipts WHERE namespace = ? AND id = ? AND expiry > ?"
        return self._scalar(query, self.path, receipt_id, self.now)

    def store_receipt(self, receipt_id: str, reply: bytes) -> None:
        own_expiry = self.now + IDEMPOTENCY_MS
        self._execute(
            "INSERT INTO receipts VALUES (?, ?, ?, ?, ?) ON CONFLICT (namespace, id) "
            "DO UPDATE SET expiry = excluded.expiry, own_expiry = excluded.own_expiry, reply = excluded.reply",
            (self.path, receipt_id, self._within_lease(own_expiry), own_expiry, reply),
        )

    def renew(self, after: str, count: int, *, receipts: bool) -> str | None:
        """Restart the lease of the next `count` entries or receipts. Return the last key or id, or None at the end."""
        table, column = ("receipts", "id") if receipts else ("entries", "key")
        following = f"namespace = ? AND {column} > ?"
        query = f"SELECT {column} FROM {table} WHERE {following} ORDER BY {column} LIMIT ?"
        found: list[str] = [each for (each,) in self._execute(query, (self.path, after, count))]
        self._execute(
            f"UPDATE {table} SET expiry = CASE WHEN own_expiry < ? THEN own_expiry ELSE ? END "
            f"WHERE {following} AND {column} <= ? AND expiry > ?",
            (self._lease_end, self._lease_end, self.path, after, found[-1] if found else after, self.now),
        )
        return found[-1] if len(found) == count else None

    def sweep(self, commands: int) -> None:
        """Delete some expired rows of any namespace: more than this request wrote, so that they cannot pile up."""
        self._sweep_receipts(_SWEPT_ROWS + commands)
        items_left = _SWEPT_ITEMS + self._items_written
        bytes_left = _SWEPT_BYTES * commands + 1000 * self._items_written
        expired = "SELECT id, length(value) FROM entries WHERE expiry <= ? LIMIT ?"
        for entry_id, size in self._execute(expired, (self.now, _SWEPT_ROWS + commands)).fetchall():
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

    def _within_lease(self, expiry: int | None) -> int | None:
        return min(expiry, self._lease_end) if expiry and self._lease_end else expiry or self._lease_end

    def _scalar(self, query: str, *parameters: Any) -> Any:
        row = self._execute(query, parameters).fetchone()
        return row[0] if row else None
