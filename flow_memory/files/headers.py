"""Finds the header among the first rows of a table."""

import re
from collections.abc import Callable
from typing import Any

Row = list[Any]
KnownAs = Callable[[str], str | None]
"""Returns the name of the field that a header's cell stands for, or None."""

UNIT = re.compile(r"\s*(?:[-=–—]+|[%€$£]|\([^\d()]{1,12}\))\s*\Z")
_DATA = re.compile(r"[-+(]?\d[\d\s.,/:TZ()+-]*|\S+@\S+\.\w+")
_YEAR_OR_DATE = re.compile(r"\s*(?:(?:19|20)\d\d(?:[-/]\d\d?){0,2}|\d\d?([./-])\d\d?\1\d{2,4})\s*")


def filled(row: Row) -> Row:
    return [cell for cell in row if not is_empty(cell)]


def is_empty(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def extent(row: Row) -> int:
    """Return the row's length without the empty cells at its end."""
    return max((number for number, cell in enumerate(row, 1) if not is_empty(cell)), default=0)


def looks_like_data(cell: object) -> bool:
    return not isinstance(cell, str) or bool(_DATA.fullmatch(cell.strip()))


def count_known(row: Row, known_as: KnownAs) -> int:
    return len({known_as(str(cell)) for cell in filled(row)} - {None})


def find_header(rows: list[Row], known_as: KnownAs) -> int | None:
    """Return the index of the row that names the most fields or, if none names any, of the first that is no title."""
    if not (used := [index for index, row in enumerate(rows) if filled(row)]):
        return None
    first = next((index for index in used if not _is_title(rows[index], rows[index + 1 :])), used[0])
    best = max(used, key=lambda index: count_known(rows[index], known_as))
    # A record may hold a field's name, so below a row of several cells it takes two names to be the header.
    least = 2 if best > first and len(filled(rows[first])) > 1 else 1
    return best if count_known(rows[best], known_as) >= least else first


def _is_title(row: Row, below: list[Row]) -> bool:
    """Whether the row is like `Report:,Contacts`, or is above a wider table and cannot be the start of it."""
    cells, width = [str(cell).strip() for cell in filled(row)], extent(row)
    if [cell.endswith(":") for cell in cells] == [True, False]:
        return True
    start = next((index for index, other in enumerate(below) if extent(other) > width), len(below))
    header, *body = list(filter(filled, below[start:])) or [[]]
    is_apart = not all(map(filled, below[:start]))
    wider = sum(extent(other) > width or (is_apart and len(other) > len(row)) for other in body)
    if 2 * wider <= len(body) and not (is_apart and has_periods(header, body)):
        return False  # there is no wider table, only a ragged row
    if len(row) == 1 and str(header[-1]).startswith(" ") and not any(map(looks_like_data, body[0])):
        return False  # it heads one column of cells such as `Silva, Ana`
    return is_apart or len(cells) == 1 or bool(re.fullmatch("#.+|.*:", cells[0]))


def has_periods(header: Row, below: list[Row]) -> bool:
    """Whether the header's numbers are several years or dates, above cells that are mostly something else."""
    columns = [index for index, cell in enumerate(header) if looks_like_data(cell)]
    under = [str(cell) for cell in filled([row[index] for row in below for index in columns if index < len(row)])]
    are_periods = len(columns) > 1 and all(_YEAR_OR_DATE.fullmatch(str(header[index])) for index in columns)
    return are_periods and 2 * sum(bool(_YEAR_OR_DATE.fullmatch(cell)) for cell in under) <= len(under)


def has_units(row: Row, below: list[Row]) -> bool:
    """Whether the row has only dashes, or only units and dashes with a unit above a number."""
    cells = {index: str(cell).strip() for index, cell in enumerate(row) if not is_empty(cell)}
    if len(row) < 2 or not cells or not all(map(UNIT.match, cells.values())):
        return False
    units = [index for index, cell in cells.items() if cell.strip("-=–—")]
    under = (str(other[index]) for other in below for index in units if index < len(other))
    return not units or any(re.fullmatch(r"\W*\d[\W\d]*", cell) for cell in under)
