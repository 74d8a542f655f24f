"""What the tools for agents have in common."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from flow_memory.errors import FlowMemoryError, describe

T = TypeVar("T")


def as_tool(method: Callable[..., Any], raises: bool) -> Callable[..., Any]:
    """A plain function. What the method's object holds is the host's choice, out of reach of any argument."""

    signature = inspect.signature(method)

    @wraps(method)
    def tool(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        options = {name for name in given if signature.parameters[name].default is not inspect.Parameter.empty}
        try:
            return method(
                **{name: value for name, value in given.items() if name not in options or not is_absent(value)}
            )
        except FlowMemoryError as error:
            if raises:
                raise
            return {"error": describe(error)}

    tool.__qualname__ = method.__name__
    tool.__doc__ = inspect.getdoc(method)
    return tool


def is_absent(argument: object) -> bool:
    """Models have several ways to leave an option out."""
    return argument is None or (isinstance(argument, str) and argument.strip() in ("", "null", "None"))


Option = Annotated[T | None, BeforeValidator(lambda given: None if is_absent(given) else given)]
"""For a framework that checks an argument's type before it calls the tool."""
