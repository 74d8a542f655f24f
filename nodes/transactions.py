"""`memory_transaction`: a Prefect transaction whose writes to memory are stored only if all of it succeeds."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from prefect.transactions import BaseTransaction, Transaction, atransaction, transaction

from flow_memory.aliases import Name
from flow_memory.concurrency import store_workers, uninterrupted
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.store.batch import Writes

from .blocks import current_attempt, warn
from .context import current
from .hooks import Hooks, users_transaction


@contextmanager
def memory_transaction(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None
) -> Iterator[Writes]:
    """Prefect's `transaction()`, and a batch for that scope, which is stored only if all of the block succeeds.

    If the batch is refused, the transaction rolls back and the error is raised. Inside another transaction,
    it waits for that one's commit.
    """
    store, outer = current(scope, group_id=group_id, flow_name=flow_name), _outer_hooks()
    with transaction() as own:
        hooks = outer or _own_hooks(own)
        with hooks.writes.collect(store) as writes:
            yield writes
        if not outer and _may_commit(own):
            hooks.send_writes()
            # Left to Prefect, it would wait for the task around it, whose failure would undo all but our writes.
            _check_commit(own.commit(), hooks)


@asynccontextmanager
async def async_memory_transaction(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None
) -> AsyncIterator[Writes]:
    """The same for `async with`. The writes are only collected, so they are not awaited."""
    store, outer = current(scope, group_id=group_id, flow_name=flow_name), _outer_hooks()
    async with atransaction() as own:
        hooks = outer or _own_hooks(own)

        async def commit() -> None:
            await store_workers.run(hooks.send_writes)
            _check_commit(await own.commit(), hooks)

        with hooks.writes.collect(store) as writes:
            yield writes
        if not outer and _may_commit(own):
            await uninterrupted(commit())  # a cancellation between the two would undo all but our writes


def _own_hooks(own: BaseTransaction) -> Hooks:
    hooks = Hooks.of(own)
    hooks.sends_writes = True
    return hooks


def _outer_hooks() -> Hooks | None:
    """Those of a transaction around this one, made to send the writes before anything else commits."""
    outer = users_transaction()
    if outer is None or outer.is_committed():
        return None
    hooks = Hooks.of(outer)
    if not hooks.sends_writes:
        attempt = current_attempt.get()
        if not attempt or not attempt.encloses(outer):
            raise InvalidInput(
                "memory_transaction is inside a plain transaction(), whose commit swallows a failed write. "
                "Make the outer one a memory_transaction too, or open it inside a @memory_flow."
            )
        hooks.sends_writes, hooks.report = True, attempt.errors.append
        outer.children.insert(0, Transaction(on_commit_hooks=[hooks.send_writes], logger=outer.logger))
    return hooks


def _may_commit(own: BaseTransaction) -> bool:
    if own.is_rolled_back():
        warn("A task failed inside memory_transaction, so Prefect rolled it back, and its writes were not stored.")
    return not own.is_rolled_back()


def _check_commit(committed: bool, hooks: Hooks) -> None:
    if hooks.errors:
        raise hooks.errors[0]
    if not committed:
        raise FlowMemoryError(
            "The writes of memory_transaction were stored, and then Prefect rolled back, since a task's commit hook "
            "or result failed. See the run's log, and undo the writes with revert if the work is to be repeated."
        )
