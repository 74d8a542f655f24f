"""Warns when a run fails by returning a failed state, since a `with` takes that `return` for a clean exit."""

import threading
from collections import Counter, OrderedDict
from typing import Any
from uuid import UUID

from prefect import Flow, Task
from prefect.client.schemas.objects import FlowRun, State, TaskRun
from prefect.context import FlowRunContext, TaskRunContext

from flow_memory.engine.runtime import runtime

_RUNS_KEPT, _NAMED = 1024, 10
_COUNTED = _NAMED + 1  # enough to say "and more"; a run that goes on for weeks may write ever new keys
_stored: OrderedDict[UUID, Counter[str]] = OrderedDict()
_lock = threading.Lock()


def note_stored(what: str, memory_flow_run_id: UUID | None) -> None:
    """Remember what the calling task run or flow run has stored.

    A `memory_flow` sees its function's result. A task or a plain flow is given a failure hook instead.
    """
    flow, task = FlowRunContext.get(), TaskRunContext.get()
    flow_run_id = flow.flow_run.id if flow and flow.flow_run else None
    owner: Task[..., Any] | Flow[..., Any]
    if task and task.task_run.flow_run_id == flow_run_id:
        owner, run_id = task.task, task.task_run.id
    elif flow and flow.flow and flow_run_id:
        owner, run_id = flow.flow, flow_run_id
    else:
        return
    with _lock:
        counts = _stored.setdefault(run_id, Counter())
        if what in counts or len(counts) < _COUNTED:
            counts[what] += 1
        _stored.move_to_end(run_id)
        if len(_stored) > _RUNS_KEPT:
            _stored.popitem(last=False)
        if run_id != memory_flow_run_id and check_flow_memory not in owner.on_failure_hooks:
            # A new list: `with_options` shares the old one with other flows and tasks.
            owner.on_failure_hooks = [*owner.on_failure_hooks, check_flow_memory]


def take_stored(run_id: UUID) -> Counter[str]:
    with _lock:
        return _stored.pop(run_id, Counter())


def check_flow_memory(_: Any, run: FlowRun | TaskRun, state: State, /) -> None:
    """The failure hook. Prefect logs its name."""
    has_raised = state.name == "TimedOut" or "run encountered an exception" in (state.message or "")
    if (stored := take_stored(run.id)) and not has_raised:
        warn_of_stored(stored)


def warn_of_stored(stored: Counter[str]) -> None:
    named = [what if times == 1 else f"{what} ({times:,} times)" for what, times in stored.most_common(_NAMED)]
    runtime().warn(
        f"This run returned a failed state, but these are stored all the same: {', '.join(named)}"
        f"{', and more' if len(stored) > _NAMED else ''}. A `return` ends a `with` cleanly. "
        "To leave the work to be tried again, raise an exception inside the `with`."
    )
