"""Works out a column's decimal mark, or the order of day and month in its dates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from flow_memory.collections.files.spellings import MARKS
from flow_memory.errors import InvalidInput, Option

WORDS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}


class Ambiguous(InvalidInput):
    """Nothing settles how the column is written, which is no fault of the row that shows it."""


class Notation:
    """Pass each cell's readings to `observe`, call `settle`, and then get each cell's value from `read`.

    A cell's readings map each mark or order with which it is valid to its value. `given` is the user's option, and
    `earlier` has the marks or orders with which earlier imports read the column.
    """

    def __init__(self, choices: Sequence[str], given: str | None, earlier: Sequence[str]) -> None:
        self.option = "decimal_mark" if choices == MARKS else "date_order"
        self._choices, self.given = choices, given
        self.earlier = [each for each in earlier if each in choices]
        self.possible = [given] if given else list(choices)
        self.is_remembered = False
        """Whether the cells left a doubt, which the earlier imports settled."""
        self.doubtful = ""
        """The first cell that has several values, with its row."""
        # The cells that are valid with only some choices, by those choices: how many there are, and the first.
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._firsts: dict[tuple[str, ...], str] = {}

    def observe(self, readings: Mapping[str, object], text: str, row: str) -> None:
        if len(readings) < len(self._choices):
            if (fitting := tuple(readings)) not in self._firsts:
                self._firsts[fitting] = f"{text!r:.40} in {row}"
            self._counts[fitting] += 1
        if not self.doubtful and len(set(readings.values())) > 1:
            self.doubtful = f"{text!r:.40} in {row}"

    @property
    def matters(self) -> bool:
        """Whether the column has a cell that another choice would refuse, or read otherwise."""
        return bool(self._counts or self.doubtful)

    def fitting(self) -> list[str]:
        """Return the choices that fit every cell, or else the one that fits most."""
        if self.given or not self._counts:
            return self.possible
        seen = dict.fromkeys(choice for fitting in self._counts for choice in fitting)
        fitted = {choice: sum(count for each, count in self._counts.items() if choice in each) for choice in seen}
        return [each for each in seen if fitted[each] == self._counts.total()] or [max(seen, key=fitted.__getitem__)]

    def settle(self, assumed: str | None = None) -> None:
        """A doubt that the cells leave is ended by `assumed`, or else by the earlier imports if they all agree."""
        self.possible = self.fitting()
        if len(self.possible) > 1 and self.doubtful:
            if assumed:
                self.possible = [assumed]
            elif len(remembered := [each for each in self.possible if each in self.earlier]) == 1:
                self.possible, self.is_remembered = remembered, True

    @property
    def chosen(self) -> str | None:
        return self.possible[0] if self.matters and len(self.possible) == 1 else None

    def reason(self, rejected: str) -> str:
        """Say why the column is not read in the way `rejected`."""
        if self.given:
            return "as you asked"
        deciding = [each for each in self._firsts if self.chosen in each and rejected not in each]
        return f"going by {self._firsts[min(deciding, key=len)] if deciding else self.doubtful}"

    def read(self, readings: Mapping[str, Any], text: str) -> Any:
        found = {value: choice for choice, value in readings.items() if choice in self.possible}
        if len(found) > 1:
            shown = {choice: str(value)[:10] if isinstance(value, date) else value for value, choice in found.items()}
            raise Ambiguous(
                f"{text!r} can be {' or '.join(map(str, shown.values()))}, and no other cell settles which.",
                *(Option(self.option, choice, f"for {value}") for choice, value in shown.items()),
            )
        if not found:
            raise self._disagreement(text, next(iter(readings)), self.possible[0])
        return next(iter(found))

    def _disagreement(self, text: str, its: str, usual: str) -> InvalidInput:
        problem, remedy = f"{text!r:.40} has {WORDS[its]}", f"Write the whole column with {WORDS[usual]}."
        others = [each for each in self._counts if usual in each and its not in each]
        if self.given or not others:
            name = self.option.replace("_", " ")
            return InvalidInput(f"{problem}, and does not fit the {name} {usual!r}.", remedy)
        unlike = sum(self._counts[each] for each in others)
        alike = sum(count for each, count in self._counts.items() if its in each and usual not in each)
        return InvalidInput(
            f"{problem}, and {self._firsts[others[0]]} has {WORDS[usual]}. "
            f"The column has {WORDS[usual]} in {unlike:,} of its cells, and {WORDS[its]} in {alike:,}.",
            remedy,
        )
