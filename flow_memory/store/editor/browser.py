"""Reads a scope a page at a time, and edits it in place.

An edit names the `version` of what the editor saw, and is refused with `Conflict` if that has changed.
What is stored is given as JSON, for `decode`; `parse_json` reads what an editor types.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from flow_memory.aliases import Duration
from flow_memory.backends.interface import DICTIONARY, HISTORY, KEEP_EXPIRY, LIST, NO_EXPIRY, VALUE, Command, Execute
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.json_text import parse_json as parse_json
from flow_memory.codec.values import decode as decode
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, execute, follow, list_namespaces
from flow_memory.errors import Conflict, NotFound
from flow_memory.store.keys import key_page
from flow_memory.store.scopes import SCOPES
from flow_memory.store.stamps import KeyInfo, key_info, stamp
from flow_memory.store.store import Store
from flow_memory.store.versions import kept

Place = int | str | None
"""A position in a list, a key in a dictionary, or None for an entry that is one value."""

_PREVIEW_BYTES = 16_384
_STATS_AT_ONCE = 1000
_TRIES = 5
ITEMS_AT_ONCE = 2000
BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Entry:
    key: str
    kind: str
    length: int
    """The number of items, or the bytes of a value's JSON."""
    ms_left: int | None
    info: KeyInfo | None
    """Who last wrote it, and when."""
    json: bytes | None = None
    """In a page of entries, that of a small value."""


class Spot(NamedTuple):
    """A value or an item, where it stands now."""

    place: Place
    json: bytes
    seen: str
    """Its version. That of a list's item goes on to name its neighbours, which tell it from equal items."""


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
            found += [entry_of(key, stat) for key, stat in zip(some, stats, strict=True) if stat]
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
        raise missing(key)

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

    def locate(self, key: str, place: Place, seen: str = "") -> Spot | None:
        """What is at that place. In a list, whose items move, `seen` names the item and the place is only a hint."""
        if not isinstance(place, int):
            json = self.read(key, place)
            return None if json is None else Spot(place, json, version(json))
        if [each.kind for each in self.entries([key])] != ["list"]:
            return None
        first = max(place - 1, 0)
        near = dict(self.list_page(key, first, place + 2 - first))
        there = _spot(place, near.get(place - 1), near[place], near.get(place + 1)) if place in near else None
        if not seen or (there and seen in (there.seen, version(there.json))):
            return there
        return self._moved(key, place, seen)

    def create(self, key: str, value: Any, ttl: Duration | None) -> bool:
        """Store a new key. False if there is one of that name."""
        settings = self.store._settings
        name, contents = stored_key(arguments.name(settings, key, "The key")), values.encode(settings, value, "This")
        setting = commands.set_(name, contents, arguments.ttl_ms(ttl, key, NO_EXPIRY), if_absent=True)
        return self._send(self._full_lease(key), setting) == [b"1"]

    def add_item(self, key: str, name: str | None, value: Any) -> None:
        """Add to the end of a list, or under a name to a dictionary. `Conflict` if that name is taken."""
        settings = self.store._settings
        item = values.encode_item(settings, value, "The item")
        self.entry(key)
        if name is None:
            self._write(key, commands.push(stored_key(key), [item], settings.max_items))
        else:
            is_free = commands.expect_items(stored_key(key), {arguments.name(settings, name, "The item's key"): None})
            self._write(key, is_free, commands.set_items(stored_key(key), {name: item}, settings.max_items))

    def edit(self, key: str, place: Place, seen: str, value: Any) -> None:
        """Replace a value or one item. The entry keeps its expiry and its order."""
        name, settings = stored_key(key), self.store._settings
        if place is None:
            old = values.stored_contents((VALUE, [self._unchanged(key, place, seen).json], []))
            self._replace(key, old, value)
            return
        item = values.encode_item(settings, value, "The item")
        if isinstance(place, int):
            self._splice(key, place, seen, item)
        else:
            check = commands.expect_items(name, {place: self._unchanged(key, place, seen).json})
            self._write(key, check, commands.set_items(name, {place: item}, settings.max_items))

    def remove_item(self, key: str, place: int | str, seen: str) -> None:
        """Remove one item. The entry keeps its expiry."""
        if isinstance(place, int):
            self._splice(key, place, seen, None)
        else:
            name, json = stored_key(key), self._unchanged(key, place, seen).json
            self._write(key, commands.expect_items(name, {place: json}), commands.delete_items(name, [place]))

    def set_expiry(self, key: str, ttl: Duration | None) -> None:
        """As any write does, this starts a Run key's lease again."""
        expiring = commands.expire(stored_key(key), arguments.ttl_ms(ttl, key, NO_EXPIRY))
        if self._send(self._full_lease(key), expiring) != [b"1"]:
            raise missing(key)

    def _run(self, *sent: Command) -> list[Any]:
        return follow(self.store._backend, execute(self._namespace, *sent))

    def _pages(self, stored: str, cursor: int = 0) -> Iterator[tuple[int, list[bytes], list[bytes], int]]:
        """Each page's cursor, its items, their keys in a dictionary, and the next page's cursor or 0."""
        while reply := self._run(commands.page(stored, cursor, ITEMS_AT_ONCE, BYTES_AT_ONCE))[0]:
            following, items, _, names = reply
            yield cursor, items, names, following
            if not (cursor := following):
                return

    def _moved(self, key: str, was_at: int, seen: str) -> Spot | None:
        """Of equal items, the one with the same neighbours. Then the nearest before, since lists are popped there."""
        wanted, *neighbours = seen.split(".")

        def likeness(spot: Spot, position: int) -> tuple[int, bool, int]:
            same = sum(old == new for old, new in zip(neighbours, spot.seen.split(".")[1:], strict=False))
            return same, position <= was_at, -abs(position - was_at)

        best, best_likeness = None, (-1, False, 0)
        before = json = None
        items = (each for _, page, _, _ in self._pages(stored_key(key)) for each in page)
        for position, after in enumerate(chain(items, [None]), -1):
            if json is not None and version(json) == wanted:
                spot = _spot(position, before, json, after)
                if likeness(spot, position) > best_likeness:
                    best, best_likeness = spot, likeness(spot, position)
            if best and position > was_at + ITEMS_AT_ONCE:
                break
            before, json = json, after
        return best

    def _unchanged(self, key: str, place: Place, seen: str) -> Spot:
        spot = self.locate(key, place, seen)
        if spot is None or version(spot.json) != seen.partition(".")[0]:
            raise changed(key)
        return spot

    def _splice(self, key: str, place: int, seen: str, item: values.Item | None) -> None:
        for _ in range(_TRIES):
            spot = self._unchanged(key, place, seen)
            assert isinstance(spot.place, int)
            with suppress(Conflict):  # it has moved again since it was found
                return self._write(key, commands.splice(stored_key(key), spot.place, spot.json, item))
        raise changed(key)

    def _replace(self, key: str, old: values.Contents, value: Any) -> None:
        """If the key has a history, the new value joins it."""
        name, settings = stored_key(key), self.store._settings
        contents = values.encode(settings, value, "The value")
        (newest,) = self._run(commands.range_(HISTORY + name, -1))
        keep = decode(newest[0])[1] if newest else 0
        setting = kept(settings, commands.set_(name, contents, KEEP_EXPIRY), contents, keep)
        self._write(key, commands.expect(name, old), setting)

    def _full_lease(self, key: str) -> int:
        """The run's own lease is not stored, and may be longer than ours. Its keys show what is left of it."""
        if not self._namespace.lease_ms:
            return 0
        ((_, names),) = self._run(commands.keys("", "", _STATS_AT_ONCE))
        stats = self._run(commands.stat(stored_key(key)), *(commands.stat(name.decode()) for name in names))
        return max([self._namespace.lease_ms, *(stat[2] for stat in stats if stat)])

    def _write(self, key: str, *sent: Command) -> None:
        """A write starts a Run key's lease again, so it is made under a lease of just the time that is left."""
        left = self.entry(key).ms_left if self._namespace.lease_ms else None
        self._send(self._namespace.lease_ms if left is None else max(left, 1), *sent)

    def _send(self, lease_ms: int, *sent: Command) -> list[Any]:
        request = Execute(replace(self._namespace, lease_ms=lease_ms), sent, stamp=stamp(self.store))
        replies: list[Any] = self.store._backend.perform(request)
        return replies


def changed(key: str) -> Conflict:
    return Conflict(f"Key {key!r} has changed meanwhile. Look at what it holds now, then try again.")


def entry_of(key: str, stat: list[Any]) -> Entry:
    return Entry(key, stat[0].decode(), stat[1], None if stat[2] < 0 else stat[2], key_info(stat))


def _spot(position: int, before: bytes | None, json: bytes, after: bytes | None) -> Spot:
    return Spot(position, json, ".".join([version(json), *(version(each or b"")[:8] for each in (before, after))]))


def missing(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} here. It may have expired, or been removed.")
