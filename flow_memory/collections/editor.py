"""What a person who looks through a collection needs: pages that cost the same at any depth, and careful writes."""

from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.aliases import Filter
from flow_memory.collections import query as reading
from flow_memory.collections.collection import Collection
from flow_memory.collections.filters import MOST_CONDITIONS, Query
from flow_memory.collections.operations import no_progress, with_embedding
from flow_memory.collections.removal import links_to
from flow_memory.collections.schema import Record, checked_fields, checked_key
from flow_memory.collections.session import Session, Write
from flow_memory.collections.tables import Tables
from flow_memory.collections.upsert import Given, Writer
from flow_memory.errors import Conflict
from flow_memory.search.embeddings import load_embedder

_ABOVE_NONSENSE = 0.35


class PageStart(NamedTuple):
    """Where a record stands in an order. It stays good when that record is changed or removed."""

    value: Any
    key: Any


class Referrers(NamedTuple):
    """The records of one collection that link to a record by one field."""

    collection: str
    field: str
    number: int


def all_of(*filters: Filter | None) -> Filter | None:
    given = [each for each in filters if each]
    return {"$and": given} if len(given) > 1 else next(iter(given), None)


class Browser:
    """One collection. It need exist only when a call reads it."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._project, self._name = collection._project, collection.name

    def page(self, where: Filter | None, order_by: str, after: PageStart | None, limit: int) -> list[Record]:
        """The records that `find` would give after that place."""

        def read(session: Session, tables: Tables) -> list[Record]:
            found: list[Record] = []
            for part, order in _stretches(tables, order_by, after) if after else [(None, order_by)]:
                if len(found) < limit:
                    found += reading.find(session, tables, all_of(where, part), order, limit - len(found), 0)
            return found

        return self.collection._read(read)

    def count_up_to(self, most: int, where: Filter | None = None) -> int:
        """Stops counting at `most`."""
        return self.collection._read(lambda session, tables: _count_up_to(session, tables, where, most))

    def best(self, query: str, where: Filter | None, limit: int) -> list[Record]:
        """A search that can find nothing. By meaning, every record is a little like any query."""
        least = _ABOVE_NONSENSE if load_embedder(self._project.settings) else None
        return [hit.record for hit in self.collection.search(query, where, limit, least)]

    def referrers(self, key: Any, most: int) -> list[Referrers]:
        """What keeps a record from being removed, each counted up to `most`."""

        def read(session: Session, tables: Tables) -> list[Referrers]:
            found = []
            for name, field in links_to(session, self._name):
                others = {tables.schema.key: {"$ne": key}} if name == self._name else None
                if number := _count_up_to(session, session.tables(name), all_of({field: key}, others), most):
                    found.append(Referrers(name, field, number))
            return found

        return self.collection._read(read)

    def insert(self, record: Record) -> Any:
        """Like `put`, except that a key that is taken is a `Conflict`. Gives the key."""
        settings = self._project.settings

        def write(session: Session) -> Any:
            tables = session.lock(self._name)
            schema = tables.schema
            fields = checked_fields(settings, schema, record, self._name)
            key = fields.get(schema.key)

            def store() -> Any:
                if key is not None and reading.by_keys(session, tables, [key]):
                    raise Conflict(f"Field {schema.key!r} is the key, and another record has this one.")
                writer = Writer(session, tables, merges=False, highest=key if type(key) is int else 0)
                (stored,) = writer.write([Given("", fields)])
                writer.finish()
                return stored[schema.key]

            return session.once(
                tables, Write("put", None), store, lambda first: checked_key(settings, schema, first, self._name)
            )

        return with_embedding(self._project, self._name, write, no_progress)

    def first_in_file(self, path: str, limit: int, key: str | None = None, **options: Any) -> list[Record]:
        """A file's first records, as `import_file` reads them."""
        from flow_memory.collections.files.records import FileRecords, Options

        schema, settings = self.collection._stored_schema(), self._project.settings
        records = FileRecords(settings, path, self._name, schema, key, Options(**options), no_progress)
        return [record for _, record in islice(records, limit)]

    @staticmethod
    def unchanged(record: Record, *first: str) -> Filter:
        """A filter that holds while the record has these values.

        A record can have more fields than a filter has conditions, so `first` names those that must be among them.
        """
        names = list(dict.fromkeys([*first, *record]))[: MOST_CONDITIONS - 1]
        return {name: {"$eq": record[name]} for name in names}


def _count_up_to(session: Session, tables: Tables, where: Filter | None, most: int) -> int:
    rows = Query(session, tables).select(sa.literal(1), where=where).limit(most).subquery()
    return int(session.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one())


def _stretches(tables: Tables, order_by: str, after: PageStart) -> list[tuple[Filter, str]]:
    """The filters, each with its order, whose records follow a place."""
    key, field = tables.schema.key, order_by.removeprefix("-")
    beyond = {field: {"$lt" if order_by.startswith("-") else "$gt": after.value}}
    if field == key:
        return [(beyond, order_by)]
    ties: Filter = {field: after.value, key: {"$gt": after.key}}
    if after.value is None:
        return [(ties, key)]
    if tables.schema.fields[field] is bool:  # which has no $gt or $lt
        is_first = after.value == order_by.startswith("-")
        beyond = {field: {"$in": [not after.value] if is_first else []}}
    stretches: list[tuple[Filter, str]] = [(ties, key), (beyond, order_by), ({field: None}, key)]
    # An index serves each stretch, but not their union. Without one, each would be a pass through the whole table.
    return stretches if field in tables.schema.indexed else [({"$or": [each for each, _ in stretches]}, order_by)]
