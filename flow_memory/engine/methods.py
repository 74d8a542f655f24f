"""Makes methods from other functions, with the name, signature and docstring that `help()` should show."""

import inspect
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, get_args

from flow_memory.concurrency import Workers

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def result_of(source: Callable[..., Any]) -> Any:
    """The T of a function that returns a `Plan[T]` or an `Action[T]`."""
    result = get_args(source.__annotations__["return"])[-1]
    return None if result is type(None) else result


def described(method: F, source: Callable[..., Any], returns: Any) -> F:
    """Give `method` the docstring and the arguments of `source`, with `self` first. Assign it in a class's body."""
    _, *parameters = inspect.signature(source).parameters.values()
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(method)["__signature__"] = inspect.Signature([first, *parameters], return_annotation=returns)
    method.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
    method.__doc__ = source.__doc__
    return cast(F, _Unnamed(method))


def in_thread(workers: Workers, call: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make an async function that runs a blocking one in a worker thread."""

    @wraps(call)
    async def awaited(*args: P.args, **kwargs: P.kwargs) -> T:
        return await workers.run(call, *args, **kwargs)

    awaited.__annotations__ = inspect.get_annotations(call)  # from Python 3.14, `wraps` loses those that were assigned
    return awaited


class Threaded:
    """`in_thread` for methods: those of an async class call the blocking object that it keeps in `attribute`."""

    def __init__(self, workers: Workers, attribute: str) -> None:
        self._workers, self._attribute = workers, attribute

    def __call__(self, call: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
        threaded = in_thread(self._workers, call)

        async def method(owner: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await threaded(getattr(owner, self._attribute), *args, **kwargs)

        return described(method, call, call.__annotations__["return"])


class _Unnamed:
    """A placeholder that names the method and is replaced by it, when Python creates the class."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __set_name__(self, owner: type, name: str) -> None:
        method = self._method
        method.__module__, method.__name__, method.__qualname__ = owner.__module__, name, f"{owner.__qualname__}.{name}"
        setattr(owner, name, method)
