"""The kind of Prefect task that every node is."""

import inspect
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping
from contextvars import ContextVar
from enum import Enum
from functools import partial
from gc import get_referents, is_tracked
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, unmapped
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import MappingMissingIterable, ParameterBindError
from prefect.futures import PrefectFuture
from prefect.utilities.annotations import opaque
from pydantic import BaseModel

from flow_memory.aliases import Name
from flow_memory.codec.values import room_after
from flow_memory.concurrency import Workers, store_workers
from flow_memory.engine.methods import in_thread
from flow_memory.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")

# The only keyword-only arguments that `.map` maps over: a list can never be a single id.
_IDS = {"group_id", "flow_name", "user_id", "agent_id", "idempotency_key"}
_STORED = {"value", "item", "item_value", "message", "attributes", "records", "changes", "where"}
_NAMING = ("signal", "collection", "key", "thread_id")
# Items and characters. Prefect may search a smaller argument for futures: that is quick, and links tasks in its graph.
_WORTH_SKIPPING = 100
_MOST_ITEMS, _MOST_LEVELS = 10_000_000, 200
_CONTAINERS = {list, dict, tuple}
_node_caller: ContextVar[Hashable] = ContextVar("flow_memory_node_caller", default=None)


class Node(Task[P, R]):
    """Never cached or persisted, since a repeated call is a new write and a result is a stored value."""

    if not TYPE_CHECKING:  # type checkers keep Prefect's overloads

        def __call__(self, *args, **kwargs):
            return _without_values(self, super().__call__, args, _unwalked_keywords(kwargs))

        def submit(self, *args, **kwargs):
            return _without_values(self, super().submit, args, _unwalked_keywords(kwargs))

        def map(self, *args, **kwargs):
            return _without_values(self, super().map, args, _for_map(self, args, kwargs))

        def with_options(self, **options):
            task = super().with_options(**options)
            if task.persist_result or task.cache_key_fn or options.get("cache_policy", NO_CACHE) != NO_CACHE:
                raise InvalidInput(f"{self.name} cannot be cached or persisted. To write once, pass idempotency_key=.")
            task.__class__ = type(self)
            return task


def node(fn: Callable[P, R]) -> Task[P, R]:
    """Make a function a node."""
    run_name = partial(_run_name, fn.__name__)
    for each in (fn, run_name):  # Prefect asks for these several times a call
        vars(each)["__signature__"] = inspect.signature(each)
    return Node(fn, cache_policy=NO_CACHE, persist_result=False, task_run_name=run_name)


def async_node(blocking: Task[P, R], workers: Workers = store_workers) -> Task[P, Coroutine[Any, Any, R]]:
    """The node for async flows. It works in a thread, since finding its scope can mean blocking API calls."""
    return node(in_thread(workers, blocking.fn))


def caller() -> Hashable:
    """The flow run and the task run whose own code is calling, directly or through a node."""
    flow, task = FlowRunContext.get(), TaskRunContext.get()
    if task and isinstance(task.task, Node):
        return _node_caller.get()
    return flow and flow.flow_run and flow.flow_run.id, task and task.task_run.id


def across_retries(idempotency_key: Name | None) -> Name | None:
    """The idempotency key to use. A node with retries defaults to its task run's id, so that it writes only once."""
    if idempotency_key is None and (context := TaskRunContext.get()) and isinstance(context.task, Node):
        return context.task_run.id if context.task.retries else None
    return idempotency_key


def _run_name(action: str, parameters: dict[str, Any]) -> str:
    names = [parameters.get(name) for name in _NAMING]
    text = " ".join([action, *(str(name)[:120] for name in names if isinstance(name, str | int | UUID))])
    return text if text.isprintable() else "".join(character if character.isprintable() else "?" for character in text)


if TYPE_CHECKING:  # mypy cannot follow a subclass of it
    _Opaque = opaque
else:

    class _Opaque(opaque):
        """Prefect's `opaque`, mended for other processes: it comes out of a pickle with its value in a tuple."""

        def __getnewargs__(self):
            return (self.unwrap(),)


def _unwalked(argument: Any) -> Any:
    """Hide a large argument that holds no futures from Prefect's slow search for them."""
    if type(argument) not in _CONTAINERS or room_after(argument, _WORTH_SKIPPING, _MOST_LEVELS) >= 0:
        return argument
    level, items = [argument], 0
    for _ in range(_MOST_LEVELS):
        if others := set(map(type, level)) - _CONTAINERS:
            if not all(issubclass(kind, UUID | Enum) for kind in others):
                break
            level = [part for part in level if type(part) in _CONTAINERS]
        if (items := items + sum(map(len, level))) > _MOST_ITEMS:
            break
        # The garbage collector tracks every future, and whatever holds one, but no text, number or date.
        if not (level := list(filter(is_tracked, get_referents(*level)))):
            return _Opaque(argument)
    return argument


def _unwalked_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value if name == "wait_for" else _unwalked(value) for name, value in keywords.items()}


def _without_values(task: Task[..., Any], call: Callable[..., R], args: Any, keywords: dict[str, Any]) -> R:
    """Make the call. Reword Prefect's errors for wrong arguments, which would put the values in the run's log."""
    problem: Exception
    token = _node_caller.set(caller())
    try:
        return call(*map(_unwalked, args), **keywords)
    except ParameterBindError as error:
        cause = error.__cause__ or error.__context__
        problem = ParameterBindError(f"{task.name}() cannot be called so: {cause}.")
    except MappingMissingIterable:
        problem = MappingMissingIterable(
            f"{task.name}.map has nothing to map over. Pass a list for an argument that is not an option, "
            "or use .submit for one call."
        )
    finally:
        _node_caller.reset(token)
    raise problem


def _for_map(task: Task[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(task.fn).parameters
    for name, value in (*zip(parameters, args, strict=False), *keywords.items()):
        if name in _STORED and (isinstance(value, Mapping | BaseModel) or type(value).__name__ == "DataFrame"):
            raise InvalidInput(
                f"{task.name}.map would take this {type(value).__name__} apart, and use its keys as the {name}. "
                f"Pass unmapped({name}) to give it whole to every call, or a list with one for each."
            )
    prepared = dict(keywords)
    for name, value in keywords.items():
        is_option = name in parameters and parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
        if name == "idempotency_key" and value is not None:
            prepared[name] = _distinct_tokens(value)
        elif is_option and name not in _IDS and not isinstance(value, unmapped):
            prepared[name] = unmapped(value)
    return prepared


def _distinct_tokens(given: Any) -> list[Any]:
    """The idempotency keys of a `.map`, checked to be all different. Futures are resolved for the check."""
    if isinstance(given, PrefectFuture):
        given = given.result()
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | unmapped):
        tokens = [each.result() if isinstance(each, PrefectFuture) else each for each in given]
        names = [str(token) for token in tokens if token is not None]
        if len(set(names)) == len(names):
            return tokens
    raise InvalidInput(
        "One idempotency_key for several calls of a .map would drop all writes but one. "
        "Pass a list with a different key for each call."
    )
