"""The fields that the store's forms share: a value of a chosen type, and an expiry."""

import re
from typing import Any

from flow_memory.errors import InvalidInput
from flow_memory.manager import display
from flow_memory.manager.page import Form
from flow_memory.settings import LONGEST_TTL
from flow_memory.store.editor.scope import ScopeEditor, parse_json

UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
TYPES = {
    "text": "text",
    "number": "a number, such as 42 or 1.5",
    "boolean": "true or false",
    "list": 'a JSON list, such as ["a", "b"]',
    "dictionary": 'a JSON object, such as {"a": 1}',
    "any JSON": "JSON",
}
_WHEN_EMPTY = {"list": "[]", "dictionary": "{}"}
_SLACK_SECONDS = 5
_LOOKS_LIKE = {"true|false": "boolean", "null|none": "any JSON", r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?": "number"}


def type_of(value: Any) -> str:
    """The key of `TYPES` that a form offers for a value like this one."""
    name = display.type_name(value)
    if name in ("integer", "decimal"):
        return "number"
    return "any JSON" if name == "null" or (name == "text" and not display.is_plain_text(value)) else name


def typed_value(form: Form) -> Any:
    text, wanted = form["value"], form["type"] or "text"
    if wanted not in TYPES:
        raise InvalidInput("Choose a type from the list.")
    if wanted == "text":
        line = text.rstrip("\n")  # whoever pressed Enter after one line meant to submit the form
        return text if "\n" in line else line
    try:
        value = parse_json(text.strip() or _WHEN_EMPTY.get(wanted, ""), "This")
    except InvalidInput as error:
        raise InvalidInput(f"{error} Enter {TYPES[wanted]}.") from None
    if wanted not in ("any JSON", type_of(value)):
        raise InvalidInput(f"Enter {TYPES[wanted]}, or choose another type.")
    return value


def text_note(value: Any) -> str:
    """The sentence to add to a notice if text was stored that looks like another type."""
    word = value.strip() if isinstance(value, str) else ""
    for pattern, kind in _LOOKS_LIKE.items():
        if re.fullmatch(pattern, word, re.IGNORECASE):
            truth = ", which a flow's “if” takes as true" if word.lower() in ("false", "null", "none", "0") else ""
            return f" It is the text “{word}”{truth}. If that is wrong, remove it and add it with the type “{kind}”."
    return ""


def spaces_note(typed_name: str) -> str:
    return "" if display.trimmed(typed_name) == typed_name else " The spaces around its name were left out."


def typed_seconds(form: Form) -> float:
    try:
        seconds = float(form["amount"]) * UNITS[form["unit"]]
    except (ValueError, KeyError):
        seconds = 0
    if not 0 < seconds <= LONGEST_TTL:
        raise InvalidInput("Enter a number above 0, for a time of up to 100 years.")
    return seconds


def lease_note(scope: ScopeEditor, key: str, seconds: float | None) -> str:
    """The sentence to add to a notice if the run's lease ends a key sooner than was asked."""
    ms_left = next((entry.ms_left for entry in scope.entries([key])), None)
    if ms_left is None or (seconds and ms_left / 1000 > seconds - _SLACK_SECONDS):
        return ""
    cause = "The run's lease cuts it short" if seconds else "It lasts as long as the run's lease"
    return f" {cause}: it expires {display.from_now(ms_left)}, unless the run renews the lease."
