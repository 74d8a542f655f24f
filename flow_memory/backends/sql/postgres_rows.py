"""The store's rows in PostgreSQL, where each statement that is waited for costs a round trip.

So the rows that a request names are loaded at its start, and its changes are kept here and sent at its end. Whatever
else the commands ask for runs as the SQL of `Rows`, after the changes so far.
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from itertools import count, islice
from typing import Any

from flow_memory.backends.interface import VALUE, Command, Namespace
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sql.postgres_changes import Changes
from flow_memory.backends.sql.postgres_loading import KnownItems, Wanted, companions, keys_json, to_json, wanted_by
from flow_memory.backends.sql.rows import SWEPT_ITEMS, SWEPT_ROWS, Entry, Rows, item_columns
from flow_memory.databases.postgres_connections import Preparable, Statement

Send = Callable[[list[Statement]], list[Any]]
"""Executes statements in order, in one round trip if it can, and returns the rows of the last one."""

INDEXED_CHARACTERS = 100
"""Of a namespace's path, since an index entry must hold it and a key in 2,700 bytes."""
_LOAD = Preparable("SELECT * FROM flow_memory._store_load_1(%s, %s, %s)")
_SWEEP = Preparable("SELECT flow_memory._store_sweep_1(%s, %s, %s)")
_MANY_ITEMS = 1000
_HOUR_MS = 3_600_000
# The sweep takes no namespace's lock, so it leaves the rows that a request under way may have seen live.
_SWEPT_AFTER_MS = 600_000


class _Result(list[Any]):
    """A statement's rows, with the methods of a cursor that `Rows` uses."""

    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self

    def close(self) -> None:
        pass


class PostgresRows(Rows):
    def __init__(self, send: Send, namespace: Namespace, stamp: bytes = b"") -> None:
        super().__init__(namespace, stamp)
        self.now = 0
        self._send = send
        self._long_path = self.path if len(self.path) > INDEXED_CHARACTERS else None
        if self._long_path:
            self.path = f"{self.path[:INDEXED_CHARACTERS]}#{sha256(self.path.encode()).hexdigest()[:32]}"
        self._entries: dict[str, Entry | None] = {}
        self._items: defaultdict[int, KnownItems] = defaultdict(KnownItems)
        self._receipts: dict[str, bytes | None] = {}
        self._queue: list[Statement] = []
        self._changes = Changes()
        self.has_written = False

    def lock_number(self) -> int:
        """The number of the advisory lock that a write to this namespace holds."""
        return int.from_bytes(sha256(self.path.encode()).digest()[:8], signed=True)

    def begin(self, commands: Sequence[Command], *first: Statement) -> None:
        """Send `first`, and load what the commands name."""
        receipts = [command.receipt for command in commands if command.receipt]
        receipts += [each.args[0].decode() for each in commands if each.op.endswith("_receipt")]  # type: ignore[union-attr]
        self._commands = commands
        self._queue += first
        self._load(wanted_by(commands), receipts)

    def end(self, *last: Statement) -> list[Any]:
        """Send the changes, and then `last`. On our own connections, return the rows of the last query among them."""
        self._flush()
        return self._send([*self._queue, *last])

    def sweep(self) -> Statement:
        """A query that deletes more expired rows than this request wrote, and answers whether it found any."""
        most = SWEPT_ROWS + len(self._commands), SWEPT_ITEMS + self._items_written
        return _SWEEP, (self.now - _SWEPT_AFTER_MS, *most)

    def sender_receipt(self, sender: bytes) -> Any:
        return self._scalar("SELECT reply FROM receipts WHERE namespace = '' AND id = ?", sender)

    def store_sender_receipt(self, sender: bytes, reply: bytes) -> None:
        expiry = (self.now // _HOUR_MS + 2) * _HOUR_MS  # seldom changes, so the row is updated with no index work
        self._changes.receipts.append(("", sender, expiry, expiry, reply))

    # Statements

    def _execute(self, statement: str, parameters: Sequence[Any], /) -> _Result:
        """A query is sent at once. Any other statement waits for the next round trip."""
        self._flush()
        self._queue.append((translated(statement), parameters))
        if not statement.startswith("SELECT"):
            self.has_written = True
            return _Result()
        statements, self._queue = self._queue, []
        return _Result(self._send(statements))

    def _flush(self) -> None:
        self._queue += self._changes.statements(self.path, self._long_path)
        self._changes = Changes()

    def _load(self, wanted: Wanted, receipts: Sequence[str] = ()) -> None:
        ids = to_json([each.encode() for each in receipts]) if receipts else None
        statements, self._queue = [*self._queue, (_LOAD, (self.path, keys_json(wanted), ids))], []
        self.keep_loaded(wanted, self._send(statements))

    def keep_loaded(self, wanted: Wanted, loaded: list[Any]) -> None:
        self._entries |= dict.fromkeys(wanted)
        for what, label, number, content, kind, length, expiry, own_expiry, stamp, last_position in loaded:
            if what == "clock":
                self.now = self.now or number
            elif what == "entry":
                entry = Entry(number, kind, length, expiry, own_expiry, content, label.decode(), stamp, last_position)
                self._entries[entry.key] = entry
            elif what == "head":
                self._items[entry.id].head[number] = label, content
            elif what == "tail":
                self._items[entry.id].tail[number] = label, content
            elif what == "found":
                self._items[entry.id].found[label] = None if number is None else (number, content)
            else:
                self._receipts[label.decode()] = content if number and number > self.now else None

    # Entries

    def _stored(self, key: str) -> Entry | None:
        """The key's entry, even if it has expired. One that was not loaded is a companion, so load them all."""
        if key not in self._entries:
            self.preload([key, *(each for command in self._commands for each in companions(command.key))])
        return self._entries[key]

    def preload(self, keys: Sequence[str]) -> None:
        self._load({key: {} for key in keys if key not in self._entries})

    def _live(self, key: str) -> Entry | None:
        entry = self._stored(key)
        return entry if entry and (entry.expiry is None or entry.expiry > self.now) else None

    def find(self, command: Command, kind: bytes | None = None) -> Entry | None:
        entry = self._live(command.key)
        if entry and kind and entry.kind != kind:
            raise refusal("kind", command, entry.kind.decode())
        is_unloaded = entry and entry.kind == VALUE and entry.length and not entry.value
        if entry and is_unloaded and command.args and not command.op.startswith("set"):
            entry.value = self._scalar("SELECT value FROM entries WHERE id = ?", entry.id)
        return entry

    def create(self, key: str, kind: bytes, *, defer_deletion: bool = False) -> Entry:
        if old := self._stored(key):
            if defer_deletion or not self._live(key):
                self._update(replace(old, key=f"~expired:{old.id}", expiry=0))
            else:
                self._drop(old)
        entry = Entry(secrets.randbits(63), kind, 0, None, None, b"", key)
        self._items[entry.id] = KnownItems(is_complete=True)
        self._update(entry)
        return entry

    def _update(self, entry: Entry) -> None:
        self._entries[entry.key] = self._changes.entries[entry.id] = entry
        self.has_written = True

    def share_expiry(self, entry: Entry) -> None:
        for companion in filter(None, map(self._live, companions(entry.key))):
            companion.expiry, companion.own_expiry = self._within_lease(entry.own_expiry), entry.own_expiry
            self._update(companion)

    def restamp(self, key: str, stamp: bytes) -> None:
        if entry := self._stored(key):
            entry.stamp = stamp
            self._update(entry)

    def delete(self, key: str) -> None:
        for entry in filter(None, map(self._stored, (key, *companions(key)))):
            self._drop(entry)

    def _drop(self, entry: Entry) -> None:
        self._entries[entry.key] = None
        self._changes.entries.pop(entry.id, None)
        self._changes.items.pop(entry.id, None)
        self._changes.deleted_entries.append(entry.id)
        self.has_written = True

    def keys(self, first: bytes, stop: bytes, count: int) -> list[bytes]:
        found = self._execute(
            "SELECT key FROM entries WHERE namespace = ? AND key >= ? AND key < ? "
            "AND (expiry IS NULL OR expiry > ?) ORDER BY key LIMIT ?",
            (self.path, first, stop, self.now, count),
        )
        return [key for (key,) in found]

    def clear(self, spared_key: str) -> None:
        self._execute(
            "WITH gone AS (DELETE FROM entries WHERE namespace = ? AND key != ? RETURNING id) "
            "DELETE FROM items WHERE entry = ANY (ARRAY(SELECT id FROM gone))",
            (self.path, spared_key.encode()),
        )
        self._execute("DELETE FROM receipts WHERE namespace = ?", (self.path,))

    # Items

    def column(self, entry: Entry, name: str) -> list[bytes]:
        if name == "digest" or len(known := self._items[entry.id].end(entry.length, False)) < entry.length:
            return super().column(entry, name)
        return [item[name == "value"] for item in known.values()]

    def items(self, entry: Entry, columns: str, count: int, **where: Any) -> Any:
        from_end = where.get("from_end", False)
        known = self._items[entry.id].end(entry.length, from_end).values()
        if columns != "value" or (count and where["skip"] + count > len(known)):
            return super().items(entry, columns, count, **where)
        in_order = islice(reversed(known) if from_end else known, where["skip"], None)
        return [(value,) for _, value in islice(in_order, count)]

    def item_at(self, entry: Entry, index: int, *, from_end: bool = False) -> Any:
        if index or not (known := self._items[entry.id].end(entry.length, from_end)):
            return super().item_at(entry, index, from_end=from_end)
        position = next(reversed(known) if from_end else iter(known))
        return position, known[position][1]

    def items_within(self, entry: Entry, columns: str, count: int, size: int, **where: Any) -> Any:
        query, parameters = self._items_query(entry, "*", count, **where)
        order = f"ORDER BY position{' DESC' if where.get('from_end') else ''}"
        return self._execute(
            f"SELECT {columns} FROM (SELECT *, sum(length(value)) OVER ({order} ROWS BETWEEN UNBOUNDED PRECEDING "
            f"AND 2 PRECEDING) AS before FROM ({query}) AS page) AS sized WHERE coalesce(before, 0) <= ? {order}",
            (*parameters, size),
        )

    def _look_up(self, entry: Entry, column: str, sought: bytes) -> tuple[int, bytes] | None:
        items = self._items[entry.id]
        found = items.found.get(sought)
        is_stale = found and (items.is_trimmed or found[0] in items.removed)
        if is_stale or not (sought in items.found or items.is_complete):
            where = "name = ?" if column == "name" else "digest = ? AND name IS NULL ORDER BY position LIMIT 1"
            query = f"SELECT position, value FROM items WHERE entry + 0 = ? AND {where}"
            found = items.found[sought] = self._execute(query, (entry.id, sought)).fetchone()
        return found

    def position_of(self, entry: Entry, digest: bytes) -> Any:
        return (self._look_up(entry, "digest", digest) or [None])[0]

    def value_of(self, entry: Entry, name: bytes) -> Any:
        return (self._look_up(entry, "name", name) or [None])[-1]

    def count_names(self, entry: Entry, first: bytes, stop: bytes) -> Any:
        query = "SELECT count(*) FROM items WHERE entry + 0 = ? AND name >= ? AND name < ?"
        return self._scalar(query, entry.id, first, stop)

    def add_items(self, entry: Entry, parts: Sequence[bytes], *, named: bool = False, at_head: bool = False) -> None:
        items, (names, values, digests) = self._items[entry.id], item_columns(parts, named)
        first = self._first_position(entry) - len(values) if at_head else entry.last_position + 1
        if is_many := len(values) > _MANY_ITEMS:  # not worth the memory to remember
            items.found, items.is_complete = {}, False
        if is_many or at_head:
            items.forget_ends()
        elif len(items.tail) < len(items.head) == entry.length:  # so that all of the items stay known
            items.tail = items.head.copy()
        for position, name, value, digest in zip(count(first), names, values, digests):
            self._put_item(entry, position, name, value, digest)
            is_first = (items.is_complete or digest in items.found) and not items.found.get(digest)
            if not is_many and (named or at_head or is_first):
                items.found[name if named else digest] = position, value
            if not (is_many or at_head):
                items.tail[position] = name, value
        entry.last_position = max(entry.last_position, first + len(values) - 1)
        entry.length += len(values)
        self._items_written += len(values)

    def replace_item(self, entry: Entry, column: str, equal_to: Any, value: bytes, digest: bytes) -> bool:
        items = self._items[entry.id]
        if column == "position":
            position, name = equal_to, None
            items.found, items.is_complete = {}, False
        elif found := self._look_up(entry, "name", equal_to):
            position, name = found[0], equal_to
            items.found[name] = position, value
        else:
            return False
        items.forget_ends()
        self._changes.deleted_items.append((entry.id, position))
        self._put_item(entry, position, name, value, digest)
        return True

    def _put_item(self, entry: Entry, position: int, name: bytes | None, value: bytes, digest: bytes) -> None:
        self._changes.items[entry.id][position] = entry.id, position, name, digest, value
        self.has_written = True

    def delete_items(self, entry: Entry, column: str, among: Sequence[Any]) -> int:
        items, positions = self._items[entry.id], among
        if column == "name":
            positions = [found[0] for name in set(among) if (found := self._look_up(entry, "name", name))]
            items.found |= dict.fromkeys(among)
        for position in positions:
            self.has_written = True
            self._changes.deleted_items.append((entry.id, position))
            self._changes.items[entry.id].pop(position, None)
            items.removed.add(position)
            items.head.pop(position, None)
            items.tail.pop(position, None)
        entry.length -= len(positions)
        return len(positions)

    def delete_oldest(self, entry: Entry, count: int, *, skip: int) -> None:
        super().delete_oldest(entry, count, skip=skip)
        self._items[entry.id].is_trimmed = True
        self._items[entry.id].forget_ends()

    def move_items(self, source: Entry, target: Entry, count: int, *, from_end: bool) -> None:
        super().move_items(source, target, count, from_end=from_end)
        self._items[target.id] = KnownItems()

    # Receipts

    def receipt(self, receipt_id: str) -> Any:
        return self._receipts[receipt_id]

    def _store_receipt(self, receipt_id: str, expiry: int | None, own_expiry: int, reply: bytes) -> None:
        self._receipts[receipt_id] = reply
        self._changes.receipts.append((self.path, receipt_id.encode(), expiry, own_expiry, reply))
        self.has_written = True

    def renew(self, after: Any, count: int, *, receipts: bool) -> str | None:
        last: Any = super().renew(after.encode(), count, receipts=receipts)
        return None if last is None else str(last, "utf-8")


@lru_cache(maxsize=256)
def translated(statement: str) -> str:
    """Name the tables in full, since the search path may be the user's, and mark parameters as psycopg does."""
    named = re.sub(r"\b(FROM|UPDATE) (entries|items|receipts)\b", r"\1 flow_memory._store_\2", statement)
    return named.replace("?", "%s")
