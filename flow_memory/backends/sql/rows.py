"""What the store's commands ask of a SQL database, and the SQL that both databases share.

docs/reference/stored-format.md describes the tables.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from flow_memory.backends.interface import IDEMPOTENCY_MS, KEEP_EXPIRY, Command, Namespace, path_of

SWEPT_ROWS, SWEPT_ITEMS = 32, 100
"""How many more expired rows a write deletes than it added, at most."""
SCRUBBED_ROWS = 200
"""How many expired entries an erasure deletes in one transaction."""
_ORDER = {False: "ORDER BY position", True: "ORDER BY position DESC"}  # by whether to start from the end
# Items are changed by a range of positions. To join with a subquery's rows, PostgreSQL may read the whole list.
_POSITION = {end: f"(SELECT position FROM items WHERE entry = ? {by} LIMIT 1 OFFSET ?)" for end, by in _ORDER.items()}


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
    last_position: int = 0
    """No item's position is greater. Only PostgreSQL keeps it."""


class Rows(ABC):
    """One namespace's rows, for the length of one transaction."""

    now: int
    """The database's time, in Unix milliseconds."""

    def __init__(self, namespace: Namespace, stamp: bytes) -> None:
        self.path = namespace.path
        self.stamp = stamp
        self.items_read = self.bytes_read = self._items_written = 0
        self._lease_ms = namespace.lease_ms

    @abstractmethod
    def _execute(self, statement: str, parameters: Sequence[Any], /) -> Any:
        """Take a statement with `?` for each parameter, and return a DB-API cursor."""

    # Entries

    @abstractmethod
    def find(self, command: Command, kind: bytes | None = None) -> Entry | None:
        """Return the command's entry, unless it is missing or expired. Raise `WrongKind` if it is not of `kind`."""

    def preload(self, keys: Sequence[str]) -> None:  # noqa: B027 - only a database across a network needs it
        """Fetch in one round trip the entries that `find` will be asked for."""

    @abstractmethod
    def create(self, key: str, kind: bytes, *, defer_deletion: bool = False) -> Entry:
        """Make an empty entry in place of the key's old one.

        An old entry that has expired, or any with `defer_deletion`, is renamed and left to `sweep`, since deleting a
        long list in one go would hold up other writers.
        """

    def save(self, entry: Entry, ttl_ms: int = KEEP_EXPIRY, *, changed: bool = True) -> None:
        """Store the entry, with the request's stamp if its contents have `changed`."""
        old_expiry = entry.own_expiry
        if ttl_ms != KEEP_EXPIRY:
            entry.own_expiry = self.now + ttl_ms if ttl_ms else None
        entry.length, entry.stamp = len(entry.value) or entry.length, (changed and self.stamp) or entry.stamp
        entry.expiry = self._within_lease(entry.own_expiry)
        self._update(entry)
        if entry.own_expiry != old_expiry:
            self.share_expiry(entry)

    @abstractmethod
    def _update(self, entry: Entry) -> None: ...

    @abstractmethod
    def share_expiry(self, entry: Entry) -> None:
        """Give the entry's companions its expiry."""

    @abstractmethod
    def restamp(self, key: str, stamp: bytes) -> None:
        """Replace the entry's stamp."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete the entry and its companions."""

    @abstractmethod
    def clear(self, spared_key: str) -> None:
        """Delete the namespace's receipts, and its entries but for one."""

    @abstractmethod
    def keys(self, first: bytes, stop: bytes, count: int) -> list[bytes]:
        """Return up to `count` live keys from `first` to before `stop`. The bounds need not be valid UTF-8."""

    # Items. Positions give their order, and have gaps. The methods that add or delete some update `entry.length`.

    def column(self, entry: Entry, name: str) -> list[bytes]:
        """Return the "value", "digest" or "name" of every item, in order."""
        found = self._execute(f"SELECT {name} FROM items WHERE entry = ? ORDER BY position", (entry.id,))
        return [each for (each,) in found]

    def items(self, entry: Entry, columns: str, count: int, **where: Any) -> Any:
        """Return a cursor over up to `count` items. `where` is as for `_items_query`."""
        return self._execute(*self._items_query(entry, columns, count, **where))

    def items_within(self, entry: Entry, columns: str, count: int, size: int, **where: Any) -> Any:
        """As `items`, for a caller that reads only one item past `size` bytes of values, and then closes it."""
        return self.items(entry, columns, count, **where)

    def _items_query(
        self, entry: Entry, columns: str, count: int, *, skip: int = 0, after: int = -(2**63), from_end: bool = False
    ) -> tuple[str, tuple[int, ...]]:
        query = f"SELECT {columns} FROM items WHERE entry = ? AND position > ? {_ORDER[from_end]} LIMIT ? OFFSET ?"
        return query, (entry.id, after, count, skip)

    def item_at(self, entry: Entry, index: int, *, from_end: bool = False) -> Any:
        """Return an item's (position, value), or None if the list is too short."""
        query = f"SELECT position, value FROM items WHERE entry = ? {_ORDER[from_end]} LIMIT 1 OFFSET ?"
        return self._execute(query, (entry.id, index)).fetchone()

    @abstractmethod
    def position_of(self, entry: Entry, digest: bytes) -> Any:
        """Return the position of a list's first item with this digest, or None."""

    @abstractmethod
    def value_of(self, entry: Entry, name: bytes) -> Any:
        """Return the value of a dictionary's item, or None."""

    @abstractmethod
    def count_names(self, entry: Entry, first: bytes, stop: bytes) -> Any:
        """Count a dictionary's items whose name is from `first` to before `stop`."""

    @abstractmethod
    def add_items(self, entry: Entry, parts: Sequence[bytes], *, named: bool = False, at_head: bool = False) -> None:
        """Add items in order. `parts` has a value and a digest for each, preceded by a name if they are `named`."""

    @abstractmethod
    def replace_item(self, entry: Entry, column: str, equal_to: int | bytes, value: bytes, digest: bytes) -> bool:
        """Replace the item with this "position" or "name", and return whether there is one."""

    @abstractmethod
    def delete_items(self, entry: Entry, column: str, among: Sequence[int | bytes]) -> int:
        """Delete items by "position" or "name", and return how many there were."""

    def delete_oldest(self, entry: Entry, count: int, *, skip: int) -> None:
        self._execute(
            f"DELETE FROM items WHERE entry = ? AND position BETWEEN {_POSITION[False]} AND {_POSITION[False]}",
            (entry.id, entry.id, skip, entry.id, skip + count - 1),
        )
        entry.length -= count

    def move_items(self, source: Entry, target: Entry, count: int, *, from_end: bool) -> None:
        """Move the first or last `count` items to another entry, at the same positions."""
        if count:
            self._execute(
                f"UPDATE items SET entry = ? WHERE entry = ? AND position {'>=' if from_end else '<='} "
                + _POSITION[from_end],
                (target.id, source.id, source.id, count - 1),
            )
        target.length += count

    def _first_position(self, entry: Entry) -> Any:
        return self._scalar("SELECT coalesce(min(position), 1) FROM items WHERE entry = ?", entry.id)

    # Receipts and expiry

    @abstractmethod
    def receipt(self, receipt_id: str) -> Any:
        """Return the reply that the receipt holds, or None."""

    def store_receipt(self, receipt_id: str, reply: bytes) -> None:
        own_expiry = self.now + IDEMPOTENCY_MS
        self._store_receipt(receipt_id, self._within_lease(own_expiry), own_expiry, reply)

    @abstractmethod
    def _store_receipt(self, receipt_id: str, expiry: int | None, own_expiry: int, reply: bytes) -> None: ...

    def renew(self, after: str, count: int, *, receipts: bool) -> str | None:
        """Restart the lease of the next `count` entries or receipts. Return the last key or id, or None at the end."""
        table, column = ("receipts", "id") if receipts else ("entries", "key")
        following = f"namespace = ? AND {column} > ?"
        query = f"SELECT {column} FROM {table} WHERE {following} ORDER BY {column} LIMIT ?"
        found: list[str] = [each for (each,) in self._execute(query, (self.path, after, count))]
        lease_end = self._within_lease(None)
        self._execute(
            f"UPDATE {table} SET expiry = CASE WHEN own_expiry < ? THEN own_expiry ELSE ? END "
            f"WHERE {following} AND {column} <= ? AND expiry > ?",
            (lease_end, lease_end, self.path, after, found[-1] if found else after, self.now),
        )
        return found[-1] if len(found) == count else None

    def _within_lease(self, expiry: int | None) -> int | None:
        if not self._lease_ms:
            return expiry
        return min(expiry, self.now + self._lease_ms) if expiry else self.now + self._lease_ms

    def _scalar(self, query: str, *parameters: Any) -> Any:
        row = self._execute(query, parameters).fetchone()
        return row[0] if row else None


def item_columns(parts: Sequence[bytes], named: bool) -> tuple[Iterable[Any], Sequence[bytes], Sequence[bytes]]:
    """Split the `parts` of `Rows.add_items` into names, values and digests."""
    return (parts[::3], parts[1::3], parts[2::3]) if named else (repeat(None), parts[::2], parts[1::2])


def within(start: tuple[str, ...], paths: Iterable[tuple[str]]) -> list[Namespace]:
    """Return the namespaces that begin with `start`, among these rows of one path each."""
    prefix = f"{path_of(*start)}:"
    return [Namespace.from_path(path) for (path,) in sorted(paths) if f"{path}:".startswith(prefix)]
