import io
import tracemalloc
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from flow_memory import LimitExceeded
from flow_memory.files.text import Source
from flow_memory.files.workbooks import sheet_rows

SHARED = '<row><c t="s"><v>0</v></c></row>'
PLACES = {
    "shared": lambda text: workbook(SHARED, shared=f"<t>{text}</t>"),
    "shared in runs": lambda text: workbook(SHARED, shared=f"<r><t>{text}</t></r><r><t></t></r>"),
    "inline": lambda text: workbook(f'<row><c t="inlineStr"><is><t>{text}</t></is></c></row>'),
    "result": lambda text: workbook(f'<row><c t="str"><f>B1</f><v>{text}</v></c></row>'),
}


def workbook(rows, shared="<t/>", after=""):
    """Return a workbook with this XML in it, since openpyxl cannot write it as other programs do."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    with ZipFile(empty) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    listed = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", listed)
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}"><si>{shared}</si></sst>'
    parts["xl/worksheets/sheet1.xml"] = (
        f'<worksheet xmlns="{SHEET_MAIN_NS}"><sheetData>{rows}</sheetData>{after}</worksheet>'
    )
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return Source(file.getvalue(), "f.xlsx", None, longest_row=1000)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("saved", "text"),
    [
        ("a_x000D_\nb_x0009__x001b_", "a\r\nb\t\x1b"),
        ("_xD83D__xDE00_", "😀"),
        ("_x005F_x000D_", "_x000D_"),
        ("box005F_1 _x12_ _X000D_", "box005F_1 _x12_ _X000D_"),
    ],
)
def test_an_escape_is_read_as_its_character(place, saved, text):
    assert list(sheet_rows(PLACES[place](saved), "Sheet")) == [[text]]


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_a_huge_cell_is_refused_before_it_takes_the_memory(place):
    source = PLACES[place]("x" * 40_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(LimitExceeded, match=r"^f\.xlsx has a cell .* far over the limit"):
            list(sheet_rows(source, "Sheet"))
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_the_limit_is_for_one_row_and_not_for_the_sheet():
    text = "x" * 900
    links = f'<hyperlink ref="A1" location="{text}"/>' * 6000
    rows = f'<row><c t="str"><v>{text}</v></c></row>' * 6000
    assert list(sheet_rows(workbook(rows, after=f"<hyperlinks>{links}</hyperlinks>"), "Sheet")) == [[text]] * 6000
