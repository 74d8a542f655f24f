"""The public `Collection` class. docs/reference/collections.md is its guide."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TypeVar

from flow_memory.aliases import Fields, Filter, Name, Progress
from flow_memory.codec import arguments
from flow_memory.codec.conversion import converter
from flow_memory.codec.values import dumps
from flow_memory.collections import aggregates, frames, migration, operations, queries
from flow_memory.collections.declaration import checked_name, declared
from flow_memory.collections.passages import unsplit_rows
from flow_memory.collections.results import Hit, RecordsImported
from flow_memory.collections.schema import Record, Schema, checked_key, schema_from_json, schema_to_json
from flow_memory.collections.search import LONGEST_QUERY, MOST_HITS, QueryVector, search, searchable
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import as_json, checked_value
from flow_memory.collections.vectors import catch_up, count_waiting, embed_all
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.search.embeddings import load_embedder

T = TypeVar("T")


class Collection:
    """A table of records, with links, filters and search. Get one from `Memory.collection`.

    Each write is atomic. A `where` is a filter such as `{"age": {"$gte": 30}}`. A write that is repeated with the same
    `idempotency_key` within a day returns the first result, and changes nothing.
    """

    def __init__(self, project: Project, name: Name) -> None:
        self._project, self._settings = project, project.settings
        self.name = checked_name(project.settings, name)

    def create(
        self,
        fields: Mapping[str, Any] | type,
        key: str | None = None,
        *,
        index: Fields = None,
        unique: Fields = None,
        search: Fields = None,
        links: Mapping[str, str] | None = None,
        owner: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Create the collection, or add to an existing one what it lacks. Nothing is ever taken away.

        `fields` is a dict of types, or a pydantic model's class. Without `key`, records get a generated `id`. `index`
        names the fields to filter or sort by, and `search` those that `search` reads. `links` maps a field to the
        collection whose keys it holds. `owner` is the field that holds the id of the user whose record it is.
        """
        wanted = declared(self._settings, self.name, fields, key, index or (), unique or (), search or (), links, owner)
        tables = self._project.read(lambda session: session.collections.get(self.name))
        stored = tables.schema if tables else None
        if stored and (others := [name for name in stored.fields if name not in wanted.fields]):
            logger.warning(
                "Collection %r keeps the fields that this create leaves out (%s). A put that omits them clears them.",
                *(self.name, ", ".join(others)),
            )
        if not stored or migration.merged(self.name, stored, wanted) != stored:
            create = partial(migration.create, name=self.name, wanted=wanted)
            operations.with_embedding(self._project, self.name, create, _checked_progress(progress))

    def schema(self) -> Schema:
        """Return the collection's fields, key, indexes, links and owner."""
        return schema_from_json(self._read(lambda _, tables: schema_to_json(tables.schema)))

    def drop(self) -> bool:
        """Delete the collection, and return whether it existed. Raise `Conflict` if another collection links to it."""
        return bool(self._project.write(lambda session: migration.drop(session, [self.name])))

    def put(self, records: Any, *, idempotency_key: Name | None = None, progress: Progress | None = None) -> Any:
        """Store a record and return its key, or store a list of them, all or none, and return their keys.

        A record replaces the whole of the stored one with its key; to change some fields, use `update`. A pandas or
        Polars DataFrame counts as a list. `progress` is called with the number of texts embedded so far, and their
        total.
        """
        if frames.is_frame(records):
            records = frames.records_in(records, self.schema(), self._settings.max_depth)
        is_one = isinstance(records, Mapping) or hasattr(records, "model_dump") or is_dataclass(records)
        given = operations.gathered(self._settings, [records] if is_one else records)
        keys = operations.put(self._project, self.name, given, idempotency_key, _checked_progress(progress))
        return keys[0] if is_one else keys

    def update(
        self,
        key: Any,
        changes: Mapping[str, Any],
        *,
        if_matches: Filter | None = None,
        idempotency_key: Name | None = None,
    ) -> Record:
        """Set some fields of a record, and return the whole record.

        Raise `NotFound` if there is no such record, and `Conflict` if it does not match the filter `if_matches`.
        """
        return operations.update(self._project, self.name, key, changes, if_matches, idempotency_key)

    def remove(self, key: Any, *, cascade: bool = False, idempotency_key: Name | None = None) -> bool:
        """Remove a record, and return whether it existed.

        If other records link to it, raise `Conflict`, or with `cascade` remove those too.
        """

        def by_key(tables: Tables) -> Filter:
            return {tables.schema.key: checked_key(self._settings, tables.schema, key, self.name)}

        return bool(operations.remove(self._project, self.name, by_key, cascade, idempotency_key))

    def remove_where(self, where: Filter, *, cascade: bool = False, idempotency_key: Name | None = None) -> int:
        """Remove the records that match a filter, and return how many there were. `{}` matches all.

        If other records link to them, raise `Conflict`, or with `cascade` remove those too.
        """
        if where is None:
            raise InvalidInput("remove_where needs a filter. To remove every record, pass {}.")
        return operations.remove(self._project, self.name, lambda _: where, cascade, idempotency_key)

    def get(self, key: Any, *, default: Any = None, expand: Fields = None, return_as: Any = None) -> Any:
        """Return the record with this key, or `default`.

        `expand` names the link fields in which to put the linked record in place of its key. `return_as` is a type to
        convert the record to, such as a pydantic model.
        """
        (record,) = self._get([key], default, expand, return_as)
        return record

    def get_many(
        self, keys: Iterable[Any], *, default: Any = None, expand: Fields = None, return_as: Any = None
    ) -> dict[Any, Any]:
        """Return a dict from each key to its record or `default`, read at one instant. The options are as in `get`."""
        if len(keys := arguments.several(keys, "keys")) > self._settings.max_call_items:
            raise LimitExceeded(f"One call takes up to {self._settings.max_call_items:,} keys. Use several calls.")
        return dict(zip(keys, self._get(keys, default, expand, return_as), strict=True))

    def find(
        self,
        where: Filter | None = None,
        *,
        order_by: Fields = None,
        limit: int | None = None,
        offset: int = 0,
        expand: Fields = None,
        return_as: Any = None,
    ) -> list[Any]:
        """Return a list of the records that match the filter `where`, such as `{"age": {"$gte": 30}}`.

        `order_by` is a field or a list of them, and `"-age"` sorts from the highest. Missing values come last, and ties
        are in key order. `expand` and `return_as` are as in `get`.
        """
        limit = None if limit is None else arguments.count(limit, "limit", least=0)
        offset, order = arguments.count(offset, "offset", least=0), queries.names_in(order_by, "order_by")
        return self._records(
            partial(queries.find, where=where, order=order, limit=limit, offset=offset), expand, return_as
        )

    def iterate(self, where: Filter | None = None, *, expand: Fields = None, return_as: Any = None) -> Iterator[Any]:
        """Yield the matching records in key order, reading a page at a time. The loop may write to the collection."""
        return (record for page in self._pages(where, expand, return_as) for record in page)

    def count(self, where: Filter | None = None) -> int:
        """Return the number of records that match the filter `where`, or of all."""
        return self._read(partial(queries.count, where=where))

    def aggregate(
        self,
        where: Filter | None = None,
        *,
        group_by: Fields = None,
        sum: Fields = None,
        min: Fields = None,
        max: Fields = None,
        mean: Fields = None,
    ) -> list[Record]:
        """Return a row for each group of the matching records, with its `count` and columns such as `sum_<field>`.

        Each option is a field or a list of them. `group_by="placed_at:month"` groups by the month's first day, in UTC,
        and `:day`, `:week` and `:year` work likewise. Missing values are passed over. If all are missing, the sum is 0,
        and `min`, `max` and `mean` are None.
        """
        groups, given = queries.names_in(group_by, "group_by"), {"sum": sum, "min": min, "max": max, "mean": mean}
        functions = {function: queries.names_in(names, function) for function, names in given.items()}
        return self._read(partial(aggregates.aggregate, where=where, group_by=groups, functions=functions))

    def search(
        self,
        query: str,
        where: Filter | None = None,
        limit: int = 10,
        min_score: float | None = None,
        *,
        expand: Fields = None,
        return_as: Any = None,
    ) -> list[Hit]:
        """Return the best `limit` hits for the words of `query`, among the records that match the filter `where`.

        It ranks by keywords and, with the extra `semantic`, by meaning. Scores are from 0 to 1, and `min_score` leaves
        out the lower ones. `expand` and `return_as` are as in `get`.
        """
        if not isinstance(query, str) or not query.strip():
            raise InvalidInput("query must be text that is not blank. To list records by a filter alone, use find.")
        if len(query) > LONGEST_QUERY or (limit := arguments.count(limit, "limit", least=0)) > MOST_HITS:
            raise LimitExceeded(f"A query can have {LONGEST_QUERY:,} characters, and limit can be {MOST_HITS:,}.")
        least = 0 if min_score is None else checked_value(self._settings, float, min_score, "min_score")
        if not 0 <= least <= 1:
            raise InvalidInput("min_score must be from 0 to 1.")
        query = checked_value(self._settings, str, query.replace("\0", " "), "query")
        embedder, hits = load_embedder(self._settings), list[Hit]()
        vector = embedder.embed([query])[0] if embedder else b""
        unembedded, is_behind, has_caught_up = 0, False, False

        def find(session: Session, tables: Tables) -> list[Record]:
            nonlocal unembedded, is_behind
            unembedded = count_waiting(session, tables, embedder.name) if embedder else 0
            embedded = QueryVector(embedder.name, vector, not unembedded) if embedder and any(vector) else None
            is_behind = bool(embedder and (unembedded or unsplit_rows(session, tables, embedder.name)))
            if has_caught_up or not is_behind:
                hits[:] = search(session, searchable(tables), query, embedded, where, limit, least)
            return [hit.record for hit in hits]

        records = self._records(find, expand, return_as)
        if embedder and is_behind:
            catch_up(self._project, self.name, embedder, vector, unembedded)
            has_caught_up = True
            records = self._records(find, expand, return_as)
        return [Hit(record, hit.score, hit.passage) for record, hit in zip(records, hits, strict=True)]

    def embed(self, *, progress: Progress | None = None) -> int:
        """Embed the records that have no embedding from the present model, and return how many there were.

        Writes embed their own records, so call this after you install or change the model. `progress` is as in `put`.
        """
        if not (embedder := load_embedder(self._settings)):
            raise InvalidInput(
                "There is no embedding model. Install the extra `semantic`, and check FLOW_MEMORY_EMBEDDINGS."
            )
        self._read(lambda _, tables: searchable(tables))
        return embed_all(self._project, self.name, embedder, _checked_progress(progress))

    def import_file(
        self,
        path: str | os.PathLike[str],
        key: str | None = None,
        dry_run: bool = False,
        *,
        search: Fields = None,
        progress: Progress | None = None,
        idempotency_key: Name | None = None,
        if_matches: str | None = None,
        format: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        decimal_mark: str | None = None,
        date_order: str | None = None,
        sheet: str | None = None,
        header_row: int | None = None,
        last_row: int | None = None,
        ignore: Sequence[str] | None = None,
        as_text: Fields = None,
        as_decimal: Fields = None,
    ) -> RecordsImported:
        """Store the records of a CSV, TSV, xlsx, JSON or JSON Lines file, all or none, and return what changed.

        A stored record keeps the fields that the file lacks. A missing collection is created to fit the file, with the
        column `key` as its key. `search` adds fields to search. `dry_run` stores nothing; pass its `digest` as
        `if_matches` to raise `Conflict` if the file's values or their stored records have changed since.

        A file that could be misread raises `InvalidInput`, which names the bad rows and the option to pass:
        `date_order` is `"dmy"`, `"mdy"` or `"ymd"`, `decimal_mark` is `"."` or `","`, `header_row` and `last_row` count
        from 1, and `ignore` lists columns to leave out. `as_text` and `as_decimal` list columns whose fields are to
        have that type, which converts their stored values too.

        `progress(done, total)` counts up three times: for reading, writing and embedding. It is called inside the
        transaction, so it must not write to a collection.
        """
        from flow_memory.collections.file_import import FileImport
        from flow_memory.collections.files.options import Options

        options = Options(
            format=format,
            encoding=encoding,
            delimiter=delimiter,
            decimal_mark=decimal_mark,
            date_order=date_order,
            sheet=sheet,
            header_row=header_row,
            last_row=last_row,
            ignore=[ignore] if isinstance(ignore, str) else ignore or (),
            as_text=queries.names_in(as_text, "as_text"),
            as_decimal=queries.names_in(as_decimal, "as_decimal"),
        )
        file = FileImport(self._project, self.name, path, key, search, options, _checked_progress(progress))
        return file.run(arguments.flag(dry_run, "dry_run"), if_matches, idempotency_key)

    def export(self, path: str | os.PathLike[str], where: Filter | None = None, *, format: str | None = None) -> int:
        """Write the matching records, as they are at one instant, to a file, and return how many there were.

        The extension, or `format`, is `csv` or `jsonl`. The file appears only when it is whole, and replaces any other.
        """
        from flow_memory.collections.files.export import write_records

        return self._read(
            lambda session, tables: write_records(
                path, tables.schema, queries.every_record(session, tables, where), format
            )
        )

    def __repr__(self) -> str:
        return f"<Collection {self.name!r} of project {self._settings.project!r} at {self._project.database.location}>"

    def _read(self, work: Callable[[Session, Tables], T]) -> T:
        return self._project.read(lambda session: work(session, session.tables(self.name)))

    def _records(self, find: Callable[[Session, Tables], list[Record]], expand: Fields, return_as: Any) -> list[Any]:
        links = queries.names_in(expand, "expand")
        records = self._read(lambda session, tables: queries.expanded(session, tables, find(session, tables), links))
        return self._converted(records, return_as)

    def _converted(self, records: list[Record], return_as: Any) -> list[Any]:
        if return_as is None or return_as is dict:
            return records
        convert = converter(return_as, self.name, "A record of")
        return [convert(dumps(as_json(record))) for record in records]

    def _get(self, keys: Sequence[Any], default: Any, expand: Fields, return_as: Any) -> list[Any]:
        links = queries.names_in(expand, "expand")

        def read(session: Session, tables: Tables) -> list[Record | None]:
            found = [record and dict(record) for record in queries.get(session, tables, keys)]
            queries.expanded(session, tables, [record for record in found if record], links)
            return found

        found = (None if links else queries.get_in_one_trip(self._project, self.name, keys)) or self._read(read)
        records = iter(self._converted([dict(record) for record in found if record], return_as))
        return [next(records) if each else default for each in found]

    def _pages(self, where: Filter | None, expand: Fields, return_as: Any) -> Iterator[list[Any]]:
        links, last, after = queries.names_in(expand, "expand"), None, None

        def find(session: Session, tables: Tables) -> list[Record]:
            nonlocal last  # not `after`, which must stay as it is if the transaction is retried
            page = queries.page_after(session, tables, where, after)
            last = dict(page[-1]) if page else None
            return page

        while page := self._records(find, links, return_as):
            after = last
            yield page


def _checked_progress(progress: Progress | None) -> Progress:
    if progress is None:
        return operations.no_progress
    arguments.function(progress, "progress")
    return progress
