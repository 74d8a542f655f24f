"""A record's values as text, and the form in which they are edited."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from flow_memory.collections.schema import Record, Schema
from flow_memory.errors import InvalidInput
from flow_memory.manager.addresses import pack
from flow_memory.manager.display import pretty, unix_lines
from flow_memory.store.editor.scope import parse_json

_LONGEST_LINE = 120


class Kind(NamedTuple):
    name: str
    wanted: str
    parse: Callable[[str], Any]


KINDS: dict[type, Kind] = {
    str: Kind("text", "text", str),
    int: Kind("integer", "a whole number, such as 42", int),
    float: Kind("number", "a number, such as 1.5", float),
    Decimal: Kind("decimal", "a number, such as 12.50", Decimal),
    bool: Kind("boolean", "true or false", lambda text: {"true": True, "false": False}[text.lower()]),
    date: Kind("date", "a date, such as 2026-04-03", date.fromisoformat),
    datetime: Kind("time", "a time, such as 2026-04-03 09:30+01:00", datetime.fromisoformat),
    list: Kind("list", "a JSON list, in [ ]", lambda text: parse_json(text, "This")),
    dict: Kind("dictionary", "a JSON object, in { }", lambda text: parse_json(text, "This")),
}


def as_text(value: Any) -> str:
    """A value as text that loses nothing: a decimal keeps every digit, and a time keeps its offset."""
    if isinstance(value, bool | list | dict):
        return orjson.dumps(value).decode()
    return "" if value is None else format(value, "f") if isinstance(value, Decimal) else str(value)


def in_full(value: Any) -> str:
    return pretty(value) if isinstance(value, list | dict) else as_text(value)


def from_text(kind: type, text: str) -> Any:
    """Parse text as a value of that type. The caller deals with missing values."""
    try:
        value = KINDS[kind].parse(text if kind is str else text.strip())
    except InvalidInput:
        raise
    except (ValueError, ArithmeticError, KeyError):
        value = None
    if not isinstance(value, kind):
        raise InvalidInput(f"Enter {KINDS[kind].wanted}.")
    return value


def digest(value: Any) -> str:
    """A digest of a value. Unlike ==, it tells 1.5 from 1.50, and one time zone from another."""
    return sha256(repr(value).encode()).hexdigest()[:20]


class Typed(NamedTuple):
    """What a field's controls hold. An empty box means a missing value, unless it is ticked as empty text."""

    text: str
    is_empty_text: bool

    @classmethod
    def of(cls, value: Any) -> "Typed":
        return cls(unix_lines(in_full(value)), value == "")


@dataclass(frozen=True)
class Control:
    field: str
    name: str
    kind: type
    typed: Typed
    has_lines: bool
    hint: str


class RecordForm:
    """The form for `record`, or for a new one, and what the person changed in `sent`.

    A browser alters some values, such as line ends, and the record may have changed since the form was shown. So
    `seen` carries a digest of what each field showed, and only a field that comes back different counts as changed.
    """

    def __init__(self, schema: Schema, record: Record | None, sent: Mapping[str, str] | None = None) -> None:
        self.schema, self.record, sent = schema, record, sent or {}
        self._shown = {field: Typed.of(record[field] if record else None) for field in schema.fields}
        if record:
            del self._shown[schema.key]
        self.seen = " ".join([digest(record), *(digest((field, *each)) for field, each in self._shown.items())])
        untouched = set((sent.get("seen", self.seen) if record else self.seen).split())
        self.changed: dict[str, Typed] = {}
        self.errors: dict[str, str] = {}
        """The message for each control's name. One about the whole record is under the empty name."""
        for field in self._shown:
            if (text := sent.get(name := control_name(field))) is not None:
                typed = Typed(text, not text and f"empty-{name}" in sent)
                if digest((field, *typed)) not in untouched:
                    self.changed[field] = typed

    def values(self) -> Record:
        """Parse the changed fields. One that cannot be parsed goes into `errors` instead."""
        values = {}
        for field, typed in self.changed.items():
            try:
                values[field] = self._value(field, typed)
            except InvalidInput as error:
                self.errors[control_name(field)] = str(error)
        return values

    def refuse(self, message: str) -> None:
        """Show an error from the collection under the field that it names."""
        named = (field for field in self._shown if message.startswith(f"Field {field!r} "))
        if message.startswith(f"The record has no {self.schema.key!r}"):
            self.errors[control_name(self.schema.key)] = "Every record needs a key."
        else:
            self.errors[next(map(control_name, named), "")] = message.replace("Put that record", "Add that record")

    def controls(self) -> list[Control]:
        return [self._control(field, self.changed.get(field, shown)) for field, shown in self._shown.items()]

    def _value(self, field: str, typed: Typed) -> Any:
        kind, text = self.schema.fields[field], typed.text
        if kind is not str:
            return from_text(kind, text) if text.strip() else None
        old = (self.record[field] if self.record else None) or ""
        if "\n" not in unix_lines(old) and "\n" not in text.strip("\n"):
            text = text.strip("\n")
        if "\r\n" in old and old.count("\r\n") == old.count("\n"):
            text = text.replace("\n", "\r\n")
        return text if text or typed.is_empty_text else None

    def _control(self, field: str, typed: Typed) -> Control:
        schema, kind = self.schema, self.schema.fields[field]
        is_prose = "\n" in typed.text or len(typed.text) > _LONGEST_LINE or (field in schema.search and not typed.text)
        notes = [f"a key of {schema.links[field]}" if field in schema.links else KINDS[kind].wanted]
        if field == schema.key:
            notes.append("the key: leave it empty to have one made" if schema.generates_keys else "the key")
        if not self.record and schema.defaults.get(field) not in (None, ""):
            notes.append(f"{as_text(schema.defaults[field])} if left empty")
        elif field in schema.required and (self.record or field not in schema.defaults):
            notes.append("required")
        hint = " · ".join(notes)
        return Control(field, control_name(field), kind, typed, is_prose or kind in (list, dict), hint)


def control_name(field: str) -> str:
    return f"field-{pack(field)}"
