"""What the tools for agents have in common."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from flow_memory.errors import FlowMemoryError, describe


def as_tool(method: Callable[..., Any], raises: bool) -> Callable[..., Any]:
    """A plain function. What the method's object holds is the host's choice, out of reach of any argument."""

    @wraps(method)
    def tool(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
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
