"""The way of every write to a scope: it is stamped, and in Run scope noted for the flow's next attempt."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Command, Execute
from flow_memory.codec.arguments import users_key
from flow_memory.engine.plans import Plan
from flow_memory.engine.runtime import runtime
from flow_memory.store.retries import deduplication
from flow_memory.store.retries.journal import Journal, empty, journals
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

_REPLACING = ("set", "set_versioned", "delete")


class Work:
    """One try at the item of a `once` or `take` block."""

    def __init__(self, item: str, journal: Journal | None) -> None:
        self.id = secrets.token_hex(8)
        self.item = item
        self.journal = journal
        self.enclosing = enclosing = current_work.get()
        self.noted_under: Work | None = self if journal else enclosing and enclosing.noted_under
        """The block to which the journal ascribes its writes."""
        self.is_noted = False
        """Whether the journal may hold a write of it."""
        self.caller = runtime().caller()
        self.leftovers = deduplication.Leftovers(item)

    def enclosing_ids(self) -> list[str]:
        return [self.enclosing.id, *self.enclosing.enclosing_ids()] if self.enclosing else []


current_work: ContextVar[Work | None] = ContextVar("flow_memory_work", default=None)


def write(
    store: Scoped, *sent: Command, owners: Sequence[Work | None] = (), is_update: bool = False
) -> Plan[list[Any]]:
    """`owners` has the block that each command was collected in, if that was earlier than now.

    `is_update` says that the value was worked out from the one that it replaces.
    """
    if store._namespace.kind == "run":
        return (yield from _write_to_run(store, sent, owners, is_update))
    replies: list[Any] = yield Execute(store._namespace, sent, stamp=stamp(store))
    return replies


def owner_of_write(store: Scoped) -> Work | None:
    """The block to which a write to Run scope belongs, if it is made or collected here."""
    if store._namespace.kind != "run":
        return None
    work = current_work.get()
    if work is None and not runtime().origin() and (journal := _journal(store)) and journal.open_blocks:
        work = journal.open_blocks[-1]  # a thread that the block started
    if work and work.noted_under:
        work.noted_under.is_noted = True
    return work


def clear(self: Scoped) -> Plan[None]:
    """Delete every key of this scope at once, and its idempotency receipts."""
    yield from empty(self, for_good=True)
    if (journal := _journal(self)) and journal.has_blocks_to_skip():
        runtime().warn("clear() deleted what an earlier attempt's finished blocks wrote, and they will not run again.")


def _journal(store: Scoped) -> Journal | None:
    if journal := journals.get(store._namespace):
        return journal
    origin = runtime().origin()
    journal = origin.journal() if origin else None
    return journal if journal and journal.store._namespace == store._namespace else None


def _write_to_run(
    store: Scoped, sent: tuple[Command, ...], owners: Sequence[Work | None], is_update: bool
) -> Plan[list[Any]]:
    namespace, journal, work = store._namespace, _journal(store), owner_of_write(store)
    owners = owners or [work] * len(sent)
    written = [command for command in sent if COMMANDS[command.op].effect]
    by_block: defaultdict[str | None, list[Command]] = defaultdict(list)
    notes = []
    if journal:
        for command, owner in zip(sent, owners, strict=True):
            if COMMANDS[command.op].effect:
                by_block[noted_block(journal, owner)].append(command)
        notes = [journal.note(block_id, its, is_update) for block_id, its in by_block.items() if block_id]
        if notes:
            yield from journal.save_counts()

    # A task or a subflow in the block may be skipped next time, so what it adds is no guide to what is made again.
    is_direct = work and work.caller == runtime().caller() and all(owner is work for owner in owners)
    is_additive = all(command.op in deduplication.ADDING for command in written)
    tried = work.leftovers if work and is_direct and is_additive else None
    earlier = [tried.earlier_reply(namespace, command) if tried else None for command in sent]
    new = [*(command for command, reply in zip(sent, earlier, strict=True) if reply is None), *notes]
    deduplication.note_rewrites(namespace, written)
    fresh = iter((yield Execute(namespace, new, stamp=stamp(store))) if new else ())
    replies = [next(fresh) if reply is None else reply for reply in earlier]
    if tried:
        for command, reply in zip(sent, replies, strict=True):
            tried.note(namespace, command, reply)

    if journal and (of_body := {command.key for command in by_block[None] if users_key(command.key)}):
        done = (command for command, reply in zip(sent, replies, strict=True) if reply == b"1" and not is_update)
        yield from _body_wrote(journal, of_body, {command.key for command in done if command.op in _REPLACING})
    return replies


def _body_wrote(journal: Journal, keys: set[str], replaced: set[str]) -> Plan[None]:
    if journal is journals.get(journal.store._namespace):
        yield from journal.body_wrote(keys, replaced)
    elif lost := replaced & journal.restored:
        runtime().warn(
            f"A task in another process replaced the Run key {users_key(min(lost))!r}, which held what an earlier "
            "attempt's finished blocks wrote. They will not run again, so set the key up in the flow's own body."
        )


def noted_block(journal: Journal, work: Work | None) -> str | None:
    """The id under which the journal notes that work's writes; None for the flow's body."""
    return work.noted_under.id if work and work.noted_under else journal.block_id
