"""Formats stored data for the pages, and parses what people type back."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from flow_memory.errors import InvalidInput, Option, Remedy
from flow_memory.facts.items import suggested_category
from flow_memory.store.editor.scope import ScopeEditor, digest, parse_json

_CONTROL_PICTURES = {code: 0x2400 + code for code in range(32)} | {127: 0x2421}
_BLANKS = r"[\s\u200b\u2060\ufeff]"  # with the zero-width spaces, which come along when text is copied
_OUTER_BLANKS = re.compile(rf"\A{_BLANKS}+|(?<!{_BLANKS}){_BLANKS}+\Z")
_UNITS = {"year": 365 * 86_400, "day": 86_400, "hour": 3600, "minute": 60}
_OPTION_LABELS = {
    "key": "Key column",
    "date_order": "Date order",
    "decimal_mark": "Decimal mark",
    "encoding": "Encoding",
    "delimiter": "Delimiter",
    "sheet": "Sheet",
    "header_row": "Header row",
    "last_row": "Last row",
    "ignore": "Ignore",
    "as_text": "As text",
    "as_decimal": "As decimal",
    "model": "Read it with",
}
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
    """A key or an id, with a symbol for each control character, and for each space at its start or end."""
    return _OUTER_BLANKS.sub(lambda blanks: "␣" * len(blanks[0]), name.translate(_CONTROL_PICTURES))


def trimmed(text: str) -> str:
    return _OUTER_BLANKS.sub("", text)


def scope_line(scope: ScopeEditor) -> str:
    return f"{scope.kind.title()} scope: {visible(clip(scope.name, 120))}"


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"


def short_name(text: str) -> str:
    """Return a user's name or key as a notice or a title quotes it."""
    return clip(visible(text), 60)


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def moment(when: datetime | int) -> datetime:
    """The time that is meant. An integer is a number of milliseconds from now."""
    return when if isinstance(when, datetime) else datetime.now(UTC) + timedelta(milliseconds=when)


def from_now(when: datetime | int, to_the_second: bool = False) -> str:
    """The time relative to now, in its largest unit, such as "3 hours ago" or "in 2 days"."""
    seconds = (moment(when) - datetime.now(UTC)).total_seconds()
    if (-1 if to_the_second else -60) < seconds <= 0:
        return "just now"
    unit, size = next(((unit, size) for unit, size in _UNITS.items() if abs(seconds) >= 0.99 * size), ("second", 1))
    span = counted(round(abs(seconds) / size), unit)
    return f"in {span}" if seconds > 0 else f"{span} ago"


def exactly(when: datetime | int) -> str:
    return f"{moment(when).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def remedy(given: Remedy) -> str:
    """Word a remedy for a page, where an option is a field of the form. One that has no field is left out."""
    if not isinstance(given, Option):
        return given
    if not (label := _OPTION_LABELS.get(given.name)):
        return ""
    value = given.value
    if isinstance(value, list):  # the form reads a list as a row of CSV
        value = ", ".join('"' + each.replace('"', '""') + '"' if {",", '"'} & set(each) else each for each in value)
    return given.sentence(f"Fill in “{label}”" if value is None else f"Set “{label}” to “{value}”")


def text_digest(value: str | None) -> str:
    """The digest that a form carries as `seen`, to tell later whether the text has changed."""
    return "" if value is None else digest(value.encode())


def data_digest(data: Any) -> str:
    return digest(orjson.dumps(data, option=orjson.OPT_SORT_KEYS))


def category_name(typed: str) -> str:
    """Turn `Code Style` into code_style. A name that would lose letters is left for `category_fault` to refuse."""
    nearest = suggested_category(typed := typed.strip())
    return nearest if nearest and sum(map(str.isalnum, nearest)) >= sum(map(str.isalnum, typed)) else typed


def category_fault(name: str) -> str | None:
    """What is wrong with a category's name, short enough to stand under its field."""
    if (nearest := suggested_category(name)) == name:
        return None
    return f"Use 2 to 50 of a–z, 0–9, _ and -, as in {nearest or 'code_style'}."


def pretty(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def compact(value: Any) -> str:
    return orjson.dumps(value).decode()


def type_name(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def unix_lines(text: str) -> str:
    """Turn line ends into LF, since browsers send those of a text box as CRLF."""
    return re.sub(r"\r\n?", "\n", text)


def is_plain_text(value: Any) -> bool:
    """Whether the value is text that survives a text box unchanged. Anything else is edited as JSON."""
    return isinstance(value, str) and "\r" not in value and "\0" not in value


def as_typed(value: Any) -> str:
    return value if is_plain_text(value) else pretty(value)


def from_typed(text: str, old: Any) -> Any:
    """Parse an edited value, which must have the type of `old`. Only a null may become any type."""
    if is_plain_text(old):
        return text
    new, wanted = parse_json(text, "This"), type_name(old)
    if wanted == "decimal" and type(new) is int and abs(new) <= 2**53:
        return float(new)
    if old is not None and type_name(new) != wanted:
        raise InvalidInput(f"An edit keeps the type. Enter {_EXAMPLES[wanted]}.")
    return new
