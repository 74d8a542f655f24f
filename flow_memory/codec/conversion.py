"""Converts a stored value to the form or type that `return_as` asks for."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from flow_memory.codec import arguments
from flow_memory.codec.json_text import parse_json
from flow_memory.codec.values import decode, decode_entry, json_text
from flow_memory.errors import InvalidInput


def converter(return_as: Any, key: str, subject: str = "The value at key") -> Callable[[bytes], Any]:
    """Return a function that converts stored JSON as `return_as` asks. `key` and `subject` are for error messages."""
    if return_as is None:
        return decode
    if not isinstance(return_as, str):
        return _validator(return_as, key, subject)
    if arguments.choice(return_as, "return_as", ("text", "json")) == "text":
        return lambda json: decode(json) if json.startswith(b'"') else json.decode()
    return lambda json: parse_json(decode(json), f"The text at key {key!r}") if json.startswith(b'"') else decode(json)


def entry_reader(return_as: Any, key: str) -> Callable[[Sequence[Any]], Any]:
    """Return a function that converts the reply to the `read` command as `return_as` asks."""
    if return_as is None:
        return decode_entry
    convert = converter(return_as, key)
    return lambda reply: convert(json_text(reply))


@lru_cache(maxsize=256)
def _cached_adapter(wanted: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(wanted)


def _validator(wanted: Any, key: str, subject: str) -> Callable[[bytes], Any]:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError  # slow to import

    try:
        # Only classes are cached: `int | str` and `str | int` are equal, yet validate differently.
        adapter = _cached_adapter(wanted) if isinstance(wanted, type) else TypeAdapter(wanted)
    except (PydanticUserError, TypeError, AttributeError):
        raise InvalidInput(
            f"return_as for key {key!r} must be 'text', 'json' or a type that pydantic validates."
        ) from None

    def validate(json: bytes) -> Any:
        try:
            return adapter.validate_json(json, by_alias=True, by_name=True)
        except ValidationError as error:
            # Pydantic's messages can quote the value, so only their codes are passed on.
            problems = [f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['type']}" for each in error.errors()]
        raise InvalidInput(
            f"{subject} {key!r} is not a valid {getattr(wanted, '__name__', wanted)} "
            f"({'; '.join(problems[:5])}). Read it without return_as to see it as stored."
        )

    return validate
