"""Escapes a CSV cell with an apostrophe if a spreadsheet would run it as a formula, or an import would misread it.

An import removes the apostrophe only from such cells, so a text like 'tis in another program's file keeps its own.
"""

from flow_memory.files.footers import LABEL, TOTAL
from flow_memory.files.headers import UNIT

NO_VALUE = "\\N"
"""Stands for None in the first cell of a record that would otherwise look like an empty row."""


def escaped(text: str) -> str:
    return "'" + text if _needs_escape(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_escape(cell) else cell


def _needs_escape(text: str) -> bool:
    bare = text.lstrip("'")
    return (
        bare.lstrip()[:1] in "=+-@"  # an empty text matches too
        or bare.startswith(("\t", "\r", "sep="))
        or bare == NO_VALUE
        or bool(TOTAL.match(bare) or UNIT.match(bare))
        or bool(bare != text and LABEL.match(bare))  # release 0.2 also escaped labels such as "Acme Total"
    )
