"""The keys under which items are stored, and how they are listed and read. See docs/reference/stored-format.md."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from time import time_ns
from typing import Any, NamedTuple

from flow_memory.backends.interface import Command, Execute, Namespace, names_in, path_of
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.settings import Settings

KIND = "graph-store"
ITEM = "item:"
ABOUT, VALUE, VECTORS = "about", "value", "vectors"
"""The parts of an item, which is a dictionary so that they expire and are replaced together."""
PAGE = 200

Labels = tuple[str, ...]
"""What LangGraph calls a namespace. In this package, `Namespace` is the backend's, and one holds all items."""


class About(NamedTuple):
    """All that is stored of an item but its value and vectors. Each put changes it."""

    created_at: str
    updated_at: str
    owner: str | None
    ttl_ms: int
    """0 if the item does not expire."""
    fields: list[str] | None
    """The paths of the texts that a query searches, or None for the whole value."""


class Stored(NamedTuple):
    """An item as it was read."""

    key: str
    """The backend's key, from `item_key`."""
    version: bytes
    """The JSON of `about`. It starts with `created_at`, so it sorts by that."""
    parts: dict[str, Any]
    """The other parts that were asked for."""

    @property
    def about(self) -> About:
        return About(**values.decode(self.version))

    def shown(self) -> dict[str, Any]:
        """Return the fields of LangGraph's `Item`."""
        labels, key = address_of(self.key)
        created_at, updated_at = map(datetime.fromisoformat, self.about[:2])
        value = self.parts[VALUE]
        return {"namespace": labels, "key": key, "value": value, "created_at": created_at, "updated_at": updated_at}


def namespace_of(settings: Settings) -> Namespace:
    return Namespace(settings.project, KIND)


def under(labels: Labels) -> str:
    """Return the start of the keys of all items at or below these labels."""
    return ITEM + path_of(*labels, "")


def item_key(labels: Labels, key: str) -> str:
    """No label is empty, so two colons end the labels."""
    return ITEM + path_of(*labels, "", key)


def address_of(stored_key: str) -> tuple[Labels, str]:
    *labels, _, key = names_in(stored_key.removeprefix(ITEM))
    return tuple(labels), key


def owner_key(user_id: str, stored_key: str = "") -> str:
    """Return the key that lists an item as this user's or, with no item, the start of all such keys."""
    return f"owner:{sha256(user_id.encode()).hexdigest()[:32]}:{stored_key}"


def list_keys(namespace: Namespace, start: str) -> Plan[list[str]]:
    found: list[str] = []
    after = b""
    while True:
        ((after, page),) = yield from execute(namespace, commands.keys(start, after.decode(), 5 * PAGE))
        found += map(bytes.decode, page)
        if not after:
            return found


def list_labels(namespace: Namespace, prefix: Labels) -> Plan[set[Labels]]:
    """Return the labels of all items at or below the prefix. A page skips the rest of the last labels' items."""
    found: set[Labels] = set()
    after = ""
    while True:
        ((more, page),) = yield from execute(namespace, commands.keys(under(prefix), after, 5 * PAGE))
        found.update(address_of(key.decode())[0] for key in page)
        if not more:
            return found
        # Redis can end a page on an expired key, whose labels may have live items further on.
        last = address_of(more.decode())[0]
        after = under(last) + ";" if last in found else more.decode()  # ";" comes right after ":"


def read(namespace: Namespace, keys: Iterable[str], *parts: str) -> Plan[list[Stored]]:
    """Return the items that exist, in the order of `keys`. Each is read at one instant."""
    wanted, found, size = list(keys), [], PAGE if parts else 5 * PAGE
    for start in range(0, len(wanted), size):
        page = wanted[start : start + size]
        replies = yield from execute(namespace, *(commands.get_items(key, (ABOUT, *parts)) for key in page))
        for key, (about, *others) in zip(page, replies, strict=True):
            if about:
                decoded = {part: json and values.decode(json) for part, json in zip(parts, others, strict=True)}
                found.append(Stored(key, about, decoded))
    return found


def unchanged(key: str, item: Stored | None) -> Command:
    """Raise `Conflict` unless the item is still as it was read, or still missing."""
    return commands.expect_items(key, {ABOUT: item.version if item else None})


def write(namespace: Namespace, sent: Sequence[Command]) -> Plan[None]:
    """Send the commands with a stamp, by which a backup notices that an item has changed since it was copied."""
    if sent:
        yield Execute(namespace, sent, stamp=b"[%d,null,null]" % (time_ns() // 1000))
