"""Notes the rows of a table that may be totals or footnotes. They stay records, since a record can look the same."""

import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any

from flow_memory.errors import Option
from flow_memory.files.headers import Row, filled, is_empty
from flow_memory.files.text import Source

NumberedRow = tuple[int, dict[str, Any]]

_TOTAL_WORD = "(?:(?:grand |sub-?)?totals?|sum|(?:gesamt|zwischen)?summe|gesamt|totaal|totale)"
TOTAL = re.compile(rf"\s*{_TOTAL_WORD}[:\s]*\Z", re.IGNORECASE)
LABEL = re.compile(rf"(?!['\[{{])\W*(?:{_TOTAL_WORD}\b|.{{0,200}}\b{_TOTAL_WORD}\W*\Z)", re.IGNORECASE)
"""Matches the label of a total, such as "Acme Total" or "Total for Beta". A real name can match too."""

_NO_WORDS = re.compile(r"[\W\d]*+|[A-Z]{3} [\W\d]++|[\W\d]++[A-Z]{3}").fullmatch
"""Matches a number, a date in digits, an amount such as "CHF 5", and an empty cell."""
_LISTED_ROWS = 10


def texts(row: Iterable[Any]) -> list[str]:
    return [cell for cell in row if type(cell) is str and not _NO_WORDS(cell)]


def may_be_total(row: Row, words: list[str]) -> bool:
    """Whether its first text is `Total`, its only text is like `Acme Total`, or it has neither text nor first cell."""
    return bool((LABEL if len(words) == 1 else TOTAL).match(words[0])) if words else is_empty(row[0])


def noting_footers(rows: Iterable[NumberedRow], source: Source, *, end_is_given: bool) -> Iterator[NumberedRow]:
    """Yield every row. Then note the possible totals and footnotes, and the last rows if they are emptier."""
    totals = array("q")
    lone = array("q")  # the rows that have nothing but a text such as "Note: counted twice."
    first_short = number = previous = others = 0
    fewest = 0  # the fewest cells that a row above `first_short` fills
    counts: set[int] = set()
    for number, cells in rows:
        row = list(cells.values())
        count, words, is_apart = len(filled(row)), texts(row), 0 < previous < number - 1
        is_lone = count == len(words) == 1 and (len(row) > 1 or is_apart)
        if row and may_be_total(row, words):
            totals.append(number)
        elif is_lone and ": " in words[0]:
            lone.append(number)
            first_short = first_short or number * bool(others)
        elif is_lone and others and (is_apart or len(words[0].split()) > 2):
            first_short = first_short or number
        elif count < fewest and (first_short or is_apart or len(words) == 1 or (words and ":" in words[0])):
            first_short = first_short or number
            counts.add(count)
        else:
            counts.add(count)
            first_short, fewest, others = 0, min(counts), others + 1
        previous = number
        yield number, cells
    above = [each for each in lone if end_is_given or not first_short or each < first_short]
    # Where most rows are such, they are records with little filled in.
    for numbers, what in ((totals, "total"), (above if len(above) <= others else [], "footnote")):
        if numbers:
            listed = ", ".join(map(str, numbers[:_LISTED_ROWS])) + " and more" * (len(numbers) > _LISTED_ROWS)
            which = f"Rows {listed} may be {what}s" if numbers[1:] else f"Row {listed} may be a {what}"
            verb = "were" if numbers[1:] else "was"
            source.note(f"{which}, and {verb} imported.", "Remove any such row that is not a record.")
    if first_short and not end_is_given:
        which = f"Rows {first_short} to {number} are" if number > first_short else f"Row {number} is"
        source.note(
            f"{which} emptier than the rows above, like a footnote or a total, and imported all the same.",
            Option("last_row", first_short - 1, "if the table ends there, and remove any such record already stored"),
        )
