"""Operations of several steps, written once for sync and async.

A plan is a generator that does no I/O. It yields a step, such as a request to the backend, and is sent the answer or
thrown the error. `follow` carries it out blocking, and `follow_async` awaited.
"""

import asyncio
import inspect
import random
import time
from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from flow_memory.backends.factory import open_backend
from flow_memory.backends.interface import Backend, Command, Execute, ListNamespaces, Namespace, Request
from flow_memory.concurrency import drive, drive_async, facts_workers
from flow_memory.engine.methods import described, result_of
from flow_memory.errors import Conflict, InvalidInput
from flow_memory.settings import Settings

P = ParamSpec("P")
T = TypeVar("T")


class Pause(NamedTuple):
    seconds: float


class Resolve(NamedTuple):
    """A step that awaits what a user's function returned, if that is awaitable."""

    result: Any


class Offload(NamedTuple):
    """A step that makes a blocking call, in a worker thread if the caller is async."""

    call: Callable[[], Any]


Step = Request | Pause | Resolve | Offload
Plan = Generator[Step, Any, T]


class Bound:
    """An object that works on one store. It can be pickled, and then connects anew."""

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._settings = settings
        self._backend = backend

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_backend"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _backend=open_backend(state["_settings"]))


B = TypeVar("B", bound=Bound)


def execute(namespace: Namespace, *commands: Command) -> Plan[list[Any]]:
    replies: list[Any] = yield Execute(namespace, commands)
    return replies


def list_namespaces(memory: Bound, *start: str) -> Plan[list[Namespace]]:
    """The project's namespaces that hold a key, sorted. `start` narrows them by kind, then by name."""
    namespaces: list[Namespace] = yield ListNamespaces((memory._settings.project, *start))
    return sorted(namespaces, key=lambda namespace: (namespace.kind, namespace.names))


def retry_on_conflict(attempt: Callable[[], Plan[T]], seconds: float = 60) -> Plan[T]:
    """Repeat a read and the write that depends on it until no other writer comes between."""
    deadline = time.monotonic() + seconds
    longest_pause = 0.001
    while True:
        try:
            return (yield from attempt())
        except Conflict:
            if time.monotonic() > deadline:
                raise
        yield Pause(random.uniform(0, longest_pause))
        longest_pause = min(longest_pause * 2, 0.05)


def poll(look: Callable[[], Plan[T | None]], seconds: float) -> Plan[T | None]:
    """Repeat `look` until it finds something or the time is up. No connection is held in between."""
    deadline, pause = time.monotonic() + seconds, 0.002
    while (found := (yield from look())) is None and (left := deadline - time.monotonic()) > 0:
        yield Pause(min(pause * random.uniform(0.5, 1), left))
        pause = min(pause * 2, 0.05)
    return found


def follow(backend: Backend, plan: Plan[T]) -> T:
    """Carry out a plan, blocking."""
    return drive(plan, partial(_answer, backend))


async def follow_async(backend: Backend, plan: Plan[T]) -> T:
    return await drive_async(plan, partial(_answer_async, backend))


def _answer(backend: Backend, step: Step) -> Any:
    if type(step) is Execute:  # by far the commonest
        return backend.perform(step)
    if isinstance(step, Pause):
        return time.sleep(step.seconds)
    if isinstance(step, Resolve):
        if inspect.iscoroutine(step.result):
            step.result.close()
            raise InvalidInput("The function is async. Pass a plain function, or use AsyncMemory.")
        return step.result
    return step.call() if isinstance(step, Offload) else backend.perform(step)


async def _answer_async(backend: Backend, step: Step) -> Any:
    if isinstance(step, Pause):
        return await asyncio.sleep(step.seconds)
    if isinstance(step, Resolve):
        return await step.result if inspect.isawaitable(step.result) else step.result
    return await (facts_workers.run(step.call) if isinstance(step, Offload) else backend.perform_async(step))


def blocking(plan: Callable[Concatenate[B, P], Plan[T]]) -> Callable[Concatenate[B, P], T]:
    """Make a blocking method of a plan."""

    def method(self: B, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return follow(self._backend, plan(self, *args, **kwargs))

    return described(method, plan, result_of(plan))


def awaitable(
    plan: Callable[Concatenate[B, P], Plan[T]],
) -> Callable[Concatenate[B, P], Coroutine[Any, Any, T]]:
    """Make an async method of a plan."""

    async def method(self: B, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await follow_async(self._backend, plan(self, *args, **kwargs))

    return described(method, plan, result_of(plan))
