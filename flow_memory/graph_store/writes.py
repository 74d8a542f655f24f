"""Puts and deletes items and restarts their expiry, each together with its entry in the index by owner."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from flow_memory.backends import interface
from flow_memory.backends.interface import Command, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, retry_on_conflict
from flow_memory.graph_store import layout
from flow_memory.graph_store.layout import About, Stored

_LISTED = values.Contents(interface.VALUE, [values.item_of(True)])


class Put(NamedTuple):
    value: values.Item
    owner: str | None
    """With None, an item that has an owner keeps it."""
    ttl_ms: int
    fields: list[str] | None


def apply(namespace: Namespace, changes: Mapping[str, Put | None]) -> Plan[None]:
    """Write all the changes or none. None deletes an item."""

    def attempt() -> Plan[None]:
        before = {item.key: item for item in (yield from layout.read(namespace, changes))}
        now = datetime.now(UTC)
        sent = [layout.unchanged(key, before.get(key)) for key in changes]
        for position, (key, put) in enumerate(changes.items()):
            # The times differ, so that a listing has the items in the order in which they were put.
            at = (now + timedelta(microseconds=position)).isoformat(timespec="microseconds")
            sent += _change(key, before[key].about if key in before else None, put, at)
        yield from layout.write(namespace, sent)

    yield from retry_on_conflict(attempt)


def _change(key: str, old: About | None, put: Put | None, at: str) -> list[Command]:
    old_owner = old.owner if old else None
    unlisted = [commands.delete(layout.owner_key(old_owner, key))] if old_owner else []
    if put is None:
        return [*unlisted, commands.delete(key)]
    about = About(old.created_at if old else at, at, put.owner or old_owner, put.ttl_ms, put.fields)
    parts, names = [values.item_of(about._asdict()), put.value], [layout.ABOUT.encode(), layout.VALUE.encode()]
    listed = [commands.set_(layout.owner_key(about.owner, key), _LISTED, put.ttl_ms)] if about.owner else []
    return [*unlisted, commands.set_(key, values.Contents(interface.DICTIONARY, parts, names), put.ttl_ms), *listed]


def refresh(namespace: Namespace, items: Iterable[Stored]) -> Plan[None]:
    """Give each item that has a `ttl` the whole of it again."""
    keys = [item.key for item in items if item.about.ttl_ms]

    def attempt() -> Plan[None]:
        sent = []
        for item in (yield from layout.read(namespace, keys)):  # a put may have changed the ttl since
            sent += [layout.unchanged(item.key, item), commands.expire(item.key, item.about.ttl_ms)]
            if item.about.owner:
                sent.append(commands.expire(layout.owner_key(item.about.owner, item.key), item.about.ttl_ms))
        yield from layout.write(namespace, sent)

    yield from retry_on_conflict(attempt)
