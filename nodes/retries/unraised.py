"""Finds the tasks, subflows and deployment runs that had not succeeded when the `with` around them ended cleanly.

Prefect has no hook for the calls that a piece of code makes. A task is seen by the error that Prefect logs at its end.
A subflow or a deployment's run is seen by the number that it is given, and only those cost an API call.
"""

import logging
import re
from collections import UserDict
from collections.abc import Iterator
from functools import cache
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import TaskRunFilter
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.sorting import TaskRunSort
from prefect.context import FlowRunContext

from flow_memory.engine.runtime import runtime

_NOT_COMPLETED = [each for each in StateType if each != StateType.COMPLETED]
_LAST_LOG_LINE = re.compile(r"Finished in state (\w*)")
_NAMED = 5
_task_logger = logging.getLogger("prefect.task_runs")


class UnraisedFailures(UserDict[str, Any]):
    """Stands in for the dictionary in which the flow's context numbers its calls, and notes each number."""

    def __init__(self, context: FlowRunContext) -> None:
        numbers: Any = context.task_run_dynamic_keys
        self.enclosing = numbers if isinstance(numbers, UnraisedFailures) else None
        # Wrapping another stand-in would overflow the stack in an `ExitStack` of many units.
        self.of_flow: dict[str, Any] = numbers if self.enclosing is None else self.enclosing.of_flow
        self.data = self.of_flow
        self._flow_run_id = context.flow_run and context.flow_run.id
        self.tasks: list[str] = []
        self.calls: set[tuple[str, str]] = set()

    def __setitem__(self, task_key: str, number: Any) -> None:
        """Prefect numbers each subflow and `run_deployment`, and adds a task run that takes on its state."""
        self.data[task_key] = number
        for each in self._with_enclosing():
            each.calls.add((task_key, str(number)))

    def note_task(self, name: str, state_name: str) -> None:
        # Prefect does not run a task whose input has failed, and a direct call of it then returns None.
        state = "never run, since a task that it depends on failed" if state_name == "NotReady" else state_name
        for each in self._with_enclosing():
            each.tasks.append(f"task run {name!r} ({state})")

    def warn(self, outcome: str) -> None:
        """If something has not succeeded, log a warning that begins with `outcome`."""
        if not _task_logger.isEnabledFor(logging.ERROR):
            _warn_of_muted_logger()
        failed, unfinished = list(self.tasks), list[str]()
        try:
            for described, is_final in self._flow_runs():
                (failed if is_final else unfinished).append(described)
        except Exception as error:  # the work is recorded, and must not look as if it were not
            runtime().warn(f"{outcome}, but Prefect did not say how the runs in it ended: {type(error).__name__}.")
        if failed:
            runtime().warn(
                f"{outcome}, although {_some(failed)} did not succeed, because the `with` ended without an exception. "
                "To have it tried again, raise one inside the `with`: call result() on the failed state or future, "
                "or after run_deployment, raise unless run.state.is_completed()."
            )
        if unfinished:
            runtime().warn(
                f"{outcome}, although {_some(unfinished)} had not ended, so a failure there will not be tried again. "
                "Wait for it inside the `with`, and raise unless run.state.is_completed(). If starting it is all the "
                "work, pass as_subflow=False to run_deployment."
            )

    def _with_enclosing(self) -> Iterator["UnraisedFailures"]:
        each: UnraisedFailures | None = self
        while each is not None:
            yield each
            each = each.enclosing

    def _flow_runs(self) -> list[tuple[str, bool]]:
        """Each subflow or deployment's run that has not completed, in words, and whether it has ended."""
        if not self.calls:
            return []
        wanted = {
            "flow_run_id": {"any_": [self._flow_run_id]},
            "state": {"type": {"any_": _NOT_COMPLETED}},
            "subflow_runs": {"exists_": True},
        }
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(
                task_run_filter=TaskRunFilter.model_validate(wanted), sort=TaskRunSort.EXPECTED_START_TIME_DESC
            )
            states = [
                (run.task_key, run.state.state_details.child_flow_run_id, run.state)
                for run in runs
                if run.state and (run.task_key, run.dynamic_key) in self.calls
            ]
            one_run_of = {task_key: run_id for task_key, run_id, _ in states if run_id}
            names = {key: client.read_flow(client.read_flow_run(each).flow_id).name for key, each in one_run_of.items()}
        return [
            (f"run {run_id} of flow {names[task_key]!r} ({state.name})", state.is_final())
            for task_key, run_id, state in states
            if run_id
        ]


@cache
def _warn_of_muted_logger() -> None:
    runtime().warn(
        "The logger prefect.task_runs is disabled or set above ERROR. So if a task fails inside once, take, cursor or "
        "memory_transaction and nothing is raised, the work counts as done with no warning. Set that logger to ERROR."
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def _note_logged_end(record: logging.LogRecord) -> bool:
    """Prefect logs a task's last state as an error unless it is completed."""
    context = FlowRunContext.get() if record.levelno >= logging.ERROR else None
    numbers: object = context and context.task_run_dynamic_keys
    if isinstance(numbers, UnraisedFailures) and (ended := _LAST_LOG_LINE.match(str(record.msg))):
        numbers.note_task(getattr(record, "task_run_name", ""), ended[1])
    return True


_task_logger.addFilter(_note_logged_end)  # it drops no record and changes none
