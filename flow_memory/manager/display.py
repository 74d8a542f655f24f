"""Stored things as people read them, and as they type them back."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import humanize
import orjson

from flow_memory.errors import InvalidInput
from flow_memory.facts.items import suggested_category
from flow_memory.store.browsing import parse_json, version

_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32)} | {127: 0x2421}
_TYPES = {str: "text", int: "integer", float: "decimal", bool: "boolean", list: "list", dict: "dictionary"}
_EXAMPLES = {
    "text": "text in double quotes",
    "integer": "a whole number, such as 42",
    "decimal": "a number, such as 1.5",
    "boolean": "true or false",
    "list": "a JSON list, in [ ]",
    "dictionary": "a JSON object, in { }",
}


def visible(name: str) -> str:
    """A key or an id, with a symbol for each control character."""
    return name.translate(_CONTROL_PICTURES)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def from_now(when: datetime | int) -> str:
    """A time, or milliseconds ahead, as "3 hours ago" or "in 2 days"."""
    span = when - datetime.now(UTC) if isinstance(when, datetime) else timedelta(milliseconds=when)
    if span > timedelta(0):
        return f"in {humanize.naturaldelta(span)}"
    return "just now" if span > timedelta(minutes=-1) else f"{humanize.naturaldelta(span)} ago"


def text_version(value: str | None) -> str:
    """What a form keeps of a text, to tell later whether it has changed."""
    return "" if value is None else version(value.encode())


def category_fault(name: str) -> str | None:
    """What is wrong with a category's name, short enough to stand under its field."""
    if (nearest := suggested_category(name)) == name:
        return None
    return f"Use 2 to 50 of a–z, 0–9, _ and -, as in {nearest or 'code_style'}."


def pretty(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def type_name(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def unix_lines(text: str) -> str:
    """Browsers send each line end of a text box as CRLF."""
    return re.sub(r"\r\n?", "\n", text)


def is_plain_text(value: Any) -> bool:
    """Whether a text box gives it back unharmed. Anything else is edited as JSON."""
    return isinstance(value, str) and "\r" not in value and "\0" not in value


def as_typed(value: Any) -> str:
    return value if is_plain_text(value) else pretty(value)


def from_typed(text: str, old: Any) -> Any:
    """The reverse of `as_typed`, with the type of `old`. A null has no type, so it can become anything."""
    if is_plain_text(old):
        return text
    new, wanted = parse_json(text, "This"), type_name(old)
    if wanted == "decimal" and type(new) is int and abs(new) <= 2**53:
        return float(new)
    if old is not None and type_name(new) != wanted:
        raise InvalidInput(f"An edit keeps the type. Enter {_EXAMPLES[wanted]}.")
    return new
