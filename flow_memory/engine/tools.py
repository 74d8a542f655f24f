"""Turns methods into tools for agent frameworks. Facts and collections both use it."""

import inspect
from collections.abc import Callable
from functools import wraps
from hashlib import sha256
from pprint import pformat
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from flow_memory.errors import FlowMemoryError, describe

T = TypeVar("T")


def as_tool(method: Callable[..., Any], raises: bool, bound_to: object) -> Callable[..., Any]:
    """Wrap a bound method as a plain function. A model can set its arguments, but not the object that it acts on.

    `bound_to` is plain data that tells apart any two tools that reach different data, such as a store and a user.
    """
    signature = inspect.signature(method)

    @wraps(method)
    def tool(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        options = {name for name in given if signature.parameters[name].default is not inspect.Parameter.empty}
        present = {name: value for name, value in given.items() if name not in options or not is_absent(value)}
        try:
            return method(**present)
        except FlowMemoryError as error:
            if raises:
                raise
            return {"error": describe(error)}

    tool.__qualname__ = method.__name__
    tool.__doc__ = inspect.getdoc(method)
    # PrefectDurability caches a call by the tool's definition, so two users' tools must not have the same one. The
    # result's schema is the part of a definition that a plain function can set and that the model is not sent.
    text = pformat(bound_to, width=1)  # unlike repr, it sorts sets, so a retry in another process gets the same text
    mark = Field(json_schema_extra={"$comment": sha256(text.encode()).hexdigest()[:32]})
    tool.__annotations__ = method.__annotations__ | {"return": Annotated[signature.return_annotation, mark]}
    return tool


def is_absent(argument: object) -> bool:
    """Tell whether a model meant to leave an option out, by sending null, an empty string, "null" or "None"."""
    return argument is None or (isinstance(argument, str) and argument.strip() in ("", "null", "None"))


Option = Annotated[T | None, BeforeValidator(lambda given: None if is_absent(given) else given)]
"""An optional argument that applies `is_absent` first, for frameworks that validate before they call the tool."""
