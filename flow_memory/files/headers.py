"""Finds the header among the first rows of a table."""

import re
from collections.abc import Callable
from typing import Any

Row = list[Any]
KnownAs = Callable[[str], str | None]
"""Returns the name of the field that a header's cell stands for, or None."""

_LABEL = re.compile(r"#.+|.*:\s*")
_DATA = re.compile(r"[-+(]?\d[\d\s.,/:TZ()+-]*|\S+@\S+\.\w+")


def filled(row: Row) -> Row:
    return [cell for cell in row if not is_empty(cell)]


def is_empty(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def extent(row: Row) -> int:
    """Return the row's length without the empty cells at its end."""
    return max((number for number, cell in enumerate(row, 1) if not is_empty(cell)), default=0)


def looks_like_data(cell: object) -> bool:
    return not isinstance(cell, str) or bool(_DATA.fullmatch(cell.strip()))


def find_header(rows: list[Row], known_as: KnownAs) -> int | None:
    """Return the index of the row with the most known names. If no row has one, take the first that is not a title."""
    known = [count_known(row, known_as) for row in rows]
    if any(known):
        return known.index(max(known))
    used = [index for index, row in enumerate(rows) if filled(row)]
    for index in used:
        if not _is_title(rows[index], rows[index + 1 :]) and not _is_in_preamble(rows, index):
            below = [row for row in rows[index + 1 :] if filled(row)]
            # If most rows below have one cell, this row only has a stray delimiter, and is not the header.
            is_stray = len(rows[index]) > 1 and 2 * sum(len(row) > 1 for row in below) < max(len(below), 1)
            return used[0] if is_stray else index
    return None


def count_known(row: Row, known_as: KnownAs) -> int:
    return len({known_as(str(cell)) for cell in filled(row)} - {None})


def lone_header(above: list[Row], header: Row, below: list[Row]) -> int | None:
    """Return the index of a title that could also be the header of one column, with cells such as `Silva, Ana`."""
    index = max((index for index, row in enumerate(above) if filled(row)), default=None)
    if index is None or len(above[index]) > 1:
        return None
    title = above[index][0]
    if _LABEL.fullmatch(title) or len(title.split()) > 3:
        return None
    signs = (
        index == len(above) - 1,
        all(cell.startswith(" ") for cell in header[1:]),
        not any(looks_like_data(cell) for row in below for cell in row),
    )
    return index if sum(signs) >= 2 else None


def later_header(header: Row, below: list[Row]) -> int | None:
    """Return the index of a later row that could be the header, after an empty row or one like `Report:,Contacts`."""
    for index, (before, row, after) in enumerate(zip([header, *below], below, below[1:], strict=False)):
        names = filled(row)
        if row == header or len(names) < len(filled(header)) or _is_labelled(row) or any(map(looks_like_data, names)):
            continue
        if _is_labelled(before) or (not filled(before) and any(map(looks_like_data, after))):
            return index
    return None


def _is_labelled(row: Row) -> bool:
    """Whether the row is a label and its value, like `Exported:,2026-01-01` and unlike the header `Name:,Email:`."""
    colons = [str(cell).rstrip().endswith(":") for cell in filled(row)]
    return len(colons) > 1 and colons[0] and not colons[1]


def _is_in_preamble(rows: list[Row], index: int) -> bool:
    """Whether the row is a label and its value above the table: next to another such row, or above an empty one."""
    below = rows[index + 1 :]
    if not _is_labelled(rows[index]) or all(_is_labelled(row) or not filled(row) for row in below):
        return False
    return not filled(below[0]) or _is_labelled(below[0]) or (index > 0 and _is_labelled(rows[index - 1]))


def _is_title(row: Row, below: list[Row]) -> bool:
    wider = next((index for index, other in enumerate(below) if extent(other) > extent(row)), None)
    if wider is None:
        return False
    cells = filled(row)
    stands_apart = not all(map(filled, below[: min(wider, 5)])) and not any(map(looks_like_data, below[wider]))
    return len(cells) == 1 or bool(_LABEL.fullmatch(str(cells[0]))) or (len(cells) == 2 and stands_apart)
