"""A `with` block that holds an item under a lease, and settles it when its work has succeeded or failed."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from flow_memory.concurrency import uninterrupted
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, follow, follow_async
from flow_memory.engine.runtime import runtime
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import Scoped
from flow_memory.store.writing import Work, current_work

T = TypeVar("T")


class Block(ABC, Generic[T]):
    _lease: Lease
    _is_one_of_a_kind = True
    """Whether an equal item is the same piece of work."""
    _entered = False
    _work: Work | None = None

    def __init__(self, store: Scoped, name: str) -> None:
        self._store, self._name = store, name

    @abstractmethod
    def _begin(self) -> Plan[T]:
        """What `with` gives. It is true if there is work to do."""

    @abstractmethod
    def _item_id(self) -> str:
        """The same in each attempt for the item that is held."""

    @abstractmethod
    def _succeed(self) -> Plan[None]: ...

    @abstractmethod
    def _fail(self) -> Plan[None]: ...

    def _first_use(self) -> Plan[T]:
        if self._entered:
            raise InvalidInput(f"This block on key {self._name!r} has been used. Make the call again for another.")
        self._entered = True
        # A list in Run scope is emptied with the rest, and its work is done again, so it needs no journal.
        origin = self._store._flow()
        self._journal = origin.journal() if origin and self._store._namespace.kind != "run" else None
        return self._begin()

    def _open(self, given: T) -> T:
        if not given:
            return given
        try:
            self._work = work = Work(self._item_id(), self._journal)
            self._watch = runtime().watch(f"key {self._name!r}", work.item if self._is_one_of_a_kind else work.id)
            if work.journal:
                work.journal.open_blocks.append(work)
            current_work.set(work)
        except BaseException:  # such as Prefect's time-out, which can come at any point
            self._lease.strand()
            raise
        return given

    def _close(self, succeeded: bool) -> Plan[None] | None:
        """What is to be done now, if anything."""
        if (work := self._work) is None:
            return None
        if current_work.get() is work:  # a generator that holds the block can end anywhere
            current_work.set(work.enclosing)
        if work.journal:
            work.journal.open_blocks.remove(work)
        outcome = self._watch.close(succeeded, lambda later: follow(self._store._backend, self._settle(work, later)))
        return None if outcome is None else self._settle(work, outcome)

    def _settle(self, work: Work, succeeded: bool) -> Plan[None]:
        try:
            if not succeeded:
                work.leftovers.keep()
                yield from self._fail()
                return
            if work.journal and work.is_noted:
                yield from work.journal.finish(work.id, work.item, work.enclosing_ids())
            yield from self._succeed()
        except BaseException:
            self._lease.strand()
            raise


class Blocking(Block[T]):
    def __enter__(self) -> T:
        return self._open(follow(self._store._backend, self._first_use()))

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if plan := self._close(error_type is None):
            follow(self._store._backend, plan)


class Awaited(Block[T]):
    async def __aenter__(self) -> T:
        return self._open(await follow_async(self._store._backend, self._first_use()))

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if plan := self._close(error_type is None):
            await uninterrupted(follow_async(self._store._backend, plan))
