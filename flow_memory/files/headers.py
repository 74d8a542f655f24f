"""Finds the header among the first rows of a table."""

import re
from collections.abc import Callable
from typing import Any

Row = list[Any]
KnownAs = Callable[[str], str | None]
"""Gives the expected name that a cell stands for, if any."""

_LABEL = re.compile(r"#.+|.*:\s*")
_DATA = re.compile(r"[-+(]?\d[\d\s.,/:TZ()+-]*|\S+@\S+\.\w+")


def filled(row: Row) -> Row:
    return [cell for cell in row if not is_empty(cell)]


def is_empty(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def extent(row: Row) -> int:
    """Its length without the empty cells at the end."""
    return max((number for number, cell in enumerate(row, 1) if not is_empty(cell)), default=0)


def looks_like_data(cell: object) -> bool:
    return not isinstance(cell, str) or bool(_DATA.fullmatch(cell.strip()))


def find_header(rows: list[Row], known_as: KnownAs) -> int | None:
    """The index of the row with the most known names or, with none, of the first that is no title."""
    known = [count_known(row, known_as) for row in rows]
    if any(known):
        return known.index(max(known))
    used = [index for index, row in enumerate(rows) if filled(row)]
    for index in used:
        if not _is_title(rows[index], rows[index + 1 :]):
            below = [row for row in rows[index + 1 :] if filled(row)]
            # In a table of one column, a row with a stray delimiter is no header.
            is_stray = len(rows[index]) > 1 and 2 * sum(len(row) > 1 for row in below) < max(len(below), 1)
            return used[0] if is_stray else index
    return None


def count_known(row: Row, known_as: KnownAs) -> int:
    return len({known_as(str(cell)) for cell in filled(row)} - {None})


def _is_title(row: Row, below: list[Row]) -> bool:
    wider = next((index for index, other in enumerate(below) if extent(other) > extent(row)), None)
    if wider is None:
        return False
    cells = filled(row)
    stands_apart = not all(map(filled, below[: min(wider, 5)])) and not any(map(looks_like_data, below[wider]))
    return len(cells) == 1 or bool(_LABEL.fullmatch(str(cells[0]))) or (len(cells) == 2 and stands_apart)
