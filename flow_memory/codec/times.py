"""Checks the times that callers give, and stores a message's time beside its JSON.

The time follows the JSON as whitespace: its microseconds in binary, with a space for 0 and a tab for 1. Parsers skip
whitespace, so every release reads the message unchanged and computes the same digest. Being part of the stored item,
the time stays with its message through any release's trims, pops and summaries. A second list of times could not,
since an older worker would not keep it in step.
"""

from datetime import UTC, date, datetime, time, timedelta

from flow_memory.errors import ForDeveloper, InvalidInput

Moment = datetime | date | timedelta | str
"""A time, its ISO 8601 text, or a span from now. Without a time zone it is UTC."""

_ORIGIN, _MICROSECOND = datetime.min.replace(tzinfo=UTC), timedelta(microseconds=1)
_BLANKS = b" \t"
_TO_BLANKS, _TO_BITS = bytes.maketrans(b"01", _BLANKS), bytes.maketrans(_BLANKS, b"01")


def with_time(json: bytes, at: datetime | None) -> bytes:
    """Append the time to an object's JSON. Other items get none, since their digests would include it."""
    if at is None or not json.endswith(b"}"):
        return json
    return json + f"{(at - _ORIGIN) // _MICROSECOND:b}".encode().translate(_TO_BLANKS)


def without_time(stored: bytes) -> bytes:
    return stored.rstrip(_BLANKS)


def time_of(stored: bytes) -> datetime | None:
    """Return the time that `with_time` appended, or None if there is none."""
    blanks = stored[len(without_time(stored)) :]
    return _ORIGIN + int(blanks.translate(_TO_BITS), 2) * _MICROSECOND if blanks else None


def checked_moment(given: object, what: str) -> datetime | None:
    """Convert a `Moment` to a datetime in UTC. A date means the start of that day, or its end if it is a deadline."""
    if given is None:
        return None
    try:
        if isinstance(given, timedelta):
            return datetime.now(UTC) + given
        moment = _from_text(given.strip()) if isinstance(given, str) else given
        if isinstance(moment, date) and moment == moment:  # pandas' NaT is a date that is not equal to itself
            if not isinstance(moment, datetime):
                moment = datetime.combine(moment, time.max if what in ("expires_at", "until") else time())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise InvalidInput(
        f"{what} is not a time.", ForDeveloper("Pass a datetime, a timedelta, or text such as 2027-01-31T09:00:00Z.")
    )


def checked_past(given: object, what: str) -> datetime | None:
    """As `checked_moment`, except that a span counts back from now, whatever its sign."""
    moment = checked_moment(-abs(given) if isinstance(given, timedelta) else given, what)
    return moment and datetime.combine(moment.date(), moment.timetz())  # pandas' Timestamp has a narrower range


def _from_text(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)
