"""The commands that change something. Each function has its command's name and arguments: see `engine.commands`.

A command may be refused after it has made changes, since its transaction is then rolled back.
"""

import math
from dataclasses import replace
from typing import Any

import orjson

from flow_memory.backends.interface import ATTEMPTS, DICTIONARY, HISTORY, LIST, VALUE, Command
from flow_memory.backends.refusals import refusal
from flow_memory.backends.sql.reads import matches
from flow_memory.backends.sql.rows import Entry, Rows

_MOST_DELETED_AT_ONCE = 10_000
_INT64 = range(-(2**63), 2**63)


def set_(rows: Rows, command: Command, if_absent: int, kind: bytes, *parts: bytes) -> bytes:
    old = rows.find(command)
    if old and if_absent:
        return b"0"
    if kind == LIST:
        _drop_stale_attempts(rows, command.key, old)
    entry = old if old and old.kind == kind == VALUE else rows.create(command.key, kind)
    entry.own_expiry = old.own_expiry if old else None
    if kind == VALUE:
        entry.value = parts[0]
    else:
        rows.add_items(entry, parts, named=kind == DICTIONARY)
    rows.save(entry, command.ttl_ms)
    return b"1"


def set_versioned(
    rows: Rows, command: Command, keep: int, rest: bytes, digest: bytes, if_absent: int, *contents: bytes
) -> bytes:
    if set_(rows, command, if_absent, *contents) == b"0":
        return b"0"
    version = b"[%b,%b" % (rows.stamp, rest)
    push(rows, Command("push", HISTORY + command.key), keep, 0, keep, b"", version, rows.stamp + digest)
    return expire(rows, Command("expire", command.key))  # gives the history the key's expiry


def restamp(rows: Rows, command: Command, stamp: bytes) -> bytes:
    rows.restamp(command.key, stamp)
    return b"1"


def delete(rows: Rows, command: Command, *description: bytes) -> bytes:
    entry = rows.find(command)
    if entry is None or (description and not matches(rows, entry, *description)):
        return b"0"
    rows.delete(command.key)
    return b"1"


def expire(rows: Rows, command: Command, *description: bytes) -> bytes:
    entry = rows.find(command)
    if entry is None or (description and not matches(rows, entry, *description)):
        return b"0"
    rows.save(entry, command.ttl_ms, changed=False)
    rows.share_expiry(entry)
    return b"1"


def renew(rows: Rows, _: Command, cursor: bytes, count: int) -> bytes:
    """The cursor is "k" and the last key that was renewed, and after all keys "r" and the last receipt's id."""
    receipts = cursor.startswith(b"r")
    last = rows.renew(cursor[1:].decode(), count, receipts=receipts)
    if last is None:
        return b"1" if receipts else b"r"
    return (b"r" if receipts else b"k") + last.encode()


def write_receipt(rows: Rows, command: Command, receipt_id: bytes, reply: bytes) -> bytes:
    if rows.receipt(receipt_id.decode()) is not None:
        raise refusal("conflict", command)
    rows.store_receipt(receipt_id.decode(), reply)
    return b"1"


def append(rows: Rows, command: Command, limit: int, *parts: Any) -> bytes:
    text, separator = parts[::3]  # each is followed by two sizes, which only Redis needs
    entry = rows.find(command, VALUE) or rows.create(command.key, VALUE)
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
    entry = rows.find(command, VALUE) or rows.create(command.key, VALUE)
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
    entry = rows.find(command, LIST) or rows.create(command.key, LIST)
    if unique and rows.position_of(entry, parts[-1]) is not None:
        rows.save(entry, command.ttl_ms, changed=False)
        return b"0"
    _drop_stale_attempts(rows, command.key, entry)
    rows.add_items(entry, parts)
    if cap and entry.length > cap:
        entry = _trim(rows, entry, cap, pinned)
    if entry.length > limit:
        raise refusal("items", command, str(limit))
    rows.save(entry, command.ttl_ms)
    return b"1"


def push_first(rows: Rows, command: Command, item: bytes, digest: bytes) -> bytes:
    entry = rows.find(command, LIST) or rows.create(command.key, LIST)
    rows.add_items(entry, (item, digest), at_head=True)
    rows.save(entry)
    return b"1"


def pop(rows: Rows, command: Command, end: bytes) -> bytes:
    entry = rows.find(command, LIST)
    if entry is None or not entry.length:
        return b""
    position, item = rows.item_at(entry, 0, from_end=end == b"last")
    rows.delete_items(entry, "position", [position])
    rows.save(entry)
    return bytes(item)


def remove_item(rows: Rows, command: Command, digest: bytes) -> bytes:
    entry = rows.find(command, LIST)
    if entry is None or (position := rows.position_of(entry, digest)) is None:
        return b"0"
    rows.delete_items(entry, "position", [position])
    rows.save(entry)
    return b"1"


def splice(rows: Rows, command: Command, index: int, old: bytes, *new: bytes) -> bytes:
    entry = rows.find(command, LIST)
    if entry is None or not (found := rows.item_at(entry, index)) or found[1] != old:
        raise refusal("conflict", command)
    if new:
        rows.replace_item(entry, "position", found[0], *new)
    else:
        rows.delete_items(entry, "position", [found[0]])
    rows.save(entry)
    return b"1"


def set_items(rows: Rows, command: Command, limit: int, *parts: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY) or rows.create(command.key, DICTIONARY)
    before = entry.length
    for name, value, digest in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if not rows.replace_item(entry, "name", name, value, digest):
            rows.add_items(entry, (name, value, digest), named=True)
    if entry.length > max(limit, before):
        raise refusal("items", command, str(limit))
    rows.save(entry, command.ttl_ms)
    return b"%d" % (entry.length - before)


def add_numbered(rows: Rows, command: Command, limit: int, prefix: bytes, *item: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY)
    count = rows.count_names(entry, prefix + b"0", prefix + b":") if entry else 0  # ":" comes right after "9"
    return set_items(rows, command, limit, b"%b%d" % (prefix, count), *item)


def delete_items(rows: Rows, command: Command, *names: bytes) -> bytes:
    entry = rows.find(command, DICTIONARY)
    if entry is None or not (deleted := rows.delete_items(entry, "name", names)):
        return b"0"
    rows.save(entry)
    return b"%d" % deleted


def _drop_stale_attempts(rows: Rows, key: str, entry: Entry | None) -> None:
    """A job that has left the list loses its count of failed attempts, so that it starts afresh if added again."""
    if key.startswith(HISTORY) or not (attempts := rows.find(Command("read", ATTEMPTS + key))):
        return
    names = rows.column(attempts, "name")
    stale = [name for name in names if not entry or rows.position_of(entry, bytes.fromhex(name.decode())) is None]
    if len(stale) == len(names):
        rows.delete(attempts.key)
    elif stale:
        delete_items(rows, Command("delete_items", attempts.key), *stale)


def _trim(rows: Rows, entry: Entry, cap: int, pinned: bytes) -> Entry:
    """Cut a list down to `cap` items: the newest, and the first one if its digest is `pinned`."""
    head = int(bool(pinned) and rows.items(entry, "digest", 1).fetchall() == [(pinned,)])
    if entry.length - cap <= max(cap, _MOST_DELETED_AT_ONCE):
        rows.delete_oldest(entry, entry.length - cap, skip=head)
        return entry
    # It is quicker to move the few items that stay to a new entry, and to leave the old entry to the sweep.
    new = replace(entry, id=rows.create(entry.key, LIST, defer_deletion=True).id, length=0)
    rows.move_items(entry, new, head, from_end=False)
    rows.move_items(entry, new, cap - head, from_end=True)
    return new
