"""Refuses a row of totals, which is one that says so and also adds up the rows above it."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import takewhile
from typing import Any

from flow_memory.collections.files import spellings
from flow_memory.errors import Option
from flow_memory.files.footers import TOTAL, NumberedRow, may_be_total, texts
from flow_memory.files.tables import Table


def refusing_totals(table: Table) -> Iterator[NumberedRow]:
    """Yield the rows. Only the first that starts with `Total` is checked, since that reads the table again."""
    has_checked = False
    for number, cells in table:
        if not has_checked and TOTAL.match(str(next((cell for cell in cells.values() if cell != ""), ""))):
            has_checked = True
            if _adds_up(table, number, cells):
                raise table.refusal(
                    number,
                    "This is a row of totals: it adds up the rows above it.",
                    "Remove every such row.",
                    Option("last_row", number - 1, "if the table ends there"),
                    Option("last_row", None, "with the table's last row if it is a record"),
                )
        yield number, cells


def _adds_up(table: Table, number: int, total: dict[str, Any]) -> bool:
    """Whether each of the row's numbers is its column's sum, to the cent, with one decimal mark or the other."""
    sums: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    wanted = {header: readings for header, cell in total.items() if any((readings := _readings(cell)).values())}
    for _, cells in takewhile(lambda each: each[0] < number, table):
        if not may_be_total(row := list(cells.values()), texts(row)):
            for header in wanted:
                for mark, amount in _readings(cells[header]).items():
                    sums[header, mark] += amount
    return bool(wanted) and all(
        any(abs(sums[header, mark] - amount) < Decimal("0.01") for mark, amount in readings.items())
        for header, readings in wanted.items()
    )


def _readings(cell: object) -> dict[str, Decimal]:
    return spellings.numbers(spellings.without_currency(str(cell).strip(" %")[:50])[0])
