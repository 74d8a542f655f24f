"""The commands that change nothing. Each function has its command's name and arguments: see `engine.commands`."""

from contextlib import closing
from typing import Any

from flow_memory.backends.interface import DICTIONARY, LIST, VALUE, Command
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sql.rows import Entry, Rows


def stat(rows: Rows, command: Command) -> list[Any] | None:
    entry = rows.find(command)
    return [entry.kind, entry.length, entry.expiry - rows.now if entry.expiry else -1, entry.stamp] if entry else None


def clock(rows: Rows, _: Command) -> int:
    return rows.now


def contains(rows: Rows, command: Command, *digests: bytes) -> list[int]:
    entry = rows.find(command, LIST)
    return [int(entry is not None and rows.position_of(entry, digest) is not None) for digest in digests]


def keys(rows: Rows, _: Command, prefix: bytes, after: bytes, count: int) -> list[Any]:
    found = rows.keys(after + b"\0" if after else prefix, prefix + b"\xff", count)
    return [found[-1] if len(found) == count else b"", found]


def read(rows: Rows, command: Command) -> list[Any] | None:
    entry = rows.find(command)
    if entry is None:
        return None
    if entry.kind == VALUE:
        return [VALUE, [entry.value], []]
    return [entry.kind, rows.column(entry, "value"), [] if entry.kind == LIST else rows.column(entry, "name")]


def range_(rows: Rows, command: Command, first: int, last: int) -> list[bytes]:
    entry = rows.find(command, LIST)
    if entry is None:
        return []
    start, stop, _ = slice(first, last + 1 or None).indices(entry.length)
    skip = min(start, entry.length - stop)  # skipping takes time, so start from the nearer end
    found = [value for (value,) in rows.items(entry, "value", max(stop - start, 0), skip=skip, from_end=skip < start)]
    return found[::-1] if skip < start else found


def get_items(rows: Rows, command: Command, *names: bytes) -> list[bytes | None]:
    entry = rows.find(command, DICTIONARY)
    return [rows.value_of(entry, name) if entry else None for name in names]


def scan(rows: Rows, command: Command, cursor: int, count: int, columns: tuple[str, ...] = ("value", "name")) -> Any:
    entry = rows.find(command, DICTIONARY)
    found = rows.items(entry, ", ".join([*columns, "position"]), count, after=cursor).fetchall() if entry else []
    return [found[-1][-1] if len(found) == count else 0, *([row[i] for row in found] for i in range(len(columns)))]


def scan_names(rows: Rows, command: Command, cursor: int, count: int) -> Any:
    return scan(rows, command, cursor, count, ("name",))


def page(rows: Rows, command: Command, cursor: int, count: int, size: int) -> list[Any] | None:
    """A list's cursor is the number of items already read, and a dictionary's is the position of the last one."""
    entry = rows.find(command) if rows.items_read < count and rows.bytes_read < size else None
    if entry is None:
        return None
    if entry.kind == VALUE:
        rows.items_read, rows.bytes_read = rows.items_read + 1, rows.bytes_read + len(entry.value)
        return [0, [entry.value], [], []]
    values: list[bytes] = []
    digests: list[bytes] = []
    names: list[bytes] = []
    is_list, columns = entry.kind == LIST, "position, value, digest, name"
    most = count - rows.items_read + 1  # the extra item shows whether there is another page
    start = {"skip" if is_list else "after": cursor}
    with closing(rows.items_within(entry, columns, most, size - rows.bytes_read, **start)) as found:
        for position, value, digest, name in found:
            if rows.items_read >= count or rows.bytes_read >= size:
                return [cursor, values, digests, names]
            values.append(value)
            digests.append(digest)
            names += [] if is_list else [name]
            rows.items_read, rows.bytes_read = rows.items_read + 1, rows.bytes_read + len(value)
            cursor = cursor + 1 if is_list else position
    return [0, values, digests, names]


def read_all(rows: Rows, _: Command, skipped: bytes, most: int, *page_args: int) -> list[Any] | None:
    left_out = set(skipped.split(b"\xff"))
    names = [key.decode() for key in rows.keys(b"", b"\xff", len(left_out) + most + 1) if key not in left_out]
    if len(names) > most:
        return None
    rows.preload(names)
    found = []
    for name in names:
        command = Command("page", name, page_args)
        if not (whole := page(rows, command, *page_args)) or whole[0]:
            return None
        found.append([name.encode(), stat(rows, command), whole])
    return found


def outline(rows: Rows, command: Command, bytes_left: int) -> list[Any]:
    if not (entry := rows.find(command)):
        return [[], [], []]
    newest = []
    with closing(rows.items_within(entry, "value", 1000, bytes_left, from_end=True)) as found:
        for (value,) in found:
            if (bytes_left := bytes_left - len(value)) < 0:
                break
            newest.append(value)
    return [rows.column(entry, "digest"), rows.column(entry, "name") if entry.kind == DICTIONARY else [], newest]


def read_receipt(rows: Rows, _: Command, receipt_id: bytes) -> list[bytes] | None:
    reply = rows.receipt(receipt_id.decode())
    return None if reply is None else [reply]


def expect(rows: Rows, command: Command, *description: bytes) -> None:
    if not matches(rows, rows.find(command), *description):
        raise refusal("conflict", command)


def expect_items(rows: Rows, command: Command, *pairs: bytes) -> None:
    if get_items(rows, command, *pairs[::2]) != [value or None for value in pairs[1::2]]:
        raise refusal("conflict", command)


def expect_unlisted(rows: Rows, command: Command, digest: bytes) -> None:
    if contains(rows, command, digest) == [1]:
        raise refusal("conflict", command)


def matches(rows: Rows, entry: Entry | None, kind: bytes = b"", *parts: bytes) -> bool:
    """Compare the entry with a description, as `engine.commands` writes it. No `kind` describes a missing entry."""
    if entry is None or entry.kind != kind:
        return entry is None and not kind
    if kind == VALUE:
        return entry.value == parts[0]
    if kind == LIST:
        return entry.length == len(parts) and rows.column(entry, "digest") == list(parts)
    expected = dict(zip(parts[::2], parts[1::2], strict=True))
    return entry.length == len(expected) and dict(rows.items(entry, "name, digest", entry.length)) == expected
