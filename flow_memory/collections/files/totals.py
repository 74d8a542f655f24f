"""Detects rows of totals, which add up the rows above them and are not records."""

import math
import re
from collections.abc import Iterator
from typing import Any

from flow_memory.collections.files import spellings
from flow_memory.files.headers import is_empty
from flow_memory.files.tables import TOTAL_WORD

LABEL = re.compile(rf"(?!['\[{{])\W*(?:{TOTAL_WORD}\b|.{{0,200}}\b{TOTAL_WORD}\W*\Z)", re.IGNORECASE)
"""Matches the label of a total, such as "Acme Total" or "Total for Beta". A real name can match too."""

_PLAIN = re.compile(r"-?[0-9]{1,15}(?:\.[0-9][0-9]?)?").fullmatch
_ID = re.compile(r"(?:^|[\W_])id$", re.IGNORECASE).search

_Amounts = dict[str, tuple[float, float]]
"""Each column's number twice: read with a decimal point, and with a decimal comma."""


class Totals:
    """Keeps running sums of the table and of its current group of rows. Pass every row to `check`, in order."""

    def __init__(self) -> None:
        self._table, self._group = _Sums(), _Sums()
        self._filled_above = 0

    def check(self, cells: dict[str, Any]) -> tuple[bool, bool]:
        """Return whether the row may be a total, and whether it almost certainly is."""
        amounts: _Amounts = {}
        texts = []
        for header, cell in cells.items():
            if amount := _amount(cell):
                amounts[header] = amount
            elif not is_empty(cell):
                texts.append(cell)
        is_sparse = (filled := len(amounts) + len(texts)) < self._filled_above
        if not amounts:  # a row with no numbers starts a new group
            self._group = _Sums()
            return False, False
        may_be = is_sure = False
        if len(texts) <= 1:
            is_labelled = bool(texts and isinstance(texts[0], str) and LABEL.match(texts[0]))
            if is_sparse or is_labelled:
                least_rows = 1 if is_sparse and is_labelled else 2
                adds_up = any(sums.rows >= least_rows and sums.match(amounts) for sums in (self._group, self._table))
                is_sure = adds_up and (is_labelled or (not texts and is_empty(next(iter(cells.values())))))
                may_be = adds_up or (is_sparse and is_labelled)
        if is_sure:
            self._group = _Sums()
        else:
            self._filled_above = filled
            self._table.add(amounts)
            self._group.add(amounts)
        return may_be, is_sure


class _Sums:
    def __init__(self) -> None:
        self.rows = 0
        self._sums: _Amounts = {}

    def add(self, amounts: _Amounts) -> None:
        self.rows += 1
        for header, (first, second) in amounts.items():
            so_far = self._sums.get(header, (0, 0))
            self._sums[header] = so_far[0] + first, so_far[1] + second

    def match(self, amounts: _Amounts) -> bool:
        """Whether these sums match the amounts. Half of them are enough, as the rest may be averages or counts."""
        matches = [
            any(map(_is_near, amount, self._sums.get(header, ())))
            for header, amount in amounts.items()
            if any(amount) and not _ID(header)
        ]
        return any(matches) and 2 * sum(matches) >= len(matches)


def text_indexes(row: list[str]) -> Iterator[int]:
    """Yield the indexes of the cells that are neither empty nor numbers."""
    return (index for index, cell in enumerate(row) if cell and not _amount(cell))


def _is_near(total: float, added: float) -> bool:
    """Whether the two are equal, allowing for amounts that were rounded to cents."""
    return math.isclose(total, added, rel_tol=1e-12, abs_tol=0.011 if abs(total) >= 1 else 0)


def _amount(cell: object) -> tuple[float, float] | None:
    if not isinstance(cell, str):
        cell = str(cell)
    if _PLAIN(cell):
        return (number := float(cell)), number
    if not cell or len(cell) > 40 or cell[-4:].isalpha():
        return None
    readings = [*spellings.numbers(spellings.without_currency(cell.strip().removesuffix("%").strip())[0]).values()]
    return (float(readings[0]), float(readings[-1])) if readings else None
