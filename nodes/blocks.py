"""What the success of a `once` or `take` block depends on: the tasks that it submitted, and a transaction."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import Any

from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError, Pause
from prefect.futures import PrefectFuture
from prefect.logging import get_run_logger
from prefect.task_runners import TaskRunner
from prefect.transactions import BaseTransaction

from flow_memory.errors import FlowMemoryError
from flow_memory.store.runtime import Watch

from .hooks import Hooks, open_transactions, users_transaction
from .recorder import Recorder


def warn(message: str) -> None:
    """In the run's log, where a flow's author looks."""
    try:
        get_run_logger().warning("%s", message)
    except MissingContextError:
        logging.getLogger("flow_memory").warning("%s", message)


class Unsettled:
    """What an attempt of a `memory_flow` has to see through before it ends."""

    def __init__(self) -> None:
        self.blocks: set[BlockWatch] = set()
        self.errors: list[Exception] = []
        """From callbacks and hooks, whose own exceptions Prefect swallows."""
        self._around = open_transactions()
        self.lost_memory = False
        """Whether this is a retry by hand, of a run whose memory was deleted."""

    def encloses(self, transaction: BaseTransaction) -> bool:
        """Whether the transaction ends before the attempt does."""
        return not any(transaction is each for each in self._around)

    def settle(self) -> None:
        """For when every task has ended."""
        for block in list(self.blocks):
            block.settle_now(self)

    def skipped(self) -> None:
        if self.lost_memory:
            self.lost_memory = False
            warn(
                "This retry began after the run had ended, when its Run memory was deleted. It skips the items that "
                "earlier attempts finished, so anything that those blocks wrote to Run scope is missing."
            )


current_attempt: ContextVar[Unsettled | None] = ContextVar("flow_memory_attempt", default=None)


class _BlockRecorder(Recorder):
    def __init__(self, runner: TaskRunner[Any], watch: "BlockWatch") -> None:
        super().__init__(runner)
        self._watch = watch

    def duplicate(self) -> Any:
        return self._runner.duplicate()

    def _record(self, future: PrefectFuture[Any]) -> None:
        self._watch.add(future)


class BlockWatch(Watch):
    """It never waits. Whichever ends last, the block, a task or the transaction, settles the item."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._lock = threading.RLock()
        self._tasks: dict[int, PrefectFuture[Any]] = {}
        self._failure: str | None = None
        self._settle: Callable[[bool], None] | None = None
        self._attempt = current_attempt.get()
        self._transaction = users_transaction()
        self._variables = copy_context()
        self._context = context = FlowRunContext.get()
        if context:
            self._context = context.model_copy(update={"task_runner": _BlockRecorder(context.task_runner, self)})
            self._context.__enter__()

    def add(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            self._tasks[id(future)] = future
        future.add_done_callback(lambda _: self._variables.copy().run(self._task_ended, future))

    def close(self, succeeded: bool, settle: Callable[[bool], None]) -> bool | None:
        if self._context:
            with suppress(ValueError):  # a generator that holds the block can end in another context
                self._context.__exit__()
        self._variables = copy_context()
        with self._lock:
            # A task's result can reach the block before its callbacks have run.
            for future in [each for each in self._tasks.values() if _is_done(each)]:
                self._note_end(future)
            if not succeeded:
                self._failure, self._transaction = "", None
            elif self._transaction and self._transaction.is_rolled_back():
                self._failure, self._transaction = self._failure or "its transaction was rolled back", None
            elif self._transaction and self._transaction.is_committed():
                self._transaction = None
            if not self._tasks and not self._transaction:
                return self._outcome()
            self._settle = settle
            if self._attempt:
                self._attempt.blocks.add(self)
            if self._transaction:
                Hooks.of(self._transaction).on_end.append(self._transaction_ended)
        return None

    def settle_now(self, attempt: Unsettled) -> None:
        """Prefect leaves out a rollback's hooks after one has raised, so a transaction may never report."""
        with self._lock:
            for future in [each for each in self._tasks.values() if _is_done(each)]:
                self._note_end(future)
            if self._transaction and attempt.encloses(self._transaction):
                self._failure, self._transaction = "its transaction did not commit", None
            self._settle_if_over()

    def _task_ended(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            self._note_end(future)
            self._settle_if_over()

    def _note_end(self, future: PrefectFuture[Any]) -> None:
        if self._tasks.pop(id(future), None) is not None and not _has_completed(future) and self._failure is None:
            self._failure = "a task that its block submitted did not succeed"

    def _transaction_ended(self, committed: bool) -> Exception | None:
        with self._lock:
            self._transaction = None
            if not committed and self._failure is None:
                self._failure = ""
            return self._variables.copy().run(self._settle_if_over)

    def _settle_if_over(self) -> Exception | None:
        if self._tasks or self._transaction or not self._settle:
            return None
        settle, self._settle = self._settle, None
        try:
            settle(self._outcome())
        except FlowMemoryError as error:
            warn(f"The work on an item of {self._what} succeeded but was not recorded, so it may be repeated. {error}")
            if self._attempt:
                self._attempt.errors.append(error)
            return error
        finally:
            if self._attempt:
                self._attempt.blocks.discard(self)
        return None

    def _outcome(self) -> bool:
        if self._failure:
            warn(f"An item of {self._what} is not done, and is free for another try: {self._failure}.")
        return self._failure is None


def _is_done(future: PrefectFuture[Any]) -> bool:
    done = getattr(getattr(future, "wrapped_future", None), "done", None)
    return bool(done and done())


def _has_completed(future: PrefectFuture[Any]) -> bool:
    try:
        with suppress(Pause):  # raised by every wait in a run that is being suspended
            future.wait()
        return future.state.is_completed()
    except Exception:  # it was cancelled, or its worker was lost
        return False
