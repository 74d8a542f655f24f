import codecs
import sys
import tracemalloc
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from flow_memory.collections.declaration import declared
from flow_memory.collections.files.records import FileRecords, Options
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import Settings

SETTINGS = Settings()
FIELDS = {"id": int, "full_name": str, "spend": Decimal, "joined": date, "active": bool}
HEADER = "id,full_name,spend,joined,active\n"
ROWS = "1,Zoë,1234.50,2026-04-03,true\n2,Bo,-7.25,2025-12-25,false\n"
CLEAN = HEADER + ROWS
RECORDS = [
    {"id": 1, "full_name": "Zoë", "spend": Decimal("1234.50"), "joined": date(2026, 4, 3), "active": True},
    {"id": 2, "full_name": "Bo", "spend": Decimal("-7.25"), "joined": date(2025, 12, 25), "active": False},
]
OBJECTS = [
    '{"id": 1, "full_name": "Zoë", "spend": 1234.50, "joined": "2026-04-03", "active": true}',
    '{"id": 2, "Full Name": "Bo", "spend": -7.25, "joined": "2025-12-25", "active": false}',
]


@pytest.fixture
def opened(tmp_path):
    def open_file(content, fields=None, name="c.csv", key=None, settings=SETTINGS, progress=lambda *_: None, **options):
        path = tmp_path / name
        if isinstance(content, openpyxl.Workbook):
            content.save(path := tmp_path / "c.xlsx")
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        schema = fields and declared(settings, "contacts", fields)
        return FileRecords(settings, path, "contacts", schema, key, Options(**options), progress)

    return open_file


def records(file):
    return [record for _, record in file]


def column(cells):
    return "id;x\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


SAVED = {
    "clean.csv": CLEAN,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "german.csv": "ID;Full Name;Spend;Joined;Active\r\n1;Zoë;1.234,50;03.04.2026;WAHR\r\n2;Bo;7,25-;25.12.2025;FALSCH",
    "american.csv": HEADER + '1,Zoë,"1,234.50",4/3/2026,Yes\n2,Bo,(7.25),12/25/2025,No\n',
    "months.csv": HEADER + '1,Zoë,1234.50,"Friday, April 3rd, 2026",Y\n2,Bo,−7.25,25-Dec-25,N\n',
    "bom.csv": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Contacts\nExported:,2026-05-01\n\n" + CLEAN,
    "sep.csv": "sep=|\n" + CLEAN.replace(",", "|"),
    "empty.csv": CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
    "trailing.csv": HEADER + ROWS.replace("\n", ",\n"),
    "padded.csv": CLEAN.replace(",", ", ").replace("Bo", '"Bo"'),
    "units.csv": HEADER + ",,(EUR),-,\n" + ROWS,
    "joined.csv": CLEAN.replace("\n2", "\n\ufeff" + HEADER + "2"),
    "list.json": f"[{','.join(OBJECTS)}]".encode("utf-16"),
    "wrapped.json": f'{{"count": 2, "contacts": [{",".join(OBJECTS)}], "errors": []}}',
    "lines.jsonl": "\r\n\r\n".join(OBJECTS),
}


@pytest.mark.parametrize("fields", [FIELDS, None], ids=["declared", "proposed"])
@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_records_of_a_clean_one(opened, name, fields):
    file = opened(SAVED[name], fields, name)
    assert file.schema.fields == FIELDS
    assert repr(records(file)) == repr(RECORDS)


def test_records_have_their_place_and_only_the_fields_of_the_file(opened):
    assert list(opened('Title\n\nid,full_name\n1,"a\nb"\n\n2,\n', FIELDS)) == [
        ("c.csv, row 4", {"id": 1, "full_name": "a\nb"}),
        ("c.csv, row 6", {"id": 2, "full_name": None}),
    ]
    assert list(opened('[{"id": 1}, {"spend": null}]', FIELDS, "c.json")) == [
        ("c.json, record 1", {"id": 1}),
        ("c.json, record 2", {"spend": None}),
    ]


def test_what_is_passed_over_or_renamed_is_noted(opened):
    file = opened("sep=;\nContacts\nid;No. of visits;secret\n1;n/a;x\n2;3;y\nTotal;3;\n", ignore=["Secret"], last_row=5)
    assert records(file) == [{"id": 1, "no_of_visits": None}, {"id": 2, "no_of_visits": 3}]
    assert file.notes == [
        "Row 1 names the delimiter, and was passed over.",
        "Row 2 is above the header, and was passed over: 'Contacts'.",
        "Whatever is below row 5 was passed over.",
        "Some columns have another name as fields: 'No. of visits' is 'no_of_visits'.",
        "Column 'secret' was ignored.",
        "In column 'No. of visits', 'n/a' was read as a missing value.",
    ]


def test_notes_are_bounded_and_warnings_come_first(opened):
    file = opened(",".join(f"Name {number}" for number in range(200)) + "\n" + "$1," * 199 + "1.23457E+15\n")
    records(file)
    assert len(file.notes) == 52 and "shortened" in file.notes[0] and "more to note" in file.notes[-1]
    assert [note[-13:] for note in file.notes if "another name" in note] == ["and 180 more."]


@pytest.mark.parametrize(
    "cells",
    [
        ["00123", "10115"],
        ["4111111111111111", "1"],
        ["+351912345678"],
        ["912 345 678"],
        ["12E3"],
        ["1.2.10"],
        ["NO", "NO"],
        ["NA", "NULL"],
        ["1", "2026-04-03"],
        ["2026-01-01", "2026-02-30"],
        ["April 2026"],
        ["'tis", " spaces "],
        ["$5", "12%"],
    ],
    ids=str,
)
def test_what_another_type_would_change_is_proposed_as_text(opened, cells):
    assert [record["x"] for record in records(opened(column(cells)))] == cells


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "1,000,000"], {}, [1234, 1000000]),
        (["1.234", "0.5"], {}, [1.234, 0.5]),
        (["1,234"], {"decimal_mark": "."}, [1234]),
        (["1,234"], {"decimal_mark": ","}, [1.234]),
        (["1\xa0234,56", "1'000"], {}, [Decimal("1234.56"), Decimal(1000)]),
        (["１，２３４．５０", "－７"], {}, [Decimal("1234.50"), Decimal(-7)]),
        (["２０２６/０４/０３"], {}, [date(2026, 4, 3)]),
        (["０３４１"], {}, ["０３４１"]),
        (["12,34,567"], {}, [1234567]),
        (["0.12345678901234567891"], {}, [Decimal("0.12345678901234567891")]),
        (["1e-07", "0.10000000000000001"], {}, [1e-7, 0.1]),
        (["03/04/2026", "13/04/2026"], {}, [date(2026, 4, 3), date(2026, 4, 13)]),
        (["03/04/2026"], {"date_order": "mdy"}, [date(2026, 3, 4)]),
        (["26/04/03"], {"date_order": "ymd"}, [date(2026, 4, 3)]),
        (["4/13/2026 9:30 PM", "2026-04-03"], {}, [datetime(2026, 4, 13, 21, 30), datetime(2026, 4, 3)]),
        (["3 Apr 2026 09:30 UTC"], {}, [datetime(2026, 4, 3, 9, 30, tzinfo=UTC)]),
        (["3 Apr 2026 09:30 GMT+1"], {}, [datetime.fromisoformat("2026-04-03T09:30+01:00")]),
        (['["a", 1.5]', ""], {}, [["a", 1.5], None]),
    ],
    ids=str,
)
def test_a_column_is_settled_by_its_cells_or_by_an_option(opened, cells, options, values):
    found = [record["x"] for record in records(opened(column(cells), **options))]
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


def test_a_point_is_the_decimal_mark_between_commas_unless_the_file_has_decimal_commas(opened):
    assert records(opened("a,b\n1.234,x\n")) == [{"a": 1.234, "b": "x"}]
    with pytest.raises(InvalidInput, match="decimal_mark="):
        records(opened('a,b\n1.234,"2,5"\n'))


def test_the_key_is_proposed_in_a_type_that_a_key_can_have(opened):
    assert opened("name\nAna\n").schema.fields == {"id": int, "name": str}
    assert opened("ID,Phone\n1.0,5551234\n").schema.fields == {"id": int, "phone": str}
    file = opened("Item Code,n\n1.10,2\n", key="Item Code")
    assert (file.schema.key, records(file)) == ("item_code", [{"item_code": "1.10", "n": 2}])
    with pytest.raises(InvalidInput, match="Did you mean 'email'"):
        opened("email\nx\n", key="emial")
    with pytest.raises(InvalidInput, match="has the key 'id'"):
        opened(CLEAN, FIELDS, key="full_name")


@pytest.mark.parametrize(
    ("content", "fields", "message"),
    [
        (column(["03/04/2026"]), None, "row 2, column 'x': .*date_order='dmy' for 2026-04-03"),
        (column(["1,234"]), None, "row 2, column 'x': .*decimal_mark="),
        (column(["1.234"]), {"x": Decimal}, "row 2, column 'x': .*decimal_mark="),
        (column(["13/04/2026", "04/13/2026"]), None, "row 3, column 'x': .*month first.*row 2 has the day first"),
        (column(["1,5", "1.5"]), None, "row 3, column 'x': .*decimal point.*row 2 has a decimal comma"),
        (column(["1.5"]), {"x": int}, "row 2, column 'x': .*not a whole number"),
        (column(["4.11111E+15"]), {"x": int}, "all its digits"),
        (column(["9007199254740993"]), {"x": float}, "more than a float holds"),
        (column(["maybe"]), {"x": bool}, "neither true nor false"),
        (column(["2026-04-03 09:30"]), {"x": date}, "takes a date"),
        (column(["2026-04-03 09:30 EST"]), {"x": datetime}, "not a date"),
        (column(["46115"]), {"x": date}, "format that column as dates"),
        ("id,ful_name\n", FIELDS, "row 1, column 'ful_name': .*Did you mean 'full_name'"),
        ("a,b\n1,2\n1,2,3\n4,5\n", None, "row 3: .*has 2 cells, and this row has 3"),
        ("a,b,c\n1,x,\n2,Smith, Jo,\n3,y,\n", None, "row 3: .*has 4"),
        ("a,b\n1,2\n3\n", None, "row 3: .*has 1"),
        ("name\nAna\nSmith, Jo\nBo\n", None, "row 3: .*has 2"),
        (",a\n0,x\n", None, r"row 2: .*ignore=\['column 1'\]"),
        ('a,b\n1,2\n3,"x\n4,y\n', None, "row 3: .*quote is not closed"),
        ("a,b\nx,2\nTotal,2\n", None, "row 3: .*last_row=2"),
        ("1,Ana\n2,Bo\n", None, "row 1: .*header_row="),
        ("", None, "has no header"),
        ("a\nb\nZoë\n".encode("cp1252"), None, "line 3: .*encoding="),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_table_that_could_be_misread_is_refused(opened, content, fields, message):
    with pytest.raises(InvalidInput, match=f"^c.csv.*{message}"):
        records(opened(content, fields))


@pytest.mark.parametrize("fields", [{"x": Decimal}, None])
@pytest.mark.parametrize(
    ("cells", "sign", "values"),
    [
        (["$1,200.00", "-$5", "($2.50)", " $ (3.00)", " $ -  ", "7"], "$", ["1200", "-5", "-2.5", "-3", "0", "7"]),
        (["1.200,00\xa0€", "-5 €", "1.300€"], "€", ["1200", "-5", "1300"]),
        (["CHF 1'200.50"], "CHF", ["1200.5"]),
        (["R$ 5"], "R$", ["5"]),
    ],
)
def test_amounts_in_one_currency_are_numbers(opened, fields, cells, sign, values):
    file = opened(column(cells), fields)
    assert file.schema.fields["x"] is Decimal
    assert [record["x"] for record in records(file)] == list(map(Decimal, values))
    assert file.notes == [f"In column 'x', the currency sign {sign!r} was left out."]


def test_amounts_that_could_be_misread_are_refused_or_text(opened):
    file = opened(column(["$5", "6 €"]))
    assert [record["x"] for record in records(file)] == ["$5", "6 €"]
    assert "several currencies ($, €)" in file.notes[0]
    with pytest.raises(InvalidInput, match="several currencies"):
        records(opened(column(["$5", "6 €"]), {"x": Decimal}))
    with pytest.raises(InvalidInput, match="decimal_mark="):
        records(opened("a,b\nx,€1.200\n"))


@pytest.mark.parametrize(
    ("header", "fields", "value"),
    [("Order ID", None, "1.23457E+15"), ("card", {"card": str}, "1.23457E+15"), ("mass", None, 1.23457e15)],
)
def test_a_number_that_a_spreadsheet_shortened_is_noted(opened, header, fields, value):
    file = opened(f"{header}\n1.23457E+15\n2E+11\n", fields)
    assert [*records(file)[0].values()] == [value]
    assert sum("digits are lost" in note for note in file.notes) == 1


def test_an_option_lets_a_refused_table_in(opened):
    assert records(opened(CLEAN.encode("cp1252"), encoding="cp1252")) == RECORDS
    assert records(opened(CLEAN, name="c.dat", format="csv")) == RECORDS
    assert records(opened(",a\n0,x\n", ignore=["column 1"])) == [{"a": "x"}]
    assert records(opened("a,2026\nTotal,2\n", header_row=1, last_row=2)) == [{"a": "Total", "2026": 2}]
    assert records(opened("a\n1,5\n", delimiter=";")) == [{"a": 1.5}]


@pytest.mark.parametrize(
    "options",
    [{"format": "xls"}, {"encoding": "no"}, {"date_order": "dym"}, {"sheet": "a"}, {"header_row": 0}, {"ignore": "id"}],
    ids=str,
)
def test_a_wrong_option_is_named(opened, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        opened(CLEAN, **options)


def test_json_keeps_its_numbers_exact_and_its_text_as_text(opened):
    text = '[{"a": 0.12345678901234567891, "b": 100000000000000000001, "c": 9007199254740993, "d": "1", "e": [0.5]}]'
    assert repr(records(opened(text, name="c.json"))) == repr(
        [{"a": Decimal("0.12345678901234567891"), "b": Decimal(10**20 + 1), "c": 2**53 + 1, "d": "1", "e": [0.5]}]
    )


@pytest.mark.parametrize("name", ["c.json", "c.jsonl"])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"a": {"b": 1, "b": 2}}', "2: .*'b' twice"),
        ('{"a": 1, "A": 2}', "2, column 'A': .*also the field"),
        ('{"b": [0.12345678901234567891]}', "2, column 'b': .*more than a float holds"),
        ('{"a": NaN}', "2: .*JSON"),
        ('{"a": 1', "2: .*not valid JSON"),
        ('{"a": "\\ud83d"}', "2, column 'a'"),
        ("[1]", "2: A record is an object"),
        pytest.param('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "2: .*nested too deeply", id="deep"),
        pytest.param('{"a": ' + "1" * 5000 + "}", "2: .*JSON", id="long"),
    ],
)
def test_json_that_could_be_misread_is_refused(opened, name, second, message):
    with pytest.raises(InvalidInput, match=message):
        records(opened(f'[{{"a": 1}}, {second}]' if name == "c.json" else f'{{"a": 1}}\n{second}', name=name))


@pytest.mark.parametrize("text", ['{"a": [{"x": 1}], "b": [{"x": 2}]}', '{"x": 1}', '[{"x": 1}] [{"x": 2}]', "3", ""])
def test_a_json_file_has_one_list_of_records(opened, text):
    with pytest.raises(InvalidInput, match="list"):
        opened(text, name="c.json")


def test_a_workbook_gives_its_typed_cells(opened):
    book = workbook(["Contacts"], [], list(FIELDS), *(list(record.values()) for record in RECORDS))
    book.active["F9"].number_format = "0.0"
    book.create_sheet("Cover", 0).append(["Made for Ana"])
    file = opened(book)
    assert (file.schema.fields, records(file)) == (FIELDS, RECORDS)
    assert file.notes[0] == "Only the sheet 'Sheet' was read. Pass sheet= for 'Cover'."
    assert records(opened(book, sheet="cover")) == []
    with pytest.raises(InvalidInput, match="It has: 'Cover', 'Sheet'"):
        opened(book, sheet="Other")


def test_a_workbook_keeps_shown_zeros_and_times(opened):
    book = workbook(list("abcd"), [123, time(9, 30), timedelta(hours=26), datetime(2026, 4, 3)])
    book.active["A2"].number_format = "00000"
    assert records(opened(book)) == [{"a": "00123", "b": "09:30:00", "c": "26:00:00", "d": datetime(2026, 4, 3)}]


@pytest.mark.parametrize(("cell", "message"), [("=1+1", "no saved result"), ("#DIV/0!", "error #DIV/0!")])
def test_a_cell_with_no_value_to_give_is_refused_unless_it_is_ignored(opened, cell, message):
    book = workbook(["a", "b"], [1, 2], [3, cell])
    with pytest.raises(InvalidInput, match=f"c.xlsx, row 3, column 'b': .*{message}"):
        records(opened(book))
    assert records(opened(book, ignore=["b"])) == [{"a": 1}, {"a": 3}]


def test_a_workbook_that_cannot_be_opened_is_refused_with_the_cause(opened, monkeypatch):
    with pytest.raises(InvalidInput, match="is no xlsx file"):
        opened(CLEAN, name="c.xlsx")
    monkeypatch.delitem(sys.modules, "flow_memory.files.workbook_loader")
    monkeypatch.setitem(sys.modules, "openpyxl.reader.excel", None)
    with pytest.raises(InvalidInput, match="needs the extra 'xlsx'"):
        opened(CLEAN, name="c.xlsx")


FRAMES = {"c.csv": 'a\n"%s"\n', "c.json": '[{"a": "%s"}]', "c.jsonl": '{"a": "%s"}'}


@pytest.mark.parametrize("name", FRAMES)
def test_a_cell_under_the_limit_is_read(opened, name):
    text = "x" * (SETTINGS.max_value_bytes - 100)
    assert records(opened(FRAMES[name] % text, name=name)) == [{"a": text}]


@pytest.mark.parametrize("name", FRAMES)
def test_a_cell_far_over_the_limit_is_refused_before_it_takes_the_memory(opened, name):
    opened(FRAMES[name] % "x", name=name)  # imports what it needs
    content = (FRAMES[name] % ("x" * 8_000_000)).encode()
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceeded, match="far over the limit"):
            records(opened(content, name=name, settings=Settings(max_value_bytes=1000)))
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_progress_rises_to_the_whole(opened):
    calls = []
    assert len(records(opened(HEADER + ROWS * 2500, progress=lambda *call: calls.append(call)))) == 5000
    assert len(calls) > 4
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1]
