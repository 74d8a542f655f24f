"""Settles a unit of work once the tasks that it submitted, and a transaction around it, have ended."""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from hashlib import sha256
from typing import Any
from uuid import UUID

from prefect.context import FlowRunContext
from prefect.exceptions import Pause
from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner
from prefect.transactions import BaseTransaction

from flow_memory.engine.runtime import Watch, runtime
from flow_memory.errors import FlowMemoryError
from flow_memory.store.batch import Writes

from .hooks import TransactionHooks, open_transactions, users_transaction
from .returned import note_stored
from .skips import HeldItems
from .tasks import TaskRecorder, is_in_remote_transaction
from .unraised import UnraisedFailures


class PendingUnits:
    """The units of work that are still pending in one attempt of a `memory_flow`."""

    def __init__(self, flow_run_id: UUID) -> None:
        self.flow_run_id = flow_run_id
        self.units: set[UnitWatch] = set()
        self.errors: list[Exception] = []
        """Errors from callbacks and hooks. Prefect swallows those, so the attempt raises them when it ends."""
        self._around = open_transactions()
        self.held_items = HeldItems()
        self.warning_on_skip = ""
        """Logged when an item is first skipped, if this attempt cannot replay what finished units wrote."""

    def encloses(self, transaction: BaseTransaction) -> bool:
        """Whether the transaction ends before the attempt does."""
        return not any(transaction is each for each in self._around)

    def settle(self) -> None:
        """Settle the units that are left. Call it when every task has ended."""
        for unit in list(self.units):
            unit.settle_now(self)

    def skipped(self) -> None:
        if message := self.warning_on_skip:
            self.warning_on_skip = ""
            runtime().warn(message)


current_attempt: ContextVar[PendingUnits | None] = ContextVar("flow_memory_attempt", default=None)


class _UnitRecorder(TaskRecorder):
    """Passes each task that is submitted to `record`."""

    def __init__(self, runner: TaskRunner[Any], record: Callable[[PrefectFuture[Any]], None]) -> None:
        super().__init__(runner)
        self._tell = record

    def duplicate(self) -> Any:
        return self._runner.duplicate()

    def _record(self, future: PrefectFuture[Any]) -> None:
        self._tell(future)


class _CallNumbers(dict[str, Any]):
    """Numbers the subflow calls inside a unit of work by the unit's item.

    Prefect numbers a flow's calls in order, and gives a retry the earlier result of the call with the same number.
    Skipping a unit would shift the numbers, and hand a subflow the result of another item's.
    """

    def __init__(self, of_flow: dict[str, Any], identity: str) -> None:
        self._of_flow, self._identity = of_flow, identity

    def __contains__(self, _: object) -> bool:
        return True

    def __missing__(self, task_key: str) -> int:
        name = f"{self._identity}:{task_key}"
        tries = self._of_flow[name] = self._of_flow.get(name, 0) + 1
        return int.from_bytes(sha256(f"{name}:{tries}".encode()).digest()[:7])


class _Calls:
    """Enters a copy of the flow's context, which passes each submitted task to `record` and notes the other calls."""

    _failures: UnraisedFailures | None = None

    def __init__(self, record: Callable[[PrefectFuture[Any]], None], identity: str = "") -> None:
        self.context = context = FlowRunContext.get()
        if context:
            self._failures = failures = UnraisedFailures(context)
            if identity:
                failures.data = _CallNumbers(failures.of_flow, identity)
            changes = {"task_runner": _UnitRecorder(context.task_runner, record), "task_run_dynamic_keys": failures}
            self.context = context.model_copy(update=changes).__enter__()

    def leave(self) -> None:
        # If the `with` is in a generator, it can end in another context, or in a later attempt.
        if self.context and FlowRunContext.get() is self.context:
            with suppress(ValueError):
                self.context.__exit__()

    def report_stored(self, what: str, outcome: str) -> None:
        """Warn of the calls that did not succeed, and remember `what` in case the run returns a failed state."""
        if self._failures is not None:
            self._failures.warn(outcome)
        attempt = current_attempt.get()
        note_stored(what, attempt.flow_run_id if attempt else None)


class TransactionBody:
    """Follows the calls that are made inside its `with`, the body of a `memory_transaction`."""

    def __enter__(self) -> None:
        self._futures: list[PrefectFuture[Any]] = []
        self._calls = _Calls(self._futures.append)

    def __exit__(self, *_: object) -> None:
        self._calls.leave()

    def wait(self) -> bool:
        """Wait for the submitted tasks, and for those that they submit, and tell whether all succeeded."""
        outcomes = [_has_completed(future) for future in self._futures]
        return all(outcomes)

    def report_commit(self, hooks: TransactionHooks, writes: Writes) -> None:
        """When the transaction commits, warn of the failures that it has outlived."""
        keys, variables = hooks.writes.keys(writes), copy_context()
        what = f"memory_transaction's write to {', '.join(map(repr, keys[:10]))}{' and more' * (len(keys) > 10)}"

        def report(committed: bool) -> None:
            if committed and keys:
                variables.run(self._calls.report_stored, what, f"{what} is stored")

        hooks.on_end.append(report)


class UnitWatch(Watch):
    """Follows one unit of work without blocking. Whichever ends last settles it: body, task or transaction."""

    def __init__(self, what: str, identity: str) -> None:
        self._what = what
        self._lock = threading.RLock()
        self._tasks: dict[int, PrefectFuture[Any]] = {}
        self._failure: str | None = None  # why the unit failed; empty if that needs no warning
        self._settle: Callable[[bool], None] | None = None
        self._attempt = current_attempt.get()
        self._transaction = users_transaction()
        self._variables = copy_context()
        self._calls = _Calls(self.add, identity)
        if self._calls.context and is_in_remote_transaction(self._calls.context):
            runtime().warn(
                f"A unit of work on {what} runs in another process than the flow's transaction, "
                "so a rollback will not free its item."
            )

    def add(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            self._tasks[id(future)] = future
        future.add_done_callback(lambda _: self._variables.copy().run(self._task_ended, future))

    def close(self, succeeded: bool, settle: Callable[[bool], None] | None) -> bool | None:
        self._calls.leave()
        self._variables = copy_context()
        with self._lock:
            self._note_ended_tasks()
            if not succeeded:
                self._failure, self._transaction = "", None
            elif self._transaction and self._transaction.is_rolled_back():
                self._failure, self._transaction = self._failure or "its transaction was rolled back", None
            elif self._transaction and self._transaction.is_committed():
                self._transaction = None
            if not settle:
                return self._failure is None and not self._tasks
            if not self._tasks and not self._transaction:
                return self._outcome()
            self._settle = settle
            if self._attempt:
                self._attempt.units.add(self)
            if self._transaction:
                TransactionHooks.of(self._transaction).on_end.append(self._transaction_ended)
        return None

    def recorded(self) -> None:
        what, outcome = f"the finished work on {self._what}", f"The work on {self._what} counts as done"
        self._variables.copy().run(self._calls.report_stored, what, outcome)

    def settle_now(self, attempt: PendingUnits) -> None:
        """Stop waiting for the transaction: Prefect skips the remaining rollback hooks when one of them raises."""
        with self._lock:
            self._note_ended_tasks()
            if self._transaction and attempt.encloses(self._transaction):
                self._failure, self._transaction = "its transaction did not commit", None
            self._settle_if_over()

    def _task_ended(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            self._note_end(future)
            self._settle_if_over()

    def _note_ended_tasks(self) -> None:
        """The body can get a task's result before the task's callbacks have run."""
        for future in [each for each in self._tasks.values() if _is_done(each)]:
            self._note_end(future)

    def _note_end(self, future: PrefectFuture[Any]) -> None:
        if self._tasks.pop(id(future), None) is not None and not _has_completed(future) and self._failure is None:
            self._failure = "a task that was submitted for it did not succeed"

    def _transaction_ended(self, committed: bool) -> Exception | None:
        with self._lock:
            if self._transaction and not committed and self._failure is None:
                # Prefect may raise nothing, as when a task's second try succeeds. One warning for each key is enough.
                warned = TransactionHooks.of(self._transaction).warned_of
                self._failure = "" if self._what in warned else "its transaction was rolled back"
                warned.add(self._what)
            self._transaction = None
            return self._variables.copy().run(self._settle_if_over)

    def _settle_if_over(self) -> Exception | None:
        if self._tasks or self._transaction or not self._settle:
            return None
        settle, self._settle = self._settle, None
        try:
            settle(self._outcome())
        except FlowMemoryError as error:
            runtime().warn(f"The work on {self._what} succeeded but was not recorded, so it may be repeated. {error}")
            if self._attempt:
                self._attempt.errors.append(error)
            return error
        finally:
            if self._attempt:
                self._attempt.units.discard(self)
        return None

    def _outcome(self) -> bool:
        if self._failure:
            runtime().warn(f"The work on {self._what} is not done, and is free for another try: {self._failure}.")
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
