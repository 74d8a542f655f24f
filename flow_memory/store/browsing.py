"""Reads a scope a page at a time, and edits it in place.

An edit names the `version` of what the editor saw, and is refused with `Conflict` if that has changed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from flow_memory.backends.interface import DICTIONARY, KEEP_EXPIRY, LIST, VALUE, Command, Namespace
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, run
from flow_memory.errors import Conflict, NotFound
from flow_memory.settings import Settings

Place = int | str | None
"""A position in a list, a key in a dictionary, or None for an entry that is one value."""

_PREVIEW_BYTES = 16_384
_PASS_OVER_AT_ONCE = 2000


@dataclass(frozen=True)
class Entry:
    key: str
    kind: str
    length: int
    """The number of items, or the bytes of a value's JSON."""
    ms_left: int | None
    json: bytes | None = None
    """In a page of entries, that of a small value."""


def version(json: bytes) -> str:
    return sha256(json).hexdigest()[:32]


def key_page(namespace: Namespace, prefix: str, after: str, count: int) -> Plan[tuple[list[str], bool]]:
    """The first keys past `after`, and whether more follow."""
    found: list[str] = []
    cursor, asked = stored_key(after) if after.startswith(prefix) else "", count + 1
    while True:
        ((more, page),) = yield from run(namespace, commands.keys(stored_key(prefix), cursor, asked))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not more or len(found) > count:
            return found[:count], len(found) > count
        cursor, asked = more.decode(), _PASS_OVER_AT_ONCE  # claims or expired keys took up some of the page


def entries(namespace: Namespace, keys: Sequence[str]) -> Plan[list[Entry]]:
    """Those of the keys that exist."""
    if not keys:
        return []
    stats = yield from run(namespace, *(commands.stat(stored_key(key)) for key in keys))
    found = {key: _entry(key, stat) for key, stat in zip(keys, stats, strict=True) if stat}
    if small := [each.key for each in found.values() if each.kind == "value" and each.length <= _PREVIEW_BYTES]:
        replies = yield from run(namespace, *(commands.read(stored_key(key)) for key in small))
        for key, reply in zip(small, replies, strict=True):
            if reply and reply[0] == VALUE:
                found[key] = replace(found[key], json=reply[1][0])
    return list(found.values())


def entry(namespace: Namespace, key: str) -> Plan[Entry]:
    (stat,) = yield from run(namespace, commands.stat(stored_key(key)))
    if not stat:
        raise NotFound(f"There is no key {key!r} here. It may have expired, or been removed.")
    return _entry(key, stat)


def list_page(namespace: Namespace, key: str, first: int, count: int) -> Plan[list[tuple[int, bytes]]]:
    """Positions, with their items' JSON."""
    (items,) = yield from run(namespace, commands.range_(stored_key(key), first, first + count - 1))
    return list(enumerate(items, first))


def dictionary_page(
    namespace: Namespace, key: str, cursor: int, count: int
) -> Plan[tuple[list[tuple[str, bytes]], int]]:
    """Keys with their items' JSON, and the next page's cursor or 0."""
    name = stored_key(key)
    (cursor, items, names), (_, beyond, _) = yield from run(
        namespace, commands.scan(name, cursor, count), commands.scan(name, cursor, count + 1)
    )
    page = [(each.decode(), json) for each, json in zip(names, items, strict=True)]
    return page, cursor if len(beyond) > count else 0


def read(namespace: Namespace, key: str, place: Place) -> Plan[bytes | None]:
    """The JSON at that place, or None if nothing is there."""
    name = stored_key(key)
    (stat,) = yield from run(namespace, commands.stat(name))
    if not stat or stat[0] != (VALUE if place is None else LIST if isinstance(place, int) else DICTIONARY):
        return None
    if place is None:
        (whole,) = yield from run(namespace, commands.read(name))
        return values.json_text(whole) if whole else None
    look = commands.range_(name, place, place) if isinstance(place, int) else commands.get_items(name, [place])
    (items,) = yield from run(namespace, look)
    return items[0] if items else None


def edit(settings: Settings, namespace: Namespace, key: str, place: Place, seen: str, value: Any) -> Plan[None]:
    """Replace a value or one item. The entry keeps its expiry and its order."""
    name = stored_key(key)
    if place is None:
        contents = values.encode(settings, value, "The value")
        json = yield from _unchanged(namespace, key, place, seen)
        old = values.stored_contents((VALUE, [json], []))
        yield from _write(namespace, key, commands.expect(name, old), commands.set_(name, contents, KEEP_EXPIRY))
        return
    item = values.encode_item(settings, value, "The item")
    json = yield from _unchanged(namespace, key, place, seen)
    if isinstance(place, int):
        yield from _write(namespace, key, commands.splice(name, place, json, item))
    else:
        check = commands.expect_item(name, place, json)
        yield from _write(namespace, key, check, commands.set_items(name, {place: item}, settings.max_items))


def remove_item(namespace: Namespace, key: str, place: int | str, seen: str) -> Plan[None]:
    """Remove one item. The entry keeps its expiry."""
    name = stored_key(key)
    json = yield from _unchanged(namespace, key, place, seen)
    if isinstance(place, str):
        check = commands.expect_item(name, place, json)
        yield from _write(namespace, key, check, commands.delete_items(name, [place]))
    else:
        yield from _write(namespace, key, commands.splice(name, place, json, None))


def set_expiry(namespace: Namespace, key: str, ttl_ms: int) -> Plan[None]:
    """As any write does, this starts a Run key's lease again."""
    (found,) = yield from run(namespace, commands.expire(stored_key(key), ttl_ms))
    if found != b"1":
        raise NotFound(f"There is no key {key!r} here. It may have expired, or been removed.")


def _entry(key: str, stat: Sequence[Any]) -> Entry:
    return Entry(key, stat[0].decode(), stat[1], None if stat[2] < 0 else stat[2])


def _changed(key: str) -> Conflict:
    return Conflict(f"Key {key!r} has changed meanwhile. Look at what it holds now, then try again.")


def _unchanged(namespace: Namespace, key: str, place: Place, seen: str) -> Plan[bytes]:
    json = yield from read(namespace, key, place)
    if json is None or version(json) != seen:
        raise _changed(key)
    return json


def _write(namespace: Namespace, key: str, *sent: Command) -> Plan[None]:
    """A write starts a Run key's lease again, so it is made under a lease of just the time that is left."""
    if namespace.lease_ms:
        left = (yield from entry(namespace, key)).ms_left
        namespace = namespace if left is None else replace(namespace, lease_ms=max(left, 1))
    yield from run(namespace, *sent)
