"""Turns Python objects into plain JSON data, or raises an error that names the part that JSON cannot hold."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import TYPE_CHECKING, Any
from uuid import UUID

from flow_memory.codec.arguments import native, utf8
from flow_memory.errors import InvalidInput, LimitExceeded

if TYPE_CHECKING:  # pydantic is slow to import, and plain data does not need it
    from pydantic import BaseModel

_INTEGERS = range(-(2**63), 2**64)


class _NotJson(Exception):
    """Raised for a part that JSON cannot hold. `steps` collects its path, innermost first, as the error rises."""

    def __init__(self, problem: str, kind: type[InvalidInput] = InvalidInput) -> None:
        self.problem, self.kind = problem, kind
        self.steps: list[str] = []


def to_jsonable(value: object, depth: int, what: str) -> Any:
    """Convert `value` to dicts, lists, text, numbers, booleans and None, nested at most `depth` deep."""
    try:
        return _convert(value, depth)
    except _NotJson as error:
        steps = error.steps[::-1]
        where = f", at {''.join(steps[:12])}{'…' if steps[12:] else ''}," if steps else ""
        raise error.kind(f"{what}{where} {error.problem}") from None


def _convert(value: object, depth: int) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Enum):
        return _convert(value.value, depth)
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, int):
        if int(value) not in _INTEGERS:
            raise _NotJson("is an integer past 64 bits. Store it as text.")
        return int(value)
    if isinstance(value, float | Decimal):
        if not (math.isfinite(value) if isinstance(value, float) else value.is_finite()):
            raise _NotJson("is NaN or infinite, which JSON cannot hold. Store None or text instead.")
        return float(value) if isinstance(value, float) else str(value)
    if isinstance(value, Mapping | list | tuple):
        return _collection(value, depth)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _collection({each.name: getattr(value, each.name) for each in dataclasses.fields(value)}, depth)
    _refuse_pandas_null(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | PurePath):
        return _text(str(value))
    if (plain := native(value)) is not value:
        return _convert(plain, depth)
    from pydantic import BaseModel
    from pydantic_core import to_jsonable_python

    if isinstance(value, BaseModel):
        return _model(value, depth)
    if isinstance(value, timedelta):
        return to_jsonable_python(value)
    if isinstance(value, bytes | bytearray | memoryview):
        raise _NotJson("is bytes, which JSON cannot hold. Decode them, or store them as base64 text.")
    kind = type(value).__name__
    raise _NotJson(f"is a {kind}, which JSON cannot hold. Convert it to text, a number, a list or a dict.")


def _refuse_pandas_null(value: object) -> None:
    """pandas' NaT is an instance of datetime, and would be stored as the text "NaT", which sorts above every date."""
    if type(value).__name__ in ("NaTType", "NAType"):
        raise _NotJson(f"is pandas' {value}, which JSON cannot hold. Store None or text instead.")


def _text(value: str) -> str:
    if not value.isascii():
        try:
            utf8(value, "is text that")
        except InvalidInput as error:
            raise _NotJson(str(error)) from None
    return str.__str__(value)


def _collection(value: Mapping[Any, Any] | list[Any] | tuple[Any, ...], depth: int) -> Any:
    if depth == 0:
        problem = "is nested too deeply, or contains itself. Flatten it, or raise FLOW_MEMORY_MAX_DEPTH."
        raise _NotJson(problem, LimitExceeded)
    is_mapping = isinstance(value, Mapping)
    converted = {}
    for step, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if is_mapping:
            if not isinstance(step, str):
                kind = type(step).__name__
                raise _NotJson(f"has a key of type {kind}, and JSON's keys are text. Convert it with str().")
            step = _text(step)
        try:
            converted[step] = _convert(item, depth - 1)
        except _NotJson as error:
            error.steps.append(f"[{step!r:.60}]")
            raise
    return converted if is_mapping else list(converted.values())


def _model(model: "BaseModel", depth: int) -> Any:
    try:
        fields = model.model_dump(round_trip=True, warnings=False)
        _refuse_losses(fields, fields)  # find NaT first, since pydantic's error would not name it
        dumped = model.model_dump(mode="json", round_trip=True, warnings=False)
    except ValueError:
        problem = f"is a {type(model).__name__} that pydantic cannot write as JSON. Give its fields a JSON form."
        raise _NotJson(problem) from None
    _refuse_losses(fields, dumped)
    return _convert(dumped, depth)


def _refuse_losses(original: object, dumped: object) -> None:
    """Refuse a NaN or a secret, which pydantic silently writes as null or as stars."""
    from pydantic import Secret, SecretBytes, SecretStr

    _refuse_pandas_null(original)
    if isinstance(original, float) and dumped is None:
        _convert(original, 0)
    elif isinstance(original, SecretStr | SecretBytes | Secret) and dumped == "**********":
        raise _NotJson("is a secret, which would be stored as stars. Store get_secret_value(), or leave it out.")
    elif isinstance(original, dict | list | tuple) and isinstance(dumped, dict | list):
        steps = original.items() if isinstance(original, dict) else enumerate(original)
        for (step, item), written in zip(steps, dumped.values() if isinstance(dumped, dict) else dumped, strict=False):
            try:
                _refuse_losses(item, written)
            except _NotJson as error:
                error.steps.append(f"[{step!r:.60}]")
                raise
