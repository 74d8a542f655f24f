"""One column of a file: works out its type and notation from all its cells, and converts each cell to a value."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from flow_memory.collections.files import spellings
from flow_memory.collections.files.escapes import NO_VALUE, unescaped
from flow_memory.collections.files.spellings import BOOLEANS, ISO_MOMENT, MARKS, MISSING, ORDERS
from flow_memory.errors import InvalidInput, LimitExceeded, Option
from flow_memory.files.json_reader import parse

_PLAIN_INTEGER = re.compile(r"-?[1-9][0-9]{0,14}|0").fullmatch
_PLAIN_FRACTION = re.compile(r"(?=.{,16}\Z)-?(?:[1-9][0-9]*|0)\.([0-9]+)").fullmatch
_PLAIN_DAY = re.compile(r"[12][0-9]{3}-(?:0[1-9]|1[0-2])-(?:[012][1-8]|[01]9|[12]0)").fullmatch
_CODE = re.compile(
    r"[-+]?0\d+([.,]\d+)?|\+\d+(\.\d{3}){2,}|\+?[\d ]+ \d+|\+\d+|-?\d{16,}|\d+[eE]\d+|\(\d+\)|\d+-"
).fullmatch
"""Matches digits that would lose something as a number: 00123, a phone number or a long id."""
_SHORTENED = re.compile(r"\s*[1-9](?:[.,]\d{1,14})?E\+0?(?:1[1-9]|2\d)\s*").fullmatch
"""Matches 1.23457E+15, which is how a spreadsheet saves a number of 12 digits or more, even an id."""
_SHORTENED_ADVICE = "If it is an id, its last digits are lost: export it again, and open that column as text"
_PAST_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]").search


class Column:
    """A column is read in two passes: pass every cell to `observe`, and then each to `value`."""

    def __init__(
        self,
        header: str,
        kind: type | None,
        note: Callable[[str], None],
        *,
        format: str,
        is_padded: bool,
        decimal_mark: str | None,
        date_order: str | None,
    ) -> None:
        self.header, self.kind = header, kind
        self.marks = {decimal_mark} if decimal_mark else set(MARKS)
        self._orders = {date_order} if date_order else set(ORDERS)
        self._source_note, self._noted = note, set[str]()
        self._is_json, self._is_delimited = format.startswith("json"), format in ("csv", "tsv")
        self._is_padded = is_padded
        self.assumes_point = False
        """Whether to read 1.234 as a fraction when no cell shows which decimal mark the column uses."""
        self.is_undecided = kind in (None, int, float, Decimal, date, datetime)
        """Whether further cells can still change how the column is read."""
        self._kinds: set[type] = set()
        self._booleans_seen: set[bool] = set()
        self._ambiguous_marks: set[str] = set()
        """The marks seen in cells such as 1,234, which is an integer or a fraction depending on the decimal mark."""
        self._places = 0
        self._currencies: set[str] = set()
        self._outgrows_float = self._has_fraction = self._has_shortened = self._has_noted_shortened = False

    def _note(self, rest: str) -> None:
        if rest not in self._noted:
            self._noted.add(rest)
            self._source_note(f"In column {self.header!r:.60}, {rest}.")

    def observe(self, cell: Any) -> None:
        if cell is None or isinstance(cell, InvalidInput):
            return
        if type(cell) is not str:
            kind = self._observe_number(Decimal(cell)) if type(cell) in (int, Decimal) else type(cell)
            self._booleans_seen.update([True, False] * (kind is bool))
        elif self._is_json and self.kind is None:
            if not cell:
                return
            kind = self._observe_text(cell) if ISO_MOMENT.fullmatch(cell) else str
        elif _PLAIN_INTEGER(cell):
            kind = int
        elif (plain := _PLAIN_FRACTION(cell)) and (places := len(plain[1])) != 3:
            kind = float
            self._places = max(self._places, places)
            self._has_fraction |= plain[1] != "0"
            if "." in self.marks:
                self.marks.discard(",")
        elif (
            (_PLAIN_DAY(cell) and date in self._kinds)
            or not (text := cell.strip())
            or text == NO_VALUE
            or text.lower() in MISSING
        ):
            return
        else:
            kind = self._observe_text(text)
        if kind is str and self.kind is None:
            self.is_undecided = False
            if self._kinds:
                self._note(f"{cell!r:.40} is not like the cells above it, so all of them are text")
        self._kinds.add(kind)

    def _observe_text(self, text: str) -> type:
        if self.kind is None and _CODE(text):
            return str
        if (word := text.lower()) in BOOLEANS and word.isalpha():
            self._booleans_seen.update([True, False] if word in ("true", "false") else [BOOLEANS[word]])
            return bool
        bare, currency = spellings.without_currency(text)
        if not ISO_MOMENT.fullmatch(text) and (numbers := spellings.numbers(bare)):
            if currency:
                self._currencies.add(currency)
            self._has_shortened |= bool(_SHORTENED(text))
            # A cell whose decimal mark contradicts those above it is refused later, by `value`.
            self.marks = self.marks & numbers.keys() or self.marks
            if len(set(numbers.values())) == 2:
                self._ambiguous_marks.add("." if "." in bare else ",")
                return int
            return self._observe_number(next(iter(numbers.values())))
        if moments := spellings.moments(text):
            self._orders = self._orders & moments.keys() or self._orders
            return type(next(iter(moments.values())))
        if text[0] in "[{":
            with suppress(InvalidInput):
                return type(parse(text))
        return str

    def _observe_number(self, number: Decimal) -> type:
        exponent = int(number.as_tuple().exponent)
        self._places = max(self._places, -exponent)
        self._outgrows_float |= not _fits_float(number)
        self._has_fraction |= exponent not in (0, -1) or number != number.to_integral_value() or number.adjusted() > 14
        return int if exponent == 0 and -(2**63) <= number < 2**63 else float

    def proposed_kind(self, *, is_id: bool) -> type:
        kinds = self._kinds
        if len(self._currencies) > 1:
            self._note(f"the amounts are in {self._listed_currencies()}, so all of them are text")
            return str
        if self._currencies and kinds <= {int, float}:
            return Decimal
        if is_id and self._has_shortened:
            return str
        if self._ambiguous_marks & self.marks & ({"."} if self.assumes_point and len(self.marks) == 2 else self.marks):
            kinds, self._places = kinds | {float}, max(self._places, 3)
        if float in kinds and kinds <= {int, float}:
            if is_id and self._places == 1 and not self._has_fraction:  # pandas writes 1.0 in a column with gaps
                return int
            # Two decimal places usually mean money.
            return Decimal if self._outgrows_float or self._places == 2 else float
        if kinds == {date, datetime}:
            return datetime
        # A column with only NO or only F may hold a country or a sex, so bool needs both true and false.
        if len(kinds) == 1 and (kinds != {bool} or len(self._booleans_seen) == 2):
            return next(iter(kinds))
        if len(kinds) > 1 and str not in kinds:
            self._note("the cells are of several types, so all of them are text")
        return str

    def _listed_currencies(self) -> str:
        return f"several currencies ({', '.join(sorted(self._currencies))})"

    def value(self, cell: Any) -> Any:
        """Convert a cell to the column's type. The caller must still check the result against the field."""
        kind = self.kind
        if type(cell) is not str:
            return self._converted(cell)
        if "E+" in cell and not self._has_noted_shortened and _SHORTENED(cell):
            self._has_noted_shortened = True
            self._note(f"{cell!r} looks like a long number that a spreadsheet shortened. {_SHORTENED_ADVICE}")
        if kind is str:
            return cell if self._is_json else self._text(cell)
        if kind is int:
            if _PLAIN_INTEGER(cell):
                return int(cell)
        elif (kind is float or kind is Decimal) and "," not in self.marks and _PLAIN_FRACTION(cell):
            return kind(cell)
        if not (text := cell.strip()) or text == NO_VALUE:
            return None
        if text.lower() in MISSING:
            self._note(f"{text!r} was read as a missing value")
            return None
        if kind is bool:
            if (truth := BOOLEANS.get(text.lower())) is None:
                raise InvalidInput(f"{text!r:.40} is neither true nor false. Write true, false, yes, no, 1 or 0.")
            return truth
        if kind is list or kind is dict:
            return self._converted(parse(text))
        return self._moment(text) if kind is date or kind is datetime else self._number(text)

    def _text(self, cell: str) -> str | None:
        if self._is_padded and cell != cell.strip():
            self._note("spaces around the cells were removed, as they were around the header")
            cell = cell.strip()
        if not cell or not self._is_delimited:
            return cell or None
        if cell == NO_VALUE:
            self._note(f"{NO_VALUE} was read as a missing value")
            return None
        if cell[0] == "'" and (text := unescaped(cell)) != cell:
            self._note("the apostrophe that keeps a cell as text in a spreadsheet was removed")
            return text
        return cell

    def _converted(self, cell: Any) -> Any:
        kind = self.kind
        if isinstance(cell, InvalidInput):
            raise cell
        if isinstance(cell, list | dict):
            try:
                return _with_floats(cell)
            except RecursionError:
                raise LimitExceeded("This is nested too deeply. Flatten it.") from None
        if kind is str and cell is not None:
            self._note("numbers, dates or booleans were stored as text")
            return (
                str(cell).lower() if type(cell) is bool else cell.isoformat() if isinstance(cell, date) else str(cell)
            )
        if kind is bool and cell in (0, 1):
            return bool(cell)
        if kind is Decimal and type(cell) is int:
            return Decimal(cell)
        if kind is float and type(cell) in (int, Decimal):
            return _as_float(Decimal(cell))
        if kind is int and type(cell) is Decimal and cell.adjusted() > 18:
            raise InvalidInput("This number does not fit in 64 bits. Use a field of type Decimal or str.")
        if kind is date and type(cell) is datetime and cell.time() == time() and not cell.utcoffset():
            return cell.date()
        return cell

    def _number(self, text: str) -> Any:
        bare, currency = spellings.without_currency(text)
        if currency:
            if len(self._currencies) > 1:
                raise InvalidInput(
                    f"The amounts are in {self._listed_currencies()}. "
                    "Put the currency in a column of its own, or use a field of type str."
                )
            self._note(f"the currency sign {currency!r} was left out")
        readings = spellings.numbers(bare)
        found = {number for mark, number in readings.items() if mark in self.marks}
        if len(found) == 2 and self.assumes_point and "." in text and not self._currencies:
            found = {readings["."]}
        if len(found) == 2:
            raise InvalidInput(
                f"{text!r} can be {readings['.']} or {readings[',']}.",
                Option("decimal_mark", ".", "for the first"),
                Option("decimal_mark", ",", "for the second"),
            )
        if readings and not found:
            raise InvalidInput(f"{text!r:.40} does not fit the column's decimal mark, {min(self.marks)!r}. Correct it.")
        if not found:
            raise InvalidInput(f"{text!r:.40} is not a number. Write one such as 1234.5, with no unit.")
        (number,) = found
        if self.kind is int and (number != number.to_integral_value() or int(number.as_tuple().exponent) > 0):
            advice = f" {_SHORTENED_ADVICE}." if _SHORTENED(text) else ""
            raise InvalidInput(
                f"{text!r:.40} is not a whole number with all its digits, which the field takes.{advice}"
            )
        return self._converted(number)

    def _moment(self, text: str) -> Any:
        if _PLAIN_DAY(text):
            return date.fromisoformat(text)
        if len(text) == 8 and text.isdigit():
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        readings = spellings.moments(text)
        found = {moment: order for order, moment in readings.items() if order in self._orders}
        if len(found) > 1:
            choices = (Option("date_order", order, f"for {moment:%Y-%m-%d}") for moment, order in found.items())
            raise InvalidInput(f"{text!r} can be more than one date.", *choices)
        if readings and not found:
            raise InvalidInput(f"{text!r} does not fit the column's date order, {min(self._orders)!r}. Correct it.")
        if not found:
            raise InvalidInput(f"{text!r:.40} is not a date. Write one such as 2026-04-03, or 2026-04-03T09:30:00Z.")
        if not text[:4].isdigit() and spellings.has_short_year(text):
            self._note("years of two digits were read as 1969 to 2068")
        if len(text) > 24 and _PAST_MICROSECONDS(text):
            self._note("times were cut to microseconds")
        (moment,) = found
        return self._converted(moment) if type(moment) is not self.kind else moment


def _fits_float(number: Decimal) -> bool:
    """Whether a float holds the number exactly, allowing for programs that write 0.1 as 0.10000000000000001."""
    return number == Decimal(repr(near := float(number))) or number == Decimal(f"{near:.17g}")


def _as_float(number: Decimal) -> float:
    if not _fits_float(number):
        raise InvalidInput(f"{number!s:.40} is more than a float holds. Round it, or keep it in a Decimal or as text.")
    return float(number)


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    return _as_float(value) if isinstance(value, Decimal) else value
