"""The way of every write to a scope: it is stamped, and in Run scope noted for the flow's next attempt."""

import secrets
from contextvars import ContextVar
from typing import Any

from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Command, Run
from flow_memory.codec.arguments import users_key
from flow_memory.engine.plans import Plan
from flow_memory.store import leftovers
from flow_memory.store.journal import Journal, empty, journals
from flow_memory.store.runtime import runtime
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp


class Work:
    """One try at the item of a `once` or `take` block."""

    def __init__(self, item: str, journal: Journal | None) -> None:
        self.id = secrets.token_hex(8)
        self.item = item
        self.journal = journal
        enclosing = current_work.get()
        self.noted_under: Work | None = self if journal else enclosing and enclosing.noted_under
        """The block to which the journal ascribes its writes."""
        self.is_noted = False
        """Whether the journal may hold a write of it."""
        self.caller = runtime().caller()
        self.leftovers = leftovers.Leftovers(item)


current_work: ContextVar[Work | None] = ContextVar("flow_memory_work", default=None)


def write(store: Scoped, *sent: Command) -> Plan[list[Any]]:
    if store._namespace.kind == "run":
        return (yield from _write_to_run(store, sent))
    replies: list[Any] = yield Run(store._namespace, sent, stamp=stamp(store))
    return replies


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


def _write_to_run(store: Scoped, sent: tuple[Command, ...]) -> Plan[list[Any]]:
    namespace, journal, work = store._namespace, _journal(store), current_work.get()
    if work is None and journal and journal.open_blocks and not runtime().origin():
        work = journal.open_blocks[-1]  # a thread that the block started
    written = [command for command in sent if COMMANDS[command.op].effect]
    block_id = journal and noted_block(journal, work)
    notes = []
    if journal and block_id:
        yield from journal.save_counts()
        notes.append(journal.note(block_id, written))

    # A task or a subflow in the block may be skipped next time, so what it adds is no guide to what is made again.
    tried = work.leftovers if work and work.caller == runtime().caller() else None
    is_additive = all(command.op in leftovers.ADDING for command in written)
    earlier = [tried.earlier_reply(namespace, command) if tried and is_additive else None for command in sent]
    new = [*(command for command, reply in zip(sent, earlier, strict=True) if reply is None), *notes]
    leftovers.note_rewrites(namespace, written)
    fresh = iter((yield Run(namespace, new, stamp=stamp(store))) if new else ())
    replies = [next(fresh) if reply is None else reply for reply in earlier]
    if tried and is_additive:
        for command, reply in zip(sent, replies, strict=True):
            tried.note(namespace, command, reply)

    if journal and not block_id:
        if journal is journals.get(namespace):
            yield from journal.body_wrote({command.key for command in written if users_key(command.key)})
        elif lost := {command.key for command in written if command.op not in leftovers.ADDING} & journal.restored:
            runtime().warn(
                f"A task in another process changed the Run key {users_key(min(lost))!r}, which holds what an earlier "
                "attempt's finished blocks wrote. They will not run again, so set the key up in the flow's own body."
            )
    return replies


def noted_block(journal: Journal, work: Work | None) -> str | None:
    """The id under which the journal notes a write from here; None for the flow's body."""
    if work and work.noted_under:
        work.noted_under.is_noted = True
        return work.noted_under.id
    return journal.block_id
