"""The tools that agents get for collections. The docstrings of the public methods are sent to the model."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import WithJsonSchema

from flow_memory.aliases import Filter, Name
from flow_memory.codec import arguments
from flow_memory.codec.json_text import parse_json
from flow_memory.codec.values import dumps
from flow_memory.collections import operations, queries
from flow_memory.collections.collection import Collection
from flow_memory.collections.declaration import checked_name
from flow_memory.collections.filters import MOST_DEPTH, Query
from flow_memory.collections.keywords import searched_text
from flow_memory.collections.schema import Record
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.url import WithCollections
from flow_memory.collections.values import as_json, unknown
from flow_memory.collections.view import View, Writable
from flow_memory.engine.tools import Option, as_tool
from flow_memory.errors import InvalidInput, LimitExceeded, NotAllowed

MOST_RECORDS = 50
MOST_CHARACTERS = 20_000
_AROUND_PASSAGE = 2000

_CUT = "… [cut: {:,} characters in all]"
_WAS_CUT = re.compile(r"… \[cut: [\d,]+ characters in all\]")

# Strict function calling forbids objects with arbitrary keys, so the schema says string. A dict is accepted too.
JsonText = Annotated[Any, WithJsonSchema({"type": "string"})]
OptionalJsonText = Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "null"}]})]


class _Tools:
    def __init__(self, project: Project, view: View) -> None:
        self._project, self._view = replace(project, view=view), view

    def describe_collections(self) -> dict[str, Any]:
        """List the collections, with their fields, key, links and size. Call this before you write a filter."""

        def describe(session: Session) -> list[dict[str, Any]]:
            return [self._described(session, name) for name in self._view.filters if name in session.collections]

        return {"collections": self._project.read(describe)}

    def open_search(
        self,
        collection: str,
        query: str | None = None,
        where: OptionalJsonText = None,
        order_by: str | None = None,
        expand: Option[list[str]] = None,
        limit: Option[int] = None,
        offset: Option[int] = None,
    ) -> dict[str, Any]:
        """Find records by words, by a filter, or by both. With neither, it lists them.

        Args:
            collection: The collection's name, from describe_collections.
            query: What to look for, in a few words, or an exact code or name. The best come first, scored 0 to 1.
                A long text is cut to the part that matches, so ask again in other words for another part.
            where: A filter in JSON, such as {"status": "open", "total": {"$gte": 100}, "customer_id.country": "PT"}.
                A value means equal, and null missing. Operators are $ne, $gt, $gte, $lt, $lte, $in, $nin, $contains,
                $startswith, $and, $or and $not. A dot follows a link. Dates are ISO 8601.
            order_by: Without a query, the field to sort by. Put - before it for the highest first.
            expand: Link fields to replace with the records that they lead to.
            limit: The most records to return: 10 unless given, and up to 50. Fewer records are shown more fully.
            offset: How many records to skip, for the next page.
        """
        source, where = self._collection(collection), _parsed(where, "where")
        limit = min(arguments.count(limit or 10, "limit", least=1), MOST_RECORDS)
        offset = arguments.count(offset or 0, "offset", least=0)
        if query is None:
            records = source.find(where, order_by=order_by, limit=limit, offset=offset, expand=expand)
            shown, total = _fit_to_limit(records, [{}] * len(records)), source.count(where)
            more = {"next_offset": offset + len(shown)} if offset + len(shown) < total else {}
            return {"records": shown, "total": total} | more
        if order_by:
            raise InvalidInput("A query's results come best first. Leave out either order_by or query.")
        hits = source.search(query, where, offset + limit + 1, expand=expand)[offset:]
        searched = source.schema().search
        passages = [dict.fromkeys(searched, hit.passage) for hit in hits]
        shown = _fit_to_limit([hit.record for hit in hits[:limit]], passages)
        more = {"next_offset": offset + len(shown)} if len(shown) < len(hits) else {}
        return {"records": shown, "scores": [round(hit.score, 3) for hit in hits[: len(shown)]]} | more

    def put_records(self, collection: str, records: JsonText) -> dict[str, Any]:
        """Add records, or change those that have these keys. Fields that you leave out stay as they are.

        Args:
            collection: The collection's name, from describe_collections.
            records: A record in JSON, such as {"id": 7, "status": "paid"}, or a list of up to 50, stored all or none.
        """
        name, given = self._collection(collection).name, _parsed(records, "records")
        found = operations.gathered(self._project.settings, [given] if isinstance(given, Mapping) else given)
        if len(found) > MOST_RECORDS:
            raise LimitExceeded(f"One call takes {MOST_RECORDS} records. Put them in several calls.")
        if _WAS_CUT.search(dumps(as_json(found)).decode()):
            raise InvalidInput(
                "A value is one that was cut for display, and would lose the rest. Leave that field out."
            )
        whole = [self._fixed_values(name) | dict(record) for record in found]
        keys = operations.put(self._project, name, [*whole], None, operations.no_progress, merges=True)
        return {"stored": as_json(keys)}

    def remove_record(self, collection: str, key: str | int) -> dict[str, Any]:
        """Erase one record for good.

        Args:
            collection: The collection's name, from describe_collections.
            key: The value of the record's key field.
        """
        source = self._collection(collection)
        if not self._view.allows_all(source.name):
            raise NotAllowed(f"Records cannot be removed from {source.name!r} here.")
        schema = source.schema()
        if schema.fields[schema.key] is int and isinstance(key, str) and re.fullmatch(r"-?[0-9]{1,19}", key):
            key = int(key)
        return {"removed": source.remove(str(key) if schema.fields[schema.key] is str else key)}

    def _collection(self, name: object) -> Collection:
        if not isinstance(name, str) or name not in self._view.filters:
            raise InvalidInput(unknown("There is no collection", name, self._view.filters))
        return Collection(self._project, name)

    def _fixed_values(self, name: str) -> Record:
        """Return the field values that the view's filters require, so that the model need not supply them."""
        pairs = (pair for where in self._view.filters[name] for pair in where.items())
        return {
            field: value
            for field, value in pairs
            if "." not in field and field[0] != "$" and not isinstance(value, Mapping)
        }

    def _described(self, session: Session, name: str) -> dict[str, Any]:
        tables, view = session.tables(name), self._view
        schema = tables.schema
        filled_in = {*schema.defaults, view.owner_in(schema)}
        return {
            "name": name,
            "records": queries.count(session, tables),
            "key": schema.key,
            "key_is_generated": schema.generates_keys,
            "fields": {field: kind.__name__ for field, kind in schema.fields.items()},
            "required": [field for field in schema.required if field not in filled_in],
            "searched_by_query": schema.search,
            "links": {field: target for field, target in schema.links.items() if target in view.filters},
            "can_change": view.changeable(name, schema),
            "can_add_and_remove": view.allows_all(name),
        }


def user_tools(
    memory: Any, user_id: Name, collections: Mapping[str, Iterable[str]], raises: bool
) -> list[Callable[..., Any]]:
    """Return one user's tools, without touching the database. Which tools they are depends on `collections` alone."""
    project = memory._collections
    writable = _checked_writes(project, collections, "collections")
    view = View({name: [] for name in writable}, None, writable, arguments.name(project.settings, user_id, "user_id"))
    return _offered(project, view, raises) if writable else []


def collection_tools(
    memory: WithCollections,
    names: Iterable[Name] | Mapping[str, Filter | None],
    where: Filter | None,
    writes: bool | Mapping[str, Iterable[str]],
    on_error: str,
    user_id: str | None = None,
) -> list[Callable[..., Any]]:
    project = memory._collections
    if not isinstance(names, Mapping):
        names = dict.fromkeys([names] if isinstance(names, str) else arguments.several(names, "names"))
    if not names:
        raise InvalidInput("names is empty. Name the collections that the agent may use.")
    filters = {
        checked_name(project.settings, name): [each for each in (where, own) if each is not None]
        for name, own in names.items()
    }
    if any(not isinstance(each, Mapping) for its in filters.values() for each in its):
        raise InvalidInput("where must be a filter, such as {'tenant': 'acme'}.")
    if not isinstance(writes, Iterable):
        writes = dict.fromkeys(filters, "all") if arguments.flag(writes, "writes") else {}
    writable = _checked_writes(project, writes, "writes")
    if others := [name for name in writable if name not in filters]:
        raise InvalidInput(unknown("writes has a collection that names lacks:", others[0], filters))
    view = copy.deepcopy(View(filters, where, writable, user_id))

    def check(session: Session) -> None:
        """Raise now if a filter or a writable field does not fit its collection."""
        for name in filters.keys() & session.collections.keys():
            view.changeable(name, Query(session, session.tables(name)).tables.schema)

    replace(project, view=view).read(check)
    for name, its in filters.items():
        for field in dict.fromkeys(_matched_with_none(its)):
            logger.warning(
                "The tools' filter on %r gives None for %r, so they show every record that lacks that field. If it "
                "is meant to be a user's id, create the collection with owner= and use memory_tools, which refuses a "
                "run with no user. If you do want those records, write {'$not': {'$ne': None}}.",
                *(name, field),
            )
    return _offered(project, view, arguments.choice(on_error, "on_error", ("raise", "output")) == "raise")


def _offered(project: Project, view: View, raises: bool) -> list[Callable[..., Any]]:
    tools, writable = _Tools(project, view), view.writable.values()
    offered: list[Callable[..., Any]] = [tools.open_search, tools.describe_collections]
    offered += [tools.put_records] if any(writable) else []
    offered += [tools.remove_record] if "all" in writable else []
    bound_to = [project.database.location, project.settings.project, view]
    return [as_tool(method, raises, bound_to) for method in offered]


def _checked_writes(project: Project, given: object, what: str) -> dict[str, Writable]:
    example = "{'articles': [], 'orders': ['note'], 'drafts': 'all'}"
    problem = f"{what} must map each collection to a list of the fields that may change, or to 'all': {example}."
    if not isinstance(given, Mapping):
        raise InvalidInput(problem)
    writable: dict[str, Writable] = {}
    for name, fields in given.items():
        is_list = isinstance(fields, list | tuple | set | frozenset) and all(isinstance(each, str) for each in fields)
        if not is_list and fields != "all":
            raise InvalidInput(problem)
        writable[checked_name(project.settings, name)] = list(fields) if is_list else "all"
    return writable


def _matched_with_none(where: Any, field: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the fields that a filter, or a list of filters, wants to be None, by itself or in `$eq` or `$in`."""
    if where is None:
        yield field
    elif depth > 3 * MOST_DEPTH:  # using the filter raises `LimitExceeded`
        return
    elif isinstance(where, Mapping):
        for name, given in where.items():
            if name in ("$and", "$or", "$eq", "$in") or not (field or str(name).startswith("$")):
                yield from _matched_with_none(given, field if str(name).startswith("$") else name, depth + 1)
    elif isinstance(where, list | tuple | set | frozenset):
        for each in where:
            yield from _matched_with_none(each, field, depth + 1)


def _parsed(given: Any, what: str) -> Any:
    return parse_json(given, what, keeps_digits=True) if isinstance(given, str) else given


def _fit_to_limit(records: list[Record], passages: list[dict[str, str]]) -> list[Any]:
    """Shorten long values, and then drop records from the end, until the result fits. At least one record is kept.

    `passages` has, for each record, the text that must be kept of each field, if the field has it.
    """
    data, longest = as_json(records), MOST_CHARACTERS
    while True:
        shown = [
            {
                name: _around(kept.get(name, ""), value, longest) or _cut(value, longest)
                for name, value in record.items()
            }
            for record, kept in zip(data, passages, strict=False)
        ]
        size = len(dumps(shown).decode())
        if size <= MOST_CHARACTERS or longest < 10:
            return shown
        if longest < 300 and len(data) > 1:
            data = data[: max(1, min(len(data) - 1, len(data) * MOST_CHARACTERS // size))]
        else:
            longest = longest * 2 // 3


def _around(passage: str, value: Any, longest: int) -> str | None:
    """Shorten a long value that has the passage to that, and to as much on each side as `longest` allows."""
    text = searched_text(value) if passage else ""
    room = max(min(longest, _AROUND_PASSAGE), len(passage))
    if len(text) <= room + 40 or (found := text.find(passage)) < 0:
        return None
    start = max(0, min(found - (room - len(passage)) // 2, len(text) - room))
    return ("… " if start else "") + text[start : start + room] + _CUT.format(len(text))


def _cut(value: Any, longest: int) -> Any:
    """Shorten a value to about `longest` characters. A dict stays a dict if shortening its values is enough."""
    if isinstance(value, dict):
        inner = {name: _cut(each, longest) for name, each in value.items()}
        if len(dumps(inner)) < 3 * longest:
            return inner
    text = value if isinstance(value, str) else dumps(value).decode() if isinstance(value, list | dict) else ""
    return text[:longest] + _CUT.format(len(text)) if len(text) > longest + 40 else value
