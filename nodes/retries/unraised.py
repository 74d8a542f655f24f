"""Finds the tasks, subflows and deployment runs that failed inside a `with` whose body ended cleanly.

Prefect has no hook for the calls that a piece of code makes, so this observes two dictionaries of the flow's context.
Tasks are seen in this process. Only a body that has started a subflow or a deployment's run costs an API call.
"""

import logging
from collections import UserDict
from collections.abc import Callable, Iterator
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.objects import StateType, TaskRun
from prefect.client.schemas.sorting import TaskRunSort
from prefect.context import FlowRunContext, TaskRunContext

from flow_memory.engine.runtime import runtime

_UNSUCCESSFUL = [StateType.FAILED, StateType.CRASHED, StateType.CANCELLED]
_NAMED = 5


class _Observed(UserDict[Any, Any]):
    """Stands in for a dictionary, and passes each item that is set to `note`."""

    def __init__(self, data: dict[Any, Any], note: Callable[[Any, Any], None]) -> None:
        self.data, self.note = data, note

    def __setitem__(self, key: Any, value: Any) -> None:
        self.data[key] = value
        self.note(key, value)


def unobserved(data: Any) -> dict[Any, Any]:
    """The dictionary itself. Observing an observer would overflow the stack in an `ExitStack` of many units."""
    plain: dict[Any, Any] = data.data if isinstance(data, _Observed) else data
    return plain


class UnraisedFailures:
    def __init__(self) -> None:
        self.tasks: dict[UUID, TaskRun] = {}
        self.calls: set[tuple[str, str]] = set()

    def observe(self, context: FlowRunContext, call_numbers: dict[str, Any]) -> dict[str, Any]:
        """The fields that make a copy of the flow's context report the calls that are made in it."""
        self._flow_run_id = context.flow_run and context.flow_run.id
        self.enclosing = _observer_of(context)
        return {
            "task_run_dynamic_keys": _Observed(call_numbers, self.note_call),
            "run_results": _Observed(unobserved(context.run_results), self._note_result),
        }

    def warn(self, outcome: str) -> None:
        """If something has failed, log a warning that begins with `outcome`."""
        failed = [f"task run {run.name!r}" for run in list(self.tasks.values()) if _has_failed(run)]
        try:
            failed += self._failed_flow_runs()
        except Exception as error:  # the work is recorded, and must not look as if it were not
            runtime().warn(f"{outcome}, but Prefect did not say how the runs in it ended: {type(error).__name__}.")
        if failed:
            more = f" and {len(failed) - _NAMED:,} more" if len(failed) > _NAMED else ""
            runtime().warn(
                f"{outcome}, although {', '.join(failed[:_NAMED])}{more} did not succeed, because the `with` ended "
                "without an exception. To have it tried again, raise one inside the `with`: call state.result(), "
                "or after run_deployment, raise unless run.state.is_completed()."
            )

    def note_call(self, task_key: str, number: object) -> None:
        """Prefect numbers each subflow and `run_deployment`, and adds a task run that takes on its state."""
        for each in self._with_enclosing():
            each.calls.add((task_key, str(number)))

    def _note_result(self, *_: object) -> None:
        """Prefect notes a task's result, or its exception, while the task's context is still current."""
        if (task := TaskRunContext.get()) and _has_failed(task.task_run):
            self.note_task(task.task_run)

    def note_task(self, run: TaskRun) -> None:
        """Prefect updates this object, so it will show how the task ended."""
        for each in self._with_enclosing():
            each.tasks[run.id] = run

    def _with_enclosing(self) -> Iterator["UnraisedFailures"]:
        each: UnraisedFailures | None = self
        while each:
            yield each
            each = each.enclosing

    def _failed_flow_runs(self) -> list[str]:
        if not self.calls:
            return []
        wanted = {
            "flow_run_id": {"any_": [self._flow_run_id]},
            "state": {"type": {"any_": _UNSUCCESSFUL}},
            "subflow_runs": {"exists_": True},
        }
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(
                task_run_filter=TaskRunFilter.model_validate(wanted), sort=TaskRunSort.EXPECTED_START_TIME_DESC
            )
            failed = {
                run.state.state_details.child_flow_run_id: run.task_key
                for run in runs
                if run.state and run.state.state_details.child_flow_run_id
                if (run.task_key, run.dynamic_key) in self.calls
            }
            one_run_of = {task_key: run_id for run_id, task_key in failed.items()}
            names = {key: client.read_flow(client.read_flow_run(each).flow_id).name for key, each in one_run_of.items()}
        return [f"run {run_id} of flow {names[task_key]!r}" for run_id, task_key in failed.items()]


def _has_failed(run: TaskRun) -> bool:
    return run.state is not None and run.state.type in _UNSUCCESSFUL


def _observer_of(context: FlowRunContext | None) -> UnraisedFailures | None:
    results: object = context and context.run_results
    return getattr(results.note, "__self__", None) if isinstance(results, _Observed) else None


def _note_logged_error(record: logging.LogRecord) -> bool:
    """A task that returns `Failed()` has no result for Prefect to note, but its failure is logged."""
    task = TaskRunContext.get() if record.levelno >= logging.ERROR else None
    if task and (observer := _observer_of(FlowRunContext.get())):
        observer.note_task(task.task_run)
    return True


logging.getLogger("prefect.task_runs").addFilter(_note_logged_error)  # it drops no record and changes none
