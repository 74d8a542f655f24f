"""Dead letters: the list in which an item is set aside after its last attempt, and the way back from it."""

from typing import Any

from flow_memory.aliases import Name
from flow_memory.backends.interface import KEEP_EXPIRY, ROLES, Command, Execute
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings
from flow_memory.store import events
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

QUEUE = "queue"
"""The role of a list that jobs are taken from. Dead letters have the role "job:<key>" or "claim:<key>"."""

_ITEMS_AT_ONCE, _BYTES_AT_ONCE = 1000, 4 << 20


def checked_rules(settings: Settings, name: str, max_attempts: int | None, dead_letter: Name | None) -> dict[str, Any]:
    """The two options of `once` and `take`, as a hold's record keeps them."""
    if max_attempts is None and dead_letter is None:
        return {}
    if max_attempts is None or dead_letter is None or str(dead_letter) == name:
        raise InvalidInput(
            f"An item of key {name!r} that fails max_attempts times goes to the list dead_letter, and is never "
            "dropped. Pass both, with another key for dead_letter, or neither."
        )
    return {
        "max_attempts": arguments.count(max_attempts, f"max_attempts for key {name!r}", least=1),
        "dead_letter": stored_key(arguments.name(settings, dead_letter, "dead_letter")),
    }


def role_writes(key: str, role: str) -> list[Command]:
    """Note what a list is used for, so that the status can show it. The note expires and is deleted with the list."""
    note = commands.set_items(ROLES + key, {role: values.item_of(True)}, commands.NO_LIMIT)
    return [note, commands.expire(key, KEEP_EXPIRY)]


def read_roles(key: str) -> Command:
    return commands.scan_names(ROLES + key, 0, 1000)


def sources_in(roles: list[bytes]) -> list[str]:
    """The keys of the queues and the `once` lists that have sent items to a list with these roles."""
    return sorted({role.partition(":")[2] for role in map(bytes.decode, roles) if role != QUEUE})


def dead_letter_writes(dead_letter: str, item: values.Item, kind: str, source: str) -> list[Command]:
    push = commands.push(dead_letter, [item], commands.NO_LIMIT, unique=kind == "claim")
    return [push, *role_writes(dead_letter, f"{kind}:{source}")]


def note_source(store: Scoped, dead_letter: str, source: str) -> Plan[None]:
    """Note that a list which was filled by hand is a `once`'s dead letters, or `requeue` would mark its items done."""
    if not (yield from execute(store._namespace, commands.stat(ROLES + dead_letter)))[0]:
        yield Execute(store._namespace, role_writes(dead_letter, f"claim:{source}"), frees=True)


def requeue(self: Scoped, dead_letter: Name, key: Name) -> Plan[int]:
    """Move every item of the list `dead_letter` to the end of the queue `key`, and return their number.

    Their attempts count from 1 again. If `key` is the list of a `once`, the items only leave the dead letters, so that
    `once` tries them again.
    """
    settings, namespace = self._settings, self._namespace
    source, target = arguments.name(settings, dead_letter, "dead_letter"), arguments.name(settings, key, "key")
    if source == target:
        raise InvalidInput(f"Key {target!r} cannot be its own dead letters. Pass the dead letters, then the queue.")
    dead, queue = stored_key(source), stored_key(target)
    # Reading a range refuses a key that is not a list.
    looks = commands.stat(dead), read_roles(dead), commands.range_(dead, 1, 0)
    stat, (_, names), *_ = yield from execute(namespace, *looks, commands.range_(queue, 1, 0))
    roles = {name.decode() for name in names} - {QUEUE}
    is_once = f"claim:{target}" in roles
    if len(roles) > 1 and any(role.startswith("claim:") for role in roles):
        raise InvalidInput(
            f"The list {source!r} holds the dead letters of several keys, of which one is a once's, and they cannot be "
            "told apart. Move each item with remove_from_list and add_to_list, and give each key its own dead_letter."
        )

    def move_some(most: int) -> Plan[int]:
        (page,) = yield from execute(namespace, commands.page(dead, 0, min(most, _ITEMS_AT_ONCE), _BYTES_AT_ONCE))
        if not (items := [values.stored_item(json) for json in page[1]] if page else []):
            return 0
        # A splice that replaces an item with itself changes nothing, but raises `Conflict` if another is there.
        sent = [commands.splice(dead, index, item.json, item) for index, item in enumerate(items)]
        sent += [commands.pop(dead, "first")] * len(items)
        if not is_once:
            sent += commands.push(queue, items, settings.max_items), *role_writes(queue, QUEUE)
        yield Execute(namespace, sent, frees=True, stamp=stamp(self))
        return len(items)

    # Only those that are there now: an item that fails again at once must not keep this going.
    moved, total = 0, stat[1] if stat else 0
    while moved < total and (count := (yield from retry_on_conflict(lambda: move_some(total - moved)))):  # noqa: B023
        moved += count
    if moved:
        yield from events.note_changes(self, [source] if is_once else [source, target])
    return moved
