"""What the features need to know of the flow that calls them. `flow_memory.nodes` gives the answers for Prefect."""

import logging
import sys
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from importlib import import_module
from typing import Any, Protocol

Commit = Callable[[], bool | None]
"""Asks whether a transaction has committed. Gives None while it is open. Those of one transaction are equal."""


class Origin(Protocol):
    """The flow run that a call comes from."""

    def json(self) -> bytes:
        """The run's id and its flow's name, as the last two fields of a stamp."""

    def run_id(self) -> str: ...

    def is_running(self) -> bool: ...

    def ends_of(self, holders: Sequence[tuple[str, datetime]]) -> list[datetime | None]:
        """For each flow run's id, with the time at which it took a hold: None if that attempt may still be going.

        If it has ended, the time from which a renewal shows that the holder is alive all the same. It may block.
        """

    def journal(self) -> Any:
        """The store's `Journal` of its Run memory, or None if it keeps none."""


class Watch:
    """Follows the tasks and the transaction that a unit of work depends on."""

    def close(self, succeeded: bool, settle: Callable[[bool], None] | None) -> bool | None:
        """Call it when the body ends. Gives whether the unit succeeded, or None if `settle` will be called later.

        Without `settle`, a task that is still running counts as failed, and a Prefect transaction does not count.
        """
        return succeeded

    def recorded(self) -> None:
        """Call it when the unit's success is stored."""


class Runtime:
    """The answers outside any flow."""

    def origin(self) -> Origin | None:
        return None

    def caller(self) -> Hashable:
        """Equal for two calls that the same flow run or task run makes, directly or through a node."""
        return None

    def watch(self, what: str, identity: str) -> Watch:
        """Start following a unit of work. `what` names it in the log, and `identity` is unique within the run."""
        return Watch()

    def skipped(self) -> None:
        """Note that a unit of work was skipped, since its item is done or held."""

    def skipped_held(self, key: str, holder: str) -> None:
        """Note that an item of `key` was skipped because `holder`, which describes another run, is at work on it."""

    def emit(self, event: str, labels: dict[str, str], payload: dict[str, Any], commit: Commit | None) -> None:
        """Send a Prefect event about the resource that has these labels. A failure is only warned of.

        With `commit`, the event is sent when that transaction has committed, and never if it rolls back.
        """
        import_module("prefect.context")  # takes a second, which only a program that sends events should pay
        runtime().emit(event, labels, payload, commit)

    def inform(self, message: str) -> None:
        logging.getLogger("flow_memory").info("%s", message)

    def warn(self, message: str) -> None:
        logging.getLogger("flow_memory").warning("%s", message)

    def block_memory(self) -> Any:
        """The `Memory` that the nodes use, if this is a flow and a Prefect block chooses it."""
        return None


_outside = _current = Runtime()


def runtime() -> Runtime:
    """Prefect's runtime as soon as Prefect is imported, also for a flow that uses `Memory` and no nodes."""
    global _current
    if _current is _outside and "prefect.context" in sys.modules:
        _current = import_module("flow_memory.nodes.runtime").PrefectRuntime()
    return _current
