"""The store's rows in PostgreSQL, where each statement that is waited for costs a round trip.

So the rows that a request names are loaded at its start, and its changes are kept here and sent at its end. Whatever
else the commands ask for runs as the SQL of `Rows`, after the changes so far. postgres.sql has the server's side.
"""

import json
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import sha256
from itertools import count, islice
from typing import Any

from flow_memory.backends.interface import (
    COMPANIONS,
    OWNED_KIND,
    OWNER_ENTRY,
    OWNER_ITEM,
    VALUE,
    Command,
    ListOwned,
    Namespace,
    path_of,
)
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sql.rows import SCRUBBED_ROWS, SWEPT_ITEMS, SWEPT_ROWS, Entry, Rows, item_columns, within

Statement = tuple[str, Sequence[Any]]
Send = Callable[[list[Statement]], list[Any]]
"""Executes statements in order, in one round trip if it can, and returns the rows of the last one."""

_LOAD = "SELECT * FROM flow_memory._store_load_1(%s, %s, %s)"
_LOCK_AND_LOAD = "SELECT * FROM flow_memory._store_lock_1(%s, %s, %s, %s, %s)"
_SAVE = "SELECT flow_memory._store_save_1(%s, %s, %s)"
_INDEXED_CHARACTERS = 100  # of a namespace's path: an index entry must hold it and a key in 2,700 bytes
_FEW_COMMANDS = 20  # a larger request loads its keys' companions only once it needs one
_MANY_ITEMS = 1000
_HOUR_MS = 3_600_000
_SWEPT_AFTER_MS = (
    600_000  # the sweep takes no namespace's lock, so it leaves the rows that a request may have seen live
)
# For each command that looks up items, which of its arguments are their digests or names.
_LOOKUPS = {
    **dict.fromkeys(["contains", "expect_unlisted", "remove_item", "get_items", "delete_items"], slice(None)),
    "expect_items": slice(None, None, 2),
    "set_items": slice(1, None, 3),
    "push": slice(-1, None),
}


class _Result(list[Any]):
    """A statement's rows, with the methods of a cursor that `Rows` uses."""

    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self

    def close(self) -> None:
        pass


@dataclass(slots=True)
class _Items:
    """What is known of one entry's items."""

    last_position: int = 0
    found: dict[bytes, tuple[int, bytes] | None] = field(default_factory=dict)
    """By a dictionary item's name, or by the digest of a list's first such item: its position and value, or None."""
    is_complete: bool = False
    """Whether an item that `found` lacks is known to be missing."""
    removed: set[int] = field(default_factory=set)
    is_trimmed: bool = False
    """Whether items at unknown positions were removed too."""
    whole: list[tuple[bytes, bytes]] | None = None
    """Every item's name and value, if they were loaded and have not changed."""


def wanted_by(commands: Sequence[Command]) -> dict[str, dict[str, Any]]:
    """Return the keys to load for these commands, each with its options for the function in postgres.sql."""
    wanted: dict[str, dict[str, Any]] = {}
    for op, key, args, _, _ in commands:
        if key and not op.endswith("_receipt"):
            options = wanted.setdefault(key, {})
            if op == "read":
                options["whole"] = True
            elif op in _LOOKUPS and (op != "push" or args[1]):  # only a push with `unique`
                options.setdefault("items", []).extend(args[_LOOKUPS[op]])
    return wanted


def keys_json(wanted: dict[str, dict[str, Any]]) -> str:
    return _json([{"wanted_key": key.encode(), **options} for key, options in wanted.items()])


class PostgresRows(Rows):
    def __init__(self, send: Send, namespace: Namespace, stamp: bytes = b"") -> None:
        super().__init__(namespace, stamp)
        self.now = 0
        self._send = send
        self._long_path = self.path if len(self.path) > _INDEXED_CHARACTERS else None
        if self._long_path:
            self.path = f"{self.path[:_INDEXED_CHARACTERS]}#{sha256(self.path.encode()).hexdigest()[:32]}"
        self._entries: dict[str, Entry | None] = {}
        self._items: dict[int, _Items] = {}
        self._receipts: dict[str, bytes | None] = {}
        self._queue: list[Statement] = []
        self._new: set[int] = set()
        self._dirty: dict[int, Entry] = {}
        self._new_items: defaultdict[int, dict[int, tuple[Any, ...]]] = defaultdict(dict)
        self._changes: defaultdict[str, Any] = defaultdict(list)
        self.has_written = False

    def begin(self, commands: Sequence[Command], first: Iterable[Statement], lock: tuple[int, Any] | None) -> None:
        """Send `first`, and load what the commands name. `lock` is the `wait_ms` and `idle_ms` of postgres.sql."""
        wanted = wanted_by(commands)
        receipts = [command.receipt for command in commands if command.receipt]
        receipts += [each.args[0].decode() for each in commands if each.op.endswith("_receipt")]  # type: ignore[union-attr]
        self._companion_keys = (
            [each for key in wanted for each in _companions(key) if each not in wanted] if lock else []
        )
        if len(commands) <= _FEW_COMMANDS:
            wanted |= {key: {} for key in self._companion_keys}
        self._queue += first
        self._load(wanted, receipts, lock)

    def end(self, last: Statement | None, sender_receipt: tuple[bytes, bytes] | None = None, commands: int = 0) -> None:
        """Send the changes and `last`. With `sender_receipt`, an id and a reply, store that too, and sweep."""
        if sender_receipt and self.has_written:
            expiry = (self.now // _HOUR_MS + 2) * _HOUR_MS  # seldom changes, so the row is updated with no index work
            self._changes["receipts"].append(("", sender_receipt[0], expiry, expiry, sender_receipt[1]))
            rows, items = SWEPT_ROWS + commands, SWEPT_ITEMS + self._items_written
            self._changes["sweep"] = {"before": self.now - _SWEPT_AFTER_MS, "rows": rows, "items": items}
        self._flush()
        if statements := [*self._queue, *filter(None, [last])]:
            self._send(statements)

    def sender_receipt(self, sender: bytes) -> Any:
        return self._scalar("SELECT reply FROM receipts WHERE namespace = '' AND id = ?", sender)

    @staticmethod
    def namespaces(send: Send, start: tuple[str, ...]) -> list[Namespace]:
        """The query steps from one namespace to the next, and does not read all of their entries."""
        first = path_of(*start)[:_INDEXED_CHARACTERS]
        query = """
            WITH RECURSIVE n (path) AS (
                SELECT min(namespace) FROM entries WHERE namespace >= ? AND namespace < ? UNION ALL
                SELECT (SELECT min(namespace) FROM entries WHERE namespace > path AND namespace < ?)
                FROM n WHERE path IS NOT NULL)
            SELECT coalesce(long_path, path) FROM n, LATERAL (
                SELECT long_path FROM entries WHERE namespace = path
                AND (expiry IS NULL OR expiry > extract(epoch FROM statement_timestamp()) * 1000)
                ORDER BY key LIMIT 1) AS e"""
        return within(start, send([(_translated(query), (first, first + ";", first + ";"))]))

    @staticmethod
    def owned(send: Send, request: ListOwned) -> list[Namespace]:
        query = f"""
            SELECT path FROM items, LATERAL (
                SELECT coalesce(long_path, namespace) AS path FROM entries WHERE id = entry AND key = ?
                AND (expiry IS NULL OR expiry > extract(epoch FROM statement_timestamp()) * 1000) LIMIT 1) AS e
            WHERE name = '{OWNER_ITEM}' AND digest = ?"""
        found = send([(_translated(query), (OWNER_ENTRY.encode(), request.owner))])
        return within((request.project, OWNED_KIND), found)

    @staticmethod
    def delete_expired(send: Send) -> Any:
        """Delete some expired entries, and return how many.

        It takes their namespaces' locks, as postgres.sql does, since a write under way may have seen them live.
        """
        query = """
            WITH due AS MATERIALIZED (
                SELECT id, namespace FROM entries
                WHERE expiry <= (extract(epoch FROM statement_timestamp()) * 1000)::bigint
                ORDER BY expiry LIMIT ? FOR UPDATE SKIP LOCKED),
            gone AS (
                DELETE FROM entries WHERE id = ANY (ARRAY(SELECT id FROM due WHERE pg_try_advisory_xact_lock(
                    ('x' || encode(sha256(convert_to(namespace, 'UTF8')), 'hex'))::bit(64)::bigint))) RETURNING id),
            emptied AS (DELETE FROM items WHERE entry = ANY (ARRAY(SELECT id FROM gone)))
            SELECT count(*) FROM gone"""
        return send([(_translated(query), (SCRUBBED_ROWS,))])[0][0]

    # Statements

    def _execute(self, statement: str, parameters: Sequence[Any], /) -> _Result:
        """A query is sent at once. Any other statement waits for the next round trip."""
        self._flush()
        self._queue.append((_translated(statement), parameters))
        if not statement.startswith("SELECT"):
            self.has_written = True
            return _Result()
        statements, self._queue = self._queue, []
        return _Result(self._send(statements))

    def _flush(self) -> None:
        changes = self._changes
        for entry in self._dirty.values():
            row = {"id": entry.id, "key": entry.key.encode(), "kind": entry.kind, "length": entry.length}
            row |= {"expiry": entry.expiry, "own_expiry": entry.own_expiry, "value": entry.value, "stamp": entry.stamp}
            changes["new_entries" if entry.id in self._new else "changed_entries"].append(row)
        # A long list goes in pieces, since its JSON takes several times its size while it is made.
        items = (row for rows in self._new_items.values() for row in rows.values())
        while (piece := list(islice(items, _MANY_ITEMS))) or changes:
            parts = {**changes, "new_items": piece} if piece else changes
            self._queue.append((_SAVE, (self.path, self._long_path, _json(parts))))
            changes.clear()
        for each in (self._dirty, self._new, self._new_items):
            each.clear()

    def _load(
        self, wanted: dict[str, dict[str, Any]], receipts: list[str], lock: tuple[int, Any] | None = None
    ) -> None:
        ids = _json([each.encode() for each in receipts]) if receipts else None
        self._queue.append((_LOCK_AND_LOAD if lock else _LOAD, (self.path, keys_json(wanted), ids, *(lock or ()))))
        statements, self._queue = self._queue, []
        self.keep_loaded(wanted, self._send(statements))

    def keep_loaded(self, wanted: dict[str, dict[str, Any]], loaded: list[Any]) -> None:
        clock, *rows = loaded
        self.now = self.now or clock[2]
        self._entries |= dict.fromkeys(wanted)
        for row in rows:
            what, label, number, content = row[:4]
            if what == "entry":
                kind, length, expiry, own_expiry, stamp, last_position = row[4:]
                key = label.decode()
                self._entries[key] = Entry(number, kind, length, expiry, own_expiry, content, key, stamp)
                whole: list[tuple[bytes, bytes]] = []
                items = self._items[number] = _Items(
                    last_position or 0, whole=whole if "whole" in wanted[key] else None
                )
            elif what == "item":
                whole.append((label, content))
            elif what == "found":
                items.found[label] = None if number is None else (number, content)
            else:
                self._receipts[label.decode()] = content if number and number > self.now else None

    # Entries

    def _stored(self, key: str) -> Entry | None:
        """The key's entry, even if it has expired."""
        if key not in self._entries:
            self._load({each: {} for each in (key, *self._companion_keys) if each not in self._entries}, [])
        return self._entries[key]

    def preload(self, keys: Sequence[str]) -> None:
        self._load({key: {} for key in keys if key not in self._entries}, [])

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
                self._drop(key)
        entry = Entry(secrets.randbits(63), kind, 0, None, None, b"", key)
        self._items[entry.id] = _Items(is_complete=True)
        self._new.add(entry.id)
        self._update(entry)
        return entry

    def _update(self, entry: Entry) -> None:
        self._entries[entry.key] = self._dirty[entry.id] = entry
        self.has_written = True

    def share_expiry(self, entry: Entry) -> None:
        for companion in filter(None, map(self._live, _companions(entry.key))):
            companion.expiry, companion.own_expiry = self._within_lease(entry.own_expiry), entry.own_expiry
            self._update(companion)

    def restamp(self, key: str, stamp: bytes) -> None:
        if entry := self._stored(key):
            entry.stamp = stamp
            self._update(entry)

    def delete(self, key: str) -> None:
        for each in (key, *_companions(key)):
            self._drop(each)

    def _drop(self, key: str) -> None:
        if entry := self._stored(key):
            self._entries[key] = None
            self._dirty.pop(entry.id, None)
            self._new_items.pop(entry.id, None)
            self._change("deleted_entries", entry.id)

    def _change(self, part: str, row: Any) -> None:
        self._changes[part].append(row)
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
        if name == "digest" or (whole := self._items[entry.id].whole) is None:
            return super().column(entry, name)
        return [item[name == "value"] for item in whole]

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
        first = self._first_position(entry) - len(values) if at_head else items.last_position + 1
        if is_many := len(values) > _MANY_ITEMS:  # not worth the memory to remember
            items.found, items.is_complete = {}, False
        for position, name, value, digest in zip(count(first), names, values, digests):
            self._put_item(entry, position, name, value, digest)
            is_first = (items.is_complete or digest in items.found) and not items.found.get(digest)
            if not is_many and (named or at_head or is_first):
                items.found[name if named else digest] = position, value
        items.last_position = max(items.last_position, first + len(values) - 1)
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
        self._change("deleted_items", (entry.id, position))
        self._put_item(entry, position, name, value, digest)
        return True

    def _put_item(self, entry: Entry, position: int, name: bytes | None, value: bytes, digest: bytes) -> None:
        self._new_items[entry.id][position] = entry.id, position, name, digest, value
        self._items[entry.id].whole = None
        self.has_written = True

    def delete_items(self, entry: Entry, column: str, among: Sequence[Any]) -> int:
        items, positions = self._items[entry.id], among
        if column == "name":
            positions = [found[0] for name in set(among) if (found := self._look_up(entry, "name", name))]
            items.found |= dict.fromkeys(among)
        for position in positions:
            self._change("deleted_items", (entry.id, position))
            self._new_items.get(entry.id, {}).pop(position, None)
            items.removed.add(position)
            items.whole = None
        entry.length -= len(positions)
        return len(positions)

    def delete_oldest(self, entry: Entry, count: int, *, skip: int) -> None:
        super().delete_oldest(entry, count, skip=skip)
        items = self._items[entry.id]
        items.is_trimmed, items.whole = True, None

    def move_items(self, source: Entry, target: Entry, count: int, *, from_end: bool) -> None:
        super().move_items(source, target, count, from_end=from_end)
        self._items[target.id] = _Items(self._items[source.id].last_position)

    # Receipts

    def receipt(self, receipt_id: str) -> Any:
        return self._receipts[receipt_id]

    def _store_receipt(self, receipt_id: str, expiry: int | None, own_expiry: int, reply: bytes) -> None:
        self._receipts[receipt_id] = reply
        self._change("receipts", (self.path, receipt_id.encode(), expiry, own_expiry, reply))

    def renew(self, after: Any, count: int, *, receipts: bool) -> str | None:
        last: Any = super().renew(after.encode(), count, receipts=receipts)
        return None if last is None else str(last, "utf-8")


def _companions(key: str) -> list[str]:
    return [] if key.startswith(COMPANIONS) else [prefix + key for prefix in COMPANIONS]


# Bytes become the text that PostgreSQL reads as `bytea`. orjson would turn a signal's exception into a TypeError.
_json = json.JSONEncoder(default=lambda data: "\\x" + data.hex(), check_circular=False).encode


@lru_cache(maxsize=256)
def _translated(statement: str) -> str:
    """Name the tables in full, since the search path may be the user's, and mark parameters as psycopg does."""
    named = re.sub(r"\b(FROM|UPDATE) (entries|items|receipts)\b", r"\1 flow_memory._store_\2", statement)
    return named.replace("?", "%s")
