"""Runs the operator's long operations, such as an import, in threads, so that a page can show their progress.

They are kept in this process's memory. Each has an address that can be reloaded, or returned to with Back.
"""

import secrets
import threading
import time
from abc import ABC, abstractmethod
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


class Operation(ABC, Generic[T]):
    """`steps` name the parts of the work, each of which counts up to a total of its own."""

    def __init__(self, title: str, *steps: str) -> None:
        self.id, self.title = secrets.token_hex(16), title
        self.outcome: Future[T] = Future()
        self.steps, self.done, self.total = steps, 0, 0
        self.last_active = time.monotonic()
        self.cleanup = ExitStack()
        """Closed when the operation is forgotten."""

    @abstractmethod
    def work(self, page: OperatorPage) -> T: ...

    def start(self, page: OperatorPage) -> Self:
        def run() -> None:
            try:
                self.outcome.set_result(self.work(page))
            except BaseException as error:  # the request that asks for the outcome raises it
                self.outcome.set_exception(error)

        operations_of(page).add(self)
        # A daemon, so that Ctrl+C stops the server. The database rolls back a write that was not committed.
        threading.Thread(target=run, name="flow-memory-operation", daemon=True).start()
        return self

    def progress(self, done: int, total: int) -> None:
        if self.total and (total != self.total or done < self.done):
            self.steps = self.steps[1:] or self.steps
        self.done, self.total, self.last_active = done, total, time.monotonic()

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
            ended = [each for each in self._kept.values() if each.outcome.done()]
        for place, operation in enumerate(sorted(ended, key=lambda each: -each.last_active)):
            if place >= MOST_KEPT or time.monotonic() - operation.last_active > KEPT_SECONDS:
                self.forget(operation)


def operations_of(page: OperatorPage) -> Operations:
    operations: Operations = page.request.app.state.operations
    return operations
