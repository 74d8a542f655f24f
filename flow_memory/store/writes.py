"""Sends a scope's writes. Each is stamped with its writer, and one to Run scope is made safe for a retry."""

from collections.abc import Sequence
from typing import Any

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Command, Execute
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.runtime import runtime
from flow_memory.store import events
from flow_memory.store.holds import TAKEN
from flow_memory.store.keys import list_keys
from flow_memory.store.recovery import drop_abandoned
from flow_memory.store.retries import deduplication
from flow_memory.store.retries.journal import empty
from flow_memory.store.retries.work import Work, journal_of, journaled_id, owner_of_write
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

# The reply of a write that changed nothing is b"0", but for these. None: the command always changes its key.
_REPLY_IF_UNCHANGED = {"pop": b"", "append": None, "increment": None, "set_items": None}


def write(
    store: Scoped, *sent: Command, owners: Sequence[Work | None] = (), is_update: bool = False
) -> Plan[list[Any]]:
    """Apply the commands atomically, and give their replies.

    A batch passes `owners`: for each command, the unit of work in which it was collected.
    `is_update` says that the new value was computed from the one that it replaces.
    """
    # With each `unique=True` add, ask whether jobs are out of that list: they are not in it to be compared with.
    unique = [command for command in sent if command.op == "push" and command.args[1]]
    asked = (*sent, *(commands.stat(TAKEN + command.key) for command in unique)) if unique else sent
    if store._namespace.kind == "run":
        owners = [*owners, *list(owners[:1]) * len(unique)]
        replies = yield from _write_to_run(store, asked, owners, is_update)
    else:
        replies = yield Execute(store._namespace, asked, stamp=stamp(store))
    if store._notify:
        yield from events.note_changes(store, _changed_keys(sent, replies))
    for command in reversed(unique):
        if replies.pop():
            yield from drop_abandoned(store, users_key(command.key) or "", command.args[-1])
    return replies


def _changed_keys(sent: Sequence[Command], replies: Sequence[Any]) -> list[str]:
    changed = [
        users_key(command.key)
        for command, reply in zip(sent, replies, strict=False)
        if COMMANDS[command.op].effect and reply != _REPLY_IF_UNCHANGED.get(command.op, b"0")
    ]
    return list(dict.fromkeys(filter(None, changed)))


def _write_to_run(
    store: Scoped, sent: Sequence[Command], owners: Sequence[Work | None], is_update: bool
) -> Plan[list[Any]]:
    """Journal the writes for the flow's next attempt, and leave out the additions that a failed try already made."""
    namespace = store._namespace
    journal, work = journal_of(store), owner_of_write(store)
    owners = owners or [work] * len(sent)
    unit_ids = [journaled_id(journal, owner) for owner in owners] if journal else []
    notes = (yield from journal.notes_for(sent, unit_ids, is_update)) if journal else []

    additions = work.additions_for(sent, owners) if work else None
    earlier = [additions.earlier_reply(namespace, command) if additions else None for command in sent]
    new = [*(command for command, reply in zip(sent, earlier, strict=True) if reply is None), *notes]
    deduplication.note_rewrites(namespace, sent)

    fresh = iter((yield Execute(namespace, new, stamp=stamp(store))) if new else ())
    replies = [next(fresh) if reply is None else reply for reply in earlier]

    if additions:
        additions.note(namespace, sent, replies)
    if journal:
        yield from journal.after_write(sent, unit_ids, replies, is_update)
    return replies


def clear(self: Scoped) -> Plan[None]:
    """Delete every key of this scope at once, and its idempotency receipts."""
    keys = (yield from list_keys(self)) if self._notify else []
    yield from empty(self, keep_journal=False)
    yield from events.note_changes(self, keys)
    if (journal := journal_of(self)) and journal.has_units_to_skip():
        runtime().warn(
            "clear() deleted what an earlier attempt's finished units of work wrote to Run scope. "
            "This attempt skips them, so those writes will be missing."
        )
