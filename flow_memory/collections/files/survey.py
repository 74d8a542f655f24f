"""The first pass over a column: what its cells are like, and so which type its field should have."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from flow_memory.collections.files import spellings
from flow_memory.collections.files.escapes import NO_VALUE
from flow_memory.collections.files.notation import Notation
from flow_memory.collections.files.spellings import (
    BOOLEANS,
    ISO_MOMENT,
    MISSING,
    PLAIN_DAY,
    PLAIN_FRACTION,
    PLAIN_INTEGER,
)
from flow_memory.errors import InvalidInput
from flow_memory.files.json_reader import parse

_CODE = re.compile(
    r"[-+]?0\d+([.,]\d+)?|\+\d+(\.\d{3}){2,}|\+?[\d ]+ \d+|\+\d+|-?\d{16,}|\d+[eE]\d+|\(\d+\)|\d+-"
).fullmatch
"""Matches digits that would lose something as a number: 00123, a phone number or a long id."""
_NAMES_AN_ID = re.compile(r"(^|_)(id|code|no|number|ref|reference|sku|version)$").search
_MOST_TEXTS = 20
"""A column with more different texts than this, and fewer other cells, is plainly one of text."""
OWN_COLUMN = "Put the currency in a column of its own."
_CLEAR_IT = "If the field should not be text, correct or empty such cells before the collection is created."
_FAMILIES: dict[type, str] = {int: "a number", float: "a number", date: "a date", datetime: "a date"}
_FAMILIES |= {bool: "true or false", list: "a list", dict: "a JSON object"}


class Survey:
    """Pass each cell to `observe` for as long as `wants_more` is true. `kind` is the field's type, if it has one."""

    def __init__(self, kind: type | None, marks: Notation, orders: Notation, *, is_json: bool) -> None:
        self._has_kind, self.marks, self.orders, self._is_json = kind is not None, marks, orders, is_json
        self.wants_more = kind in (None, int, float, Decimal, date, datetime)
        self.counts_gaps = False
        """Set it to have every cell observed, which `filled` needs."""
        self.distinct: set[str] | None = None
        """Set it to collect the different cells."""
        self.currencies: set[str] = set()
        self.doubtful_marks: set[str] = set()
        """The marks in cells such as 1,234, which is an integer or a fraction depending on the decimal mark."""
        self._counts: Counter[type] = Counter()
        self._firsts: dict[type, str] = {}
        self._texts: set[int] = set()  # hashes, since a text can be long
        self._booleans: set[bool] = set()
        self._places = self._missing_words = 0
        self._outgrows_float = self._has_fraction = self._has_shortened = self._has_short_year = self._is_text = False

    def observe(self, cell: Any, row: str) -> None:
        kind: type
        if cell is None or isinstance(cell, InvalidInput):
            return
        if type(cell) is not str:
            kind = self._observe_number(Decimal(cell)) if type(cell) in (int, Decimal) else type(cell)
            self._booleans.update([True, False] * (kind is bool))
        elif self._is_json and not self._has_kind:
            if not cell:
                return
            kind = self._observe_text(cell, row) if ISO_MOMENT.fullmatch(cell) else str
        elif PLAIN_INTEGER(cell):
            kind = int
        elif (plain := PLAIN_FRACTION(cell)) and (places := len(plain[1])) != 3:
            kind = float
            self._places = max(self._places, places)
            self._has_fraction |= plain[1] != "0"
            self.marks.observe({".": None}, cell, row)
        elif PLAIN_DAY(cell):
            kind = date
        elif not (text := spellings.plain(cell)) or text == NO_VALUE:
            return
        elif text.lower() in MISSING:
            self._missing_words += 1
            return
        else:
            kind = str if self._is_text or hash(cell) in self._texts else self._observe_text(text, row)
        if kind not in self._firsts:
            self._firsts[kind] = f"{str(cell)!r:.40} in {row}"
        self._counts[kind] += 1
        if self.distinct is not None:
            self.distinct.add(str(cell).strip())
        if kind is str and len(self._texts) <= _MOST_TEXTS and not self._has_kind:
            self._texts.add(hash(cell))
            self._is_text = len(self._texts) > _MOST_TEXTS
            self.wants_more = self.counts_gaps or not self._is_text

    def _observe_text(self, text: str, row: str) -> type:
        if not self._has_kind and _CODE(text):
            return str
        if (word := text.lower()) in BOOLEANS and word.isalpha():
            self._booleans.update([True, False] if word in ("true", "false") else [BOOLEANS[word]])
            return bool
        bare, currency = spellings.without_currency(text)
        if not ISO_MOMENT.fullmatch(text) and (numbers := spellings.numbers(bare)):
            if currency:
                self.currencies.add(currency)
            self._has_shortened |= bool(spellings.SHORTENED(text))
            self.marks.observe(numbers, text, row)
            if len(set(numbers.values())) == 2:
                self.doubtful_marks.add("." if "." in bare else ",")
                return int
            return self._observe_number(next(iter(numbers.values())))
        if moments := spellings.moments(text):
            self.orders.observe(moments, text, row)
            self._has_short_year |= len(text) <= len("30-11-75") and spellings.has_short_year(text)
            return type(next(iter(moments.values())))
        if text[0] in "[{":
            with suppress(InvalidInput):
                return type(parse(text))
        return str

    def _observe_number(self, number: Decimal) -> type:
        exponent = int(number.as_tuple().exponent)
        self._places = max(self._places, -exponent)
        self._outgrows_float |= not spellings.fits_float(number)
        self._has_fraction |= exponent not in (0, -1) or number != number.to_integral_value() or number.adjusted() > 14
        return int if exponent == 0 and -(2**63) <= number < 2**63 else float

    def filled(self, kind: type) -> int:
        """Return how many cells have a value in a field of this type."""
        return self._counts.total() + self._missing_words * (kind is str)

    @property
    def listed_currencies(self) -> str:
        return f"several currencies ({', '.join(sorted(self.currencies))})"

    def proposed_kind(self, name: str, note: Callable[..., None]) -> type:
        """Return the type for the field `name`, once the notations are settled."""
        kinds, is_id = set(self._counts), name.rpartition("_")[2] == "id"
        if len(self.currencies) > 1:
            note(f"the amounts are in {self.listed_currencies}, so all of them are text", OWN_COLUMN)
            return str
        if self.currencies and kinds <= {int, float}:
            return Decimal
        if (is_id and self._has_shortened) or (kinds == {date} and self._has_short_year and _NAMES_AN_ID(name)):
            return str
        if self.doubtful_marks.intersection(self.marks.possible) and kinds <= {int, float}:
            kinds, self._places = kinds | {float}, max(self._places, 3)
        if float in kinds and kinds <= {int, float}:
            if is_id and self._places == 1 and not self._has_fraction:  # pandas writes 1.0 in a column with gaps
                return int
            # Two decimal places usually mean money.
            return Decimal if self._outgrows_float or self._places == 2 else float
        if kinds == {date, datetime}:
            return datetime
        if len(self._booleans) < 2:  # a column with only NO or only F may hold a country or a sex
            kinds = {str if kind is bool else kind for kind in kinds}
        if len(kinds) == 1:
            return next(iter(kinds))
        self._note_odd_cells(kinds, note)
        return str

    def _note_odd_cells(self, kinds: set[type], note: Callable[..., None]) -> None:
        """Name the first cell that keeps the column from having the type of the others."""
        families: Counter[str] = Counter()
        for kind in filter(kinds.__contains__, self._counts):
            families[_FAMILIES.get(kind, "")] += self._counts[kind] * (kind is not str)
        for usual, count in families.most_common(1):
            odd = [kind for kind in self._counts if _FAMILIES.get(kind) != usual]
            if count and count >= len(self._texts):
                more = sum(self._counts[kind] for kind in odd) - 1
                which = f"{self._firsts[odd[0]]} {f'and {more:,} more are' if more else 'is'}"
                note(f"{which} not {usual} like the other cells, so all of them are text", _CLEAR_IT)
