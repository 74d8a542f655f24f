"""Reads a scope a page at a time, and edits it without overwriting what the person has not seen.

A page carries `seen`, a digest of what it showed. An edit that is given it raises `Conflict` if the data has changed,
and one that is given None applies to whatever is there.
Stored values are returned as JSON. Front ends may not import the codec, so they get `decode` and `parse_json` here.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from flow_memory.aliases import Duration
from flow_memory.backends.interface import DICTIONARY, HISTORY, KEEP_EXPIRY, LIST, VALUE, Command, Execute
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.json_text import parse_json as parse_json
from flow_memory.codec.values import decode as decode
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, execute, follow, list_namespaces
from flow_memory.errors import Conflict, NotFound
from flow_memory.settings import Settings
from flow_memory.store import actions
from flow_memory.store.dead_letters import read_roles, sources_in
from flow_memory.store.editor.list_items import Stretch
from flow_memory.store.editor.list_items import digest as digest
from flow_memory.store.holds import Hold
from flow_memory.store.keys import key_page, send_each
from flow_memory.store.recovery import drop_jobs
from flow_memory.store.scopes import SCOPES
from flow_memory.store.stamps import KeyInfo, key_info, stamp
from flow_memory.store.store import Store

Slot = int | str | None
"""Which part of an entry is meant: an index of a list, a key of a dictionary, or None for a single value."""

_PREVIEW_BYTES = 16_384
_STATS_AT_ONCE = 1000
_SPLICE_TRIES = 5
_REACH = 1000
ITEMS_AT_ONCE = 2000
BYTES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Entry:
    key: str
    kind: str
    length: int
    """The number of items, or the bytes of a single value's JSON."""
    ms_left: int | None
    info: KeyInfo | None
    json: bytes | None = None
    """Set only by `previews`, and only for a small single value."""


class Located(NamedTuple):
    """A value or an item, and the slot that it is in at present."""

    slot: Slot
    json: bytes
    seen: str
    """Its digest, or for a list's item its mark, which starts with the digest. See `list_items`."""

    def matches(self, seen: str) -> bool:
        """Whether this is the JSON that a page showed, whatever its neighbours are."""
        return digest(self.json) == seen.partition(".")[0]


def list_scopes(memory: Bound, kind: str | None = None) -> list[tuple[str, str | None]]:
    """The kind and name of each scope that holds anything, sorted. Project scope has no name."""
    found = follow(memory._backend, list_namespaces(memory, *([kind] if kind else [])))
    return [(each.kind, each.names[0] if each.names else None) for each in found if each.kind in SCOPES]


class ScopeEditor:
    """One scope, as the Memory Manager and the command line see it.

    Its writes are the store's actions, with two additions: a check that the data is still what was shown, and a
    lease that leaves a Run key with the time that it had.
    """

    def __init__(self, store: Store) -> None:
        self.store, self._namespace = store, store._namespace
        self.kind = self._namespace.kind
        self.name = self._namespace.names[0] if self._namespace.names else self._namespace.project

    def key_page(self, after: str, count: int) -> tuple[list[str], bool]:
        """The first keys past `after`, and whether more follow."""
        return follow(self.store._backend, key_page(self._namespace, "", after, count))

    def entries(self, keys: Sequence[str]) -> list[Entry]:
        """Describe each of the keys that exists."""
        reading = send_each(self.store, keys, lambda key: [commands.stat(stored_key(key))])
        return [entry_of(key, stat) for key, (stat,) in follow(self.store._backend, reading) if stat]

    def previews(self, keys: Sequence[str]) -> list[Entry]:
        """Describe each of the keys that exists, and include the JSON of small single values."""
        found = {each.key: each for each in self.entries(keys)}
        if small := [each.key for each in found.values() if each.kind == "value" and each.length <= _PREVIEW_BYTES]:
            replies = self._execute(*(commands.read(stored_key(key)) for key in small))
            for key, reply in zip(small, replies, strict=True):
                if reply and reply[0] == VALUE:
                    found[key] = replace(found[key], json=reply[1][0])
        return list(found.values())

    def entry(self, key: str) -> Entry:
        for found in self.entries([key]):
            return found
        raise missing(key)

    def list_page(self, key: str, first: int, count: int) -> list[tuple[int, bytes]]:
        """The index and JSON of each item."""
        (items,) = self._execute(commands.range_(stored_key(key), first, first + count - 1))
        return list(enumerate(items, first))

    def dictionary_page(self, key: str, cursor: int, count: int) -> tuple[list[tuple[str, bytes]], int]:
        """The key and JSON of each item, and the next page's cursor, which is 0 after the last page."""
        scans = (commands.scan(stored_key(key), cursor, size) for size in (count, count + 1))
        (cursor, items, names), (_, beyond, _) = self._execute(*scans)
        page = [(each.decode(), json) for each, json in zip(names, items, strict=True)]
        return page, cursor if len(beyond) > count else 0

    def read(self, key: str, slot: Slot) -> bytes | None:
        """The JSON in that slot, or None if nothing is there."""
        name = stored_key(key)
        (stat,) = self._execute(commands.stat(name))
        if not stat or stat[0] != (VALUE if slot is None else LIST if isinstance(slot, int) else DICTIONARY):
            return None
        if slot is None:
            (whole,) = self._execute(commands.read(name))
            return values.json_text(whole) if whole else None
        reading = commands.range_(name, slot, slot) if isinstance(slot, int) else commands.get_items(name, [slot])
        (items,) = self._execute(reading)
        return items[0] if items else None

    def locate(self, key: str, slot: Slot, seen: str = "") -> Located | None:
        """What is in that slot. A list's items move, so with `seen` the item is also looked for at other indexes."""
        if not isinstance(slot, int):
            json = self.read(key, slot)
            return None if json is None else Located(slot, json, digest(json))
        # Most items have not moved far, so the start of a long list is read only if the item is not near its slot.
        for first in dict.fromkeys([max(slot - _REACH, 0), 0]):
            if not (lengths := [each.length for each in self.entries([key]) if each.kind == "list"]):
                return None
            items = (each for _, page, _, _ in self._pages(stored_key(key), first) for each in page)
            near = Stretch(dict(enumerate(islice(items, slot + _REACH - first), first)), lengths[0])
            if (index := near.find(slot, seen) if seen else slot) in near.items:
                return Located(index, near.items[index], near.mark(index))
        return None

    def deadline(self, key: str) -> int:
        """When the key expires, in milliseconds of the store's clock, or 0 for never."""
        now, stat = self._execute(commands.clock(), commands.stat(stored_key(key)))
        return int(now + stat[2]) if stat and stat[2] >= 0 else 0

    def dead_letter_sources(self, key: str) -> list[str]:
        return sources_in(self._execute(read_roles(stored_key(key)))[0][1])

    def drop_abandoned_jobs(self, jobs: Sequence[Hold]) -> list[Hold]:
        return follow(self.store._backend, drop_jobs(self.store, jobs))

    def create(self, key: str, value: Any, ttl: Duration | None) -> bool:
        """Store a new key. If the key exists, leave it alone and return False."""
        put = actions.put(self.store._settings, key, value, if_absent=True, ttl=ttl)
        return put.decode(self._send(self._full_lease(key), put.command))

    def add_item(self, key: str, name: str | None, value: Any, idempotency_key: str | None = None) -> None:
        """Add to the end of a list, or under a name to a dictionary. Raise `Conflict` if that name is taken."""
        self.entry(key)  # the actions would create a key that has gone
        if name is None:
            add = actions.add_to_list(self._settings_for(key), key, value, idempotency_key=idempotency_key)
            self._write(key, add.command)
        else:
            add = actions.add_to_dictionary(self._settings_for(key), key, name, value)
            self._write(key, commands.expect_items(stored_key(key), {name: None}), add.command)

    def edit(self, key: str, slot: Slot, seen: str | None, value: Any) -> None:
        """Replace a single value or one item. The entry keeps its expiry and its order."""
        if slot is None:
            shown = values.stored_contents((VALUE, [self._as_shown(key, slot, seen).json], []))
            self.overwrite(key, None if seen is None else shown, value)
        else:
            self._change_item(key, slot, seen, values.encode_item(self.store._settings, value, "The item"))

    def overwrite(self, key: str, shown: values.Contents | None, value: Any) -> None:
        """Put the value if the key still holds `shown`. The key keeps its expiry, and its history if it has one."""
        (newest,) = self._execute(commands.range_(HISTORY + stored_key(key), -1))
        put = actions.put(self._settings_for(key), key, value, history=decode(newest[0])[1] if newest else 0)
        checks = [] if shown is None else [commands.expect(stored_key(key), shown)]
        self._write(key, *checks, put.command._replace(ttl_ms=KEEP_EXPIRY))

    def remove_item(self, key: str, slot: int | str, seen: str | None) -> None:
        self._change_item(key, slot, seen, None)

    def set_expiry(self, key: str, ttl: Duration | None) -> None:
        """Set or clear the key's expiry. A Run key's lease starts again, as it does when the run itself writes."""
        expire = actions.expire(self._settings_for(key), key, ttl)
        if not expire.decode(self._send(self._full_lease(key), expire.command)):
            raise missing(key)

    def _execute(self, *sent: Command) -> list[Any]:
        return follow(self.store._backend, execute(self._namespace, *sent))

    def _pages(self, stored: str, cursor: int = 0) -> Iterator[tuple[int, list[bytes], list[bytes], int]]:
        """Yield each page's cursor, its items, their keys if it is a dictionary, and the next page's cursor or 0."""
        while reply := self._execute(commands.page(stored, cursor, ITEMS_AT_ONCE, BYTES_AT_ONCE))[0]:
            following, items, _, names = reply
            yield cursor, items, names, following
            if not (cursor := following):
                return

    def _as_shown(self, key: str, slot: Slot, seen: str | None) -> Located:
        if (found := self.locate(key, slot, seen or "")) and (seen is None or found.matches(seen)):
            return found
        raise changed(key)

    def _change_item(self, key: str, slot: int | str, seen: str | None, item: values.Item | None) -> None:
        """Replace the item, or remove it for None. No action can name an item by its index, or by an empty key."""
        name, limit = stored_key(key), self.store._settings.max_items
        if isinstance(slot, str):
            change = commands.set_items(name, {slot: item}, limit) if item else commands.delete_items(name, [slot])
            check = commands.expect_items(name, {slot: self._as_shown(key, slot, seen).json})
            return self._write(key, *([] if seen is None else [check]), change)
        for _ in range(_SPLICE_TRIES):
            index, json, _ = self._as_shown(key, slot, seen)
            assert isinstance(index, int)
            with suppress(Conflict):  # the item has moved again since it was found
                return self._write(key, commands.splice(name, index, json, item), frees=item is None)
        raise changed(key)

    def _settings_for(self, key: str) -> Settings:
        """Settings that accept a stored key, whose writer may have allowed longer keys than this process does."""
        return replace(self.store._settings, max_key_length=max(self.store._settings.max_key_length, len(key)))

    def _full_lease(self, key: str) -> int:
        """Estimate the run's lease from the time that its keys have left: it is not stored, and may exceed ours."""
        if not self._namespace.lease_ms:
            return 0
        ((_, names),) = self._execute(commands.keys("", "", _STATS_AT_ONCE))
        stats = self._execute(commands.stat(stored_key(key)), *(commands.stat(name.decode()) for name in names))
        return max([self._namespace.lease_ms, *(stat[2] for stat in stats if stat)])

    def _write(self, key: str, *sent: Command, frees: bool = False) -> None:
        """Write without moving a Run key's expiry. Every write restarts its lease, so use the time left as that."""
        left = self.entry(key).ms_left if self._namespace.lease_ms else None
        self._send(self._namespace.lease_ms if left is None else max(left, 1), *sent, frees=frees)

    def _send(self, lease_ms: int, *sent: Command, frees: bool = False) -> Any:
        """Write under that lease, and return the last command's reply."""
        request = Execute(replace(self._namespace, lease_ms=lease_ms), sent, frees, stamp=stamp(self.store))
        return self.store._backend.perform(request)[-1]


def entry_of(key: str, stat: list[Any]) -> Entry:
    return Entry(key, stat[0].decode(), stat[1], None if stat[2] < 0 else stat[2], key_info(stat))


def changed(key: str) -> Conflict:
    return Conflict(f"Key {key!r} has changed meanwhile. Look at what it holds now, then try again.")


def missing(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} here. It may have expired, or been removed.")
