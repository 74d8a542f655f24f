"""One attempt of a `memory_flow`: what happens to Run memory at its start and its end."""

import asyncio
import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.exceptions import Pause, TerminationSignal
from prefect.futures import resolve_futures_to_states
from prefect.logging import get_run_logger
from prefect.states import Completed, return_value_to_state
from prefect.utilities.asyncutils import run_coro_as_sync

from flow_memory.engine.leases import Holdings, current_holdings
from flow_memory.errors import FlowMemoryError
from flow_memory.store.retries.run_memory import RunMemory
from flow_memory.store.retries.work import current_work

from ..ancestry import root_of
from ..context import current
from ..snapshot import publish_snapshot
from .returned import take_stored, warn_of_stored
from .tasks import TaskRecorder
from .units import PendingUnits, current_attempt


class Attempt:
    """In a subflow, it only waits for the submitted tasks: Run memory belongs to the outermost flow."""

    def __init__(self, context: FlowRunContext, snapshot: bool, keep: bool | None) -> None:
        assert context.flow_run is not None and context.flow is not None
        self._run = context.flow_run
        self._timeout = context.flow.timeout_seconds
        self._started = context.start_time
        self._snapshot = snapshot
        self._keep = context.persist_result if keep is None else keep
        self._logger = get_run_logger()
        self._recorder = TaskRecorder(context.task_runner)
        self._memory: RunMemory | None = None
        # An async flow calls `begin` in a thread, which can still be running when a cancellation calls `end`.
        self._beginning = threading.Lock()
        self._ended = False
        self._context = context.model_copy(update={"task_runner": self._recorder})
        self._retries = self._run.empirical_policy.retries or 0
        self._pending_units = PendingUnits(self._run.id)
        self._holdings = Holdings()
        self.result: Any = None

    def begin(self) -> None:
        if root_of(self._run).id != self._run.id:
            if self._run.run_count > 1:
                self._pending_units.warning_on_skip = (
                    "This subflow's retry skips the items that it has finished, while its body writes to Run scope "
                    "again, which can double or replace what is there. Put retries= on the outermost flow."
                )
            return
        memory = RunMemory(current(), journaled=bool(self._retries or self._run.deployment_id))
        # Prefect does not count a resume as an attempt, but remembers the pause until the next retry.
        resumed = bool(self._run.empirical_policy.pause_keys)
        if resumed or self._run.run_count > 1:
            self._take_over(memory, f"Attempt {self._run.run_count}{', resumed' if resumed else ''}")
        with self._beginning:
            if not self._ended:
                memory.hold()
                self._memory = memory

    def _take_over(self, memory: RunMemory, attempt: str) -> None:
        found = memory.restart(keep=self._keep)
        if self._keep:
            keys = len(memory.keys())
            found += keys
            self._logger.info("%s: Run memory was kept, with %d keys.", attempt, keys)
        else:
            but = f", but for what {found:,} finished units of work wrote" if found else ""
            self._logger.info("%s: Run memory was emptied%s.", attempt, but)
        if not found and self._run.run_count > self._retries + 1:
            self._pending_units.warning_on_skip = (
                "This retry began after the run had ended, when its Run memory was deleted. It skips the items that "
                "earlier attempts finished, so anything that their work wrote to Run scope is missing."
            )

    @contextmanager
    def running(self) -> Iterator[None]:
        # Reset `current_work` too: a generator that is abandoned inside a unit would leave it set for the next attempt.
        attempt, work = current_attempt.set(self._pending_units), current_work.set(current_work.get())
        holdings = current_holdings.set(self._holdings if self._memory else current_holdings.get())
        try:
            with self._context:
                yield
        finally:
            current_attempt.reset(attempt)
            current_work.reset(work)
            current_holdings.reset(holdings)

    async def cancel_holders(self, own: asyncio.Task[Any] | None) -> None:
        """Cancel the asyncio tasks that took a lease. They outlive a failed `gather`, and would hold their items."""
        loop = asyncio.get_running_loop()
        others = [task for task in list(self._holdings.tasks) if task is not own and task.get_loop() is loop]
        if running := [task for task in others if task.cancel()]:
            await asyncio.wait(running)

    def wait_for_tasks(self, *, failed: bool) -> None:
        """Wait, and settle the pending units. Unless the flow has `failed` already, raise their first error."""
        self._recorder.wait()
        self._pending_units.settle()
        if self._pending_units.errors and not failed:
            raise self._pending_units.errors[0]

    def end(self, error: BaseException | None) -> None:
        """Clean up, or hand Run memory on. Errors are only logged, or they would hide the flow's own outcome."""
        with self._beginning:
            self._ended = True
        self._pending_units.held_items.log()
        with self._logging_failure("Could not find out whether the flow returned a failed state"):
            if (stored := take_stored(self._run.id)) and error is None and not self._returned_state().is_completed():
                warn_of_stored(stored)
        if (memory := self._memory) is None:
            return
        if (lacking := memory.let_go()) and error is None:
            self._logger.warning(
                "The retry took another path than the earlier attempt, so these Run keys lack what that attempt's "
                "finished units of work wrote to them: %s.",
                ", ".join(map(repr, lacking[:10])),
            )
        goes_on = self._keep or error is not None
        with self._logging_failure("Could not find out whether another attempt follows"):
            goes_on = self._another_attempt_follows(error)
        # Only the last attempt publishes: an earlier one's artifact could show a key that the last one removes.
        if self._snapshot and not goes_on:
            with self._logging_failure("Run memory was not copied into an artifact"):
                publish_snapshot(memory)

        def hand_on() -> None:
            if goes_on and self._keep:
                with self._logging_failure("The lease on Run memory was not renewed"):
                    memory.renew()
            else:
                with self._logging_failure("Run memory was not deleted, and will expire with its lease"):
                    memory.empty(keep_journal=goes_on)

        def after_the_last_task() -> None:
            self._pending_units.settle()
            # A time-out can strike between taking a lease and the code that would free it.
            if error is not None and not self._pending_units.units:
                self._holdings.free()
            hand_on()
            memory.close()

        if self._recorder.after_stragglers(after_the_last_task):
            hand_on()
        else:
            after_the_last_task()

    def _another_attempt_follows(self, error: BaseException | None) -> bool:
        if isinstance(error, Pause):
            return True
        if self._may_be_rescheduled() and (state := self._state_on_server()):
            # A run that is suspended from outside after its last task gets no exception: only the server knows.
            if state.is_paused():
                return True
            # A signal that is not a cancellation, such as an eviction's, may be followed by a rescheduling.
            if isinstance(error, TerminationSignal):
                return not (state.is_cancelling() or state.is_cancelled())
        if self._run.run_count > self._retries:
            return False
        if error is None:
            return self._returned_state().is_failed()
        return isinstance(error, Exception) or (isinstance(error, asyncio.CancelledError) and self._timed_out())

    def _may_be_rescheduled(self) -> bool:
        """Whether to spend an API call on asking: only for a deployment's run that has something to hand on."""
        return bool(self._run.deployment_id and self._memory and (self._keep or self._memory.has_journal()))

    def _returned_state(self) -> State:
        """Prefect fails a flow that returns a failed state or future, alone or among others."""
        if inspect.isgenerator(self.result):
            return Completed()
        result = resolve_futures_to_states(self.result)
        if not isinstance(result, State) or result.state_details.task_run_id:
            result = run_coro_as_sync(return_value_to_state(result, self._context.result_store))
        return result if isinstance(result, State) else Completed()

    def _state_on_server(self) -> State | None:
        with get_client(sync_client=True) as client:
            return client.read_flow_run(self._run.id).state

    def _timed_out(self) -> bool:
        """Inside the function, Prefect's time-out looks like a cancellation."""
        return self._timeout is not None and (datetime.now(UTC) - self._started).total_seconds() >= self._timeout

    @contextmanager
    def _logging_failure(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Only our own messages are known to hold no stored value.
            cause = error if isinstance(error, FlowMemoryError) else type(error).__name__
            self._logger.warning("%s: %s", consequence, cause)
