"""The commands that change nothing. Each function has its command's name and arguments."""

from contextlib import closing
from typing import Any

from flow_memory.backends.interface import DICTIONARY, LIST, VALUE, Command
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sqlite.rows import Entry, Rows


def stat(rows: Rows, command: Command) -> list[Any] | None:
    entry = rows.find(command)
    return [entry.kind, entry.length, entry.expiry - rows.now if entry.expiry else -1, entry.stamp] if entry else None


def clock(rows: Rows, _: Command) -> int:
    return rows.now


def contains(rows: Rows, command: Command, *digests: bytes) -> list[int]:
    entry = rows.find(command, LIST)
    return [int(bool(entry and position_of(rows, entry, digest) is not None)) for digest in digests]


def keys(rows: Rows, _: Command, prefix: bytes, after: bytes, count: int) -> list[Any]:
    found = rows.execute(
        "SELECT CAST(key AS BLOB) FROM entries WHERE namespace = ? AND key >= CAST(? AS TEXT) "
        "AND key < CAST(? AS TEXT) AND (expiry IS NULL OR expiry > ?) ORDER BY key LIMIT ?",
        (rows.path, after + b"\0" if after else prefix, prefix + b"\xff", rows.now, count),
    )
    names = [name for (name,) in found]
    return [names[-1] if len(names) == count else b"", names]


def read(rows: Rows, command: Command) -> list[Any] | None:
    entry = rows.find(command)
    if entry is None:
        return None
    if entry.kind == VALUE:
        return [VALUE, [entry.value], []]
    values, names = (
        _column(rows, entry, "value"),
        [] if entry.kind == LIST else _column(rows, entry, "name"),
    )
    return [entry.kind, values, names]


def range_(rows: Rows, command: Command, first: int, last: int) -> list[bytes]:
    entry = rows.find(command, LIST)
    if entry is None:
        return []
    start, stop, _ = slice(first, last + 1 or None).indices(entry.length)
    from_end = entry.length - stop < start
    found = rows.execute(
        f"SELECT value FROM items WHERE entry = ? ORDER BY position {'DESC' if from_end else ''} LIMIT ? OFFSET ?",
        (entry.id, max(stop - start, 0), entry.length - stop if from_end else start),
    )
    return [value for (value,) in found][:: -1 if from_end else 1]


def get_items(rows: Rows, command: Command, *names: bytes) -> list[bytes | None]:
    entry = rows.find(command, DICTIONARY)
    return [item_value(rows, entry, name) if entry else None for name in names]


def scan(rows: Rows, command: Command, cursor: int, count: int, column: str = "value") -> list[Any]:
    entry = rows.find(command, DICTIONARY)
    found = rows.execute(
        f"SELECT position, {column}, name FROM items WHERE entry = ? AND position > ? ORDER BY position LIMIT ?",
        (entry.id if entry else None, cursor, count),
    ).fetchall()
    return [found[-1][0] if len(found) == count else 0, [row[1] for row in found], [row[2] for row in found]]


def scan_names(rows: Rows, command: Command, cursor: int, count: int) -> list[Any]:
    return scan(rows, command, cursor, count, "NULL")[::2]


def page(rows: Rows, command: Command, cursor: int, count: int, size: int) -> list[Any] | None:
    entry = rows.find(command) if rows.items_read < count and rows.bytes_read < size else None
    if entry is None:
        return None
    if entry.kind == VALUE:
        rows.items_read, rows.bytes_read = rows.items_read + 1, rows.bytes_read + len(entry.value)
        return [0, [entry.value], [], []]
    values: list[bytes] = []
    digests: list[bytes] = []
    names: list[bytes] = []
    is_list, last = entry.kind == LIST, cursor
    found = rows.execute(
        "SELECT position, value, digest, name FROM items WHERE entry = ? AND position > ? "
        "ORDER BY position LIMIT -1 OFFSET ?",
        (entry.id, -(2**63), cursor) if is_list else (entry.id, cursor, 0),
    )
    with closing(found):
        for position, value, digest, name in found:
            if rows.items_read >= count or rows.bytes_read >= size:
                return [cursor + len(values) if is_list else last, values, digests, names]
            values.append(value)
            digests.append(digest)
            names += [] if is_list else [name]
            rows.items_read, rows.bytes_read, last = rows.items_read + 1, rows.bytes_read + len(value), position
    return [0, values, digests, names]


def outline(rows: Rows, command: Command, room: int) -> list[Any]:
    if not (entry := rows.find(command)):
        return [[], [], []]
    last = []
    newest = "SELECT value FROM items WHERE entry = ? ORDER BY position DESC LIMIT 1000"
    with closing(rows.execute(newest, (entry.id,))) as found:
        for (value,) in found:
            if (room := room - len(value)) < 0:
                break
            last.append(value)
    return [_column(rows, entry, "digest"), _column(rows, entry, "name") if entry.kind == DICTIONARY else [], last]


def read_receipt(rows: Rows, _: Command, receipt_id: bytes) -> list[bytes] | None:
    reply = rows.receipt(receipt_id.decode())
    return None if reply is None else [reply]


def expect(rows: Rows, command: Command, *description: bytes) -> None:
    if not holds(rows, rows.find(command), *description):
        raise refusal("conflict", command)


def expect_items(rows: Rows, command: Command, *pairs: bytes) -> None:
    if get_items(rows, command, *pairs[::2]) != [value or None for value in pairs[1::2]]:
        raise refusal("conflict", command)


def expect_unlisted(rows: Rows, command: Command, digest: bytes) -> None:
    entry = rows.find(command, LIST)
    if entry and position_of(rows, entry, digest) is not None:
        raise refusal("conflict", command)


def holds(rows: Rows, entry: Entry | None, kind: bytes = b"", *parts: bytes) -> bool:
    if entry is None or entry.kind != kind:
        return entry is None and not kind
    if kind == VALUE:
        return entry.value == parts[0]
    if kind == LIST:
        return entry.length == len(parts) and _column(rows, entry, "digest") == list(parts)
    stored = rows.execute("SELECT name, digest FROM items WHERE entry = ?", (entry.id,))
    return entry.length * 2 == len(parts) and dict(stored) == dict(zip(parts[::2], parts[1::2], strict=True))


def position_of(rows: Rows, entry: Entry, digest: bytes) -> int | None:
    row = rows.execute(
        "SELECT position FROM items WHERE entry = ? AND digest = ? AND name IS NULL ORDER BY position LIMIT 1",
        (entry.id, digest),
    ).fetchone()
    return row[0] if row else None


def item_value(rows: Rows, entry: Entry, name: bytes) -> bytes | None:
    row = rows.execute("SELECT value FROM items WHERE entry = ? AND name = ?", (entry.id, name)).fetchone()
    return row[0] if row else None


def _column(rows: Rows, entry: Entry, column: str) -> list[bytes]:
    found = rows.execute(f"SELECT {column} FROM items WHERE entry = ? ORDER BY position", (entry.id,))
    return [each for (each,) in found]
