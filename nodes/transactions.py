"""`memory_transaction`: a Prefect transaction whose writes to memory are stored only if all of it succeeds."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from prefect.transactions import BaseTransaction, Transaction, atransaction, transaction

from flow_memory.aliases import Name
from flow_memory.concurrency import store_workers, uninterrupted
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.store.batch import Writes

from .context import current
from .retries.hooks import TransactionHooks, users_transaction
from .retries.units import TransactionBody, current_attempt


@contextmanager
def memory_transaction(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None
) -> Iterator[Writes]:
    """Open a Prefect `transaction()`, and give a batch of writes that is stored only if the whole body succeeds.

    It waits for the tasks submitted in the body. If the batch is refused, the transaction rolls back and the error is
    raised. Inside another transaction, it waits for that one's commit. The arguments are as for `current`.
    """
    store, outer = current(scope, group_id=group_id, flow_name=flow_name), _outer_hooks()
    with transaction() as own:
        hooks, body = outer or _own_hooks(own), TransactionBody()
        with hooks.writes.collect(store) as writes:
            try:
                with body:
                    yield writes
            except Exception:
                body.wait()
                raise
            _check_body(own, body.wait())
        body.report_commit(hooks, writes)
        if not outer:
            hooks.dry_run_writes()
            # Commit now. Prefect would wait for an enclosing task's commit, which swallows a failed write.
            _check_commit(own.commit(), hooks)


@asynccontextmanager
async def async_memory_transaction(
    scope: str = "run", *, group_id: Name | None = None, flow_name: str | None = None
) -> AsyncIterator[Writes]:
    """`memory_transaction` for `async with`. The writes are only collected, so they are not awaited."""
    store, outer = current(scope, group_id=group_id, flow_name=flow_name), _outer_hooks()
    async with atransaction() as own:
        hooks, body = outer or _own_hooks(own), TransactionBody()

        async def commit() -> None:
            _check_commit(await own.commit(), hooks)

        with hooks.writes.collect(store) as writes:
            try:
                with body:
                    yield writes
            except Exception:
                await asyncio.to_thread(body.wait)
                raise
            _check_body(own, await asyncio.to_thread(body.wait))
        body.report_commit(hooks, writes)
        if not outer:
            await store_workers.run(hooks.dry_run_writes)
            await uninterrupted(commit())


def _own_hooks(own: BaseTransaction) -> TransactionHooks:
    hooks = TransactionHooks.of(own)
    hooks.sends_writes = True
    return hooks


def _outer_hooks() -> TransactionHooks | None:
    """The hooks of an enclosing transaction, if there is one, set to dry-run the writes before anything commits."""
    outer = users_transaction()
    if outer is None or outer.is_committed():
        return None
    hooks = TransactionHooks.of(outer)
    if not hooks.sends_writes:
        attempt = current_attempt.get()
        if not attempt or not attempt.encloses(outer):
            raise InvalidInput(
                "memory_transaction is inside a plain transaction(), whose commit swallows a failed write. "
                "Make the outer one a memory_transaction too, or open it inside a @memory_flow."
            )
        hooks.sends_writes, hooks.report = True, attempt.errors.append
        outer.children.insert(0, Transaction(on_commit_hooks=[hooks.dry_run_writes], logger=outer.logger))
    return hooks


def _check_body(own: BaseTransaction, tasks_succeeded: bool) -> None:
    """Prefect says nothing when it rolls back for a task whose error was caught, or whose next try succeeded."""
    if own.is_rolled_back() or not tasks_succeeded:
        raise FlowMemoryError(
            "A task in memory_transaction failed at least once, so the transaction is rolled back and its writes are "
            "not stored. Put retries on the flow or task around the transaction, not on the tasks in it."
        )


def _check_commit(committed: bool, hooks: TransactionHooks) -> None:
    if hooks.errors:
        raise hooks.errors[0]
    if not committed:
        raise FlowMemoryError(
            "A task's commit hook or result failed, so memory_transaction is rolled back and its writes are not "
            "stored. The run's log has the cause."
        )
