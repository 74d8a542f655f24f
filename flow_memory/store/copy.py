"""Copies keys to another scope, with all that is stored beside them."""

import shlex
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

from flow_memory.aliases import Name
from flow_memory.backends.interface import COMPANIONS, NO_EXPIRY, VALUE, Command, Execute, Namespace
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Offload, Plan, execute, follow
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, InvalidInput, NotFound
from flow_memory.store import events
from flow_memory.store.holds import TAKEN
from flow_memory.store.keys import in_groups, send_each, stored_keys
from flow_memory.store.scopes import Scoped
from flow_memory.store.writes import write

T = TypeVar("T")

_PREFIXES = ("", TAKEN, *COMPANIONS)
"""A key's entries: its value, its jobs that are out, and its companions. Leases stay behind with their holders."""
_KEYS_AT_ONCE, _ITEMS_AT_ONCE = 200, 20_000


def copy_to(self: Scoped, store: Any, keys: Iterable[Name] | None = None) -> Plan[int]:
    """Copy `keys`, or all keys, to another scope's store, and return their number. The originals stay.

    Each keeps its expiry, its stamp, its history and what `once` and `cursor` remember. Jobs that are out arrive as
    abandoned. Raises `Conflict` if the other store has one of the keys, and `NotFound` if this one lacks one.
    """
    if not isinstance(store, Scoped):
        raise InvalidInput(f"store is a {type(store).__name__}. Pass the store to copy to, such as memory.scope(...).")
    if keys is None:
        names = sorted({name for entry in (yield from stored_keys(self, "")) if (name := _owner(entry))})
    else:
        names = list(
            dict.fromkeys(arguments.name(self._settings, key, "key") for key in arguments.several(keys, "keys"))
        )
    sizes = yield from _sizes(self, names)
    if keys is not None and (missing := [name for name in names if name not in sizes]):
        raise NotFound(f"{self._namespace.path} has no key {_some(missing)}, so nothing was copied. Check the names.")
    if taken := (yield from _on(store, _sizes(store, list(sizes), ("", TAKEN)))):
        raise Conflict(
            f"{store._namespace.path} already has the key {_some(list(taken))}, so nothing was copied. "
            "Remove it there, or name only the other keys."
        )
    if sizes and self._namespace.kind == "run" and store._namespace.kind != "run":
        runtime().warn(
            f"The key {_some(list(sizes))} comes from Run scope, where every key expires, so its copy expires too. "
            "Call expire(key, None) on the copy to keep it."
        )

    copied, items, size = 0, 0, 0
    waiting: dict[str, list[Command]] = {}
    for group in in_groups(sizes, sizes.__getitem__, _ITEMS_AT_ONCE, _KEYS_AT_ONCE):
        for name, writes in (yield from _read(self, group, sum(sizes[name] for name in group))).items():
            its_size = sum(map(commands.size, writes))
            items, size = items + sizes[name], size + its_size
            if items > store._settings.max_call_items or size > store._settings.max_call_bytes:
                copied += yield from _write(store, waiting, copied)
                waiting, items, size = {}, sizes[name], its_size
            waiting[name] = writes
    return copied + (yield from _write(store, waiting, copied))


def tell_of_fresh_start(store: Scoped, key: str) -> Plan[None]:
    """Log that a flow's cursor found no watermark, and warn if another scope of the same flow has one."""
    if not store._flow():
        return
    here = store._namespace
    message = f"The cursor on key {key!r} finds no watermark in {here.path}, so it begins at start."
    if here.kind in ("flow", "deployment"):
        flow_name = here.names[0].partition("/")[0]
        for kind in ("flow", "deployment"):
            other = Namespace(here.project, kind, (flow_name,))
            if other != here and (yield from execute(other, commands.stat(stored_key(key))))[0]:
                flags = {"project": here.project, kind: flow_name, f"to-{here.kind}": here.names[0]}
                command = ["flow-memory", "copy", *(f"--{flag}={name}" for flag, name in flags.items()), "--", key]
                runtime().warn(
                    f"{message} {kind.title()} scope {flow_name!r} has that key. To go on from there, stop this run, "
                    f"remove the key here if the run has stored it, and use copy_to or `{shlex.join(command)}`."
                )
                return
    runtime().inform(message)


def _owner(entry: str) -> str | None:
    """The user's key that an entry belongs to. A queue that was removed can still have jobs out."""
    return users_key(next((entry.removeprefix(each) for each in _PREFIXES[1:] if entry.startswith(each)), entry))


def _sizes(store: Scoped, names: list[str], prefixes: tuple[str, ...] = _PREFIXES) -> Plan[dict[str, int]]:
    """For each of the keys that has an entry, the number of items in all of its entries."""
    read = yield from send_each(store, names, lambda name: [commands.stat(at + stored_key(name)) for at in prefixes])
    return {
        name: sum(1 if stat[0] == VALUE else stat[1] for stat in stats if stat) for name, stats in read if any(stats)
    }


def _read(store: Scoped, names: list[str], items: int) -> Plan[dict[str, list[Command]]]:
    """Read the keys at one instant, and give for each the commands that store it again."""
    entries = [(name, prefix + stored_key(name)) for name in names for prefix in _PREFIXES]
    reads = [read(entry) for _, entry in entries for read in (commands.stat, commands.read)]
    replies: list[Any] = yield Execute(store._namespace, reads, reads=items)
    found: dict[str, list[Command]] = {}
    for (name, entry), stat, contents in zip(entries, replies[::2], replies[1::2], strict=True):
        if stat and contents:
            _, _, ms_left, stamp = stat
            writes = found.setdefault(name, [])
            ttl_ms = NO_EXPIRY if ms_left < 0 else max(ms_left, 1)
            writes.append(commands.set_(entry, values.stored_contents(contents), ttl_ms))
            if stamp:
                writes.append(commands.restamp(entry, stamp))
    return found


def _write(store: Scoped, keys: dict[str, list[Command]], earlier: int) -> Plan[int]:
    """Store the keys in one request, unless one of them has appeared since the first check."""
    if not keys:
        return 0
    checks = [commands.expect(prefix + stored_key(name), None) for name in keys for prefix in ("", TAKEN)]
    try:
        yield from _on(store, write(store, *checks, *(command for writes in keys.values() for command in writes)))
    except Conflict:
        raise Conflict(
            f"One of the keys was written in {store._namespace.path} during the copy, which stopped after "
            f"{earlier:,} keys. Stop what writes there, and copy the keys that it still lacks."
        ) from None
    yield from events.note_changes(store, keys)
    return len(keys)


def _on(store: Scoped, plan: Plan[T]) -> Plan[T]:
    """Carry out a plan on the backend of another store."""
    result: T = yield Offload(partial(follow, store._backend, plan))
    return result


def _some(names: list[str]) -> str:
    return repr(names[0]) + (f" (and {len(names) - 1:,} more)" if len(names) > 1 else "")
