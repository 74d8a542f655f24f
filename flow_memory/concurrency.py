"""Drives generators of steps, blocking or async, and runs blocking work for async callers.

One rule holds for every async call: when its cancellation reaches the caller, its write has either happened or
never will.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")


def drive(steps: Generator[S, Any, T], answer: Callable[[S], Any]) -> T:
    """Send the generator the answer to each step that it yields, or throw it the error."""
    try:
        step = next(steps)
        while True:
            try:
                reply = answer(step)
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finally:
        steps.close()  # a signal's exception can come between two steps


async def drive_async(steps: Generator[S, Any, T], answer: Callable[[S], Awaitable[Any]], first: S | None = None) -> T:
    """`drive`, awaited. The steps that the generator yields to clean up after a cancellation are not cancelled."""
    try:
        step = next(steps) if first is None else first
        while True:
            try:
                reply = await answer(step)
            except asyncio.CancelledError as error:
                with suppress(asyncio.CancelledError):
                    await uninterrupted(drive_async(steps, answer, steps.throw(error)))
                raise
            except Exception as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as finished:
        result: T = finished.value
        return result
    finally:
        steps.close()


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` to its end. A cancellation that came meanwhile is raised then."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from None if task.cancelled() else task.exception()
    return task.result()


class Gate:
    """Stops a worker thread from writing after its async caller was cancelled. Each write is made in `passing()`."""

    def __init__(self) -> None:
        self.is_closed = False
        self._writing = False

    @contextmanager
    def passing(self) -> Iterator[None]:
        # Each side sets its own flag before it reads the other's, so they cannot both miss each other.
        self._writing = True
        try:
            if self.is_closed:
                raise asyncio.CancelledError
            yield
        finally:
            self._writing = False

    async def close(self) -> None:
        """Returns when no write is under way, and none can begin."""
        self.is_closed = True
        while self._writing:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.001)


current_gate: ContextVar[Gate | None] = ContextVar("flow_memory_gate", default=None)


class Workers:
    """Threads for one kind of work, so that it neither fills the event loop's executor nor waits for another kind."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._start()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._pool = ThreadPoolExecutor(self._most, f"flow-memory-{self._name}")

    def __reduce__(self) -> str:
        """Pickle it as its global name, so that an async node or tool can be sent to another process."""
        return f"{self._name}_workers"

    async def run(self, call: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        gate, context = Gate(), copy_context()
        context.run(current_gate.set, gate)
        try:
            return await asyncio.wrap_future(self._pool.submit(lambda: context.run(call, *args, **kwargs)))
        finally:
            await gate.close()


store_workers = Workers("store", 32)
# These pools are large because their threads wait for models: a burst of searches must leave some for other calls.
facts_workers = Workers("facts", 256)
collections_workers = Workers("collections", 256)
