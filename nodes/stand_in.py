"""Under the `flow_memory` fixture, names the scopes of code that no flow is running, such as `my_task.fn()`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple
from uuid import uuid4

from flow_memory.settings import UNDER_FIXTURE


class StandIn(NamedTuple):
    """The name of each scope that a running flow would name."""

    run: str
    flow: str
    deployment: str


_of_flow: ContextVar[StandIn | None] = ContextVar("flow_memory_stand_in", default=None)


def stand_in() -> StandIn | None:
    """None outside the fixture."""
    return (_of_flow.get() or StandIn("test", "test", "test")) if UNDER_FIXTURE in os.environ else None


@contextmanager
def standing_in_for(flow_name: str) -> Iterator[None]:
    """Name the scopes as a run of this flow would. Inside another's stand-in, it counts as a subflow."""
    outer = _of_flow.get()
    _of_flow.set(outer._replace(flow=flow_name) if outer else StandIn(str(uuid4()), flow_name, flow_name))
    try:
        yield
    finally:
        _of_flow.set(outer)  # not `reset`: a generator can end in another context
