"""A unit of work: the body of a `with` on `once`, `take` or `cursor`. The first two hold their item under a lease.

It succeeds when the body ends cleanly, the tasks that it submitted succeed, and a transaction around it commits.
The last two can come after the `with` has ended, and the unit is settled then.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from flow_memory.concurrency import uninterrupted
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, follow, follow_async
from flow_memory.engine.runtime import runtime
from flow_memory.errors import InvalidInput
from flow_memory.store.retries.work import Work, current_work
from flow_memory.store.scopes import Scoped

T = TypeVar("T")


class UnitOfWork(ABC, Generic[T]):
    _lease: Lease | None = None
    _item_is_unique = True
    """False if two equal items are two pieces of work, as in a queue."""
    _can_wait = True
    """False if it must be settled when its `with` ends."""
    _entered = _is_put_back = _stored_nothing = False
    _work: Work | None = None

    def __init__(self, store: Scoped, name: str) -> None:
        self._store, self._name = store, name

    @abstractmethod
    def _begin(self) -> Plan[T]:
        """Take hold of an item, and give the value of the `with`, which is false if there is no work to do."""

    @abstractmethod
    def _item_id(self) -> str:
        """A name for the item that is held, which is the same in every attempt of the flow."""

    @abstractmethod
    def _succeed(self) -> Plan[None]: ...

    @abstractmethod
    def _fail(self) -> Plan[None]: ...

    def _enter(self) -> Plan[T]:
        if self._entered:
            raise InvalidInput(f"This `with` on key {self._name!r} has been used. Make the call again for another.")
        self._entered = True
        # A unit whose own key is in Run scope needs no journal: the next attempt empties that key and repeats the work.
        origin = self._store._flow()
        self._journal = origin.journal() if origin and self._store._namespace.kind != "run" else None
        return self._begin()

    def _open(self, given: T) -> T:
        if not given:
            return given
        try:
            self._work = work = Work(self._item_id(), self._journal)
            self._watch = runtime().watch(f"key {self._name!r}", work.item if self._item_is_unique else work.id)
            if work.journal:
                work.journal.open_units.append(work)
            current_work.set(work)
        except BaseException:  # such as Prefect's time-out, which can come at any point
            self._strand()
            raise
        return given

    def _close(self, succeeded: bool) -> Plan[None] | None:
        """The plan that settles the unit, or None if it had no work or is settled later."""
        if (work := self._work) is None:
            return None
        if current_work.get() is work:  # not so if the `with` is in a generator that ends in another context
            current_work.set(work.enclosing)
        if work.journal:
            work.journal.open_units.remove(work)

        def settle_later(outcome: bool) -> None:
            follow(self._store._backend, self._settle(work, outcome))

        outcome = self._watch.close(succeeded, settle_later if self._can_wait else None)
        return None if outcome is None else self._settle(work, outcome)

    def _settle(self, work: Work, succeeded: bool) -> Plan[None]:
        try:
            if not succeeded or self._is_put_back:
                work.additions.keep_for_next_try()
                yield from self._fail()
                return
            if work.journal and work.has_written:
                yield from work.journal.finish(work.id, work.item, work.enclosing_ids())
            yield from self._succeed()
        except BaseException:
            self._strand()
            raise
        if not self._stored_nothing:
            self._watch.recorded()

    def _strand(self) -> None:
        if self._lease:
            self._lease.strand()


class BlockingUnit(UnitOfWork[T]):
    def __enter__(self) -> T:
        return self._open(follow(self._store._backend, self._enter()))

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if plan := self._close(error_type is None):
            follow(self._store._backend, plan)


class AsyncUnit(UnitOfWork[T]):
    async def __aenter__(self) -> T:
        return self._open(await follow_async(self._store._backend, self._enter()))

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if plan := self._close(error_type is None):
            await uninterrupted(follow_async(self._store._backend, plan))
