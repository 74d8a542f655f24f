"""Finds the Prefect transaction that the user opened, and hooks into its commit and rollback."""

from collections.abc import Callable
from typing import Any, Self

from prefect.transactions import BaseTransaction, get_transaction

from flow_memory.errors import FlowMemoryError
from flow_memory.store.batch import Postponed


def open_transactions() -> list[BaseTransaction]:
    """The transactions around the caller, outermost first."""
    chain: list[BaseTransaction] = []
    transaction = get_transaction()
    # The chain can loop: a transaction that ends before a task that it submitted gets that task's as its parent.
    while transaction and not any(transaction is each for each in chain):
        chain.insert(0, transaction)
        transaction = transaction.get_parent()
    return chain


def users_transaction() -> BaseTransaction | None:
    """The outermost transaction that the user opened, which commits or rolls back all that are inside it.

    Prefect also opens one around each task. We know it by its result store, and by being the first to log for the task.
    """
    task_runs = set()
    for transaction in open_transactions():
        task_run = (getattr(transaction.logger, "extra", None) or {}).get("task_run_id")
        if transaction.store is None or task_run is None or task_run in task_runs:
            return transaction
        task_runs.add(task_run)
    return None


class TransactionHooks:
    """One pair of hooks for all that waits on a transaction, since Prefect logs two lines for each hook."""

    def __init__(self) -> None:
        self.writes = Postponed()
        self.on_end: list[Callable[[bool], Exception | None]] = []
        """Callbacks that are passed whether the transaction committed, and return their error if they have one."""
        self.errors: list[Exception] = []
        self.warned_of: set[str] = set()
        """The keys whose units of work have logged the rollback."""
        self.sends_writes = False
        self._has_failed = False
        self.report: Callable[[Exception], None] = self.errors.append

    @classmethod
    def of(cls, transaction: BaseTransaction) -> Self:
        for hook in transaction.on_commit_hooks:
            if isinstance(found := getattr(hook, "__self__", None), cls):
                return found
        hooks = cls()
        transaction.on_commit_hooks.append(hooks.record_in_flow_memory)
        transaction.on_rollback_hooks.append(hooks.free_in_flow_memory)
        return hooks

    def dry_run_writes(self, _: Any = None) -> None:
        """Runs before anything commits, so that a refused write can still roll the transaction back."""
        self._attempt(self.writes.dry_run)

    def record_in_flow_memory(self, transaction: BaseTransaction) -> None:
        """The commit hook. The tasks have committed by now, so a failure here repeats work and loses none."""
        # Before 3.9, Prefect goes on after a part has failed to commit.
        if self._has_failed or not all(child.is_committed() for child in transaction.children):
            raise FlowMemoryError("A part of the transaction did not commit, so nothing is stored in Flow Memory.")
        self._attempt(self.writes.send)
        self._end(committed=True)

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._has_failed = True
            self.report(error)
            raise

    def free_in_flow_memory(self, _: Any) -> None:
        self._end(committed=False)

    def _end(self, *, committed: bool) -> None:
        waiting, self.on_end = self.on_end, []
        self.errors += filter(None, [tell(committed) for tell in waiting])
