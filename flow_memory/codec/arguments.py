"""Checks of names, durations and options."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from hashlib import sha256
from typing import Any
from uuid import UUID

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import KEEP_EXPIRY, path_of
from flow_memory.errors import ForDeveloper, InvalidInput, LimitExceeded
from flow_memory.settings import LONGEST_TTL, Settings

_OF_NUMPY_KIND: dict[str, Callable[[Any], object]] = {"b": bool, "i": int, "u": int, "f": float}


def native(given: object) -> object:
    """The Python value of a numpy boolean or number, such as `df["id"].max()`; anything else as it is."""
    if type(given).__module__ == "numpy" and getattr(given, "ndim", None) == 0:
        return _OF_NUMPY_KIND.get(given.dtype.kind, lambda same: same)(given)  # type: ignore[attr-defined]
    return given


def name(settings: Settings, given: object, what: str) -> str:
    """A key or an id, as text."""
    if type(given) is not str:
        given = native(given)
        if isinstance(given, str):
            given = str.__str__(given)
        elif isinstance(given, UUID):
            given = str(given)
        elif isinstance(given, int) and not isinstance(given, bool):
            given = str(int(given))
        else:
            found = "None" if given is None else f"a {type(given).__name__}"
            raise InvalidInput(f"{what} is {found}.", ForDeveloper("Pass text, an integer or a UUID."))
    if not given:
        raise InvalidInput(f"{what} is empty.", ForDeveloper("Pass text of at least one character."))
    if len(given) > settings.max_key_length:
        raise LimitExceeded(
            f"{what} {given[:30]!r}… has {len(given):,} characters.",
            ForDeveloper(f"Pass at most {settings.max_key_length:,}, or raise FLOW_MEMORY_MAX_KEY_LENGTH."),
        )
    if not given.isascii():
        utf8(given, what)
    return given


def utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{what} has a lone surrogate at character {error.start}, which is not Unicode text. "
            "Decode its source with the right encoding."
        ) from None


def query(given: object) -> str:
    """The words to search for, which are empty for None."""
    if given is not None and not isinstance(given, str):
        raise InvalidInput(f"query is a {type(given).__name__}. Pass text.")
    return utf8(given or "", "query").decode().strip()


def stored_key(key: str) -> str:
    """A single ~ starts the keys that Flow Memory keeps for itself, so a user's ~ is doubled."""
    return "~" + key if key.startswith("~") else key


def users_key(stored: str) -> str | None:
    """The reverse of `stored_key`; None for a key of Flow Memory's own."""
    if stored.startswith("~"):
        return stored[1:] if stored.startswith("~~") else None
    return stored


def milliseconds(duration: object, what: str) -> int:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else native(duration)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= LONGEST_TTL:
        raise InvalidInput(f"{what} must be a number of seconds or a timedelta, above 0 and up to 100 years.")
    return math.ceil(seconds * 1000)


def timeout(given: object, what: str) -> float:
    """Seconds to wait. 0 means one try, and None or infinity no limit."""
    seconds = given.total_seconds() if isinstance(given, timedelta) else math.inf if given is None else native(given)
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise InvalidInput(f"timeout for {what} must be a number of seconds or a timedelta, 0 or more.")
    return seconds


def several(given: object, what: str) -> list[Any]:
    """The iterable as a list. Text, dictionaries and data frames are refused: iterating would take them apart."""
    if isinstance(given, str | bytes | Mapping) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise InvalidInput(f"{what} is a {type(given).__name__}. Pass a list.")
    return list(given)


def function(given: object, what: str) -> None:
    if not callable(given):
        raise InvalidInput(f"{what} is a {type(given).__name__}. Pass a function.")


def ttl_ms(ttl: Duration | None, key: str, without: int = KEEP_EXPIRY) -> int:
    return without if ttl is None else milliseconds(ttl, f"ttl for key {key!r}")


def count(given: object, what: str, *, least: int) -> int:
    given = native(given)
    if isinstance(given, bool) or not isinstance(given, int) or not least <= given < 2**53:
        raise InvalidInput(f"{what} must be a whole number, {least} or more.")
    return int(given)


def flag(given: object, what: str) -> bool:
    """Text such as "false" is refused, since it would count as true."""
    if not isinstance(given := native(given), int):
        raise InvalidInput(f"{what} must be True or False.")
    return bool(given)


def choice(given: object, what: str, options: tuple[str, ...]) -> str:
    """One of `options`, given in any case."""
    if isinstance(given, str) and (chosen := given.strip().lower()) in options:
        return chosen
    found = repr(given) if isinstance(given, str) and len(given) <= 20 else f"this {type(given).__name__}"
    raise InvalidInput(f"{what} cannot be {found}.", ForDeveloper(f"Pass one of {', '.join(map(repr, options))}."))


def receipt_id(settings: Settings, action: str, key: str, idempotency_key: Name | None) -> str:
    """The id under which the store keeps the first result of this call; empty without an idempotency key."""
    if idempotency_key is None:
        return ""
    token = name(settings, idempotency_key, "idempotency_key")
    return sha256(path_of(action, key, token).encode()).hexdigest()[:32]
