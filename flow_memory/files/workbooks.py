"""The rows of an Excel workbook's sheets."""

import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any

from flow_memory.errors import InvalidInput
from flow_memory.files.text import Source

_ESCAPES = re.compile("(?:_x(?i:00[0189][0-9a-f]|00[57]f|fff[ef]|d[89ab][0-9a-f]{2}__xd[c-f][0-9a-f]{2})_)++")
"""Matches only what a writer has reason to escape, since openpyxl saves a text such as "img_x2024_v1" as it is."""
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_ZEROS = re.compile("00+")


def sheet_names(source: Source) -> list[str]:
    """Return the names of the sheets, with the hidden ones last."""
    with _workbook(source) as book:
        return [sheet.title for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")]


def sheet_rows(source: Source, sheet: str) -> Generator[list[Any]]:
    """Yield the rows. An empty cell is "", a number an int or a Decimal, and an unreadable cell an InvalidInput."""
    with ExitStack() as stack:
        formulas: Iterator[tuple[int, Any]] | None = None
        for number, cells in _cells(stack.enter_context(_workbook(source)), sheet):
            row = [_value(source, cell) for cell in cells]
            # A formula with no saved result looks like an empty, styled cell. Only reading the formulas tells.
            if maybe_formulas := [
                index
                for index, cell in enumerate(cells)
                if cell.value is None and cell.data_type == "n" and hasattr(cell, "column")
            ]:
                formulas = formulas or _cells(stack.enter_context(_workbook(source, values=False)), sheet)
                written = next(each for its_number, each in formulas if its_number == number)
                for index in maybe_formulas:
                    if written[index].data_type == "f":
                        row[index] = InvalidInput(
                            "The formula has no saved result. Open the file in Excel and save it."
                        )
            yield row


def _cells(book: Any, sheet: str) -> Iterator[tuple[int, Any]]:
    book[sheet].reset_dimensions()  # some programs write a wrong size, and rows past it would be left out
    return enumerate(book[sheet].iter_rows())


def _value(source: Source, cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return InvalidInput(f"The cell has the error {value}. Correct it or empty it.")
    if value is None or isinstance(value, str):
        if (text := _ESCAPES.sub(_unescaped, value or "")) != value and _CONTROL.search(text):
            source.note(
                "Escapes such as _x0001_ were read as control characters, as Excel reads them.",
                "If they are meant as text, save the table as CSV from the program that wrote it.",
            )
        return text
    if type(value) in (int, float):
        if abs(value) >= 10**15:
            source.note("The sheet has numbers of over 15 digits, which Excel rounds.", "Check them, if they are ids.")
        if value % 1 or (abs(value) > 2**53 and isinstance(value, float)):
            return Decimal(repr(value))
        return str(int(value)).zfill(len(cell.number_format)) if _ZEROS.fullmatch(cell.number_format) else int(value)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:02g}"
    return value.isoformat() if isinstance(value, time) else value


def _unescaped(escapes: re.Match[str]) -> str:
    """Decode a run of escapes such as _x000D_. Each is a unit of UTF-16, so an emoji takes two."""
    return bytes.fromhex(re.sub("[_x]", "", escapes[0])).decode("utf-16-be")


@contextmanager
def _workbook(source: Source, *, values: bool = True) -> Iterator[Any]:
    try:
        from flow_memory.files.workbook_loader import load
    except ImportError:
        raise InvalidInput("An Excel file needs the extra 'xlsx': pip install 'prefect-flow-memory[xlsx]'.") from None
    with source.binary() as file:
        try:
            with closing(load(source, file, values=values)) as book:
                yield book
        except InvalidInput:
            raise
        except Exception as error:  # the errors of zipfile, the XML parser and openpyxl have no common base
            raise InvalidInput(
                f"{source.name} is damaged, has a password, or is no xlsx file ({error!s:.100}). Save it as xlsx again."
            ) from None
