"""The types that a field can have, and the validation of their values. Both databases can store any valid value."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timezone
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from typing import Any

import orjson

from flow_memory.codec import arguments
from flow_memory.codec.json_text import Written
from flow_memory.codec.jsonable import to_jsonable
from flow_memory.codec.values import dumps, room_after
from flow_memory.errors import ForDeveloper, InvalidInput, LimitExceeded
from flow_memory.settings import Settings

TYPES: dict[str, type] = {each.__name__: each for each in (str, int, float, bool, Decimal, date, datetime, list, dict)}
DECIMAL_DIGITS = 60  # on each side of the decimal point

_INTEGERS = range(-(2**63), 2**63)
_ESCAPED_NUL = re.compile(rb"(?<!\\)(\\\\)*\\u0000")
_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_NUL = "has a NUL character, which a database cannot hold. Remove it."


def checked_value(settings: Settings, kind: type, value: object, what: str) -> Any:
    """Convert a value to a field's type, or raise `InvalidInput` with `what` as its subject. None is refused."""
    if kind is list or kind is dict:
        return checked_json(settings, _container(kind, value, what), what)
    if type(value) is not kind:
        value = value.digits if kind is Decimal and isinstance(value, Written) else value
        value = arguments.native(value)
        is_usable = value.is_finite() if isinstance(value, Decimal) else isinstance(value, date)
        if not is_usable or type(value).__name__ == "NaTType":
            value = value if isinstance(value, Mapping | list | tuple | set) else to_jsonable(value, 1, what)
    return _CHECKS[kind](value, what)


def checked_json(settings: Settings, value: object, what: str) -> Any:
    if room_after(value, settings.max_value_bytes, settings.max_depth) < 0:
        raise too_large(settings, what)
    data = to_jsonable(value, settings.max_depth, what)
    if _ESCAPED_NUL.search(dumps(data)):
        raise InvalidInput(f"{what} {_NUL}")
    return data


def too_large(settings: Settings, what: str) -> LimitExceeded:
    return LimitExceeded(
        f"{what} is over the limit of {settings.max_value_bytes:,} bytes for a record.",
        ForDeveloper("Store a reference to it, or raise FLOW_MEMORY_MAX_VALUE_BYTES."),
    )


def as_json(value: Any) -> Any:
    """Return a value or a record in JSON form, with decimals, dates and times as text."""
    return to_jsonable(value, 200, "A record")


def text_of(value: Any) -> str:
    """Return a number, a date or a boolean as a text field holds it."""
    return str(value).lower() if type(value) is bool else value.isoformat() if isinstance(value, date) else str(value)


def retyped_text(value: Any) -> str:
    """Return a stored value as a file would most likely have it. The float 5.0 is "5", and no exponent is used."""
    if isinstance(value, float):
        value = Decimal(repr(value).removesuffix(".0"))
    return format(value, "f") if isinstance(value, Decimal) else text_of(value)


def json_to_hash(value: Any, default: Callable[[Any], Any], option: int = 0) -> bytes:
    """Call `orjson.dumps`, which would turn an interrupt or a time-out that lands in `default` into a TypeError."""
    try:
        return orjson.dumps(value, default, option)
    except TypeError as error:
        raise error.__cause__ or error from None


def unknown(what: str, given: object, known: Iterable[str]) -> str:
    """Return an error message for an unknown name, which suggests the closest known name or else lists them."""
    names = {name.casefold(): name for name in known}
    nearest = get_close_matches(str(given)[:100].casefold(), names, n=1)
    listed = ", ".join(map(repr, list(names.values())[:40])) or "none"
    return f"{what} {given!r:.80}. " + (f"Did you mean {names[nearest[0]]!r}?" if nearest else f"There are: {listed}.")


def _wrong_type(what: str, value: object, wanted: str) -> InvalidInput:
    found = {str: "text", type(None): "None"}.get(type(value)) or f"a value of type {type(value).__name__}"
    return InvalidInput(f"{what} takes {wanted}, and was given {found}.")


def _container(kind: type, value: object, what: str) -> object:
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if not isinstance(value, list | tuple | Mapping):
        value = to_jsonable(value, 200, what)
    if not isinstance(value, list | tuple if kind is list else Mapping):
        raise _wrong_type(what, value, f"a {kind.__name__}")
    return value


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise _wrong_type(what, value, "text (str)")
    if "\0" in value:
        raise InvalidInput(f"{what} {_NUL}")
    if not value.isascii():
        arguments.utf8(value, what)
    return value


def _integer(value: Any, what: str) -> int:
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        if isinstance(value, float) and abs(value) > 2**53:
            raise InvalidInput(f"{what} was given a float that is too large to be exact. Pass an int.")
        value = int(value)
    if type(value) is not int:
        raise _wrong_type(what, value, "a whole number (int)")
    if value not in _INTEGERS:
        raise InvalidInput(f"{what} was given an integer past 64 bits. Use a field of type Decimal or str.")
    return value


def _float(value: Any, what: str) -> float:
    if type(value) not in (float, int, Decimal):
        raise _wrong_type(what, value, "a number (float)")
    number: float = float(value) + 0.0  # turns -0.0 into 0.0, as SQLite would
    if not math.isfinite(number):
        raise InvalidInput(f"{what} was given NaN or an infinite number. Pass None for a missing value.")
    if type(value) is not float and value not in (number, Decimal(repr(number))):
        raise InvalidInput(f"{what} was given more digits than a float holds. Round it, or use a Decimal field.")
    return number


def _boolean(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise _wrong_type(what, value, "True or False (bool)")
    return value


def _decimal(value: object, what: str) -> Decimal:
    if type(value) in (int, float, str):
        with suppress(InvalidOperation):
            value = Decimal(str(value))
    if not isinstance(value, Decimal) or not value.is_finite():
        raise _wrong_type(what, value, "a finite number (Decimal), such as '12.50'")
    if value.adjusted() >= DECIMAL_DIGITS or -int(value.as_tuple().exponent) > DECIMAL_DIGITS:
        raise LimitExceeded(f"{what} takes {DECIMAL_DIGITS} digits on each side of the point. Round it.")
    return Decimal(format(value or value.copy_abs(), "f"))


def _date(value: object, what: str) -> date:
    if isinstance(value, str):
        with suppress(ValueError):
            value = date.fromisoformat(value)
    if not isinstance(value, date) or isinstance(value, datetime):
        raise _wrong_type(what, value, "a date, such as '2026-04-03'")
    return date(value.year, value.month, value.day)


def _datetime(value: object, what: str) -> datetime:
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        raise _wrong_type(what, value, "a datetime, such as '2026-04-03T09:30:00Z'")
    if not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    offset = value.utcoffset()
    moment = datetime(*value.timetuple()[:6], value.microsecond, None if offset is None else timezone(offset))
    try:
        instant(moment)
    except OverflowError:
        raise InvalidInput(f"{what} was given a time outside the years 1 to 9999 in UTC.") from None
    return moment


def instant(moment: datetime) -> datetime:
    """Convert to UTC. A datetime with no time zone is taken to be in UTC already."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


_CHECKS: dict[type, Callable[[Any, str], Any]] = {
    str: _text,
    int: _integer,
    float: _float,
    bool: _boolean,
    Decimal: _decimal,
    date: _date,
    datetime: _datetime,
}


def sort_key(number: Decimal) -> str:
    """Return text that sorts as the numbers do, and is equal for 1.5 and 1.50."""
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if not digits:
        return "1"
    if number > 0:
        return f"2{500 + number.adjusted()}{digits}"
    return f"0{500 - number.adjusted()}{digits.translate(_COMPLEMENT)}~"


def number_from(value: object) -> Decimal:
    """Read a number that a database gave. In SQLite, one from inside a dict follows its sort key and a space."""
    return Decimal(str(value).rpartition(" ")[2])


def folded(text: str) -> str:
    """Normalise text and fold its case, for `$contains` and `$startswith`."""
    return unicodedata.normalize("NFC", text).casefold()
