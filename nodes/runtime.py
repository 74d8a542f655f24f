"""Tells the store about the Prefect run that calls it."""

import os
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

import orjson
from prefect.context import FlowRunContext
from prefect.exceptions import MissingContextError
from prefect.logging import get_run_logger

from flow_memory.engine.runtime import Runtime, Watch
from flow_memory.settings import PREFIX
from flow_memory.store.retries.journal import Journal

from .context import memory
from .events import send_event
from .liveness import ends_of
from .node import caller
from .retries.skips import log_first_skip
from .retries.tasks import journal_for
from .retries.units import UnitWatch, current_attempt


class _Origin:
    def __init__(self, context: FlowRunContext) -> None:
        self._context = context

    def json(self) -> bytes:
        flow_run, flow = self._context.flow_run, self._context.flow
        assert flow_run is not None and flow is not None
        return _json(flow_run.id.int, flow.name)

    def run_id(self) -> str:
        assert self._context.flow_run is not None
        return str(self._context.flow_run.id)

    def ends_of(self, holders: Sequence[tuple[str, datetime]]) -> list[datetime | None]:
        return ends_of(self._context, holders)

    def is_running(self) -> bool:
        flow_run = self._context.flow_run
        return bool(flow_run and flow_run.state and flow_run.state.is_running())

    def journal(self) -> Journal | None:
        return journal_for(self._context)


@lru_cache(maxsize=256)
def _json(flow_run_id: int, flow_name: str) -> bytes:
    return orjson.dumps([UUID(int=flow_run_id), flow_name])[1:-1]


class PrefectRuntime(Runtime):
    def origin(self) -> _Origin | None:
        context = FlowRunContext.get()
        return _Origin(context) if context and context.flow_run and context.flow else None

    def caller(self) -> Hashable:
        return caller()

    def watch(self, what: str, identity: str) -> Watch:
        return UnitWatch(what, identity)

    def skipped(self) -> None:
        if attempt := current_attempt.get():
            attempt.skipped()

    def skipped_held(self, key: str, holder: str) -> None:
        if not ((attempt := current_attempt.get()) and attempt.held_items.add(key, holder)):
            log_first_skip(key, holder)

    emit = staticmethod(send_event)

    def inform(self, message: str) -> None:
        try:
            get_run_logger().info("%s", message)
        except MissingContextError:
            super().inform(message)

    def warn(self, message: str) -> None:
        """Log to the run's own log, where a flow's author looks."""
        try:
            get_run_logger().warning("%s", message)
        except MissingContextError:
            super().warn(message)

    def block_memory(self) -> Any:
        return memory() if os.environ.get(PREFIX + "BLOCK") and FlowRunContext.get() else None
