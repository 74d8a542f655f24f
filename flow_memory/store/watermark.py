"""A watermark: a value that only moves forward. It is stored as JSON, so it is compared in the caller's type."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from time import time_ns
from typing import Any

from flow_memory.aliases import Name
from flow_memory.backends.interface import HISTORY, KEEP_EXPIRY, Command
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.errors import InvalidInput, WrongKind
from flow_memory.settings import Settings
from flow_memory.store.versions import is_version_of, kept

DEFAULT_HISTORY = 20
NANOSECONDS = re.compile(r"[.,]\d{6}(\d+)")


class Advance:
    def __init__(self, settings: Settings, key: Name, value: Any, history: int) -> None:
        self.name = arguments.name(settings, key, "key")
        self._value = value = arguments.native(value)
        self.contents = values.encode(settings, value, f"The watermark for key {self.name!r}")
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str | date):
            found = "None, as from an empty batch of rows" if value is None else f"a {type(value).__name__}"
            raise InvalidInput(
                f"The watermark for key {self.name!r} is {found}. Pass a number, text, date or datetime."
            )
        setting = commands.set_(arguments.stored_key(self.name), self.contents, KEEP_EXPIRY)
        self.command = kept(settings, setting, self.contents, history)
        self._history = int(history)

    def history_writes(self, entry: Any, stat: Any, newest: Sequence[bytes]) -> list[Command]:
        """What adds the present value to the history if `put` left it out, so that `revert` can go back to it.

        The arguments are the replies to `read` and `stat` of the key, and the last item of its history, if any.
        """
        if not entry or not self._history or (newest and is_version_of(values.decode(newest[0]), entry)):
            return []
        stamp = stat[3] or b"[%d,null,null]" % (time_ns() // 1000)  # release 0.1 stored no stamps
        version = values.stored_item(b"[%b,%d,%b]" % (stamp, self._history, values.json_text(entry)))
        return [commands.push(HISTORY + self.command.key, [version], commands.NO_LIMIT)]

    def order_warning(self, stored: Any) -> str | None:
        """A warning, if both values are text that sorts the other way round as numbers or as datetimes."""
        if not (isinstance(self._value, str) and isinstance(stored, str)):
            return None
        low, high = sorted((self._value, stored))
        readers: dict[str, Any] = {"a number": Decimal, "a datetime": datetime.fromisoformat}
        for kind, read in readers.items():
            with suppress(TypeError, ValueError, ArithmeticError):
                if read(low) > read(high):
                    effect = (
                        "has moved to an earlier value" if self._value > stored else "stays, and misses a later one"
                    )
                    # Stored text can be compared with a Decimal, but not with an int.
                    how = ": a Decimal, or an int once put has stored one" if read is Decimal else ""
                    return (
                        f"The watermark at key {self.name!r} {effect}, because text is compared by its characters. "
                        f"Pass {kind} to advance{how}."
                    )
        return None

    def over(self, stored: Any) -> tuple[bool, Any]:
        """Tell whether the new value is past `stored`, and give the greater of the two."""
        if stored is None:
            return True, self._value
        old, new = self._comparable(stored), self._comparable(values.decode(self.contents.items[0].json))
        if isinstance(old[0], datetime) and (old[0].tzinfo is None) != (new[0].tzinfo is None):
            raise InvalidInput(
                f"Of the watermark at key {self.name!r} and the datetime given, only one has a time zone, so they "
                "cannot be compared. Give the datetime the same form, or replace the watermark with put."
            )
        if new >= old:
            return new > old, self._value
        # Give the stored number in the caller's type (5.0 for a float, 5 for an int), where that loses nothing.
        kind = float if isinstance(self._value, float) else int if isinstance(self._value, int) else None
        return False, kind(old[0]) if kind and kind(old[0]) == old[0] else old[0]

    def _comparable(self, stored: Any) -> tuple[Any, ...]:
        """A stored value in the caller's type. A datetime comes with its nanoseconds, which pandas writes."""
        given, is_number = self._value, type(stored) in (int, float)
        try:
            if isinstance(given, datetime):
                return datetime.fromisoformat(stored), "".join(NANOSECONDS.findall(stored)).rstrip("0")
            if isinstance(given, date):
                return (date.fromisoformat(stored),)
            if isinstance(given, Decimal) and (number := Decimal(str(stored))).is_finite():
                return (number,)
            if isinstance(stored, str) if isinstance(given, str) else is_number:
                return (stored,)
        except (TypeError, ValueError, ArithmeticError):
            pass
        raise WrongKind(
            f"Key {self.name!r} holds a value that cannot be compared with a {type(given).__name__}. "
            "Advance it with the type that it has, or replace it with put."
        )
