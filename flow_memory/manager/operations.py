"""Runs the operator's long operations, such as an import, in threads, so that a page can show their progress.

They are kept in this process's memory. Each has an address that can be reloaded, or returned to with Back.
"""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import Any, Generic, Self, TypeVar

from fastapi import Response

from flow_memory.manager.page import OperatorPage

T = TypeVar("T")
Kind = TypeVar("Kind", bound="Operation[Any]")

PATIENCE_SECONDS = 1.0
KEPT_SECONDS = 3600
MOST_KEPT = 20


class Operation(Generic[T]):
    """A subclass holds what its pages need to know, and `start` gives it its work."""

    def __init__(self, title: str) -> None:
        self.id, self.title = secrets.token_hex(16), title
        self.outcome: Future[T] = Future()
        self.step, self.done, self.total = "", 0, 0
        self.ended = float("inf")
        self.cleanup = ExitStack()
        """Closed when the operation is forgotten."""

    def start(self, page: OperatorPage, work: Callable[[], T]) -> Self:
        def run() -> None:
            try:
                self.outcome.set_result(work())
            except BaseException as error:  # the request that asks for the outcome raises it
                self.outcome.set_exception(error)
            self.ended = time.monotonic()

        operations_of(page).add(self)
        # A daemon, so that Ctrl+C stops the server. The database rolls back a write that was not committed.
        threading.Thread(target=run, name="flow-memory-operation", daemon=True).start()
        return self

    def progress(self, done: int, total: int) -> None:
        self.done, self.total = done, total

    def is_running(self, page: OperatorPage) -> bool:
        """Wait a moment for a browser. A script follows no progress page, so for one, wait to the end."""
        is_browser = "text/html" in page.request.headers.get("accept", "")
        return not wait([self.outcome], PATIENCE_SECONDS if is_browser else None).done

    def progress_page(self, page: OperatorPage) -> Response:
        """A page that reloads itself, and so needs no script."""
        response = page.render("progress.html", 202, section="collections", operation=self)
        response.headers["Refresh"] = "1"
        return response


class Operations:
    def __init__(self) -> None:
        self._kept: dict[str, Operation[Any]] = {}
        self._lock = threading.Lock()

    def add(self, operation: Operation[Any]) -> None:
        with self._lock:
            self._kept[operation.id] = operation
        self._forget_old()

    def get(self, kind: type[Kind], operation_id: str) -> Kind | None:
        self._forget_old()
        found = self._kept.get(operation_id)
        return found if isinstance(found, kind) else None

    def forget(self, operation: Operation[Any]) -> None:
        with self._lock:
            self._kept.pop(operation.id, None)
        operation.cleanup.close()

    def _forget_old(self) -> None:
        with self._lock:
            ended = sorted((each for each in self._kept.values() if each.outcome.done()), key=lambda each: -each.ended)
        for place, operation in enumerate(ended):
            if place >= MOST_KEPT or time.monotonic() - operation.ended > KEPT_SECONDS:
                self.forget(operation)


def operations_of(page: OperatorPage) -> Operations:
    operations: Operations = page.request.app.state.operations
    return operations
