"""Finds the facts in a tree: an export, a list of records, a list for each category, or a profile."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from flow_memory.codec.times import checked_moment
from flow_memory.errors import ForDeveloper, InvalidInput
from flow_memory.facts.files import claude
from flow_memory.facts.files.collector import Collector, quoted, under
from flow_memory.facts.files.document import FORMAT_VERSION
from flow_memory.facts.files.tree import Value
from flow_memory.facts.items import DEFAULT_CATEGORY, ITEM_ID, Draft

_CONTENT = ("content", "memory", "fact", "text")
_DATES = ("created_at", "updated_at", "expires_at")
FIELDS = (*_CONTENT, "category", "categories", "owner", "item_id", *_DATES)
_FIELD_ALIASES = {"expiration_date": "expires_at", "relationship": "relation_type", "source": "from", "target": "to"}
_IDS = ("id", "hash", "user_id")
_HOW_TO_WRITE_A_TIME = "Write the time as 2027-01-31 or 2027-01-31T09:00:00Z."
_LISTS_OF_FACTS = ("facts", "memories", "results", "items", "data", "entities", "relations")

_Fields = dict[str, tuple[Value, Value]]
"""A record's keys and values, by the key's `field_name`."""


class _Parent(NamedTuple):
    """What a record gives to its fact, or an entity to each of its observations."""

    subjects: tuple[str, ...]
    heading: str | None
    fields: Mapping[str, Any]
    """Arguments for `Draft`."""


_NO_PARENT = _Parent((), None, {})


@lru_cache(maxsize=256)
def field_name(key: str) -> str:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key.strip().removesuffix(":")).lower()
    return _FIELD_ALIASES.get(name, name)


@lru_cache(maxsize=256)
def _intended_field(name: str) -> str | None:
    return next(iter(get_close_matches(name, ("owner", "expires_at"), 1, 0.8)), None)


class TreeReader:
    def __init__(self, found: Collector) -> None:
        self._found = found
        self._is_export = False
        self._has_content = False
        """Whether an earlier record had a content field. If so, a record without one is probably a mistake."""
        self._user: str | None = None

    def read(self, root: Value) -> None:
        if root.kind != "mapping":
            return self._facts(root, ())
        pairs = [(field_name(self._text(key, "A name")), key, value) for key, value in root.pairs()]
        # Check the version first, since a newer format may differ in everything else.
        for name, _, value in pairs:
            if name == "format_version":
                self._is_export = True
                if value.text.removesuffix(".0") != str(FORMAT_VERSION):
                    raise self._found.at(value.line).located(_wrong_version(value.text))
        texts = {name for name, _, value in pairs if value.children is None}
        lists = {name for name, _, value in pairs if value.kind == "list"}
        is_wrapper = self._is_export or bool(lists & {*_LISTS_OF_FACTS})
        is_record = texts & {*_CONTENT} or _is_graph_record(texts, lists) or any(n in claude.FIELDS for n, *_ in pairs)
        if is_record and not self._is_export:
            return self._record(root, ())
        for name, key, value in pairs:
            if name == "format_version":
                continue
            with self._found.item(quoted(key.text)):
                if name == "identity" and value.kind != "list" and (is_wrapper or _is_flat(value)):
                    self._identity(value)
                elif name == "categories" and value.kind == "list":
                    self._categories(value)
                elif name in ("facts", "memories", "categories") and value.kind == "mapping":
                    self._entries([], value)
                elif name in _LISTS_OF_FACTS and value.kind == "list":
                    self._facts(value, ())
                elif value.children is None and (is_wrapper or (texts == {"title"} and lists)):
                    self._found.note(f"The key {quoted(key.text)} was passed over: {quoted(value.text)}")
                else:
                    self._entry([key.text], value)
        return None

    def _identity(self, identity: Value) -> None:
        if identity.kind != "mapping" and not identity.is_null:
            problem = "The identity is not a mapping. Give each attribute a name and a value."
            raise self._found.at(identity.line).refusal(problem)
        for key, value in identity.pairs():
            with self._found.item(quoted(key.text)):
                text = "" if value.is_null else self._text(value, "An attribute")
                self._found.attribute(key.line, self._text(key, "A name"), text)

    def _categories(self, names: Value) -> None:
        for number, heading in enumerate(names.children or (), 1):
            with self._found.item(f"item {number}"):
                if not self._found.category(self._text(heading, "A category")):
                    self._found.note(f"{quoted(heading.text)} cannot name a category, and was passed over.")

    def _entry(self, keys: Sequence[str], value: Value) -> None:
        """Read the value under these nested keys. They are a list's headings, or the start of a scalar's fact."""
        if value.is_null or not (value.children or value.text.strip()):
            if value.kind == "list":
                self._found.category(keys[-1])
            self._found.note(f"The key {quoted(': '.join(keys))} has no value, and was passed over.")
        elif value.kind == "list":
            self._facts(value, keys)
        elif value.kind != "mapping":
            self._found.fact(value.line, Draft(under(keys, value.text)))
        elif any(field_name(key.text) in _CONTENT and each.children is None for key, each in value.pairs()):
            self._record(value, keys)
        else:
            self._entries(keys, value)

    def _entries(self, keys: Sequence[str], mapping: Value) -> None:
        for key, value in mapping.pairs():
            with self._found.item(quoted(key.text)):
                self._entry([*keys, self._text(key, "A name")], value)

    def _facts(self, facts: Value, headings: Sequence[str], parent: _Parent = _NO_PARENT) -> None:
        if facts.kind != "list" and not facts.is_null:
            problem = "A list is expected here. Give a list of facts, or one for each category."
            raise self._found.at(facts.line).refusal(problem)
        for number, item in enumerate(facts.children or (), 1):
            with self._found.item(f"item {number}"):
                if item.kind == "mapping":
                    self._record(item, headings, parent)
                elif item.kind == "literal" and headings and not parent.subjects and not item.is_null:
                    self._found.fact(item.line, Draft(under(headings, item.text)))
                elif item.kind != "plain" or item.text:
                    self._add(item.line, self._content(item), headings, parent)

    def _record(self, record: Value, headings: Sequence[str], parent: _Parent = _NO_PARENT) -> None:
        fields = self._fields(record)
        if fields.keys() & claude.FIELDS:
            return self._claude_record(fields)
        if len(fields) == 1 and not fields.keys() & {*FIELDS} and not parent.subjects:
            ((key, value),) = fields.values()
            if value.children is not None:
                return self._entry([*headings, key.text], value)
        content, observations = self._contents(record, fields)
        own = self._with_fields(parent, fields)
        if observations and observations.children:
            return self._facts(observations, headings, own._replace(subjects=(*parent.subjects, content)))
        return self._add(record.line, content, headings, own)

    def _claude_record(self, fields: _Fields) -> None:
        for name, (key, value) in fields.items():
            if name in claude.TEXT_FIELDS:
                claude.read_memories(self._found, name, value)
            else:
                with self._found.at(value.line):
                    self._unused(name, key, value)

    def _with_fields(self, parent: _Parent, fields: _Fields) -> _Parent:
        """Check a record's category, owner, id and dates, and return them in place of those that it inherits."""
        given = {name: pair for name, pair in fields.items() if not _is_empty(pair[1])}
        heading, checked = self._heading(given) or parent.heading, dict(parent.fields)
        for name, (key, value) in given.items():
            with self._found.at(value.line):
                if name == "owner":
                    checked[name] = value.text.strip().lower()
                    if checked[name] not in ("user", "self"):
                        raise InvalidInput(
                            "The owner is not one of 'user', 'self'.", "Correct the owner, or remove it."
                        )
                elif name == "item_id":
                    checked[name] = value.text
                    if not ITEM_ID.fullmatch(value.text):
                        raise InvalidInput("The item_id does not look like 20261225_a3f2. Remove it to get a new one.")
                elif name in _DATES:
                    try:
                        checked[name] = checked_moment(value.text, name)
                    except InvalidInput:
                        if name == "expires_at" or self._is_export:
                            raise InvalidInput(f"{name} is not a time.", _HOW_TO_WRITE_A_TIME) from None
                        self._found.note(f"The {name} {quoted(value.text)} is no ISO 8601 time, and was passed over.")
                else:
                    self._unused(name, key, value)
        return _Parent(parent.subjects, heading, checked)

    def _add(self, line: int, text: str, headings: Sequence[str], parent: _Parent) -> None:
        if parent.subjects and not text.strip():
            return None
        content, heading = under(parent.subjects, text), parent.heading
        if self._is_export and not headings and (category := self._found.category(heading or DEFAULT_CATEGORY)):
            return self._found.fact(line, Draft(content, category, **parent.fields))
        path = [*headings, heading] if heading and heading not in headings else headings
        return self._found.fact_under(line, path, Draft(content, **parent.fields), is_field=not headings)

    def _contents(self, record: Value, fields: _Fields) -> tuple[str, Value | None]:
        """Return the record's text and any observations, and remove the fields that they came from out of `fields`."""
        if name := next((name for name in _CONTENT if name in fields), None):
            self._has_content = True
            return self._content(fields.pop(name)[1]), None
        lists = {name for name, (_, value) in fields.items() if value.kind == "list"}
        if _is_graph_record(fields.keys() - lists, lists):
            return self._graph(fields)
        # YAML reads `- Editor: vim` as a mapping, but its writer meant a sentence. A table's row is joined so too.
        lacks_content = self._has_content and len(fields) > 1
        parts = [fields.pop(name) for name in list(fields) if name not in FIELDS and not _intended_field(name)]
        sentence = "; ".join(f"{key.text}: {_as_text(value)}" for key, value in parts if _as_text(value))
        if lacks_content or not sentence or (len(parts) > 1 and all(field_name(key.text) in _IDS for key, _ in parts)):
            raise self._found.at(record.line).refusal("The fact has no content. Add a field named content.")
        return sentence, None

    def _graph(self, fields: _Fields) -> tuple[str, Value | None]:
        """Read an entity or relation of the MCP memory server, or a relation of mem0."""

        def take(name: str) -> str:
            return self._text(fields.pop(name)[1], name) if name in fields else ""

        if "type" in fields and fields["type"][1].text in ("entity", "relation"):
            del fields["type"]
        if "relation_type" in fields:
            verb = take("relation_type").replace("_", " ")
            return f"{take('from')} {verb} {take('to') or take('destination')}", None
        name, kind = take("name"), take("entity_type")
        return f"{name} ({kind})" if kind else name, fields.pop("observations")[1]

    def _heading(self, given: _Fields) -> str | None:
        if "category" in given:
            return self._text(given.pop("category")[1], "A category").strip()
        if "categories" not in given:
            return None
        value = given.pop("categories")[1]
        first, *others = value.children or [value]
        for other in others:
            self._found.unused(f"categories: {_as_text(other)}")
        return self._text(first, "A category").strip()

    def _unused(self, name: str, key: Value, value: Value) -> None:
        # Ignoring a misspelt `owner` would give an agent's own fact to the user.
        if meant := _intended_field(name):
            raise InvalidInput(f"A fact has no field of this name. Write {meant}, or remove it.")
        if name in ("user_id", "account_uuid"):
            if self._user not in (None, value.text):
                raise InvalidInput(f"This fact has another {name} than those above. Give each user a file.")
            self._user = value.text
        self._found.unused(key.text)

    def _fields(self, record: Value, *, merged: bool = False) -> _Fields:
        fields: _Fields = {}
        defaults: _Fields = {}
        for key, value in record.pairs():
            name = field_name(self._text(key, "A name"))
            if name == "<<" and value.kind == "mapping" and not merged:
                defaults |= self._fields(value, merged=True)
            elif name in fields:
                raise self._found.at(key.line).refusal("The fact has this field twice. Keep one, or start a new fact.")
            else:
                fields[name] = key, value
        return defaults | fields

    def _content(self, value: Value) -> str:
        if value.kind == "literal":
            raise self._found.at(value.line).refusal("A fact must be text. Put it in quotes.")
        return self._text(value, "A fact")

    def _text(self, value: Value, what: str) -> str:
        if value.children is not None:
            problem = f"{what} must be text, not a {value.kind}. Write one text, in quotes."
            raise self._found.at(value.line).refusal(problem)
        return value.text


def _is_graph_record(texts: set[str], lists: set[str]) -> bool:
    is_relation = {"from", "relation_type"} <= texts and bool(texts & {"to", "destination"})
    return is_relation or ("name" in texts and "observations" in lists)


def _is_flat(value: Value) -> bool:
    return value.kind == "mapping" and all(each.children is None for each in value.children or ())


def _is_empty(value: Value) -> bool:
    return not (value.children or value.text.strip()) or value.is_null


def _as_text(value: Value) -> str:
    if value.kind == "mapping":
        return ", ".join(f"{_as_text(key)}: {_as_text(each)}" for key, each in value.pairs())
    if value.kind == "list":
        return ", ".join(map(_as_text, value.children or ()))
    return "" if value.kind == "literal" and value.is_null else value.text.strip()


def _wrong_version(version: str) -> InvalidInput:
    if re.fullmatch(r"[0-9]{1,9}", version) and int(version) > FORMAT_VERSION:
        return InvalidInput(
            f"The file has format version {version}, and this release reads version {FORMAT_VERSION}.",
            ForDeveloper("Upgrade prefect-flow-memory."),
        )
    return InvalidInput("No release writes this format_version.", f"Set it to {FORMAT_VERSION}.")
