import io
from datetime import date
from decimal import Decimal

import openpyxl
import pytest

from flow_memory import InvalidInput
from flow_memory.files.tables import Layout, Table
from flow_memory.files.text import Source


def table(data, format="csv", **layout):
    return Table(Source(data, "f", None, longest_row=1000), format, Layout(**layout), lambda _: None, lambda _: False)


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_the_delimiter_and_the_header_are_found_and_the_rows_can_be_read_twice(delimiter):
    rows = table("People on file\n\nname,age\nAna,30\n".replace(",", delimiter).encode())
    assert (rows.delimiter, rows.header_row) == (delimiter, 3)
    assert list(rows) == list(rows) == [(4, {"name": "Ana", "age": "30"})]


def test_the_layout_overrides_what_would_be_found():
    assert list(table(b"a;b\n1;2,3\n4;5\n6;7", delimiter=";", header_row=2, last_row=3)) == [
        (3, {"1": "4", "2,3": "5"})
    ]


def test_a_ragged_row_is_refused_by_its_number():
    with pytest.raises(InvalidInput, match=r"^f, row 3: .*has 2 cells, and this row has 1"):
        list(table(b"a,b\n1,2\n3\n"))


def test_a_workbook_is_a_table_of_typed_cells():
    book = openpyxl.Workbook()
    for row in (["n", "share", "day", "note"], [1, 0.1, date(2026, 4, 3)]):
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert list(table(file.getvalue(), "xlsx")) == [
        (2, {"n": 1, "share": Decimal("0.1"), "day": date(2026, 4, 3), "note": ""})
    ]
