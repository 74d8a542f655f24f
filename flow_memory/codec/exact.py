"""Encodes values that JSON lacks as tagged JSON, so that a message comes back unchanged.

docs/reference/stored-format.md describes the tags.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import orjson

TAG = "$flow-memory"

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "bytes": b64decode,
    "int": lambda digits: int(digits, 16),
    "float": float,
    "str": lambda data: b64decode(data).decode(errors="surrogatepass"),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}
_FROM_ITEMS: dict[str, Callable[[list[Any]], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "timedelta": lambda parts: timedelta(*parts),
}


def tagged(value: Any, depth: int, other: Callable[[Any], Any], *, keeps_types: bool) -> Any:
    """Tag the values that JSON cannot hold and, with `keeps_types`, those that it would turn into text or a list.

    Values of unknown types are passed to `other`. Values deeper than `depth` are left for the encoder to refuse.
    """

    def each(value: Any, depth: int) -> Any:
        kind = type(value)
        if value is None or kind is bool or depth < 0:
            return value
        if kind is str:
            return value if _is_unicode(value) else _tag("str", _base64(value.encode(errors="surrogatepass")))
        if kind is int:
            return value if -(2**63) <= value < 2**64 else _tag("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _tag("float", repr(value))
        if isinstance(value, bytes | bytearray):
            return _tag("bytes", _base64(value))
        if isinstance(value, dict):
            if TAG in value or not all(isinstance(key, str) and _is_unicode(key) for key in value):
                return _tag("dict", [[each(part, depth - 3) for part in pair] for pair in value.items()])
            return {key: each(item, depth - 1) for key, item in value.items()}
        if keeps_types and kind in (tuple, set, frozenset):
            return _tag(kind.__name__, [each(item, depth - 2) for item in value])
        if isinstance(value, list | tuple):
            return [each(item, depth - 1) for item in value]
        if keeps_types and kind is timedelta:
            return _tag("timedelta", [value.days, value.seconds, value.microseconds])
        if keeps_types and kind in (datetime, date, time, Decimal, UUID):
            return _tag(kind.__name__, str(value))
        return other(value)

    return each(value, depth)


def restored(data: Any) -> Any:
    """Turn tagged values back into what they were."""
    with suppress(TypeError):  # most data has no tag, and searching its JSON is ten times faster than walking it
        if TAG.encode() not in orjson.dumps(data):
            return data
    return _restored(data)


def _restored(data: Any) -> Any:
    if type(data) is list:
        return [_restored(item) if type(item) in (list, dict) else item for item in data]
    if type(data) is not dict:
        return data
    if type(kind := data.get(TAG)) is str and kind in _FROM_TEXT:
        return _FROM_TEXT[kind](data["value"])
    if type(kind) is str and kind in _FROM_ITEMS:
        return _FROM_ITEMS[kind](_restored(data["value"]))
    return {key: _restored(item) if type(item) in (list, dict) else item for key, item in data.items()}


def _tag(kind: str, value: Any) -> dict[str, Any]:
    return {TAG: kind, "value": value}


def _base64(data: bytes | bytearray) -> str:
    return b64encode(data).decode()


def _is_unicode(text: str) -> bool:
    """Return False for text with a lone surrogate, such as the half of an emoji that a cut stream leaves."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False
