"""Putting the rows of a pandas or Polars DataFrame."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from flow_memory import AsyncMemory, InvalidInput
from tests.collections.test_records import Customer

ED = {
    "email": "ed",
    "age": 41,
    "spend": Decimal(12),
    "company_id": 2,
    "notes": "Sells nets",
    "tags": [1, None],
    "more": {"size": 1.5},
    "born": date(1985, 2, 3),
    "seen": datetime(2026, 7, 1, 9, 30, 0, 5, timezone(timedelta(hours=1))),
    "rating": 4.0,
    "active": True,
}
BOTH = [ED, dict.fromkeys(ED) | {"email": "flo"}]


def pandas_frame():
    frame = pd.DataFrame([ED | {"spend": 12, "tags": np.array([np.int8(1), pd.NA])}, {"email": "flo"}])
    return frame.assign(born=pd.to_datetime(frame["born"]), seen=frame["seen"].dt.tz_convert("Europe/Lisbon"))


def polars_frame():
    frame = pl.DataFrame(BOTH).with_columns(pl.col("seen").dt.convert_time_zone("Europe/Lisbon"))
    return frame.with_columns(pl.col("rating").fill_null(float("nan")))


FRAMES = {
    "pandas": pandas_frame,
    "nullable types": lambda: pandas_frame().convert_dtypes(),
    "objects": lambda: pandas_frame().astype(object),
    "categories": lambda: pandas_frame().astype(dict.fromkeys(["email", "age", "notes", "born"], "category")),
    "an index": lambda: pandas_frame().set_index("email"),
    "an index that is a column too": lambda: pandas_frame().set_index("email", drop=False),
    "several indexes": lambda: pandas_frame().set_index(["age", "born", "email"], append=True),
    "polars": polars_frame,
}


def test_a_frame_stores_what_the_same_dicts_would(contacts, caplog):
    for case, make in FRAMES.items():
        contacts.remove_where({})
        assert contacts.put(make()) == ["ed", "flo"], case
        assert repr(contacts.find()) == repr(BOTH), case
    assert contacts.put(pd.DataFrame()) == contacts.put(pl.DataFrame()) == [] and not caplog.text


async def test_numpy_values_among_objects(contacts):
    cells = {"age": np.uint8(3), "active": np.True_, "rating": np.float32("nan"), "born": np.datetime64("2026-04-03")}
    cells |= {"seen": np.datetime64("NaT", "s"), "tags": np.array(["2026-04-03"], "datetime64[ns]")}
    frame = pd.DataFrame({name: pd.Series([value], dtype=object) for name, value in cells.items()})
    await AsyncMemory().collection("contacts").put(frame.assign(email="ed"))
    stored = [contacts.get("ed")[name] for name in cells]
    assert repr(stored) == repr([3, True, None, date(2026, 4, 3), None, ["2026-04-03T00:00:00"]])


def test_a_gap_gets_a_generated_key_or_a_required_fields_default(memory):
    customers, notes = memory.collection("customers"), memory.collection("notes")
    customers.create(Customer, key="id")
    customers.put(pd.DataFrame({"id": ["a", "b"], "name": ["Ada", "Bo"], "owed": [1.5, None]}))
    assert [str(each["owed"]) for each in customers.find()] == ["1.5", "0.00"]
    notes.create({"text": str})
    assert notes.put(pd.DataFrame({"id": [7, None], "text": ["a", "b"]})) == [7, 8]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_nanoseconds_are_cut_with_one_warning(contacts, caplog, library):
    columns = {"email": ["ed", "flo"], "seen": np.array([1001, 2002], "datetime64[ns]")}
    contacts.put((pd if library == "pandas" else pl).DataFrame(columns))
    assert contacts.get("ed")["seen"] == datetime(1970, 1, 1, microsecond=1)
    assert caplog.text.count("'seen' has times with nanoseconds") == 1


def test_a_frame_that_would_lose_something_is_refused(contacts):
    def two(**columns):
        return pd.DataFrame({"email": ["ed", "flo"], **columns})

    for frame, message in [
        (two(age=[1, 1.5]), "Record 2: Field 'age' takes a whole number"),
        (two(age=[2**60 + 1, None]), "'age' .* too large to be exact"),
        (two(spend=[2**53 + 1, None]), "'spend' .* dtype='Int64'"),
        (two(rating=[1, np.inf]), "Record 2: .* infinite"),
        (two(born=[datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, 9, tzinfo=UTC)]), "Record 2: .* a date"),
        (two(Age=[1, 2]), "no field 'Age'. Did you mean 'age'"),
        (pd.concat([two(), two()], axis=1), "'email' twice"),
        (two().rename_axis("email"), "'email' twice"),
        (two().set_axis(["x", "y"]), "index has no name"),
        (pd.DataFrame([["ed"]]), "no field 0"),
        (pl.LazyFrame({"email": ["ed"]}), "LazyFrame"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            contacts.put(frame)
    assert contacts.count() == 4


@pytest.mark.slow
@pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)
def test_neither_library_is_imported(contacts):
    code = "import sys, flow_memory as m; m.Memory().collection('contacts').put([{'email': 'x'}]); print(*sys.modules)"
    assert not {"pandas", "polars"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
