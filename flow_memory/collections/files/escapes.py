"""Escapes a CSV cell with an apostrophe if a spreadsheet would run it as a formula, or an import would misread it.

An import removes the apostrophe only from such cells, so a text like 'tis in another program's file keeps its own.
"""

from itertools import islice

from flow_memory.collections.files.totals import LABEL, text_indexes
from flow_memory.files.tables import TOTAL, UNIT

NO_VALUE = "\\N"
"""Stands for None in the first cell of a record that would otherwise look like an empty row or a row of totals."""


def escaped(text: str) -> str:
    return "'" + text if _needs_escape(text) else text


def as_record(row: list[str]) -> list[str]:
    """Mark a row of escaped cells if an import could mistake it for an empty row or a row of totals."""
    match list(islice(text_indexes(row), 2)):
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
        bare.lstrip()[:1] in "=+-@"  # an empty text matches too
        or bare.startswith(("\t", "\r", "sep="))
        or bare == NO_VALUE
        or bool(TOTAL.match(bare) or UNIT.match(bare) or (bare != text and LABEL.match(bare)))
    )
