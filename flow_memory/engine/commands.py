"""The commands that every backend runs, and their replies.

A write replies with bytes: b"1" or b"0" unless said otherwise. A command for one kind of entry is
refused with `WrongKind` on another, and takes a missing entry for an empty one.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from itertools import chain
from typing import Any

import orjson

from flow_memory.backends.interface import DICTIONARY, ERASED, KEEP_EXPIRY, LIST, NO_EXPIRY, VALUE, Command
from flow_memory.codec.values import Contents, Item, decode, dumps
from flow_memory.errors import StoreUnavailable

_RENEWED_AT_ONCE = 400

NO_LIMIT = 2**53
"""For a list or dictionary that must take one more item, since refusing it would lose or repeat work."""


def size(command: Command) -> int:
    """The bytes that it carries."""
    return sum([len(part) for part in command.args if type(part) is bytes])


def number(reply: bytes) -> Any:
    """The reply to `increment` or `append`."""
    if reply == ERASED:
        raise StoreUnavailable(
            "The write was applied, but its reply was lost and the scope has been cleared since, so its result is gone."
        )
    return decode(reply)


def expect(key: str, contents: Contents | None) -> Command:
    """Refuse the request with `Conflict` unless the entry equals `contents`, or for None is missing."""
    return Command("expect", key, _description(contents) if contents else (b"",))


def expect_items(key: str, items: Mapping[str, bytes | None]) -> Command:
    """Likewise for items of a dictionary, as `get_items` gave them."""
    return Command("expect_items", key, [part for name, json in items.items() for part in (name.encode(), json or b"")])


def expect_unlisted(key: str, item: Item) -> Command:
    """Likewise unless the list lacks the item."""
    return Command("expect_unlisted", key, (item.digest,))


def stat(key: str) -> Command:
    """[kind, number of items or a value's bytes, milliseconds left or -1, stamp or None], or None."""
    return Command("stat", key)


def clock() -> Command:
    """The store's time, in Unix milliseconds."""
    return Command("clock", "")


def contains(key: str, items: Iterable[Item]) -> Command:
    """For each item, 1 if it is in the list and 0 if not."""
    return Command("contains", key, [item.digest for item in items])


def keys(prefix: str, after: str, count: int) -> Command:
    """[the next `after` or b"" at the end, at most `count` keys in the order of their UTF-8]."""
    return Command("keys", "", (prefix.encode(), after.encode(), count))


def read(key: str) -> Command:
    """[kind, the JSON of each item or of the value, a dictionary's keys], or None."""
    return Command("read", key)


def range_(key: str, first: int = 0, last: int = -1) -> Command:
    """The JSON of a list's items, `last` included. Negative positions count from the end."""
    return Command("range", key, (first, last))


def get_items(key: str, names: Iterable[str]) -> Command:
    """The JSON of each named item of a dictionary, or None in its place."""
    return Command("get_items", key, [name.encode() for name in names])


def scan(key: str, cursor: int, count: int) -> Command:
    """A page of a dictionary, from cursor 0: [the next cursor or 0, the items' JSON, their keys]."""
    return Command("scan", key, (cursor, count))


def scan_names(key: str, cursor: int, count: int) -> Command:
    """The same without the items: [the next cursor or 0, the keys]."""
    return Command("scan_names", key, (cursor, count))


def page(key: str, cursor: int, count: int, size: int) -> Command:
    """Items of any entry, from cursor 0: [the next cursor or 0, their JSON, their digests, a dictionary's keys].

    All the pages of one request share `count` items and `size` bytes, which one item can pass. Once those are used up,
    the reply is None, as it is for a missing entry.
    """
    return Command("page", key, (cursor, count, size))


def outline(key: str, size: int) -> Command:
    """[a list's or dictionary's digests in order, its keys, the JSON of its last items, newest first].

    Those are at most 1,000, in at most `size` bytes.
    """
    return Command("outline", key, (size,))


def read_receipt(receipt: str) -> Command:
    """[the reply that the receipt holds], or None."""
    return Command("read_receipt", "", (receipt.encode(),))


def write_receipt(receipt: str, reply: bytes) -> Command:
    """Store a receipt for the whole request, which is refused with `Conflict` if there is one."""
    return Command("write_receipt", "", (receipt.encode(), reply))


def set_(
    key: str, contents: Contents, ttl_ms: int = NO_EXPIRY, *, if_absent: bool = False, receipt: str = ""
) -> Command:
    """Replace the entry, of whatever kind. Written?"""
    parts: Iterable[bytes]
    if contents.kind == VALUE:
        parts = (contents.items[0].json,)
    elif contents.kind == LIST:
        parts = chain.from_iterable(contents.items)
    else:
        parts = _named(zip(contents.names, contents.items, strict=True))
    return Command("set", key, (int(if_absent), contents.kind, *parts), ttl_ms, receipt)


def versioned(setting: Command, keep: int, json: bytes) -> Command:
    """A `set_` that also adds [the request's stamp, `keep`, the value] to the key's history, of at most `keep`."""
    rest = b"%d,%b]" % (keep, json)
    return setting._replace(op="set_versioned", args=(keep, rest, sha256(rest).digest()[:16], *setting.args))


def restamp(key: str, stamp: bytes) -> Command:
    """Give the entry this stamp in place of the request's."""
    return Command("restamp", key, (stamp,))


def delete(key: str, only: Contents | None = None, *, receipt: str = "") -> Command:
    """Delete the entry and its companions, or only while it equals `only`. Deleted?"""
    return Command("delete", key, _description(only) if only else (), KEEP_EXPIRY, receipt)


def expire(key: str, ttl_ms: int, only: Contents | None = None) -> Command:
    """Set or clear its and its companions' expiry, or only while the entry equals `only`. Done?"""
    return Command("expire", key, _description(only) if only else (), ttl_ms)


def renew(cursor: bytes = b"") -> Command:
    """Start the namespace's lease again for a slice of its entries and receipts. The next cursor, or b"1" at the end.

    It is sent alone.
    """
    return Command("renew", "", (cursor, _RENEWED_AT_ONCE))


def append(key: str, text: str, separator: str, limit: int, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = "") -> Command:
    """Add to a text of at most `limit` bytes. Its new length in characters."""
    return Command("append", key, (limit, *_fragment(text), *_fragment(separator)), ttl_ms, receipt)


def increment(key: str, by: float = 1, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = "") -> Command:
    """The JSON of the new number."""
    return Command("increment", key, (dumps(by),), ttl_ms, receipt)


def push(
    key: str,
    items: Sequence[Item],
    limit: int,
    ttl_ms: int = KEEP_EXPIRY,
    *,
    unique: bool = False,
    cap: int = 0,
    pinned: Item | None = None,
    receipt: str = "",
) -> Command:
    """Add one or more items to a list of at most `limit`. Added?

    `unique` is for one item. `cap` drops the oldest, except the first if that equals `pinned`.
    """
    options = (limit, int(unique), cap, pinned.digest if pinned else b"")
    return Command("push", key, (*options, *chain.from_iterable(items)), ttl_ms, receipt)


def push_first(key: str, item: Item) -> Command:
    """Put an item back at the head of a list, whatever its length."""
    return Command("push_first", key, item)


def pop(key: str, end: str, *, receipt: str = "") -> Command:
    """The JSON of the "first" or "last" item, or b""."""
    return Command("pop", key, (end.encode(),), KEEP_EXPIRY, receipt)


def remove_item(key: str, item: Item, *, receipt: str = "") -> Command:
    """Remove the first equal item of a list. Found?"""
    return Command("remove_item", key, (item.digest,), KEEP_EXPIRY, receipt)


def splice(key: str, place: int, old: bytes, new: Item | None) -> Command:
    """Replace a list's item, or for None remove it. Refused with `Conflict` unless its JSON is `old`."""
    return Command("splice", key, (place, old, *(new or ())))


def set_items(
    key: str, items: Mapping[str, Item], limit: int, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = ""
) -> Command:
    """Add or replace one or more items in a dictionary of at most `limit`. How many were new."""
    parts = _named((name.encode(), item) for name, item in items.items())
    return Command("set_items", key, (limit, *parts), ttl_ms, receipt)


def add_numbered(key: str, start: str, item: Item) -> Command:
    """Add an item to a dictionary under `start` and the first free number from 0, so that writers need not agree."""
    return Command("add_numbered", key, (NO_LIMIT, start.encode(), *item))


def delete_items(key: str, names: Iterable[str], *, receipt: str = "") -> Command:
    """Remove one or more items from a dictionary. How many there were."""
    return Command("delete_items", key, [name.encode() for name in names], KEEP_EXPIRY, receipt)


def delete_if_empty(key: str) -> Command:
    """For a dictionary that Flow Memory keeps for itself, which should not outlast its items."""
    return delete(key, Contents(DICTIONARY, []))


def _named(items: Iterable[tuple[bytes, Item]]) -> list[bytes]:
    return [part for name, item in items for part in (name, *item)]


def _fragment(text: str) -> tuple[bytes, int, int]:
    return orjson.dumps(text)[1:-1], len(text), len(text.encode())


def _description(contents: Contents) -> tuple[bytes, ...]:
    if contents.kind == VALUE:
        return VALUE, contents.items[0].json
    digests = [item.digest for item in contents.items]
    if contents.kind == LIST:
        return LIST, *digests
    return DICTIONARY, *chain.from_iterable(zip(contents.names, digests, strict=True))
