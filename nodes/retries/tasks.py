"""Records the tasks that a flow submits, and passes the run's journal to those that run in other processes."""

import json
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from typing import Any, Self
from uuid import UUID

import prefect
from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, PrefectFutureList
from prefect.task_runners import ProcessPoolTaskRunner, TaskRunner, ThreadPoolTaskRunner

from flow_memory.engine.runtime import runtime
from flow_memory.store.retries.journal import Journal, journals
from flow_memory.store.retries.run_memory import hand_over, journal_in_process

from ..ancestry import root_of
from ..context import memory
from .hooks import users_transaction

_LABEL, _IN_TRANSACTION = "flow-memory.journal", "flow-memory.in-transaction"
# Before Prefect 3.9.4, a process pool sends every task the context that it sent with the first.
_REUSES_CONTEXT = tuple(map(int, re.findall(r"\d+", prefect.__version__)[:3])) < (3, 9, 4)


@lru_cache(maxsize=64)
def _warn_of_old_prefect(flow_run_id: UUID) -> None:
    runtime().warn(
        "Before Prefect 3.9.4, a task in a process pool cannot be told which unit of work it belongs to. "
        "What it writes to Run scope will be missing if this run is tried again. Upgrade Prefect."
    )


def is_in_remote_transaction(context: FlowRunContext) -> bool:
    """Whether this task was sent here from a transaction, which does not reach across processes."""
    return bool(context.detached and context.flow_run and context.flow_run.labels.get(_IN_TRANSACTION))


def journal_for(context: FlowRunContext) -> Journal | None:
    """The journal of the run's memory. A task in another process gets one made from the label that came with it."""
    assert context.flow_run is not None
    label = context.flow_run.labels.get(_LABEL) if context.detached else None
    if not (label or journals):
        return None
    store = memory().scope("run", root_of(context.flow_run).id)
    if not label:
        return journal_in_process(store)
    handed = json.loads(str(label))
    return Journal(store, handed["block_id"], handed["restored"])


class TaskRecorder(TaskRunner[PrefectFuture[Any]]):
    """Wraps the flow's task runner, so that we can wait for its tasks before the flow's function returns."""

    def __init__(self, runner: TaskRunner[Any]) -> None:
        self._runner = runner
        self._pending: dict[int, PrefectFuture[Any]] = {}
        self._lock = threading.Lock()
        self._afterwards: Callable[[], None] | None = None
        super().__init__()  # type: ignore[no-untyped-call]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runner, name)

    def duplicate(self) -> Self:
        return type(self)(self._runner.duplicate())

    def submit(self, *args: Any, **kwargs: Any) -> PrefectFuture[Any]:
        with self._handing_over():
            future: PrefectFuture[Any] = self._runner.submit(*args, **kwargs)
        self._record(future)
        return future

    def map(self, *args: Any, **kwargs: Any) -> PrefectFutureList[Any]:
        with self._handing_over():
            futures = self._runner.map(*args, **kwargs)
        for future in futures:
            self._record(future)
        return futures

    def wait(self) -> None:
        """Wait until every task has ended, in any state, including the tasks that those submit."""
        while True:
            with self._lock:
                future = next(iter(self._pending.values()), None)
            if future is None:
                return
            with suppress(Exception):
                future.wait()
            self._forget(future)

    def after_stragglers(self, action: Callable[[], None]) -> bool:
        """Call `action` when the last unfinished task ends, and tell whether there is one."""
        with self._lock:
            self._afterwards = action
            return bool(self._pending)

    def _handing_over(self) -> AbstractContextManager[Any]:
        """Label a copy of the flow run with the journal's state, since Prefect sends only its own contexts along."""
        context = FlowRunContext.get()
        if isinstance(self._runner, TaskRecorder | ThreadPoolTaskRunner) or not context or not context.flow_run:
            return nullcontext()
        labels = dict(context.flow_run.labels)
        if journal := journal_for(context):
            unit_id, restored = hand_over(journal)
            if unit_id and _REUSES_CONTEXT and isinstance(self._runner, ProcessPoolTaskRunner):
                unit_id = None
                _warn_of_old_prefect(context.flow_run.id)
            labels[_LABEL] = json.dumps({"block_id": unit_id, "restored": restored})
        if users_transaction():
            labels[_IN_TRANSACTION] = True
        return context.model_copy(update={"flow_run": context.flow_run.model_copy(update={"labels": labels})})

    def _record(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            self._pending[id(future)] = future
        # Forgotten once done, or a long flow would hold on to every result.
        future.add_done_callback(self._forget)

    def _forget(self, future: PrefectFuture[Any]) -> None:
        with self._lock:
            was_last = self._pending.pop(id(future), None) is not None and not self._pending
        if was_last and self._afterwards:
            self._afterwards()
