"""Reads a scope a page at a time, and edits it in place.

An edit names the `version` of what the editor saw, and is refused with `Conflict` if that has changed.
What is stored is given as JSON, for `decode`; `parse_json` reads what an editor types.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from flow_memory.aliases import Duration
from flow_memory.backends.interface import DICTIONARY, KEEP_EXPIRY, LIST, NO_EXPIRY, VALUE, Command, Run
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.parsing import parse_json as parse_json
from flow_memory.codec.values import decode as decode
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, follow, list_namespaces, run
from flow_memory.errors import Conflict, NotFound
from flow_memory.store.listing import key_page
from flow_memory.store.scopes import SCOPES
from flow_memory.store.stamps import stamp
from flow_memory.store.store import Store

Place = int | str | None
"""A position in a list, a key in a dictionary, or None for an entry that is one value."""

_PREVIEW_BYTES = 16_384
_STATS_AT_ONCE = 1000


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


def list_scopes(memory: Bound, kind: str | None = None) -> list[tuple[str, str | None]]:
    """The kind and name of each scope that holds anything, sorted. Project scope has no name."""
    found = follow(memory._backend, list_namespaces(memory, *([kind] if kind else [])))
    return [(each.kind, each.names[0] if each.names else None) for each in found if each.kind in SCOPES]


class Browser:
    """One scope, for a person who looks through it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._namespace = store._namespace
        self.kind = self._namespace.kind
        self.name = self._namespace.names[0] if self._namespace.names else self._namespace.project

    def key_page(self, prefix: str, after: str, count: int) -> tuple[list[str], bool]:
        """The first keys past `after`, and whether more follow."""
        return follow(self.store._backend, key_page(self._namespace, prefix, after, count))

    def entries(self, keys: Sequence[str]) -> list[Entry]:
        """Those of the keys that exist."""
        found: list[Entry] = []
        for some in (keys[start : start + _STATS_AT_ONCE] for start in range(0, len(keys), _STATS_AT_ONCE)):
            stats = self._run(*(commands.stat(stored_key(key)) for key in some))
            found += [_entry(key, stat) for key, stat in zip(some, stats, strict=True) if stat]
        return found

    def previews(self, keys: Sequence[str]) -> list[Entry]:
        """The same, with the JSON of each small value."""
        found = {each.key: each for each in self.entries(keys)}
        if small := [each.key for each in found.values() if each.kind == "value" and each.length <= _PREVIEW_BYTES]:
            for key, reply in zip(small, self._run(*(commands.read(stored_key(key)) for key in small)), strict=True):
                if reply and reply[0] == VALUE:
                    found[key] = replace(found[key], json=reply[1][0])
        return list(found.values())

    def entry(self, key: str) -> Entry:
        for found in self.entries([key]):
            return found
        raise _missing(key)

    def list_page(self, key: str, first: int, count: int) -> list[tuple[int, bytes]]:
        """Positions, with their items' JSON."""
        (items,) = self._run(commands.range_(stored_key(key), first, first + count - 1))
        return list(enumerate(items, first))

    def dictionary_page(self, key: str, cursor: int, count: int) -> tuple[list[tuple[str, bytes]], int]:
        """Keys with their items' JSON, and the next page's cursor or 0."""
        scans = (commands.scan(stored_key(key), cursor, size) for size in (count, count + 1))
        (cursor, items, names), (_, beyond, _) = self._run(*scans)
        page = [(each.decode(), json) for each, json in zip(names, items, strict=True)]
        return page, cursor if len(beyond) > count else 0

    def read(self, key: str, place: Place) -> bytes | None:
        """The JSON at that place, or None if nothing is there."""
        name = stored_key(key)
        (stat,) = self._run(commands.stat(name))
        if not stat or stat[0] != (VALUE if place is None else LIST if isinstance(place, int) else DICTIONARY):
            return None
        if place is None:
            (whole,) = self._run(commands.read(name))
            return values.json_text(whole) if whole else None
        (items,) = self._run(
            commands.range_(name, place, place) if isinstance(place, int) else commands.get_items(name, [place])
        )
        return items[0] if items else None

    def edit(self, key: str, place: Place, seen: str, value: Any) -> None:
        """Replace a value or one item. The entry keeps its expiry and its order."""
        name, settings = stored_key(key), self.store._settings
        if place is None:
            contents = values.encode(settings, value, "The value")
            old = values.stored_contents((VALUE, [self._unchanged(key, place, seen)], []))
            self._write(key, commands.expect(name, old), commands.set_(name, contents, KEEP_EXPIRY))
            return
        item = values.encode_item(settings, value, "The item")
        json = self._unchanged(key, place, seen)
        if isinstance(place, int):
            self._write(key, commands.splice(name, place, json, item))
        else:
            check = commands.expect_items(name, {place: json})
            self._write(key, check, commands.set_items(name, {place: item}, settings.max_items))

    def remove_item(self, key: str, place: int | str, seen: str) -> None:
        """Remove one item. The entry keeps its expiry."""
        name, json = stored_key(key), self._unchanged(key, place, seen)
        if isinstance(place, str):
            self._write(key, commands.expect_items(name, {place: json}), commands.delete_items(name, [place]))
        else:
            self._write(key, commands.splice(name, place, json, None))

    def set_expiry(self, key: str, ttl: Duration | None) -> None:
        """As any write does, this starts a Run key's lease again."""
        if self._run(commands.expire(stored_key(key), arguments.ttl_ms(ttl, key, NO_EXPIRY))) != [b"1"]:
            raise _missing(key)

    def _run(self, *sent: Command) -> list[Any]:
        return follow(self.store._backend, run(self._namespace, *sent))

    def _unchanged(self, key: str, place: Place, seen: str) -> bytes:
        json = self.read(key, place)
        if json is None or version(json) != seen:
            raise Conflict(f"Key {key!r} has changed meanwhile. Look at what it holds now, then try again.")
        return json

    def _write(self, key: str, *sent: Command) -> None:
        """A write starts a Run key's lease again, so it is made under a lease of just the time that is left."""
        left = self.entry(key).ms_left if self._namespace.lease_ms else None
        namespace = self._namespace if left is None else replace(self._namespace, lease_ms=max(left, 1))
        self.store._backend.perform(Run(namespace, sent, stamp=stamp(self.store)))


def _entry(key: str, stat: Sequence[Any]) -> Entry:
    return Entry(key, stat[0].decode(), stat[1], None if stat[2] < 0 else stat[2])


def _missing(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} here. It may have expired, or been removed.")
