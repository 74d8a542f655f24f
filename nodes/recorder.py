"""Knows which submitted tasks have not ended yet."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from prefect.futures import PrefectFuture, PrefectFutureList
from prefect.task_runners import TaskRunner


class Recorder(TaskRunner[PrefectFuture[Any]]):
    """Stands in for the flow's task runner, which Prefect closes only after the function has returned."""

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
        future: PrefectFuture[Any] = self._runner.submit(*args, **kwargs)
        self._record(future)
        return future

    def map(self, *args: Any, **kwargs: Any) -> PrefectFutureList[Any]:
        futures = self._runner.map(*args, **kwargs)
        for future in futures:
            self._record(future)
        return futures

    def wait(self) -> None:
        """Until every task has ended, in whatever state, and so have those that they submit."""
        while True:
            with self._lock:
                future = next(iter(self._pending.values()), None)
            if future is None:
                return
            with suppress(Exception):
                future.wait()
            self._forget(future)

    def after_stragglers(self, action: Callable[[], None]) -> None:
        """Call `action` when the last unfinished task ends, if there is one."""
        with self._lock:
            self._afterwards = action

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
