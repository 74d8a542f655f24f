"""Turns a search's filter into a test of a value, by LangGraph's rules."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from flow_memory.errors import InvalidInput

Test = Callable[[Any], bool]


def _ordered(compare: Callable[[Any, Any], bool], value: Any, wanted: Any) -> bool:
    """Compare as numbers if both are, or spell, numbers. Other texts, such as ISO dates, compare as text."""
    try:
        return compare(*(float(each) if isinstance(each, str) else each + 0 for each in (value, wanted)))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(wanted, str) and compare(value, wanted)


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": partial(_ordered, operator.gt),
    "$gte": partial(_ordered, operator.ge),
    "$lt": partial(_ordered, operator.lt),
    "$lte": partial(_ordered, operator.le),
}


def has_fields(wanted: dict[str, Any]) -> Test:
    """Return a test that a dictionary matches in each of these fields. A missing field counts as None."""
    tests = {name: _matches(each) for name, each in wanted.items()}
    return lambda value: isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())


def _matches(wanted: Any) -> Test:
    if isinstance(wanted, list):
        tests = list(map(_matches, wanted))
        return lambda value: (
            isinstance(value, list) and len(value) == len(tests) and all(map(operator.call, tests, value))
        )
    if not isinstance(wanted, dict):
        return partial(operator.eq, wanted)
    if not any(name.startswith("$") for name in wanted):
        return has_fields(wanted)
    for name, operand in wanted.items():
        if name not in _OPERATORS:
            raise InvalidInput(f"filter has the operator {name[:30]!r}. Use {', '.join(_OPERATORS)}.")
        if name not in ("$eq", "$ne") and not isinstance(operand, str | int | float):
            raise InvalidInput(f"filter has a {type(operand).__name__} for {name}. Pass a number, a date or text.")
    return lambda value: all(_OPERATORS[name](value, operand) for name, operand in wanted.items())
