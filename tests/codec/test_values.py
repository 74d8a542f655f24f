import math
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

import pytest
from pydantic import BaseModel, SecretStr

from flow_memory import InvalidInput, LimitExceeded


@pytest.fixture
def store(flow_memory):
    return flow_memory.scope("project")


class Holder(BaseModel):
    held: Any


@dataclass
class Point:
    x: float
    _label: str = "p"


class Shape(Enum):
    SQUARE = (1, 1)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def reordered():
    ordered = OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    return ordered


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (Holder(held=date(2026, 1, 2)), {"held": "2026-01-02"}),
        (Point(1.5), {"x": 1.5, "_label": "p"}),
        (datetime(2026, 1, 2, 3, tzinfo=UTC), "2026-01-02T03:00:00+00:00"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Decimal("1.10"), "1.10"),
        ((1, (None,)), [1, [None]]),
        (namedtuple("Pair", "a b")(1, 2), [1, 2]),
        (PurePosixPath("a/b"), "a/b"),
        (timedelta(minutes=1), "PT1M"),
        (Shape.SQUARE, [1, 1]),
        (reordered(), {"b": 2, "a": 1}),
        (nested(128), nested(128)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_objects_are_stored_in_their_json_form(store, value, stored):
    store.put("k", value)
    assert repr(store.get("k")) == repr(stored)
    assert store.remove("k", if_value=stored)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, math.nan]}, r"at \['a'\]\[1\], is NaN"),
        (math.inf, "is NaN or infinite"),
        (Decimal("NaN"), "is NaN"),
        (Holder(held=[math.nan]), r"at \['held'\]\[0\], is NaN"),
        (Point(math.nan), r"at \['x'\], is NaN"),
        (Holder(held=SecretStr("x")), r"at \['held'\], is a secret"),
        ([b"x"], r"at \[0\], is bytes"),
        ({"a": {1: 2}}, r"at \['a'\], has a key of type int"),
        ([10**30], r"at \[0\], is an integer past 64 bits"),
        ({1, 2}, "is a set"),
        (["\ud800"], r"at \[0\], is text that has a lone surrogate"),
        (nested(129), "nested too deeply"),
        ("é" * (2**19 + 1), "has 1,048,578 bytes"),
        ([1, "x" * (2**20 + 1)], r"at \[1\], has 1,048,577 bytes"),
        ([0] * 100_001, "has 100,001 items"),
        (["x" * 2**20] * 33, "one call takes"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_held_is_refused_by_place(store, value, message):
    store.put("k", "old")
    with pytest.raises(InvalidInput, match=f"key 'k'.*{message}"):
        store.put("k", value)
    assert store.get("k") == "old"


def test_a_value_that_contains_itself_is_refused(store):
    loop = []
    loop.append(loop)
    with pytest.raises(LimitExceeded, match="contains itself"):
        store.add_to_list("k", loop)


@pytest.mark.parametrize(
    ("action", "args", "options", "message"),
    [
        ("get", [""], {}, "key is empty. Pass text"),
        ("get", [None], {}, "key is None"),
        ("get", [True], {}, "key is a bool"),
        ("get", ["x" * 513], {}, "513 characters"),
        ("get", ["\udc80"], {}, "lone surrogate"),
        ("get", ["k"], {"return_as": "xml"}, "Pass one of 'text', 'json'"),
        ("get", ["k"], {"return_as": 5}, "a type that pydantic validates"),
        ("put", ["k", 1], {"ttl": 0}, "above 0"),
        ("put", ["k", 1], {"ttl": math.nan}, "above 0"),
        ("put", ["k", 1], {"ttl": "5"}, "number of seconds"),
        ("put", ["k", 1], {"if_absent": "false"}, "True or False"),
        ("put", ["k", 1], {"idempotency_key": ""}, "idempotency_key is empty"),
        ("append", ["k", 5], {}, "Pass text"),
        ("add_to_list", ["k", 1], {"max_length": 0}, "1 or more"),
        ("pop_from_list", ["k"], {"end": "middle"}, "'last', 'first'"),
        ("increment", ["k", "1"], {}, "int or a float"),
        ("increment", ["k", math.nan], {}, "NaN"),
        ("update", ["k", 5], {}, "Pass a function"),
    ],
)
def test_a_bad_argument_is_told_what_to_pass(store, action, args, options, message):
    with pytest.raises(InvalidInput, match=message):
        getattr(store, action)(*args, **options)
    assert store.keys() == []
