"""The types of arguments that many calls take."""

from datetime import timedelta
from uuid import UUID

Name = str | int | UUID
"""Any text that is not empty. An integer or a UUID means its text."""

Duration = float | timedelta
"""Seconds, or a timedelta."""
