"""Where a table's header, records and trailing rows are."""

from datetime import date

import openpyxl
import pytest

from flow_memory.collections.declaration import declared
from flow_memory.collections.files.records import FileRecords, Options
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

INVOICES = "customer,invoice,amount\nAcme,I1,10.00\nAcme,I2,20.00\n"


@pytest.fixture
def read(tmp_path):
    """Return the records of a text or of a workbook's rows, without their generated key, and the notes."""

    def read_file(content, fields=None, **options):
        if isinstance(content, str):
            (path := tmp_path / "c.csv").write_text(content)
        else:
            book = openpyxl.Workbook()
            for row in content:
                book.active.append(row)
            book.save(path := tmp_path / "c.xlsx")
        schema = fields and declared(Settings(), "c", fields)
        file = FileRecords(Settings(), path, "c", schema, None, Options(**options), lambda *_: None)
        return [record for _, record in file], " ".join(file.notes)

    return read_file


@pytest.mark.parametrize(
    "top",
    [
        "Contacts\n",
        "Contacts,,\n,,\n",
        "Report:,Contacts\n",
        "Report:,Contacts,\nBy:,Bo,\n",
        "# made by Bo, today\n",
        "Account,123\nCurrency,EUR\n\n",
    ],
)
def test_titles_are_passed_over_with_a_note(read, top):
    records, notes = read(top + "name,city,job\nAna,Porto,cook\n")
    assert records == [{"name": "Ana", "city": "Porto", "job": "cook"}]
    assert "Row 1 is above the header" in notes


def test_a_header_with_years_is_found_below_short_lines(read):
    records, notes = read(
        '"Data Source","Indicators",\n\n"Last Updated Date","2026-01-28",\n\n'
        '"Country Name","Code","2023","2024",\n"Aruba","ABW","","",\n"Chad","TCD","1987","7",\n'
    )
    assert records == [
        {"country_name": "Aruba", "code": "ABW", "2023": None, "2024": None},
        {"country_name": "Chad", "code": "TCD", "2023": 1987, "2024": 7},
    ]
    assert "Row 5 was taken as the header" in notes


def test_a_workbooks_header_may_have_years_and_dates(read):
    records, _ = read([["Source", "Census"], [], ["town", 2020, date(2026, 1, 1)], ["Ys", 1, 2]])
    assert records == [{"town": "Ys", "2020": 1, "2026_01_01": 2}]


@pytest.mark.parametrize(
    "content", ["Ana,1990,2020\nBo,1985,2019\n", "Ana,2000\nBo,150\n", "Ana,2000,2010,7\nBo,1,2,3"]
)
def test_a_first_record_is_not_taken_for_the_header(read, content):
    with pytest.raises(InvalidInput, match=r"row 1: .*looks like data"):
        read(content)


@pytest.mark.parametrize(
    "content",
    ["name\nSilva, Ana\nBo, Li\n", "name,age\nAna,30\n\nBo,4,x\n", "Account,Mine\nday,what,sum\n1,x,2\n"],
)
def test_a_wider_row_is_refused_with_no_advice_to_drop_its_cells(read, content):
    with pytest.raises(InvalidInput, match=r"(?s)The header in row 1 has .*delimiter=.*header_row=") as refusal:
        read(content)
    assert "ignore" not in str(refusal.value)


def test_a_header_of_two_rows_is_refused_with_the_option_that_reads_it(read):
    content = "Who,,Values\nname,city,n\nAna,Ys,1\n"
    with pytest.raises(InvalidInput, match="header_row=2"):
        read(content)
    assert read(content, header_row=2)[0] == [{"name": "Ana", "city": "Ys", "n": 1}]


def test_a_later_row_that_looks_like_the_header_is_noted(read):
    assert "header_row=4" in read("Report,Contacts\nBy,Bo\n\nname,age\nAna,30\n")[1]


@pytest.mark.parametrize(
    ("rows", "advice", "header_row"),
    [
        ([["Customers"], ["name"], ["Ana"]], "header_row= if", 2),
        ([["Customers"], [], ["name"], ["Ana"]], "header_row=3", 3),
    ],
)
def test_the_header_of_one_column_may_be_a_title(read, rows, advice, header_row):
    for content in (rows, "".join(f"{''.join(row)}\n" for row in rows)):
        assert f"Row 1 was taken as the header: 'Customers'. Pass {advice}" in read(content)[1]
        assert read(content, header_row=header_row)[0] == read(content, {"name": str})[0] == [{"name": "Ana"}]


def test_a_header_may_have_colons(read):
    assert read("a:,b:\n\nx,y\n")[0] == [{"a:": "x", "b:": "y"}]


@pytest.mark.parametrize(
    ("header", "fields"),
    [
        ("Labels,Labels,Labels", ["labels", "labels_2", "labels_3"]),
        ("a b,A_B,c", ["a_b", "a_b_2", "c"]),
        ("tag,tag,Tag 2", ["tag", "tag_3", "tag_2"]),
    ],
)
def test_a_name_that_repeats_gets_a_number(read, header, fields):
    expected = [dict(zip(fields, [1, 2, 3], strict=True))]
    for known in (None, dict.fromkeys(fields, int)):
        records, notes = read(f"{header}\n1,2,3\n{header}\n", known)
        assert records == expected
        assert "Column 2 repeats" in notes


def test_one_or_all_of_the_columns_of_a_name_can_be_ignored(read):
    content = "a,tag,tag\n1,x,y\na,tag,tag\n"
    assert read(content, ignore=["tag_2"])[0] == [{"a": 1, "tag": "x"}]
    assert read(content, ignore=["tag"])[0] == [{"a": 1}]


@pytest.mark.parametrize("row", [",(kg)", "(name),%", "----,--", ",-"])
def test_a_row_of_units_is_passed_over(read, row):
    assert read(f"a,b\n{row}\nx,1\n") == ([{"a": "x", "b": 1}], "Row 2 has only units or dashes, and was passed over.")


@pytest.mark.parametrize(("row", "first"), [("(Vegetarian),", "(Vegetarian)"), ("(none),-", "(none)"), ("€,", "€")])
def test_a_first_row_with_no_unit_above_a_number_is_a_record(read, row, first):
    assert read(f"a,b\n{row}\nx,1\n")[0] == [{"a": first, "b": None}, {"a": "x", "b": 1}]


@pytest.mark.parametrize(
    "content",
    [
        INVOICES + "Total,,30.00\n",
        INVOICES + ",Subtotal:,$30.00\nBeta,I3,5.00\n",
        "a,b\nx,5\nx Total,5\nGrand Total,5\n",
        "a;b\nx;1.000,50 €\ny;2,25 €\nSumme;1.002,75 €\n",
        [["a", "b"], ["x", 0.1], ["y", 0.2], ["Total", 0.1 + 0.2]],
    ],
    ids=range(5),
)
def test_a_row_that_says_total_and_adds_up_is_refused(read, content):
    with pytest.raises(InvalidInput, match=r"row 4: .*totals.*last_row=3"):
        read(content)
    assert len(read(content, last_row=3)[0]) == 2
    assert len(read(content, last_row=4)[0]) == 3


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("item,price\nSoap,3\nBrush,4\nColgate Total,7\n", "Row 4 may be a total"),
        ("brand,pumps\nBP,3\nShell,4\nTotal,9\n", "Row 4 may be a total"),
        (INVOICES + ",,30.00\n", "Row 4 may be a total"),
        (INVOICES + "Acme Total,,30.00\nBeta,I3,5.00\nTotal for Beta,,5.00\n", "Rows 4, 6 may be totals"),
        (INVOICES + "All,,30.00\n", "Row 4 is emptier"),
        (INVOICES + "Note: counted twice.,,\n", "Row 4 is emptier"),
        (INVOICES + "\nSource:,Our books,\n*estimated,,\n", "Rows 5 to 6 are emptier"),
        (INVOICES + "Note: counted twice.,,\nMade by Ana, in May,\n", "Rows 4 to 5 are emptier"),
        (INVOICES + "\nMade by Ana, in May,\n", "Row 5 is emptier"),
        ("a,b\nx,\ny,2\nExported by Ana,\n", "last_row=3"),
        (INVOICES + "Note: counted twice.,,\nBeta,I3,5.00\n", "Row 4 may be a footnote"),
        ("a,b\nRegion: North,\nx,1\n,Note: twice\ny,2\nSource,\n", "Rows 2, 4 may be footnotes"),
        ("a\nx\ny\n\nNote: counted twice.\n", "Row 5 is emptier"),
    ],
)
def test_a_row_that_may_be_a_total_or_a_footnote_is_a_record_with_a_note(read, content, note):
    records, notes = read(content)
    assert len(records) == len(list(filter(None, content.splitlines()))) - 1
    assert note in notes


@pytest.mark.parametrize(
    "rest", ["Total Energies,I3,30.00\n", "Bo,,\nCy,,\nDi,,\nEd,,\nFay,I3,1\n", "Beta,I3,\n", "Bo,,1\nCy,I3,2\nEd,,3\n"]
)
def test_an_ordinary_record_has_no_note(read, rest):
    assert read(INVOICES + rest)[1] == ""


@pytest.mark.parametrize(
    "content",
    [
        "name,city,email\nAna,Rome,a@x\nBo,,\nMaria da Silva,,\nCy,Oslo,c@x\nDi,Bern,d@x\n",
        "sku,stock\nA-1,5\nB-2,\nC-3,7\nD-4,\n",
        "id,x,y\n1,2,3\n4,5,\n",
    ],
)
def test_a_sparse_table_has_no_note(read, content):
    assert read(content)[1] == ""
