"""Gives a method that is made from another function the name, signature and documentation that its callers see."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

F = TypeVar("F", bound=Callable[..., Any])


def result_of(source: Callable[..., Any]) -> Any:
    """The T of a function that returns a `Plan[T]` or an `Action[T]`."""
    result = get_args(source.__annotations__["return"])[-1]
    return None if result is type(None) else result


def described(method: F, source: Callable[..., Any], returns: Any) -> F:
    """For a class's body. `method` takes the arguments of `source`, with `self` for the first."""
    _, *parameters = inspect.signature(source).parameters.values()
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(method)["__signature__"] = inspect.Signature([first, *parameters], return_annotation=returns)
    method.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
    method.__doc__ = source.__doc__
    return cast(F, _Unnamed(method))


class _Unnamed:
    """Puts the method in its own place, once Python has told it the class and the name."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __set_name__(self, owner: type, name: str) -> None:
        method = self._method
        method.__module__, method.__name__, method.__qualname__ = owner.__module__, name, f"{owner.__qualname__}.{name}"
        setattr(owner, name, method)
