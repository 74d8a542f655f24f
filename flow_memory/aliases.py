"""The types of arguments that many calls take."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

Name = str | int | UUID
"""Any text that is not empty. An integer or a UUID means its text."""

Duration = float | timedelta
"""Seconds, or a timedelta."""

Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""

Filter = Mapping[str, Any]
"""A filter on a collection's records, such as `{"age": {"$gte": 30}}`."""

Fields = str | Iterable[str] | None
"""The name of a collection's field, or of several."""
