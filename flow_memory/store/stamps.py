"""A stamp says who wrote a key, and when. It is the JSON [Unix microseconds, flow run id, flow name]."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from time import time_ns
from typing import Any

from flow_memory.codec import values
from flow_memory.store.scopes import Scoped

_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class KeyInfo:
    """A key, and the last write that changed its contents."""

    kind: str
    """`"value"`, `"list"` or `"dictionary"`."""
    length: int
    """The number of items, or the bytes of a value's JSON."""
    expires_at: datetime | None
    written_at: datetime | None
    """None if release 0.1 wrote it."""
    flow_run_id: str | None
    """None for a write from outside a flow."""
    flow_name: str | None


@dataclass(frozen=True)
class Version:
    """A value in a key's history."""

    value: Any
    written_at: datetime
    flow_run_id: str | None
    flow_name: str | None


def stamp(store: Scoped) -> bytes:
    origin = store._flow()
    return b"[%d,%b]" % (time_ns() // 1000, origin.json() if origin else b"null,null")


def key_info(stat: list[Any] | None) -> KeyInfo | None:
    if not stat:
        return None
    kind, length, ms_left, json = stat
    expires_at = None if ms_left < 0 else datetime.now(UTC) + timedelta(milliseconds=ms_left)
    return KeyInfo(
        kind.decode(), length, expires_at, *(stamp_fields(values.decode(json)) if json else (None, None, None))
    )


def version(stored: list[Any]) -> Version:
    return Version(stored[2], *stamp_fields(stored[0]))


def stamp_fields(stored: list[Any]) -> tuple[datetime, str | None, str | None]:
    return _EPOCH + timedelta(microseconds=stored[0]), stored[1], stored[2]
