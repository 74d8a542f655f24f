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
from prefect.states import return_value_to_state
from prefect.utilities.asyncutils import run_coro_as_sync

from flow_memory.engine.leases import Lease
from flow_memory.errors import FlowMemoryError
from flow_memory.store.lifetime import hold_lease, renew_lease
from flow_memory.store.store import Store

from .ancestry import root_of
from .context import current
from .recorder import Recorder
from .snapshot import publish_snapshot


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
        self._recorder = Recorder(context.task_runner)
        self._store: Store | None = None
        self._lease: Lease | None = None
        # An async flow begins in a thread, which goes on when the flow is cancelled.
        self._beginning = threading.Lock()
        self._ended = False
        self.context = context.model_copy(update={"task_runner": self._recorder})
        self.result: Any = None

    def begin(self) -> None:
        if root_of(self._run).id != self._run.id:
            return
        store = current()
        # Prefect does not count a resume as an attempt, but remembers the pause until the next retry.
        resumed = bool(self._run.empirical_policy.pause_keys)
        if resumed or self._run.run_count > 1:
            self._take_over(store, f"Attempt {self._run.run_count}{', resumed' if resumed else ''}")
        with self._beginning:
            if not self._ended:
                self._store, self._lease = store, hold_lease(store)

    def _take_over(self, store: Store, attempt: str) -> None:
        if self._keep:
            renew_lease(store)
            self._logger.info("%s: Run memory was kept, with %d keys.", attempt, len(store.keys()))
        else:
            store.clear()
            self._logger.info("%s: Run memory was emptied.", attempt)

    def wait_for_tasks(self) -> None:
        self._recorder.wait()

    def end(self, error: BaseException | None) -> None:
        """Raises no `Exception`, which would hide the flow's own result or error."""
        with self._beginning:
            self._ended = True
        if self._store is None or self._lease is None:
            return
        self._lease.stop()
        goes_on = self._keep
        with self._logging_failure("Whether another attempt follows could not be told"):
            goes_on = self._another_attempt_follows(error)
        if goes_on and self._keep:
            with self._logging_failure("The lease on Run memory was not renewed"):
                renew_lease(self._store)
            return
        # An earlier attempt's copy could hold a key that the last one removed.
        if self._snapshot and not goes_on:
            with self._logging_failure("Run memory was not copied into an artifact"):
                publish_snapshot(self._store)
        self._recorder.after_stragglers(self._delete)
        self._delete()

    def _delete(self) -> None:
        assert self._store is not None
        with self._logging_failure("Run memory was not deleted, and will expire with its lease"):
            self._store.clear()

    def _another_attempt_follows(self, error: BaseException | None) -> bool:
        if isinstance(error, Pause):
            return True
        if self._keep and self._run.deployment_id and (state := self._state_on_server()):
            # Suspended from outside after its last task, a run is stopped only once its function has ended.
            if state.is_paused():
                return True
            # A deployment's run that is ended otherwise, as by an eviction, may be scheduled again.
            if isinstance(error, TerminationSignal):
                return not (state.is_cancelling() or state.is_cancelled())
        if self._run.run_count > (self._run.empirical_policy.retries or 0):
            return False
        if error is None:
            return self._returned_failure()
        return isinstance(error, Exception) or (isinstance(error, asyncio.CancelledError) and self._timed_out())

    def _returned_failure(self) -> bool:
        """Prefect fails a flow that returns a failed state or future, alone or among others."""
        if inspect.isgenerator(self.result):
            return False
        result = resolve_futures_to_states(self.result)
        if not isinstance(result, State) or result.state_details.task_run_id:
            result = run_coro_as_sync(return_value_to_state(result, self.context.result_store))
        return isinstance(result, State) and result.is_failed()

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
