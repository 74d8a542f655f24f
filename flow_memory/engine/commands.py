"""Builds the commands that every backend executes. Each docstring says what the command does and replies.

A write replies with bytes: b"1" if it was done and b"0" if not, unless its docstring names another reply. A command
for one kind of entry raises `WrongKind` on another kind, and treats a missing entry as an empty one.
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
"""The `limit` for an add that must not be refused, because that would lose or repeat work."""


def size(command: Command) -> int:
    """Return the number of bytes in the command's arguments."""
    return sum([len(part) for part in command.args if type(part) is bytes])


def number(reply: bytes) -> Any:
    """Decode the reply to `increment` or `append`."""
    if reply == ERASED:
        raise StoreUnavailable(
            "The write was applied, but its reply was lost and the scope has been cleared since, so its result is gone."
        )
    return decode(reply)


def expect(key: str, contents: Contents | None) -> Command:
    """Raise `Conflict` unless the entry equals `contents`. None expects the entry to be missing."""
    return Command("expect", key, _description(contents) if contents else (b"",))


def expect_items(key: str, items: Mapping[str, bytes | None]) -> Command:
    """Raise `Conflict` unless these items of a dictionary are still as `get_items` replied."""
    return Command("expect_items", key, [part for name, json in items.items() for part in (name.encode(), json or b"")])


def expect_unlisted(key: str, item: Item) -> Command:
    """Raise `Conflict` if the item is in the list."""
    return Command("expect_unlisted", key, (item.digest,))


def stat(key: str) -> Command:
    """Reply [kind, number of items or a value's bytes, milliseconds left or -1, stamp or None], or None if missing."""
    return Command("stat", key)


def clock() -> Command:
    """Reply with the store's time, in Unix milliseconds."""
    return Command("clock", "")


def contains(key: str, items: Iterable[Item]) -> Command:
    """Reply for each item with 1 if it is in the list and 0 if not."""
    return Command("contains", key, [item.digest for item in items])


def keys(prefix: str, after: str, count: int) -> Command:
    """Reply [the next `after`, or b"" at the end; up to `count` keys, sorted by their UTF-8]."""
    return Command("keys", "", (prefix.encode(), after.encode(), count))


def read(key: str) -> Command:
    """Reply [kind, the JSON of each item or of the value, a dictionary's keys], or None if the entry is missing."""
    return Command("read", key)


def range_(key: str, first: int = 0, last: int = -1) -> Command:
    """Reply with the JSON of a list's items, `last` included. Negative positions count from the end."""
    return Command("range", key, (first, last))


def get_items(key: str, names: Iterable[str]) -> Command:
    """Reply with the JSON of each named item of a dictionary, or None for one that is missing."""
    return Command("get_items", key, [name.encode() for name in names])


def scan(key: str, cursor: int, count: int) -> Command:
    """Read a page of a dictionary. Start at cursor 0. Reply [the next cursor or 0, the items' JSON, their keys]."""
    return Command("scan", key, (cursor, count))


def scan_names(key: str, cursor: int, count: int) -> Command:
    """Read a page of a dictionary's keys. Start at cursor 0. Reply [the next cursor or 0, the keys]."""
    return Command("scan_names", key, (cursor, count))


def page(key: str, cursor: int, count: int, size: int) -> Command:
    """Read a page of any kind of entry. Reply [the next cursor or 0, the items' JSON, digests, a dictionary's keys].

    Start at cursor 0. All pages in one request share a budget of `count` items and `size` bytes, which the last item
    may exceed. Once it is spent the reply is None, as it is for a missing entry.
    """
    return Command("page", key, (cursor, count, size))


def read_all(skipped: Iterable[str], most: int, count: int, size: int) -> Command:
    """Reply [key, its `stat`, its one `page`] for each key but the `skipped`.

    The reply is None if there are more than `most`, or if their pages need more than `count` items or `size` bytes.
    """
    names = b"\xff".join(map(str.encode, skipped))  # UTF-8 never has this byte
    return Command("read_all", "", (names, most, *page("", 0, count, size).args))


def outline(key: str, size: int) -> Command:
    """Reply [the digests of all items in order, a dictionary's keys, the JSON of the last items, newest first].

    The JSON is limited to 1,000 items and `size` bytes.
    """
    return Command("outline", key, (size,))


def read_receipt(receipt: str) -> Command:
    """Reply [what the receipt holds], or None if there is no such receipt."""
    return Command("read_receipt", "", (receipt.encode(),))


def write_receipt(receipt: str, reply: bytes) -> Command:
    """Store a receipt for the whole request. Raise `Conflict` if it exists already."""
    return Command("write_receipt", "", (receipt.encode(), reply))


def set_(
    key: str, contents: Contents, ttl_ms: int = NO_EXPIRY, *, if_absent: bool = False, receipt: str = ""
) -> Command:
    """Store the contents in place of an entry of any kind, or with `if_absent` only if there is none."""
    parts: Iterable[bytes]
    if contents.kind == VALUE:
        parts = (contents.items[0].json,)
    elif contents.kind == LIST:
        parts = chain.from_iterable(contents.items)
    else:
        parts = _named(zip(contents.names, contents.items, strict=True))
    return Command("set", key, (int(if_absent), contents.kind, *parts), ttl_ms, receipt)


def versioned(setting: Command, keep: int, json: bytes) -> Command:
    """Make a `set_` also add [the request's stamp, `keep`, the value] to the key's history, which keeps `keep`."""
    rest = b"%d,%b]" % (keep, json)
    return setting._replace(op="set_versioned", args=(keep, rest, sha256(rest).digest()[:16], *setting.args))


def restamp(key: str, stamp: bytes) -> Command:
    """Give the entry this stamp in place of the request's."""
    return Command("restamp", key, (stamp,))


def delete(key: str, only: Contents | None = None, *, receipt: str = "") -> Command:
    """Delete the entry and its companions. With `only`, do so only if the entry equals that."""
    return Command("delete", key, _description(only) if only else (), KEEP_EXPIRY, receipt)


def expire(key: str, ttl_ms: int, only: Contents | None = None) -> Command:
    """Set or clear the expiry of the entry and its companions. With `only`, do so only if the entry equals that."""
    return Command("expire", key, _description(only) if only else (), ttl_ms)


def renew(cursor: bytes = b"") -> Command:
    """Restart the namespace's lease for some of its entries and receipts. Reply the next cursor, or b"1" at the end.

    It must be the only command in its request.
    """
    return Command("renew", "", (cursor, _RENEWED_AT_ONCE))


def append(key: str, text: str, separator: str, limit: int, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = "") -> Command:
    """Add to a text, which may grow to `limit` bytes. Reply with its new length in characters."""
    return Command("append", key, (limit, *_fragment(text), *_fragment(separator)), ttl_ms, receipt)


def increment(key: str, by: float = 1, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = "") -> Command:
    """Add to a number, and reply with the JSON of the sum."""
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
    """Add one or more items to the end of a list, which may grow to `limit` items.

    With `unique`, the one item is not added if the list has it. With `cap`, the oldest items are dropped to leave that
    many, but the first stays if it equals `pinned`.
    """
    options = (limit, int(unique), cap, pinned.digest if pinned else b"")
    return Command("push", key, (*options, *chain.from_iterable(items)), ttl_ms, receipt)


def push_first(key: str, item: Item) -> Command:
    """Put an item back at the head of a list, whatever its length."""
    return Command("push_first", key, item)


def pop(key: str, end: str, *, receipt: str = "") -> Command:
    """Remove the "first" or "last" item of a list. Reply with its JSON, or b"" if the list is empty."""
    return Command("pop", key, (end.encode(),), KEEP_EXPIRY, receipt)


def remove_item(key: str, item: Item, *, receipt: str = "") -> Command:
    """Remove the first equal item from a list, if there is one."""
    return Command("remove_item", key, (item.digest,), KEEP_EXPIRY, receipt)


def splice(key: str, index: int, old: bytes, new: Item | None) -> Command:
    """Replace the item at an index of a list, or remove it if `new` is None. Raise `Conflict` unless it is `old`."""
    return Command("splice", key, (index, old, *(new or ())))


def set_items(
    key: str, items: Mapping[str, Item], limit: int, ttl_ms: int = KEEP_EXPIRY, *, receipt: str = ""
) -> Command:
    """Add or replace one or more items of a dictionary, which may grow to `limit`. Reply with how many were new."""
    parts = _named((name.encode(), item) for name, item in items.items())
    return Command("set_items", key, (limit, *parts), ttl_ms, receipt)


def add_numbered(key: str, start: str, item: Item) -> Command:
    """Add a dictionary item named `start` plus the first free number from 0, so concurrent writers never clash."""
    return Command("add_numbered", key, (NO_LIMIT, start.encode(), *item))


def delete_items(key: str, names: Iterable[str], *, receipt: str = "") -> Command:
    """Remove one or more items from a dictionary. Reply with how many of them were there."""
    return Command("delete_items", key, [name.encode() for name in names], KEEP_EXPIRY, receipt)


def delete_if_empty(key: str) -> Command:
    """Delete a dictionary if it has no items. This is for Flow Memory's own keys, which should leave no trace."""
    return delete(key, Contents(DICTIONARY, []))


def _named(items: Iterable[tuple[bytes, Item]]) -> list[bytes]:
    return [part for name, (json, digest) in items for part in (name, json, digest)]


def _fragment(text: str) -> tuple[bytes, int, int]:
    """Return the text as JSON without its quotes, with its length in characters and in bytes."""
    return orjson.dumps(text)[1:-1], len(text), len(text.encode())


def _description(contents: Contents) -> tuple[bytes, ...]:
    """Describe contents for a backend to compare: the kind, then a value's JSON or the items' keys and digests."""
    if contents.kind == VALUE:
        return VALUE, contents.items[0].json
    digests = [item.digest for item in contents.items]
    if contents.kind == LIST:
        return LIST, *digests
    return DICTIONARY, *chain.from_iterable(zip(contents.names, digests, strict=True))
