import csv
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flow_memory.collections.declaration import declared
from flow_memory.collections.files.export import write_records
from flow_memory.collections.files.records import FileRecords, Options
from flow_memory.collections.schema import Schema, checked_fields
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

SETTINGS = Settings()
TRICKY = [
    "",
    " ",
    "'",
    "=",
    "-",
    "\n",
    "\r",
    "\t",
    '"',
    ",",
    ";",
    "NULL",
    "\\N",
    "Total",
    "(kg)",
    "sep=",
    "a",
    "\ufeff",
]
NAMES = ["a", "A", "=b", "'=b", "@c", "Total", "2026", "d;e", "f, g", "sep=;", "Zoë"]
TEXT = st.lists(st.sampled_from(TRICKY), max_size=3).map("".join) | st.text(
    st.characters(codec="utf-8", exclude_characters="\0"), max_size=8
)
INTEGERS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
ITEMS = st.none() | st.booleans() | INTEGERS | FLOATS | TEXT | st.lists(FLOATS, max_size=2)
ZONES = st.none() | st.integers(-86_399, 86_399).map(lambda seconds: timezone(timedelta(seconds=seconds)))
VALUES = {
    str: TEXT,
    int: INTEGERS,
    float: FLOATS | st.just(1.234),
    bool: st.booleans(),
    Decimal: st.builds("{}e{}".format, st.integers(-(10**30), 10**30), st.integers(-20, 5)) | st.just("1.234"),
    date: st.dates(),
    datetime: st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=ZONES),
    list: st.lists(ITEMS, max_size=3),
    dict: st.dictionaries(TEXT, ITEMS, max_size=3),
}
RECORD = {
    "id": 1,
    "name": "=Zoë",
    "code": "00123",
    "weight": 1.234,
    "active": True,
    "spend": Decimal("-12.50"),
    "joined": date(2026, 4, 3),
    "seen": datetime(2026, 4, 3, 9, 30, tzinfo=UTC),
    "tags": ["a"],
    "more": {"b": 0.5},
}
SCHEMA = declared(SETTINGS, "c", {name: type(value) for name, value in RECORD.items()})


def imported(path, schema):
    return [record for _, record in FileRecords(SETTINGS, path, "c", schema, None, Options(), lambda *_: None)]


@st.composite
def collections(draw):
    kinds = st.just(str) | st.sampled_from(list(VALUES))
    fields = draw(st.dictionaries(st.sampled_from(NAMES), kinds, min_size=1, max_size=5))
    schema = Schema(fields, next(iter(fields)))
    record = st.fixed_dictionaries({name: VALUES[kind] | st.none() for name, kind in fields.items()})
    found = draw(st.lists(record | st.just(dict.fromkeys(fields)), max_size=4))
    return schema, [{name: checked_fields(SETTINGS, schema, each, "c")[name] for name in fields} for each in found]


@pytest.mark.slow
@settings(max_examples=150)
@given(collections())
def test_an_export_imports_back_unchanged(tmp_path, collection):
    schema, records = collection
    for path in (tmp_path / "c.csv", tmp_path / "c.jsonl"):
        assert write_records(path, schema, iter(records)) == len(records)
        assert repr(imported(path, schema)) == repr(records)


@pytest.mark.parametrize("name", ["c.csv", "c.jsonl"])
def test_an_export_proposes_the_types_that_it_had(tmp_path, name):
    write_records(tmp_path / name, SCHEMA, [RECORD])
    assert repr(imported(tmp_path / name, None)) == repr([RECORD])


@pytest.mark.parametrize(
    "label", [None, "Total", "(kg)", "Acme Total", "Total for Beta", "'Total for Beta", {"total": 1}]
)
def test_a_record_that_looks_like_a_total_imports_back(tmp_path, label):
    schema = Schema({"name": type(label or ""), "city": str, "n": int}, "n")
    rows = [(label or "a", "x", 1), (label or "b", "y", 2), (label, None, 3)]
    records = [dict(zip(schema.fields, row, strict=True)) for row in rows]
    write_records(tmp_path / "c.csv", schema, records)
    assert imported(tmp_path / "c.csv", schema) == records


def test_a_text_like_a_workbooks_escape_imports_back(tmp_path):
    records = [{"id": 1, "text": "a\r\nb _x000D_ _x005F_"}]
    write_records(tmp_path / "c.csv", schema := Schema({"id": int, "text": str}, "id"), records)
    assert imported(tmp_path / "c.csv", schema) == records


def test_the_marks_in_an_export_of_release_0_2_are_removed(tmp_path):
    (tmp_path / "c.csv").write_text("name,n\n'(kg),1\n'Acme Total,2\n\\N,3\n")
    found = imported(tmp_path / "c.csv", Schema({"name": str, "n": int}, "n"))
    assert [record["name"] for record in found] == ["(kg)", "Acme Total", None]


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", "+1", "-1", "@a", "\ta", "\ra", " =1"]
    write_records(tmp_path / "c.csv", Schema({"=a": str, "n": int}, "n"), [{"=a": text, "n": -1} for text in texts])
    with open(tmp_path / "c.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "n"], *(["'" + text, "-1"] for text in texts)]


def test_the_file_appears_only_when_whole_and_for_its_owner(tmp_path):
    def failing():
        yield RECORD
        raise RuntimeError

    path = tmp_path / "c.out"
    path.write_text("before")
    with pytest.raises(RuntimeError):
        write_records(path, SCHEMA, failing(), "csv")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["before"]
    write_records(path, SCHEMA, [RECORD], "csv")
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "message"), [("c.xlsx", "one of csv, jsonl"), ("no/c.csv", "cannot be written")])
def test_a_path_that_cannot_take_the_export_is_refused(tmp_path, name, message):
    with pytest.raises(InvalidInput, match=message):
        write_records(tmp_path / name, SCHEMA, [RECORD])
