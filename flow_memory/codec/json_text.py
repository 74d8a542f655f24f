"""Parses JSON as models and people write it, which may be inside a Markdown code fence."""

import json
import math
import re
from typing import Any, NoReturn

from flow_memory.errors import InvalidInput

_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*([\w+-]*)[^\n`]*\n(.*?)\s*\1[ \t\r]*$", re.DOTALL | re.MULTILINE)
_INLINE = re.compile(r"(`+)(?:json\b)?(.*)(?<!`)\1", re.DOTALL | re.IGNORECASE)
_UNPADDED = re.compile(r"[^\s\ufeff\u200b](?:.*[^\s\ufeff\u200b])?", re.DOTALL)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|-?Infinity|-?\d[\d.eE+-]*)')


class _BadNumber(ValueError):
    pass


class Written(float):
    """A float that also keeps the digits it was written with, so that it can become an exact Decimal."""

    digits: str


def parse_json(text: object, what: str = "The text", *, keeps_digits: bool = False) -> Any:
    """Parse JSON that may have a BOM, space or a Markdown code fence around it. Integers stay exact."""
    if not isinstance(text, str):
        raise InvalidInput(f"{what} is a {type(text).__name__}, not text. Pass a string that holds JSON.")
    start, end = _trimmed(text, *_span(text, what))
    try:
        return json.loads(
            text[start:end],
            parse_constant=_refuse,
            parse_float=_written if keeps_digits else _finite,
            parse_int=_integer,
        )
    except json.JSONDecodeError as error:
        problem, position = error.msg.removesuffix(" at").removesuffix(" starting"), start + error.pos
    except _BadNumber as error:
        problem = "A number that JSON cannot hold"
        position = next((each.start() for each in _TOKEN.finditer(text, start) if each[1] == str(error)), start)
    except RecursionError:
        problem, position = "Nested too deeply", start
    line = text.count("\n", 0, position) + 1
    column = len(text[text.rfind("\n", 0, position) + 1 : position].lstrip("\ufeff")) + 1
    raise InvalidInput(f"{what} is not valid JSON. {problem} at line {line}, column {column}.")


def _span(text: str, what: str) -> tuple[int, int]:
    """Find where the JSON starts and ends. A fence starts a line, so it is never confused with text inside the JSON."""
    fences = list(_FENCED.finditer(text.replace("\ufeff", " ")))
    candidates = [fence for fence in fences if fence[2].lower().startswith("json")] or fences
    if len(candidates) > 1:
        raise InvalidInput(f"{what} has {len(candidates)} code fences that could be the JSON. Pass one of them.")
    if candidates:
        return candidates[0].span(3)
    inline = _INLINE.fullmatch(text, *_trimmed(text, 0, len(text)))
    return inline.span(2) if inline else (0, len(text))


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    return found.span() if (found := _UNPADDED.search(text, start, end)) else (end, end)


def _refuse(token: str) -> NoReturn:
    raise _BadNumber(token)


def _finite(token: str) -> float:
    return number if math.isfinite(number := float(token)) else _refuse(token)


def _written(token: str) -> Written:
    number = Written(_finite(token))
    number.digits = token
    return number


def _integer(token: str) -> int:
    try:
        return int(token)
    except ValueError:
        _refuse(token)
