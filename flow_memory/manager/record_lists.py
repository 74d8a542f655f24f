"""The records that an address asks for: its search, filter, order and page."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from flow_memory.aliases import Filter
from flow_memory.collections.schema import Record, Schema, type_of
from flow_memory.errors import InvalidInput
from flow_memory.manager.addresses import pack, unpack, url
from flow_memory.manager.display import trimmed
from flow_memory.manager.page import PAGE_SIZE, Page
from flow_memory.manager.record_forms import KINDS, as_text, from_text, in_full
from flow_memory.store.editor.scope import parse_json

if TYPE_CHECKING:
    from flow_memory.collections.editor import CollectionEditor, PageStart

MOST_COUNTED = 10_000
MOST_HITS = 200
TESTS = {
    "eq": "is",
    "ne": "is not",
    "contains": "contains",
    "startswith": "starts with",
    "gt": "is more than",
    "gte": "is at least",
    "lt": "is less than",
    "lte": "is at most",
    "missing": "has no value",
    "present": "has a value",
}
_MOST_WEAKER = 10
_MOST_COLUMNS = 12
_MOST_SCANNED_FIELDS = 100
_LONGEST_IN_CELL = 80
_LONGEST_IN_ADDRESS = 1500
_MISSING = "."  # stands for a missing value in a URL; `pack` escapes every real dot


def editor_of(page: Page, name: str) -> "CollectionEditor":
    # SQLAlchemy is slow to import, and only these pages need it.
    from flow_memory.collections.editor import CollectionEditor

    return CollectionEditor(page.memory.collection(name))


@dataclass(frozen=True)
class Shown:
    """Gives templates the columns, formatting and addresses of one collection's records."""

    name: str
    schema: Schema

    text = staticmethod(as_text)
    in_full = staticmethod(in_full)

    def kind(self, field: str) -> str:
        return KINDS[self.schema.fields[field]].name

    def columns(self, *wanted: str) -> list[str]:
        """The fields that a table shows: the key, the first few others, and any that are `wanted`."""
        fields = self.schema.fields
        first = list(dict.fromkeys([self.schema.key, *fields]))[:_MOST_COLUMNS]
        return list(dict.fromkeys([*first, *(field for field in wanted if field in fields)]))

    @property
    def sortable(self) -> list[str]:
        return [field for field, kind in self.schema.fields.items() if kind not in (list, dict)]

    @property
    def searchable(self) -> list[str]:
        return [field for field, kind in self.schema.fields.items() if kind in (str, list)]

    def address(self, key: Any, *steps: str, of: str | None = None, back: str | None = None) -> str:
        """A record's URL, in this collection or in `of`. A key may be empty, so it goes in the query, not the path."""
        return url("collections", of or self.name, "record", *steps, key=pack(as_text(key)), back=back)


class Condition(NamedTuple):
    field: str = ""
    test: str = "eq"
    value: str = ""


@dataclass(frozen=True)
class Listed:
    """One page of a listing."""

    records: list[Record]
    start: int
    """How many records are on the pages before it."""
    count: int
    is_exact: bool = True
    following: dict[str, str | None] | None = None
    """The query parameters of the next page, or None on the last."""
    weaker: Sequence[Record] = ()
    """What a search found below its line. These are not counted, exported or removed."""


class Listing:
    """The first condition is in the parameters `field`, `test` and `value`, the second in `field2`, and so on."""

    def __init__(self, editor: "CollectionEditor", schema: Schema, asked: Mapping[str, str]) -> None:
        self._editor, self._schema, self._asked = editor, schema, asked
        self.query, self.sort = trimmed(asked.get("q", "")), asked.get("sort", "")
        self.is_ranked = bool(self.query and schema.search)
        self.conditions = [
            Condition(field, asked.get(f"test{named[1]}", "eq"), asked.get(f"value{named[1]}", ""))
            for name, field in asked.items()
            if field and (named := re.fullmatch(r"field(\d*)", name))
        ]
        self.kept = {name: asked[name] for name in ("q", "where", "sort") if asked.get(name)}
        """The parameters that say which records are listed, and in what order."""
        for number, condition in enumerate(self.conditions, 1):
            self.kept |= {f"{name}{number if number > 1 else ''}": text for name, text in condition._asdict().items()}
        self.is_filtered = bool(self.conditions) or "where" in self.kept
        self.passages: dict[Any, str] = {}
        """By a record's key, the part that a search matched, if the table's cells are too short to show it."""

    def where(self) -> Filter | None:
        """One filter that matches the records of all the pages."""
        if self.is_ranked:
            return self._filtered({self._schema.key: {"$in": self._keys_of_hits()}})
        return self._filtered(self._containing()) if self.query else self._filtered()

    def order(self) -> str | list[Any]:
        """The field that the records are sorted by, or else the keys of a search's hits, from the best."""
        return self.sort or (self._keys_of_hits() if self.is_ranked else self._schema.key)

    def in_words(self) -> list[str]:
        """A line for the search and for each condition."""
        lines = [f"The search “{self.query}”"] if self.query else []
        for field, test, value in self.conditions:
            said = f"{field} {TESTS.get(test, test)}"
            lines.append(said if test in ("missing", "present") else f"{said} “{value}”")
        return [*lines, self.kept["where"]] if "where" in self.kept else lines

    def page(self) -> Listed:
        """The page after the record `after`, which no write can shift, or else the one that skips `start` records."""
        start = min(max(0, from_text(int, self._asked.get("start", "0"))), 10**15)
        if self.is_ranked:
            return self._page_of_hits(start)
        editor, where, order = self._editor, self.where(), self.sort or self._schema.key
        if after := self._after():
            found, start = editor.page(where, order, after, PAGE_SIZE + 1), editor.count_before(where, order, after)
        else:
            found = editor.collection.find(where, order_by=order, limit=PAGE_SIZE + 1, offset=start)
        following = self._parameters_after(found[PAGE_SIZE - 1]) if found[PAGE_SIZE:] else None
        if found and not following:
            return Listed(found, start, start + len(found))
        if "count" in self._asked:
            return Listed(found[:PAGE_SIZE], start, editor.collection.count(where), True, following)
        count = editor.count_up_to(MOST_COUNTED + 1, where)
        if count <= MOST_COUNTED:
            return Listed(found[:PAGE_SIZE], start, count, True, following)
        return Listed(found[:PAGE_SIZE], start, MOST_COUNTED, False, following)

    def _page_of_hits(self, start: int) -> Listed:
        (hits, weaker), end = self._hits, start + PAGE_SIZE
        if self.sort:
            hits = self._editor.collection.find(self.where(), order_by=self.sort)
        if hits[end:]:
            return Listed(hits[start:end], start, len(hits), following={"start": str(end)})
        return Listed(hits[start:], start, len(hits), weaker=weaker)

    def _keys_of_hits(self) -> list[Any]:
        return [record[self._schema.key] for record in self._hits[0]]

    @cached_property
    def _hits(self) -> tuple[list[Record], list[Record]]:
        """The close hits and the weaker ones. Keys, codes and emails come first: they are seldom searched fields."""
        editor, key, where = self._editor, self._schema.key, self._filtered()
        close, weaker = editor.search(self.query, where, MOST_HITS)
        self.passages = {hit.record[key]: hit.passage for hit in close + weaker if self._is_clipped(hit.record)}
        by_key = editor.collection.find(self._filtered({"$or": self._by_key()}))
        by_code = sorted(editor.with_code(self.query, where, MOST_HITS), key=lambda record: record[key])
        found = {record[key]: record for record in [*by_key, *by_code, *(hit.record for hit in close)]}
        others = [hit.record for hit in weaker if hit.record[key] not in found]
        return [*found.values()][:MOST_HITS], others[:_MOST_WEAKER]

    def _is_clipped(self, record: Record) -> bool:
        return any(len(as_text(record[field] or "")) > _LONGEST_IN_CELL for field in self._schema.search)

    def _by_key(self) -> list[Filter]:
        key = self._schema.key
        with suppress(InvalidInput):
            value = from_text(self._schema.fields[key], self.query)
            return [{key: value}] if self._editor.collection.get(value) else []
        return []

    def _containing(self) -> Filter:
        texts = Shown(self._editor.collection.name, self._schema).searchable[:_MOST_SCANNED_FIELDS]
        return {"$or": [*self._by_key(), *({field: {"$contains": self.query}} for field in texts)]}

    def _filtered(self, *more: Filter) -> Filter | None:
        parts: list[Any] = [*more, *({each.field: self._condition(*each)} for each in self.conditions)]
        if written := self._asked.get("where", "").strip():
            parts.append(parse_json(written, "The filter"))
        return {"$and": parts} if parts else None

    def _condition(self, field: str, test: str, text: str) -> Any:
        kind = type_of(self._schema, field, self._editor.collection.name)
        if test in ("missing", "present"):
            return {"$eq" if test == "missing" else "$ne": None}
        if test in ("contains", "startswith"):
            if kind is list and test == "contains":
                with suppress(InvalidInput):
                    return {"$contains": parse_json(text, "This")}
            elif kind is not str:
                raise InvalidInput(f"“{TESTS[test].capitalize()}” is for text, which {field} does not hold.")
            return {f"${test}": text}
        try:
            value = from_text(kind, text)
        except InvalidInput as error:
            raise InvalidInput(f"The condition on {field}: {error}") from None
        if kind is datetime and len(text.strip()) <= len("2026-04-03"):
            return _on_day(test, value)
        return {f"${test}": value}

    def _parameters_after(self, record: Record) -> dict[str, str | None]:
        """The record's key and sort value. A value too long for a URL is left out, and `_after` looks it up."""
        value = record[self.sort.removeprefix("-") or self._schema.key]
        at = _MISSING if value is None else pack(as_text(value))
        is_given = self.sort and len(at) <= _LONGEST_IN_ADDRESS
        return {"after": pack(as_text(record[self._schema.key])), "at": at if is_given else None}

    def _after(self) -> "PageStart | None":
        from flow_memory.collections.editor import PageStart

        if "after" not in self._asked:
            return None
        schema, collection = self._schema, self._editor.collection
        key = from_text(schema.fields[schema.key], unpack(self._asked["after"]))
        field = self.sort.removeprefix("-") or schema.key
        kind = type_of(schema, field, collection.name)
        if field == schema.key:
            return PageStart(key, key)
        if (at := self._asked.get("at")) is not None:
            return PageStart(None if at == _MISSING else from_text(kind, unpack(at)), key)
        record = collection.get(key)
        return PageStart(record[field], key) if record else None


def listing_of(page: Page, name: str) -> Listing:
    editor = editor_of(page, name)
    return Listing(editor, editor.collection.schema(), page.request.query_params)


def _on_day(test: str, midnight: datetime) -> Filter:
    """A date with no time stands for that whole day in UTC."""
    end = midnight + (timedelta(days=1) - timedelta(microseconds=1))
    day = {"$gte": midnight, "$lte": end}
    if test in ("eq", "ne"):
        return day if test == "eq" else {"$not": day}
    return {f"${test}": end if test in ("gt", "lte") else midnight}
