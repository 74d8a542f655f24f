"""The commands that change something. Each function has its command's name and arguments.

They may refuse after a change: the transaction takes it back.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import orjson

from flow_memory.backends.interface import DICTIONARY, HISTORY, LIST, VALUE, Command
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sqlite.reads import holds, position_of
from flow_memory.backends.sqlite.rows import Entry, Rows

_MANY = 10_000
_INT64 = range(-(2**63), 2**63)


def set_(rows: Rows, command: Command, if_absent: int, kind: bytes, *parts: bytes) -> bytes:
    old = rows.find(command)
    if old and if_absent:
        return b"0"
    entry = old if old and old.kind == kind == VALUE else rows.create(command, kind)
    entry.own_expiry = old.own_expiry if old else None
    if kind == VALUE:
        entry.value = parts[0]
    elif kind == LIST:
        _insert(rows, entry, [None] * (len(parts) // 2), parts[::2], parts[1::2])
    else:
        _insert(rows, entry, parts[::3], parts[1::3], parts[2::3])
    rows.save(entry, command.ttl_ms)
    return b"1"


def set_versioned(
    rows: Rows, command: Command, keep: int, rest: bytes, digest: bytes, if_absent: int, *contents: bytes
) -> bytes:
    if set_(rows, command, if_absent, *contents) == b"0":
        return b"0"
    push(
        rows,
        Command("push", HISTORY + command.key),
        keep,
        0,
        keep,
        b"",
        b"[%b,%b" % (rows.stamp, rest),
        rows.stamp + digest,
    )
    return expire(rows, Command("expire", command.key))


def restamp(rows: Rows, command: Command, stamp: bytes) -> bytes:
    rows.execute("UPDATE entries SET stamp = ? WHERE namespace = ? AND key = ?", (stamp, rows.path, command.key))
    return b"1"


def delete(rows: Rows, command: Command, *description: bytes) -> bytes:
    entry = rows.find(command)
    if entry is None or (description and not holds(rows, entry, *description)):
        return b"0"
    rows.delete(command)
    rows.delete_companions(command.key)
    return b"1"


def expire(rows: Rows, command: Command, *description: bytes) -> bytes:
    entry = rows.find(command)
    if entry is None or (description and not holds(rows, entry, *description)):
        return b"0"
    rows.save(entry, command.ttl_ms, changed=False)
    rows.share_expiry(entry)
    return b"1"


def renew(rows: Rows, _: Command, cursor: bytes, count: int) -> bytes:
    of_receipts = cursor.startswith(b"r")
    last = rows.renew(*(("receipts", "id") if of_receipts else ("entries", "key")), cursor[1:].decode(), count)
    if last is None:
        return b"1" if of_receipts else b"r"
    return (b"r" if of_receipts else b"k") + last.encode()


def write_receipt(rows: Rows, command: Command, receipt_id: bytes, reply: bytes) -> bytes:
    if rows.receipt(receipt_id.decode()) is not None:
        raise refusal("conflict", command)
    rows.store_receipt(receipt_id.decode(), reply)
    return b"1"


def append(
    rows: Rows, command: Command, limit: int, text: bytes, _: int, __: int, separator: bytes, *___: int
) -> bytes:
    entry = rows.find(command, VALUE) or rows.create(command, VALUE)
    old = entry.value or b'""'
    if not old.startswith(b'"'):
        raise refusal("kind", command, "value")
    entry.value = old[:-1] + (separator if len(old) > 2 else b"") + text + b'"'
    whole = orjson.loads(entry.value)
    if len(whole.encode()) > limit:
        raise refusal("text", command, str(limit))
    rows.save(entry, command.ttl_ms)
    return b"%d" % len(whole)


def increment(rows: Rows, command: Command, by: bytes) -> bytes:
    entry = rows.find(command, VALUE) or rows.create(command, VALUE)
    old = orjson.loads(entry.value or b"0")
    if type(old) not in (int, float):
        raise refusal("kind", command, "value")
    amount = orjson.loads(by)
    total = old + amount
    if not (math.isfinite(total) if isinstance(total, float) else all(n in _INT64 for n in (old, amount, total))):
        raise refusal("overflow", command)
    entry.value = orjson.dumps(total)
    rows.save(entry, command.ttl_ms)
    return entry.value


def push(rows: Rows, command: Command, limit: int, unique: int, cap: int, pinned: bytes, *parts: bytes) -> bytes:
    entry = rows.find(command, LIST) or rows.create(command, LIST)
    if unique and position_of(rows, entry, parts[-1]) is not None:
        rows.save(entry, command.ttl_ms, changed=False)
        return b"0"
    _insert(rows, entry, [None] * (len(parts) // 2), parts[::2], parts[1::2])
    if cap and entry.length > cap:
        entry = _trimmed(rows, command, entry, cap, pinned)
    if entry.length > limit:
        raise refusal("items", command, str(limit))
    rows.save(entry, command.ttl_ms)
    return b"1"


def push_first(rows: Rows, command: Command, item: bytes, digest: bytes) -> bytes:
    entry = rows.find(command, LIST) or rows.create(command, LIST)
    rows.execute(
        "INSERT INTO items (entry, position, value, digest) "
        "SELECT :entry, coalesce(min(position), 2) - 1, :item, :digest FROM items WHERE entry = :entry",
        {"entry": entry.id, "item": item, "digest": digest},
    )
    entry.length += 1
    rows.save(entry)
    return b"1"


def pop(rows: Rows, command: Command, end: bytes) -> bytes:
    entry = rows.find(command, LIST)
    if entry is None or not entry.length:
        return b""
    position, item = rows.execute(
        f"SELECT position, value FROM items WHERE entry = ? ORDER BY position {'DESC' if end == b'last' else ''} "
        "LIMIT 1",
        (entry.id,),
    ).fetchone()
    _remove_at(rows, entry, position)
    return bytes(item)


def remove_item(rows: Rows, command: Command, digest: bytes) -> bytes:
    entry = rows.find(command, LIST)
    if entry is None or (position := position_of(rows, entry, digest)) is None:
        return b"0"
    _remove_at(rows, entry, position)
    return b"1"


def splice(rows: Rows, command: Command, place: int, old: bytes, *new: bytes) -> bytes:
    entry = rows.find(command, LIST)
    found = rows.execute(
        "SELECT position, value FROM items WHERE entry = ? ORDER BY position LIMIT 1 OFFSET ?",
        (entry.id if entry else None, place),
    ).fetchone()
    if entry is None or found is None or found[1] != old:
        raise refusal("conflict", command)
    if new:
        rows.execute(
            "UPDATE items SET value = ?, digest = ? WHERE entry = ? AND position = ?", (*new, entry.id, found[0])
        )
        rows.save(entry)
    else:
        _remove_at(rows, entry, found[0])
    return b"1"


def set_items(rows: Rows, command: Command, limit: int, *parts: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY) or rows.create(command, DICTIONARY)
    before = entry.length
    for name, value, digest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        replaced = rows.execute(
            "UPDATE items SET value = ?, digest = ? WHERE entry = ? AND name = ?",
            (value, digest, entry.id, name),
        )
        if not replaced.rowcount:
            _insert(rows, entry, [name], [value], [digest])
    if entry.length > max(limit, before):
        raise refusal("items", command, str(limit))
    rows.save(entry, command.ttl_ms)
    return b"%d" % (entry.length - before)


def add_numbered(rows: Rows, command: Command, limit: int, start: bytes, *item: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY)
    numbered = "SELECT count(*) FROM items WHERE entry = ? AND name >= ? AND name < ?"
    (count,) = rows.execute(numbered, (entry and entry.id, start + b"0", start + b":")).fetchone()
    return set_items(rows, command, limit, b"%b%d" % (start, count), *item)


def delete_items(rows: Rows, command: Command, *names: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY)
    if entry is None:
        return b"0"
    removed = rows.execute_many(
        "DELETE FROM items WHERE entry = ? AND name = ?", [(entry.id, name) for name in names]
    ).rowcount
    if removed:
        entry.length -= removed
        rows.save(entry)
    return b"%d" % removed


def _insert(
    rows: Rows, entry: Entry, names: Sequence[bytes | None], values: Sequence[bytes], digests: Sequence[bytes]
) -> None:
    (last,) = rows.execute("SELECT max(position) FROM items WHERE entry = ?", (entry.id,)).fetchone()
    rows.execute_many(
        "INSERT INTO items (entry, position, name, value, digest) VALUES (?, ?, ?, ?, ?)",
        (
            (entry.id, position, *item)
            for position, item in enumerate(zip(names, values, digests, strict=True), (last or 0) + 1)
        ),
    )
    entry.length += len(values)
    rows.items_written += len(values)


def _trimmed(rows: Rows, command: Command, entry: Entry, cap: int, pinned: bytes) -> Entry:
    """With only its newest items, and its head if that is pinned. Where far more go than stay, those that stay move."""
    head, digest = rows.execute(
        "SELECT rowid, digest FROM items WHERE entry = ? ORDER BY position LIMIT 1", (entry.id,)
    ).fetchone()
    keeps_head = digest == pinned
    if entry.length - cap <= max(cap, _MANY):
        rows.execute(
            "DELETE FROM items WHERE rowid IN "
            "(SELECT rowid FROM items WHERE entry = ? ORDER BY position LIMIT ? OFFSET ?)",
            (entry.id, entry.length - cap, keeps_head),
        )
        return replace(entry, length=cap)
    rows.set_aside(command.key)
    new = replace(entry, id=rows.create(command, LIST).id, length=cap)
    rows.execute(
        "UPDATE items SET entry = ? WHERE rowid IN "
        "(SELECT * FROM (SELECT rowid FROM items WHERE entry = ? ORDER BY position DESC LIMIT ?) UNION ALL SELECT ?)",
        (new.id, entry.id, cap - keeps_head, head if keeps_head else None),
    )
    return new


def _remove_at(rows: Rows, entry: Entry, position: int) -> None:
    rows.execute("DELETE FROM items WHERE entry = ? AND position = ?", (entry.id, position))
    entry.length -= 1
    rows.save(entry)
