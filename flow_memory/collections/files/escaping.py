"""An apostrophe before a text that a spreadsheet would run, or that an import would take for something else.

A text such as 'tis needs none, so other programs' files keep their apostrophes.
"""

from flow_memory.files.tables import TOTAL, UNIT

NO_VALUE = "\\N"
"""Keeps a record that has no values from being an empty row."""


def escaped(text: str) -> str:
    return "'" + text if _needs_escape(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell) else cell


def _needs_escape(text: str) -> bool:
    bare = text.lstrip("'")
    return (
        bare.lstrip()[:1] in "=+-@"  # which holds for an empty text too
        or bare.startswith(("\t", "\r", "sep="))
        or bare == NO_VALUE
        or bool(TOTAL.match(bare) or UNIT.match(bare))
    )
