"""The reads and writes behind the web pages for collections: keyset paging, bounded counts and guarded edits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.aliases import Fields, Filter, Progress
from flow_memory.collections import migration, queries
from flow_memory.collections.collection import Collection
from flow_memory.collections.declaration import declared
from flow_memory.collections.file_import import FileImport
from flow_memory.collections.files.options import Options
from flow_memory.collections.filters import MOST_CONDITIONS, Query
from flow_memory.collections.operations import no_progress, put, with_embedding
from flow_memory.collections.results import Hit
from flow_memory.collections.schema import Record
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.search import scores
from flow_memory.search.embeddings import load_embedder

# With the default model, a record that is this similar to a query is seldom unrelated to it.
_CLOSE = scores.score(keywords=0, cosine=0.35, exactness=0)
_CODE = re.compile(r"(?=\S*[\d@])[^\s\0]+")


class PageStart(NamedTuple):
    """The sort value and key of the previous page's last record. It stays valid if that record is edited or removed."""

    value: Any
    key: Any


class Referrers(NamedTuple):
    """How many records of one collection link to a given record through one field."""

    collection: str
    field: str
    number: int


def all_of(*filters: Filter | None) -> Filter | None:
    given = [each for each in filters if each]
    return {"$and": given} if len(given) > 1 else next(iter(given), None)


class CollectionEditor:
    """Wraps a collection, which need not exist until a method reads it."""

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._project, self._name = collection._project, collection.name

    def page(self, where: Filter | None, order_by: str, after: PageStart | None, limit: int) -> list[Record]:
        """Return up to `limit` records that come after `after` in the order that `find` gives."""

        def read(session: Session, tables: Tables) -> list[Record]:
            found: list[Record] = []
            for part, order in _filters_after(tables, order_by, after) if after else [(None, order_by)]:
                if len(found) < limit:
                    found += queries.find(session, tables, all_of(where, part), [order], limit - len(found), 0)
            return found

        return self.collection._read(read)

    def count_before(self, where: Filter | None, order_by: str, after: PageStart) -> int:
        """Count the matching records that `page` leaves out for `after`."""

        def read(session: Session, tables: Tables) -> int:
            parts = _filters_before(tables, order_by, after)
            return sum(queries.count(session, tables, all_of(where, part)) for part in parts)

        return self.collection._read(read)

    def count_up_to(self, most: int, where: Filter | None = None) -> int:
        """Count the matching records, but stop at `most`."""
        return self.collection._read(lambda session, tables: _count_up_to(session, tables, where, most))

    def search(self, query: str, where: Filter | None, limit: int) -> tuple[list[Hit], list[Hit]]:
        """Return the close hits and the weaker ones. With embeddings, every record matches every query a little."""
        least = _CLOSE if load_embedder(self._project.settings) else 0
        hits = self.collection.search(query, where, limit)
        return [hit for hit in hits if hit.score >= least], [hit for hit in hits if 0 < hit.score < least]

    def with_code(self, text: str, where: Filter | None, limit: int) -> list[Record]:
        """Return the records in which a whole field is this code or email, in any case. Other text finds none."""

        def read(session: Session, tables: Tables) -> list[Record]:
            texts = (tables.compared(field) for field, kind in tables.schema.fields.items() if kind is str)
            # Both databases lower only the ASCII letters of a column, and so does `bytes.lower`.
            is_code = sa.or_(sa.false(), *(sa.func.lower(each) == text.encode().lower().decode() for each in texts))
            # Without an order, which would make the database read the whole table through the key's index.
            statement = Query(session, tables).select(tables.records, where=where).where(is_code).limit(limit)
            return list(map(tables.record_of, session.execute(statement)))

        return self.collection._read(read) if _CODE.fullmatch(text) else []

    def add_search_fields(self, fields: Sequence[str], progress: Progress) -> None:
        """Index and embed these fields too. Unlike `create`, this cannot bring back a collection that was dropped."""

        def write(session: Session) -> None:
            session.lock_definitions([self._name])
            schema = session.lock(self._name).schema
            checked = declared(session.settings, self._name, schema.fields, schema.key, search=fields).search
            migration.create(session, self._name, replace(schema, search=checked))

        with_embedding(self._project, self._name, write, progress)

    def file_import(
        self, path: Path, progress: Progress, key: str | None = None, search: Fields = None, **options: Any
    ) -> FileImport:
        """Begin an import, with the arguments of `Collection.import_file` and the options that only the pages use."""
        return FileImport(self._project, self._name, path, key, search, Options(**options), progress)

    def export(self, path: Path, where: Filter | None, order_by: str | Sequence[Any], progress: Progress) -> None:
        """Write one snapshot of the matching records to a file, sorted by a field or in the order of a list of keys."""
        from flow_memory.collections.files.export import write_records

        def records(session: Session, tables: Tables) -> Iterator[Record]:
            if not isinstance(order_by, str):
                yield from filter(None, queries.get(session, tables, order_by))
                return
            rows = queries.row_ids(session, tables, where, order_by)
            for done, row in enumerate(queries.rows_with_ids(session, tables, rows)):
                progress(done, len(rows))
                yield tables.record_of(row)

        self.collection._read(lambda session, tables: write_records(path, tables.schema, records(session, tables)))

    def referrers(self, key: Any, most: int) -> list[Referrers]:
        """Return the links that prevent a record's removal, each counted up to `most`."""

        def read(session: Session, tables: Tables) -> list[Referrers]:
            found = []
            for name, field in session.links_to(self._name):
                others = {tables.schema.key: {"$ne": key}} if name == self._name else None
                if number := _count_up_to(session, session.tables(name), all_of({field: key}, others), most):
                    found.append(Referrers(name, field, number))
            return found

        return self.collection._read(read)

    def insert(self, record: Record) -> Any:
        """Store a new record and return its key. Raise `Conflict` if the key is taken."""
        return put(self._project, self._name, [record], None, no_progress, adds_only=True)[0]

    @staticmethod
    def unchanged(record: Record, *first: str) -> Filter:
        """Return a filter that matches only while the record still has these values.

        A record can have more fields than a filter can have conditions, so `first` names those that must be checked.
        """
        names = list(dict.fromkeys([*first, *record]))[: MOST_CONDITIONS - 1]
        return {name: {"$eq": record[name]} for name in names}


def _count_up_to(session: Session, tables: Tables, where: Filter | None, most: int) -> int:
    rows = Query(session, tables).select(sa.literal(1), where=where).limit(most).subquery()
    return int(session.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one())


def _filters_before(tables: Tables, order_by: str, after: PageStart) -> list[Filter]:
    """Return filters that, between them, match each record once that `_filters_after` does not."""
    key, field, descends = tables.schema.key, order_by.removeprefix("-"), order_by.startswith("-")
    if field == key:
        return [{key: {"$gte" if descends else "$lte": after.key}}]
    earlier: Any = {"$gt" if descends else "$lt": after.value}
    if after.value is None:
        earlier = {"$ne": None}
    elif tables.schema.fields[field] is bool:
        earlier = {"$in": [] if after.value == descends else [descends]}
    return [{field: earlier}, {field: after.value, key: {"$lte": after.key}}]


def _filters_after(tables: Tables, order_by: str, after: PageStart) -> list[tuple[Filter, str]]:
    """Return (filter, order) pairs whose results, joined in sequence, are the records that come after `after`."""
    key, field = tables.schema.key, order_by.removeprefix("-")
    beyond = {field: {"$lt" if order_by.startswith("-") else "$gt": after.value}}
    if field == key:
        return [(beyond, order_by)]
    ties: Filter = {field: after.value, key: {"$gt": after.key}}
    if after.value is None:
        return [(ties, key)]
    if tables.schema.fields[field] is bool:  # $gt and $lt do not apply to a bool
        is_first = after.value == order_by.startswith("-")
        beyond = {field: {"$in": [not after.value] if is_first else []}}
    parts: list[tuple[Filter, str]] = [(ties, key), (beyond, order_by), ({field: None}, key)]
    # An index can serve each part but not their union. Without an index, one scan is cheaper than three.
    return parts if field in tables.schema.indexed else [({"$or": [each for each, _ in parts]}, order_by)]
