"""Snapshots of the keys that a person is shown, and removals that apply only while the keys still match them.

The backend compares a key as it deletes it, so no write can come between the check and the removal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from flow_memory.backends.interface import VALUE, Execute
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.store.editor.scope import ITEMS_AT_ONCE, Entry, ScopeEditor, changed, entry_of, missing
from flow_memory.store.editor.search import find_keys
from flow_memory.store.keys import in_groups

MOST_KEYS = 100_000
_KEYS_AT_ONCE = 200
_BYTES_PER_ITEM = 500
_EXCERPT_ITEMS, _EXCERPT_BYTES = 10, 4096


@dataclass(frozen=True)
class Snapshot:
    """A key at one instant."""

    entry: Entry
    contents: values.Contents
    """What the key is compared by: a single value's JSON, or the digests of the items."""
    excerpt: str
    """The JSON of the value, or of the first items."""

    @property
    def seen(self) -> str:
        digest = sha256(self.contents.kind)
        for item in self.contents.items:
            digest.update(item.digest)
        for name in self.contents.names:
            digest.update(b"%d:%b" % (len(name), name))
        return digest.hexdigest()[:32]


class Selection(NamedTuple):
    """The keys that a search finds, up to `MOST_KEYS`."""

    entries: list[Entry]
    has_more: bool


def writes_digest(entries: Sequence[Entry]) -> str:
    """A digest that changes when any of the keys is written. It reads no items, of which there may be millions."""
    return sha256("".join(repr(_last_write(entry)) for entry in entries).encode()).hexdigest()[:32]


def snapshot(scope: ScopeEditor, key: str) -> Snapshot:
    name = stored_key(key)
    reads = commands.stat(name), commands.outline(name, 0), commands.page(name, 0, _EXCERPT_ITEMS, _EXCERPT_BYTES)
    stat, outline, start = scope.store._backend.perform(Execute(scope._namespace, reads, reads=scope.entry(key).length))
    if not stat or not start:
        raise missing(key)
    more, items, _, names = start
    json = values.json_text((stat[0], items, names)).decode()
    contents = _contents(stat[0], (VALUE, items, []) if stat[0] == VALUE else outline)
    return Snapshot(entry_of(key, stat), contents, json[:-1] + ",…" if more else json)


def remove_key(scope: ScopeEditor, shown: Snapshot) -> None:
    if scope._execute(commands.delete(stored_key(shown.entry.key), shown.contents)) != [b"1"]:
        raise changed(shown.entry.key)


def select(scope: ScopeEditor, text: str) -> Selection:
    keys: list[str] = []
    after: str | None = ""
    while after is not None and len(keys) < MOST_KEYS:
        found = find_keys(scope, text, after, MOST_KEYS - len(keys))
        keys, after = keys + found.rows, found.following
    return Selection(scope.entries(keys), after is not None)


def remove_keys(scope: ScopeEditor, shown: Selection, *, regardless: bool = False) -> list[str]:
    """Remove the keys in batches, and return those that went. Unless `regardless`, one that was written since stays."""
    removed: list[str] = []
    for entries in in_groups(shown.entries, _size_in_items, ITEMS_AT_ONCE, _KEYS_AT_ONCE):
        wanted = dict.fromkeys(entry.key for entry in entries) if regardless else _unchanged(scope, entries)
        deletions = [commands.delete(stored_key(key), contents) for key, contents in wanted.items()]
        replies = scope._execute(*deletions) if deletions else []
        removed += [key for key, reply in zip(wanted, replies, strict=True) if reply == b"1"]
    return removed


def _unchanged(scope: ScopeEditor, entries: Sequence[Entry]) -> dict[str, values.Contents | None]:
    """The contents of each key that has not been written since its entry was read."""
    names = [stored_key(entry.key) for entry in entries]
    reads = [
        commands.read(name) if entry.kind == "value" else commands.outline(name, 0)
        for entry, name in zip(entries, names, strict=True)
    ]
    replies = scope._execute(*map(commands.stat, names), *reads)
    return {
        entry.key: _contents(stat[0], reply)
        for entry, stat, reply in zip(entries, replies, replies[len(names) :], strict=False)
        if stat and reply and _last_write(entry_of(entry.key, stat)) == _last_write(entry)
    }


def _last_write(entry: Entry) -> tuple[object, ...]:
    """The expiry is left out, because renewing a lease changes it without a write."""
    return entry.key, entry.kind, entry.length, entry.info and entry.info.written_at


def _contents(kind: bytes, reply: Sequence[Any]) -> values.Contents:
    """The reply is that of `read` for a single value, and of `outline` for a list or a dictionary."""
    if kind == VALUE:
        return values.stored_contents(reply)
    digests, names, _ = reply
    return values.Contents(kind, [values.Item(b"", digest) for digest in digests], names)


def _size_in_items(entry: Entry) -> int:
    return entry.length // _BYTES_PER_ITEM if entry.kind == "value" else entry.length
