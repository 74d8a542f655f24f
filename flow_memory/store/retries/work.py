"""Which unit of work a write to Run scope belongs to."""

import secrets
from collections.abc import Sequence
from contextvars import ContextVar

from flow_memory.backends.interface import Command
from flow_memory.engine.runtime import runtime
from flow_memory.store.retries.deduplication import Additions, only_adds
from flow_memory.store.retries.journal import Journal, journals
from flow_memory.store.scopes import Scoped


class Work:
    """One try at a unit of work. Each try has a new `id`, and all tries at one item have the same `item`."""

    def __init__(self, item: str, journal: Journal | None) -> None:
        self.id = secrets.token_hex(8)
        self.item = item
        self.journal = journal
        self.enclosing = enclosing = current_work.get()
        self.journaled_as: Work | None = self if journal else enclosing and enclosing.journaled_as
        """The unit under whose id its writes are journaled: itself, or the nearest around it that has a journal."""
        self.has_written = False
        """Whether the journal may hold one of its writes."""
        self.additions = Additions(item)
        self._caller = runtime().caller()

    def enclosing_ids(self) -> list[str]:
        return [self.enclosing.id, *self.enclosing.enclosing_ids()] if self.enclosing else []

    def additions_for(self, sent: Sequence[Command], owners: Sequence["Work | None"]) -> Additions | None:
        """What deduplicates this request, or None if it must be sent whole.

        The writes of a task or subflow are not deduplicated: Prefect may skip it on the next try.
        """
        is_direct = self._caller == runtime().caller() and all(owner is self for owner in owners)
        return self.additions if is_direct and only_adds(sent) else None


current_work: ContextVar[Work | None] = ContextVar("flow_memory_work", default=None)


def journal_of(store: Scoped) -> Journal | None:
    """The journal of this Run scope, if the caller belongs to the flow run that owns it."""
    if journal := journals.get(store._namespace):
        return journal
    origin = runtime().origin()
    journal = origin.journal() if origin else None
    return journal if journal and journal.store._namespace == store._namespace else None


def owner_of_write(store: Scoped) -> Work | None:
    """The unit of work that is making a write to Run scope. None for the flow's body, and for other scopes."""
    if store._namespace.kind != "run":
        return None
    work = current_work.get()
    if work is None and not runtime().origin() and (journal := journal_of(store)) and journal.open_units:
        work = journal.open_units[-1]  # a thread that the unit started has none of its context variables
    if work and work.journaled_as:
        work.journaled_as.has_written = True
    return work


def journaled_id(journal: Journal, work: Work | None) -> str | None:
    """The id under which the journal records the writes of `work`, or None for those of the flow's body."""
    return work.journaled_as.id if work and work.journaled_as else journal.unit_id
