"""The second pass over a column: converts each cell to a value of the field's type."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from flow_memory.collections.files import spellings
from flow_memory.collections.files.escapes import NO_VALUE, unescaped
from flow_memory.collections.files.notation import WORDS, Ambiguous, Notation
from flow_memory.collections.files.spellings import (
    BOOLEANS,
    MISSING,
    PLAIN_DAY,
    PLAIN_FRACTION,
    PLAIN_INTEGER,
    SHORTENED,
)
from flow_memory.collections.files.survey import OWN_COLUMN, Survey
from flow_memory.collections.values import text_of
from flow_memory.errors import InvalidInput, LimitExceeded, Option, Remedy
from flow_memory.files.json_reader import parse

_NO_NUMBER = re.compile(r"[-+]?0\d.*|\+\d{8,}|\+\d{1,3}([ .]\d{3}){3,}").fullmatch
"""Matches digits that a number does not give back: 0341, or a phone number."""
_PAST_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]").search
_OPEN_AS_TEXT = "If it is an id, its last digits are lost: export it again, and open that column as text."
_SERIAL = re.compile(r"\d{5}([.,]\d+)?").fullmatch
_FORMAT_AS_DATE = "If it is a spreadsheet's count of days, format that column as dates and save the file again."
_WRITE_A_DATE = "Write a date as 2026-04-03, or 2026-04-03T09:30:00Z."
_MOMENTS = (date, datetime)
INFERRED, WAS_INT = "inferred", "was int"


class Column:
    """Set `kind`, the field's type, before calling `value`. `earlier` is the field's entry in `Readings`."""

    def __init__(
        self,
        header: str,
        kind: type | None,
        survey: Survey,
        note: Callable[..., None],
        *,
        format: str,
        is_padded: bool,
        earlier: Sequence[str],
    ) -> None:
        self.header, self.kind, self.survey = header, kind, survey
        self._source_note, self._noted = note, set[str]()
        self._is_json, self._is_delimited = format.startswith("json"), format in ("csv", "tsv")
        self._is_padded, self._earlier = is_padded, earlier
        self._make_text = Option("as_text", [header], "to make the field text")

    def note(self, rest: str, *remedies: Remedy) -> None:
        """Add a note, unless the column has had one with the same remedy or, if there is none, the same text."""
        if (subject := str(remedies[0]) if remedies else rest) not in self._noted:
            self._noted.add(subject)
            self._source_note(f"In column {self.header!r:.60}, {rest}.", *remedies)

    @property
    def notation(self) -> Notation | None:
        """The decimal mark or the date order that the column is read with, if that matters."""
        if self.kind not in (int, float, Decimal, date, datetime):
            return None
        notation = self.survey.orders if self.kind in _MOMENTS else self.survey.marks
        return notation if notation.chosen else None

    @property
    def is_in_doubt(self) -> bool:
        """Whether a cell can be read two ways, and the user has not said which is meant."""
        return bool(self.notation and self.notation.doubtful and not self.notation.given)

    def has_two_readings(self, cell: Any) -> bool:
        text = spellings.plain(cell) if type(cell) is str else ""
        if self.kind in _MOMENTS:
            return len(set(spellings.moments(text).values())) > 1
        return len(set(spellings.numbers(spellings.without_currency(text)[0]).values())) > 1

    @property
    def currency(self) -> str | None:
        """The sign that is left out of the column's amounts."""
        return min(self.survey.currencies, default=None) if self.kind in (int, float, Decimal) else None

    def compare_with_earlier_imports(self) -> None:
        signs = [each for each in self._earlier if each not in (INFERRED, WAS_INT, *WORDS)]
        if signs and self.currency not in (None, *signs):
            self.note(f"the amounts are in {self.currency}, and earlier imports had {signs[0]}", OWN_COLUMN)
        if not (notation := self.notation) or not notation.earlier:
            return
        chosen, before = str(notation.chosen), notation.earlier[0]
        if notation.is_remembered:
            self.note(f"{notation.doubtful} was read with {WORDS[chosen]}, as in earlier imports")
        elif chosen not in notation.earlier:
            self.note(
                f"earlier imports had {WORDS[before]}. This file was read with {WORDS[chosen]}, "
                f"{notation.reason(before)}",
                "Check that this is right.",
            )

    def value(self, cell: Any, row: str) -> Any:
        """Convert a cell to the column's type. The caller must still check the result against the field."""
        kind = self.kind
        if type(cell) is not str:
            return (
                self._moment(str(cell), row)
                if type(cell) in (int, Decimal) and kind in _MOMENTS
                else self._converted(cell)
            )
        if "E+" in cell and SHORTENED(cell):
            self.note(f"{cell!r} in {row} looks like a long number that a spreadsheet shortened", _OPEN_AS_TEXT)
        if kind is str:
            return cell if self._is_json else self._text(cell)
        if kind is int:
            if PLAIN_INTEGER(cell):
                return int(cell)
        elif (kind is float or kind is Decimal) and self.survey.marks.possible == ["."] and PLAIN_FRACTION(cell):
            return kind(cell)
        if not (text := spellings.plain(cell)) or text == NO_VALUE:
            return None
        if text.lower() in MISSING:
            self.note(f"{text!r} was read as a missing value")
            return None
        if kind is bool:
            if (truth := BOOLEANS.get(text.lower())) is None:
                raise InvalidInput(f"{text!r:.40} is neither true nor false.", "Write true, false, yes, no, 1 or 0.")
            return truth
        if kind is list or kind is dict:
            return self._converted(parse(text))
        return self._moment(text, row) if kind in _MOMENTS else self._number(text, row)

    def _text(self, cell: str) -> str | None:
        if self._is_padded and cell != cell.strip():
            self.note("spaces around the cells were removed, as they were around the header")
            cell = cell.strip()
        if not cell or not self._is_delimited:
            return cell or None
        if cell == NO_VALUE:
            self.note(f"{NO_VALUE} was read as a missing value")
            return None
        if cell[0] == "'" and (text := unescaped(cell)) != cell:
            self.note("the apostrophe that keeps a cell as text in a spreadsheet was removed")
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
            self.note("numbers, dates or booleans were stored as text")
            return text_of(cell)
        if kind is bool and cell in (0, 1):
            return bool(cell)
        if kind is Decimal and type(cell) is int:
            return Decimal(cell)
        if kind is float and type(cell) in (int, Decimal):
            return _as_float(Decimal(cell))
        if kind is int and type(cell) is Decimal and cell.adjusted() > 18:
            raise InvalidInput("This number does not fit in 64 bits.", self._make_text)
        if kind is date and type(cell) is datetime and cell.time() == time() and not cell.utcoffset():
            return cell.date()
        return cell

    def _number(self, text: str, row: str) -> Any:
        bare, currency = spellings.without_currency(text)
        if currency:
            if len(self.survey.currencies) > 1:
                problem = f"The amounts are in {self.survey.listed_currencies}."
                raise Ambiguous(problem, OWN_COLUMN, self._make_text)
            self.note(f"the currency sign {currency!r} was left out")
        if not (readings := spellings.numbers(bare)):
            retype = [self._make_text] * (INFERRED in self._earlier)
            raise InvalidInput(f"{text!r:.40} is not a number.", "Write a number as 1234.5, with no unit.", *retype)
        number = self.survey.marks.read(readings, text)
        if self.kind is int and (number != number.to_integral_value() or int(number.as_tuple().exponent) > 0):
            problem = f"{text!r:.40} is not a whole number with all its digits, which the field takes."
            allow = Option("as_decimal", [self.header], "to allow fractions")
            raise InvalidInput(problem, _OPEN_AS_TEXT if SHORTENED(text) else allow)
        if _NO_NUMBER(text):
            if INFERRED in self._earlier:
                raise InvalidInput(
                    f"{text!r:.40} would be stored as {number!s:.40}, since an import made this a number field.",
                    f"If it is a number, write it with no leading {'plus' if text[0] == '+' else 'zero'}.",
                    self._make_text,
                )
            self.note(
                f"{text!r:.40} in {row} was read as the number {number!s:.40}, as was any cell like it", self._make_text
            )
        return self._converted(number)

    def _moment(self, text: str, row: str) -> Any:
        if PLAIN_DAY(text):
            return date.fromisoformat(text)
        if len(text) == 8 and text.isdigit():
            text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
        if not (readings := spellings.moments(text)):
            raise InvalidInput(f"{text!r:.40} is not a date.", _FORMAT_AS_DATE if _SERIAL(text) else _WRITE_A_DATE)
        moment = self.survey.orders.read(readings, text)
        if not text[:4].isdigit() and spellings.has_short_year(text):
            self.note(f"years of two digits, as in {row}, were read as 1969 to 2068", "Write any other year in full.")
        if len(text) > 24 and _PAST_MICROSECONDS(text):
            self.note("times were cut to microseconds")
        return self._converted(moment) if type(moment) is not self.kind else moment


def _as_float(number: Decimal) -> float:
    if not spellings.fits_float(number):
        raise InvalidInput(
            f"{number!s:.40} is more than a float holds.", "Round it, or keep it in a Decimal or as text."
        )
    return float(number)


def _with_floats(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    return _as_float(value) if isinstance(value, Decimal) else value
