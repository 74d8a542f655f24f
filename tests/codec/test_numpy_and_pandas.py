import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from flow_memory import InvalidInput


class Row(BaseModel):
    time: datetime


@pytest.fixture
def store(flow_memory):
    return flow_memory.scope("group", np.int64(7))


def test_numpys_numbers_are_their_python_values(flow_memory, store):
    store.put(np.uint8(1), {"a": [np.int64(2), np.bool_(True), np.float32(0.5), np.longdouble(2)]}, ttl=np.int64(600))
    assert repr(flow_memory.scope("group", 7).get("1")) == "{'a': [2, True, 0.5, 2.0]}"
    assert [store.add_to_list("l", item, unique=np.True_, max_length=np.int8(5)) for item in (3, np.int16(3))] == [
        True,
        False,
    ]
    assert repr([store.increment("n", by) for by in (np.int64(2), np.float32(0.5))]) == "[2, 2.5]"
    with store.once("l", np.int64(3)) as mine:
        assert not mine


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (pd.NaT, "pandas' NaT"),
        ({"a": [pd.NA]}, r"at \['a'\]\[0\], is pandas' <NA>"),
        (Row(time=pd.NaT), "pandas' NaT"),
        (np.float32("nan"), "NaN"),
        (np.datetime64("2026-01-01T00:00:00.000000000"), "is a datetime64"),
        (np.timedelta64(1, "ns"), "is a timedelta64"),
    ],
)
def test_what_has_no_json_form_is_refused(store, value, cause):
    with pytest.raises(InvalidInput, match=cause):
        store.put("k", value)


def test_a_missing_time_is_no_expiry_and_a_boolean_no_number(flow_memory, store):
    for call in (
        lambda: store.put("k", 1, ttl=pd.NaT),
        lambda: store.put(np.True_, 1),
        lambda: store.unseen("k", pd.DataFrame({"id": [1]})),
        lambda: store.increment("k", np.True_),
        lambda: flow_memory.facts("ada").add_memory("One", expires_at=pd.NaT),
    ):
        with pytest.raises(InvalidInput):
            call()


def test_neither_is_imported(flow_memory):
    code = "import sys, flow_memory as m; m.Memory().scope('project').increment(1, 2.5); print(*sys.modules)"
    assert not {"numpy", "pandas"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
