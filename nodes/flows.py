"""`memory_flow`: a Prefect flow that looks after its Run memory."""

import asyncio
import inspect
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial, update_wrapper
from types import FunctionType, SimpleNamespace
from typing import Any, ParamSpec, TypeVar, overload

from prefect import Flow, flow
from prefect.context import FlowRunContext, TaskRunContext

from flow_memory.codec import arguments
from flow_memory.concurrency import store_workers, uninterrupted
from flow_memory.errors import InvalidInput

from .retries.attempt import Attempt
from .retries.tasks import TaskRecorder
from .stand_in import standing_in_for

P = ParamSpec("P")
R = TypeVar("R")


@overload
def memory_flow(
    fn: Callable[P, R], /, *, snapshot: bool = True, keep_between_attempts: bool | None = None, **options: Any
) -> Flow[P, R]: ...
@overload
def memory_flow(
    *, snapshot: bool = True, keep_between_attempts: bool | None = None, **options: Any
) -> Callable[[Callable[P, R]], Flow[P, R]]: ...
def memory_flow(
    fn: Any = None, /, *, snapshot: bool = True, keep_between_attempts: bool | None = None, **options: Any
) -> Any:
    """Make a Prefect flow that looks after its Run scope. It takes all the options of `prefect.flow`.

    At the end of the run, it waits for every submitted task and deletes Run scope. First it copies what is there into
    an artifact, unless `snapshot` is false.

    A retry starts with Run scope empty, and the writes of finished units of work are replayed. If the flow persists
    results, Run scope is kept instead. `keep_between_attempts` overrides that choice.
    """
    if fn is None:
        return partial(memory_flow, snapshot=snapshot, keep_between_attempts=keep_between_attempts, **options)
    if isinstance(fn, Flow):
        raise InvalidInput(f"{fn.name!r} is a flow already. Use @memory_flow in place of @flow.")
    keep = None if keep_between_attempts is None else arguments.flag(keep_between_attempts, "keep_between_attempts")
    # Made from the user's function, so that its version and entrypoint are those of the user's file.
    made = flow(fn, **options)
    made.fn = _wrap(made.fn, _Lifetime(made.fn, made.name, arguments.flag(snapshot, "snapshot"), keep))
    return made


class _Lifetime:
    _name = "test"  # a flow that release 0.2 pickled has none

    def __init__(self, fn: Callable[..., Any], name: str, snapshot: bool, keep: bool | None) -> None:
        self._fn = fn
        self._name = name
        self._snapshot = snapshot
        self._keep = keep

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Add the globals that the flow's annotations name. `.serve` pickles only those that its code uses."""
        namespace = _globals_of(self._fn)
        annotations = getattr(self._fn, "__annotations__", {}).values()
        postponed = " ".join(each for each in annotations if isinstance(each, str))
        return vars(self), {name: namespace[name] for name in re.findall(r"\w+", postponed) if name in namespace}

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0])
        for name, value in state[1].items():
            _globals_of(self._fn).setdefault(name, value)

    def _attempt(self) -> Attempt | None:
        """None when `the_flow.fn()` is called as a plain function, and not by Prefect's engine."""
        context = FlowRunContext.get()
        if not context or not context.flow or not context.flow_run or context.detached:
            return None
        task = TaskRunContext.get()
        if isinstance(context.task_runner, TaskRecorder) or (task and task.task_run.flow_run_id == context.flow_run.id):
            return None
        is_the_flow = inspect.unwrap(context.flow.fn) is inspect.unwrap(self._fn)
        return Attempt(context, self._snapshot, self._keep) if is_the_flow else None

    @contextmanager
    def blocking(self) -> Iterator[Any]:
        attempt = self._attempt()
        if attempt is None:
            with standing_in_for(self._name):
                yield SimpleNamespace()
            return
        attempt.begin()
        try:
            with attempt.running():
                try:
                    yield attempt
                except (Exception, GeneratorExit):
                    attempt.wait_for_tasks(failed=True)
                    raise
                attempt.wait_for_tasks(failed=False)
        except BaseException as error:
            attempt.end(error)
            raise
        attempt.end(None)

    @asynccontextmanager
    async def awaited(self) -> AsyncIterator[Any]:
        attempt = self._attempt()
        if attempt is None:
            with standing_in_for(self._name):
                yield SimpleNamespace()
            return
        try:
            await store_workers.run(attempt.begin)
            with attempt.running():
                try:
                    yield attempt
                except asyncio.CancelledError:
                    await uninterrupted(attempt.cancel_holders(asyncio.current_task()))
                    raise
                except (Exception, GeneratorExit):
                    await attempt.cancel_holders(asyncio.current_task())
                    await asyncio.to_thread(attempt.wait_for_tasks, failed=True)
                    raise
                await asyncio.to_thread(attempt.wait_for_tasks, failed=False)
        except BaseException as error:
            # Not awaited: in a cancelled scope, every await is cancelled too.
            attempt.end(error)
            raise
        await uninterrupted(store_workers.run(attempt.end, None))


def _globals_of(fn: Callable[..., Any]) -> dict[str, Any]:
    return getattr(inspect.unwrap(fn), "__globals__", {})


def _wrap(fn: Any, lifetime: _Lifetime) -> Any:
    """Wrap `fn` in a function of its own sort. The wrappers get `fn`'s globals, so they must use no global name."""

    def plain(*args: Any, **kwargs: Any) -> Any:
        with lifetime.blocking() as attempt:
            attempt.result = fn(*args, **kwargs)
            return attempt.result

    def generator(*args: Any, **kwargs: Any) -> Any:
        with lifetime.blocking() as attempt:
            attempt.result = yield from fn(*args, **kwargs)
            return attempt.result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        async with lifetime.awaited() as attempt:
            attempt.result = await fn(*args, **kwargs)
            return attempt.result

    async def async_generator(*args: Any, **kwargs: Any) -> Any:
        async with lifetime.awaited():
            async for item in fn(*args, **kwargs):
                yield item

    sorts: list[tuple[Callable[[Any], bool], Any]] = [
        (inspect.isgeneratorfunction, generator),
        (inspect.iscoroutinefunction, coroutine),
        (inspect.isasyncgenfunction, async_generator),
    ]
    template = next((each for is_sort, each in sorts if is_sort(fn)), plain)
    # Prefect resolves postponed annotations in the function's globals, which update_wrapper cannot copy.
    return update_wrapper(FunctionType(template.__code__, _globals_of(fn), closure=template.__closure__), fn)
