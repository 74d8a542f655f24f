"""An apostrophe before a text that a spreadsheet would run, or that an import would take for something else.

A text such as 'tis needs none, so other programs' files keep their apostrophes.
"""

from itertools import islice

from flow_memory.collections.files.totals import LABEL, words
from flow_memory.files.tables import TOTAL, UNIT

NO_VALUE = "\\N"
"""Keeps a record from being taken for an empty row or a row of totals."""


def escaped(text: str) -> str:
    return "'" + text if _needs_escape(text) else text


def as_record(row: list[str]) -> list[str]:
    """The row of escaped cells, marked if it could be taken for an empty row or a row of totals."""
    match list(islice(words(row), 2)):
        case [] if not row[0]:
            return [NO_VALUE, *row[1:]]
        case [index] if LABEL.match(row[index]):
            return [*row[:index], "'" + row[index], *row[index + 1 :]]
    return row


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell) else cell


def _needs_escape(text: str) -> bool:
    bare = text.lstrip("'")
    return (
        bare.lstrip()[:1] in "=+-@"  # which holds for an empty text too
        or bare.startswith(("\t", "\r", "sep="))
        or bare == NO_VALUE
        or bool(TOTAL.match(bare) or UNIT.match(bare) or (bare != text and LABEL.match(bare)))
    )
