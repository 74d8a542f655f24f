"""A cursor's arithmetic. Each `at`, and the watermark, becomes a *position*: an exact number that sorts as it does.

A date or datetime becomes microseconds since the year 1, counted in UTC if it has a time zone. Python would compare
two datetimes of one zone by the clock on the wall, which repeats an hour each autumn, and it overflows near year 1.
"""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from hashlib import sha256
from typing import Any
from uuid import UUID

from flow_memory.codec.arguments import native
from flow_memory.errors import InvalidInput, WrongKind
from flow_memory.store.watermark import NANOSECONDS

Position = int | Decimal

_MICROSECOND, _DAY = timedelta(microseconds=1), 86_400_000_000
_EXACT = Context(prec=MAX_PREC)
_MISSING = "is missing, None, NaN or NaT. Give every row one, or leave such rows out."


class Unusable(Exception):
    """A row's `at` or `key` cannot be used. The text is the rest of a sentence that begins with the field."""


class Scale:
    """Converts between positions and values of the type of a cursor's `start`."""

    def __init__(self, name: str, start: Any, lookback: Any) -> None:
        self._name = name
        self._start: Any = native(start)
        self._is_time = isinstance(start, date)
        try:
            self.start = self.position(self._start)
        except Unusable:
            raise InvalidInput(
                f"start for key {name!r} must be a number, a date or a datetime, such as 0 or "
                "datetime(2026, 1, 1, tzinfo=UTC)."
            ) from None
        self._lookback = 0 if lookback is None else self._distance(native(lookback))

    def position(self, at: Any) -> Position:
        if _is_missing(at := native(at)):
            raise Unusable(_MISSING)
        if not self._is_time:
            return self._number(at)
        kind = datetime if isinstance(self._start, datetime) else date
        if isinstance(at, str) or type(at).__name__ == "datetime64":
            try:
                at = kind.fromisoformat(str(at))
            except ValueError:
                raise Unusable(f"is not an ISO {kind.__name__}. Pass as at= a function that parses it.") from None
        if not isinstance(at, date) or isinstance(at, datetime) != (kind is datetime):
            raise self._other_kind(at)
        if isinstance(at, datetime) and (at.utcoffset() is None) != (self._start.utcoffset() is None):
            has = "no time zone, and start has one" if at.utcoffset() is None else "a time zone, and start has none"
            raise Unusable(f"has {has}. Give both one or neither: at= can be a function that sets it.")
        return _microseconds(at)

    def stored_position(self, stored: Any) -> Position | None:
        """The position of a stored watermark, or None if there is none."""
        try:
            # A Decimal is stored as text.
            is_decimal = isinstance(self._start, Decimal) and isinstance(stored, str)
            return None if stored is None else self.position(Decimal(stored) if is_decimal else stored)
        except (Unusable, ArithmeticError):
            raise WrongKind(
                f"Key {self._name!r} holds a value of type {type(stored).__name__}, which cannot be compared with "
                f"start, of type {type(self._start).__name__}. Replace it with put (in the command, a number needs "
                "--json), or change start. Two times must both have a time zone, or neither."
            ) from None

    def since(self, watermark: Position | None) -> Any:
        """The watermark less the lookback, rounded down to the type of `start`, and never before `start`."""
        if watermark is None or (position := _EXACT.subtract(watermark, self._lookback)) <= self.start:
            return self._start
        if self._is_time:
            return self._time(int(position))
        if isinstance(self._start, float):
            nearest = float(position)
            return nearest if _exact(nearest) <= position else math.nextafter(nearest, -math.inf)
        return position if isinstance(self._start, Decimal) else math.floor(position)

    def reach(self, watermark: Position | None) -> Position:
        """The position of `since`: the ids of rows before it need not be kept."""
        return self.position(self.since(watermark))

    def watermark(self, position: Position) -> Any:
        """The value to store for the greatest `at`."""
        if self._is_time:
            return self._time(int(position))
        if isinstance(self._start, Decimal):
            return Decimal(position)
        return position if isinstance(position, int) else float(position)

    def is_far_ahead(self, position: Position) -> bool:
        """Whether it is a time more than a day from now, which no time zone explains."""
        return self._is_time and position > _microseconds(datetime.now(UTC)) + _DAY

    def _number(self, at: Any) -> Position:
        if isinstance(at, bool) or not isinstance(at, int | float | Decimal):
            raise self._other_kind(at)
        position = _exact(at)
        if not (isinstance(position, int) or isinstance(self._start, Decimal) or _exact(float(at)) == position):
            raise Unusable("has more digits than a float holds. Pass a Decimal as start.")
        return position

    def _other_kind(self, at: Any) -> Unusable:
        return Unusable(
            f"is a {type(at).__name__}, and start is a {type(self._start).__name__}. "
            "Give start the rows' type, or pass as at= a function that converts it."
        )

    def _distance(self, lookback: Any) -> Position:
        is_number = type(lookback) in (int, float, Decimal) and math.isfinite(lookback) and lookback >= 0
        if self._is_time and isinstance(lookback, timedelta) and lookback >= timedelta(0):
            return lookback // _MICROSECOND
        if is_number and isinstance(self._start, datetime):  # seconds, as for every other duration
            return math.ceil(_exact(lookback) * 1_000_000)
        if is_number and not self._is_time:
            return _exact(lookback)
        raise InvalidInput(
            f"lookback for key {self._name!r} must be a {'timedelta' if self._is_time else 'number'}, 0 or more, "
            f"since start is a {type(self._start).__name__}."
        )

    def _time(self, position: int) -> date:
        moment = datetime.min + min(max(position, 0) * _MICROSECOND, datetime.max - datetime.min)
        if not isinstance(self._start, datetime):
            return moment.date()
        if self._start.tzinfo:
            moment = moment.replace(tzinfo=UTC)
            with suppress(OverflowError):  # the first and last hours of the calendar stay in UTC
                moment = moment.astimezone(self._start.tzinfo)
        return type(self._start).combine(moment.date(), moment.timetz())


def row_id(key: Any, at: Any, position: Position) -> str:
    """A digest of a row's `key` and `at`. It is stored, so the text that it digests must never change."""
    # A position ends at the microsecond, so the nanoseconds of pandas, numpy and ISO text are added.
    has_nanoseconds = not isinstance(at, int | float | Decimal | date) or hasattr(at, "nanosecond")
    nanoseconds = "".join(NANOSECONDS.findall(str(at))).rstrip("0") if has_nanoseconds else ""
    return sha256(ascii((_plain(key), position.as_integer_ratio(), nanoseconds)).encode()).hexdigest()[:32]


def _plain(key: Any) -> Any:
    """The key in built-in types, so that numpy's 1, 1.0 and Decimal(1) are one key. The text "1" is another."""
    if _is_missing(key := native(key)):
        raise Unusable(_MISSING)
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int | float | Decimal):
        return _exact(key).as_integer_ratio()
    if isinstance(key, tuple | list):
        return [_plain(part) for part in key]
    if isinstance(key, bytes | bytearray | memoryview):
        return bytes(key)
    if isinstance(key, UUID):
        return str(key)
    if isinstance(key, date):
        return (_microseconds(key),)
    raise Unusable(
        f"is a {type(key).__name__}. Pass as key= a function that gives text, a number, a UUID or a tuple of those."
    )


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA refuses to be compared.
    kind = type(value).__name__
    is_nan = isinstance(value, float | Decimal) or kind == "datetime64"
    return value is None or kind in ("NaTType", "NAType") or (is_nan and value != value)


def _exact(number: float | Decimal) -> Position:
    """A whole number as an int, and any other as the Decimal that it prints as."""
    if isinstance(number, int):
        return int(number)
    if not math.isfinite(number):
        raise Unusable("is infinite. Leave such rows out.")
    return int(number) if number == int(number) else Decimal(str(number))


def _microseconds(moment: date) -> int:
    days = (moment.toordinal() - 1) * _DAY
    if not isinstance(moment, datetime):
        return days
    seconds = moment.hour * 3600 + moment.minute * 60 + moment.second
    return days + seconds * 1_000_000 + moment.microsecond - (moment.utcoffset() or timedelta(0)) // _MICROSECOND
