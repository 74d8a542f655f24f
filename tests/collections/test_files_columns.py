"""How a file's columns are read, what the collection remembers of that, and what a refusal names."""

import re
from datetime import date
from decimal import Decimal

import pytest

from flow_memory import Conflict, InvalidInput, Memory
from flow_memory.cli.main import main

only_on_sqlite = pytest.mark.parametrize("collections_url", ["sqlite"], indirect=True)


def column(*cells, first=1, header="x"):
    return f"id;{header}\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells, first))


def values(things):
    return [record["x"] for record in things.find()]


def named_rows(error):
    return [int(number) for number in re.findall(r"^t\.\w+, \w+ (\d+)", str(error.value), re.MULTILINE)]


ORDERS = "Name,Id,Item\n#1,5001,pen\n#1,{},ink\n#2,5002,pad\n"


@pytest.mark.parametrize("gap", ["", "N/A"])
def test_a_column_with_gaps_is_no_key(things, load, gap):
    done = load(ORDERS.format(gap))
    assert done.schema.key == "record_id" and "1 of 3 cells are empty, so it is not the key" in done.notes[0]
    load("Name,Id,Item\n#3,5003,cup\n")
    assert [(each["id"], each["item"]) for each in things.find()] == [
        *((5001, "pen"), (None, "ink"), (5002, "pad"), (5003, "cup"))
    ]


@only_on_sqlite
def test_gaps_are_found_in_json_and_far_down_a_column_of_text(load):
    assert load('[{"id": 1, "record_id": 1}, {"a": 1}]', "t.json", dry_run=True).schema.key == "record_id_2"
    ids = "id,a\nNA,1\n" + "".join(f"k{number},1\n" for number in range(99))
    assert [load(ids + last, dry_run=True).schema.key for last in ("", ",1")] == ["id", "record_id"]
    with pytest.raises(InvalidInput, match="row 3: The record has no 'id'"):
        load(ORDERS.format(""), key="Id")


@only_on_sqlite
def test_rows_that_are_given_ids_are_counted(load):
    load(ORDERS.format("5000"))
    warning = load(ORDERS.format("")).notes[0]
    assert warning.startswith("1 of 3 records had no 'id', and were added with a new one, the first at t.csv, row 3.")
    assert load("item\ncup\nmug\n").notes == ["2 of 2 records had no 'id', and were added with a new one."]


@only_on_sqlite
@pytest.mark.parametrize(
    ("first", "code", "kind"),
    [("4242", "0341", int), ("4242", "+351 912 345 678", int), ("1.5", "01.5", float), ("1.25", "007", Decimal)],
)
def test_a_code_in_a_number_field_is_refused_if_an_import_chose_the_type(memory, things, load, first, code, kind):
    load(column(first))
    with pytest.raises(InvalidInput, match=rf"row 3, column 'x': '{re.escape(code)}' would be .*make the field text"):
        load(column("0", code, first=2))
    assert values(things) == [kind(first)]
    (declared := memory.collection("declared")).create({"x": kind})
    (note,) = load(column("0", code, code), into=declared).notes
    assert f"{code!r} in row 3 was read as the number" in note and "make the field text" in note


NOTATIONS = pytest.mark.parametrize(
    ("doubtful", "one", "other", "read", "reread", "option"),
    [
        ("2/1/2026", "3/25/2026", "25/3/2026", date(2026, 2, 1), date(2026, 1, 2), {"date_order": "dmy"}),
        ("1.234", "2,5", "2.5", 1234, 1.234, {"decimal_mark": "."}),
    ],
    ids=["dates", "numbers"],
)


@NOTATIONS
def test_a_file_that_would_reread_stored_values_is_refused(things, load, doubtful, one, other, read, reread, option):
    load(column(doubtful, doubtful, one))
    with pytest.raises(InvalidInput, match=rf"going by '{other}' in row 4") as refused:
        load(column(doubtful, doubtful, other))
    assert named_rows(refused) == [2, 3] and values(things)[:2] == [read, read]
    assert "as you asked" in load(column(doubtful, doubtful, other), **option).notes[0]
    assert values(things)[:2] == [reread, reread]


@NOTATIONS
def test_stored_values_show_a_rereading_if_nothing_is_remembered(
    things, load, doubtful, one, other, read, reread, option
):
    things.create({"id": int, "x": date if isinstance(read, date) else float}, key="id")
    things.put([{"id": 1, "x": read}, {"id": 2, "x": read}])  # like an import by release 0.2
    assert "row 2: Field 'x' changes, and its stored" in load(column(doubtful, other), dry_run=True).notes[0]
    for _ in ("nothing is remembered", "this file's reading is"):
        with pytest.raises(InvalidInput, match=rf"Field 'x': This would .* going by '{other}' in row 4") as refused:
            load(column(doubtful, doubtful, other))
        assert named_rows(refused) == [2, 3] and values(things)[:2] == [read, read]
        load(column(other, first=3))


@only_on_sqlite
@pytest.mark.parametrize(
    ("stored", "cells"),
    [
        ([date(2026, 1, 2), date(2026, 4, 5), date(2026, 3, 25)], ["1/2/2026", "5/4/2026", "25/3/2026"]),
        ([date(2026, 1, 2), None, None], ["2026-02-01", "5/4/2026", "25/3/2026"]),
        ([1.0, 2500.0, 0.5], ["1,000", "2,500", "0.5"]),
        ([1.0, None, None], ["1000", "2.125", "0.5"]),
    ],
)
def test_a_value_may_really_change_to_what_looks_like_its_other_reading(things, load, stored, cells):
    things.create({"id": int, "x": type(stored[0])}, key="id")
    things.put([{"id": number, "x": value} for number, value in enumerate(stored, 1)])
    done = load(column(*cells))
    assert done.notes == [] and done.changes[0].new in (date(2026, 2, 1), 1000)


@only_on_sqlite
def test_one_date_may_move_in_a_file_that_is_read_as_all_before_it(load):
    load(column("2/1/2026", "25/3/2026"))
    done = load(column("1/2/2026", "25/3/2026"))
    assert (done.changed, done.notes) == (1, [])


@only_on_sqlite
def test_a_doubtful_key_is_warned_of_once_if_nothing_is_remembered(things, load):
    things.create({"day": date}, key="day")
    assert load(days := "day\n2/1/2026\n25/1/2026\n", dry_run=True).notes == []
    things.put({"day": date(2026, 2, 1)})
    assert "the key '2/1/2026' in row 2 was read with the day first" in load(days).notes[0]
    assert load(days).notes == []


@only_on_sqlite
def test_another_currency_than_before_is_warned_of(load):
    assert not any(note.is_warning for _ in range(2) for note in load(column("$5")).notes)
    assert "the amounts are in €, and earlier imports had $" in load(column("€5")).notes[0]


@NOTATIONS
def test_earlier_imports_settle_a_doubt_while_they_agree(things, load, doubtful, one, other, read, reread, option):
    load(column(one))
    load(column(other, first=9), dry_run=True)
    assert "as in earlier imports" in load(column(doubtful, first=2)).notes[0]
    assert f"going by '{other}' in row 3" in load(column(doubtful, other, first=3)).notes[0]
    assert values(things)[1:3] == [read, reread]
    with pytest.raises(InvalidInput, match="no other cell settles"):
        load(column(doubtful, first=5))


@only_on_sqlite
def test_an_export_is_read_with_a_point_whatever_earlier_imports_had(things, load, tmp_path):
    load(column("1,234"), decimal_mark=",")
    things.export(tmp_path / "out.csv")
    assert things.import_file(tmp_path / "out.csv").unchanged == 1


def test_what_is_remembered_outlasts_a_new_field_and_a_backup(things, load, tmp_path, project):
    load("id,x,n\n1,2/1/2026,4242\n", date_order="mdy")
    things.create({"id": int, "more": str}, key="id")
    assert main(["backup", str(tmp_path / "backup")]) == 0
    assert main(["restore", str(tmp_path / "backup"), "--project", f"{project}-2"]) == 0
    restored = Memory(project=f"{project}-2").collection("things")
    load("id,x\n2,3/1/2026\n", into=restored)
    assert values(restored) == [date(2026, 2, 1), date(2026, 3, 1)]
    with pytest.raises(InvalidInput, match="would be stored as 341"):
        load("id,n\n3,0341\n", into=restored)


@only_on_sqlite
@pytest.mark.parametrize("at", [0, 30, 60])
@pytest.mark.parametrize(
    ("usual", "odd", "kind"),
    [("7", "#DIV/0!", "a number"), ("1.5", "0341", "a number"), ("2026-04-03", "tbd", "a date")],
)
def test_the_cell_that_makes_a_column_text_is_named_wherever_it_stands(load, at, usual, odd, kind):
    cells = [*[usual] * at, odd, *[usual] * (60 - at)]
    done = load(column(*cells), dry_run=True)
    assert done.schema.fields["x"] is str and f"'{odd}' in row {at + 2} is not {kind}" in done.notes[0]


@only_on_sqlite
def test_a_column_is_only_noted_as_text_if_it_looks_like_another_type(load):
    assert "'tbd' in row 2 and 99 more are not a number" in load(column(*["tbd"] * 100, "5"), dry_run=True).notes[0]
    assert "'tbd' in record 1 is not" in load('[{"x": "tbd"}, {"x": 5}]', "t.json", dry_run=True).notes[0]
    for cells in (["Emma", "1984", "Ulysses"], ["NO", "NO", "SE"], [*(f"n{number}" for number in range(30)), "1"]):
        assert load(column(*cells), dry_run=True).notes == []


@only_on_sqlite
@pytest.mark.parametrize(
    ("odd", "usual", "its", "theirs"),
    [
        ("25/3/2026", "3/25/2026", "the day first", "the month first"),
        ("1,5", "1.5", "a decimal comma", "a decimal point"),
    ],
)
def test_the_row_that_disagrees_with_most_is_blamed(load, odd, usual, its, theirs):
    with pytest.raises(InvalidInput) as refused:
        load(column(odd, "", "", *[usual] * 199))
    assert refused.value.problem == (
        f"t.csv, row 2, column 'x': '{odd}' has {its}, and '{usual}' in row 5 has {theirs}. "
        f"The column has {theirs} in 199 of its cells, and {its} in 1."
    )


@only_on_sqlite
@pytest.mark.parametrize(
    ("header", "cell", "value"),
    [
        ("Sort Code", "30-11-75", "30-11-75"),
        ("Bank sort-code", "301175", "301175"),
        ("Part No.", "10-11-12", "10-11-12"),
        ("Status Code", "404", 404),
        ("Born", "30-11-75", date(1975, 11, 30)),
    ],
)
def test_a_code_is_known_by_its_header(things, load, header, cell, value):
    load(column(cell, header=header))
    assert list(things.get(1).values()) == [1, value]


@only_on_sqlite
def test_a_refusal_names_every_bad_row_whatever_its_fault(things, load):
    things.create({"id": int, "n": int, "day": date}, key="id")
    with pytest.raises(InvalidInput) as refused:
        load('id,n,day\n1,1,\n2,x,y\n3,1\n,1,\n1,2,\n6,z,\n7,1,\n8,"1,\n')
    assert named_rows(refused) == [4, 9]  # an open quote ends the reading before any cell is converted
    with pytest.raises(InvalidInput) as refused:
        load("id,n,day\n1,1,\n2,x,y\n3,1\n,1,\n1,2,\n6,z,\n7,1,\n")
    assert named_rows(refused) == [3, 3, 4, 5, 6, 7] and str(refused.value).count("Write a number as 1234.5") == 1
    with pytest.raises(InvalidInput) as refused:
        load('{,\n{"id": 1, "n": "x"}\n3\n', "t.jsonl")
    assert named_rows(refused) == [1, 2, 3]
    with pytest.raises(InvalidInput, match=r"(?s)no field 'a'.*no field 'b'"):
        load("id,a,b\n1,1,1\n")


@only_on_sqlite
@pytest.mark.parametrize("count", [50, 51, 500])
def test_a_refusal_stops_at_50_rows_and_says_so(things, load, count):
    things.create({"x": int})
    with pytest.raises(InvalidInput) as refused:
        load(column(*["x"] * count))
    assert named_rows(refused) == list(range(2, 52)) and ("there are more" in str(refused.value)) == (count > 50)


@only_on_sqlite
def test_a_doubt_about_a_whole_column_is_named_once(load):
    with pytest.raises(InvalidInput) as refused:
        load(column(*(f"{day}/12/2026" for day in range(1, 12))))
    assert named_rows(refused) == [2] and type(refused.value) is InvalidInput


def test_a_refusal_names_every_row_that_breaks_a_rule_of_the_collection(load, contacts, companies):
    before = contacts.find(), companies.find()
    with pytest.raises(InvalidInput) as refused:
        load("email,company_id\nana,8\nbo,2\ned,9\nfi,9\n", into=contacts)
    assert sorted(named_rows(refused)) == [2, 4, 5]
    with pytest.raises(Conflict) as refused:
        load("id,name\n3,Frio\n4,Ice\n5,Ice\n6,Kälte\n", into=companies)
    assert sorted(named_rows(refused)) == [2, 4, 5]
    assert (contacts.find(), companies.find()) == before


@only_on_sqlite
def test_the_command_prints_a_line_for_each_bad_row_and_names_flags(things, tmp_path, capsys):
    things.create({"x": date})
    (tmp_path / "t.csv").write_text(column("soon", "2/1/2026"))
    assert main(["collections", "import", "things", str(tmp_path / "t.csv")]) == 1
    *rows, last = capsys.readouterr().err.splitlines()
    assert [row[:25] for row in rows] == ["flow-memory: t.csv, row 2", "flow-memory: t.csv, row 3"]
    assert "Pass --date-order dmy for 2026-01-02." in last


def test_a_key_that_is_read_the_other_way_round_is_refused_until_the_order_is_given(things, load):
    load("day,x\n2/1/2026,1\n", key="day", date_order="mdy")
    corrected = "day,x\n2/1/2026,1\n25/1/2026,2\n"
    with pytest.raises(InvalidInput, match=r"key '2/1/2026' in row 2 .* '25/1/2026' in row 3.* date_order='dmy'"):
        load(corrected)
    assert values(things) == [1]
    assert load("day,x\n26/1/2026,3\n").added == 1
    assert load(corrected, date_order="dmy").added == 2


@only_on_sqlite
def test_a_date_with_its_whole_year_is_one_under_any_name(things, load):
    load("date_ref,part_no\n25/01/2026,30-11-75\n")
    assert things.find() == [{"id": 1, "date_ref": date(2026, 1, 25), "part_no": "30-11-75"}]


@only_on_sqlite
@pytest.mark.parametrize("wrapper", ["%s", '{"meta": {"a": 1, "a": 2}, "data": %s}'])
def test_every_malformed_record_of_a_json_list_is_named(things, load, wrapper):
    things.create({"id": int, "x": list}, key="id")
    records = '[{"id": 1}, 3, {"id": 2, "x": [{"a": 1, "a": 2}]}, {"id": 3}, null, {"id": "x"}]'
    with pytest.raises(InvalidInput) as raised:
        load(wrapper % records, "t.json")
    assert named_rows(raised) == [2, 3, 5, 6]


@only_on_sqlite
def test_a_refusal_of_several_rows_advises_each_option_once(things, load):
    with pytest.raises(InvalidInput) as raised:
        load("id,x\n1,a\nSource\nPrinted today\n")
    assert re.findall(r"last_row=\d+", str(raised.value)) == ["last_row=2"]
    load("id,x\n1,a\n")
    with pytest.raises(InvalidInput) as raised:
        load("id,x,y,z\n1,a,b,c\n")
    assert re.findall(r"ignore=\[.*?\]", str(raised.value)) == ["ignore=['y', 'z']"]


@only_on_sqlite
def test_a_comment_beside_a_table_with_an_empty_row_does_not_become_the_header(things, load):
    text = "name,x,\nAda,Porto,\n,,\nBob,Rome,call back\nCy,Oslo,\nDi,Bern,\n"
    with pytest.raises(InvalidInput, match="row 4: Column 3 has a value"):
        load(text)
    load(text, ignore=["column 3"])
    assert values(things) == ["Porto", "Rome", "Oslo", "Bern"]


@only_on_sqlite
def test_rows_that_are_all_as_empty_are_no_footnotes(load):
    assert load("name,x\nAda,\nBob,\n").notes == ["Columns that have no value became text fields: 'x'."]


def workbook(path, *rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@only_on_sqlite
@pytest.mark.slow
def test_a_sheet_s_years_may_be_mostly_empty_under_its_titles(things, tmp_path):
    table = [["Country", "x", 1960, 1961], ["Aruba", "ABW"], ["Chad", "TCD"], ["Peru", "PER", 1, 2]]
    things.import_file(workbook(tmp_path / "t.xlsx", ["Data Source", "Indicators"], [], *table))
    assert values(things) == ["ABW", "TCD", "PER"]


@only_on_sqlite
@pytest.mark.slow
def test_text_that_looks_like_a_sheet_s_escape_is_kept_or_warned_of(things, tmp_path):
    texts = ["img_x2024_v1", "First_x0020_Name", "_xD800_"]
    path = workbook(tmp_path / "t.xlsx", ["x"], *([text] for text in texts), ["a_x000D_\nb"])
    assert things.import_file(path, header_row=1).notes == []
    assert values(things) == [*texts, "a\r\nb"]
    assert "control characters" in things.import_file(workbook(path, ["x"], ["tile_x0001_y2"])).notes[0]
