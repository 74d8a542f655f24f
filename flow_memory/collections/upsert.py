"""Inserts and replaces records in a locked collection, checking unique fields, links and the agent's view."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.collections import keywords
from flow_memory.collections.filters import Query, filtered_records
from flow_memory.collections.queries import BATCH, batches
from flow_memory.collections.results import MOST_CHANGES, FieldChange
from flow_memory.collections.schema import Record, checked_key, completed, size_of
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import instant
from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, NotAllowed
from flow_memory.settings import MIB

_WORTH_ANALYZING = 5000
_FIRST_ADDED = 10


class Given(NamedTuple):
    """A record to store, with its fields already validated."""

    place: str
    """Where it came from, for error messages: "contacts.csv, row 7". It is empty for a single record."""
    fields: Record
    doubtful: Sequence[str] = ()
    """The fields whose cells in a file can be read two ways."""


def located(place: str, error: FlowMemoryError) -> FlowMemoryError:
    return error.at(place) if place else error


def repeated_key(first: str, second: str, key: str) -> InvalidInput:
    problem = f"{second}: Its {key!r} is also that of {first}, and one would replace the other."
    return InvalidInput(problem, "Keep one record for each key.")


def missing_key(key: str, collection: str) -> InvalidInput:
    return InvalidInput(f"The record has no {key!r}, which is the key of {collection!r}.")


def _raise(error: FlowMemoryError) -> None:
    raise error from None


def batched(given: Iterable[Given]) -> Iterator[list[Given]]:
    """Group the records into batches of limited length and size."""
    batch, size = list[Given](), 0
    for each in given:
        batch.append(each)
        size += size_of(each.fields)
        if len(batch) == BATCH or size > 4 * MIB:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Writer:
    """Stores batches of records. No key may occur twice, and `finish` must be called after the last batch.

    With `merges`, a stored record keeps the fields that are not given. Generated keys start above `highest`. With
    `links_later`, links are checked in `finish`, so they may lead to records that another writer has yet to store.
    A record that would stay as it is counts among `replaced` and `unchanged`, and is not written.

    A bad record's error is passed to `refuse`. If that returns, the caller must still roll back. `compare` is
    passed each record as it was given, with the stored one that it replaces or an empty dict.
    """

    def __init__(
        self,
        session: Session,
        tables: Tables,
        *,
        merges: bool,
        highest: int = 0,
        links_later: bool = False,
        refuse: Callable[[FlowMemoryError], None] = _raise,
        compare: Callable[[Given, Record], None] | None = None,
    ) -> None:
        self._links_later, self._refuse, self._compare = links_later, refuse, compare
        self._session, self._tables, self._merges = session, tables, merges
        self._counters = session.counters(tables)
        if session.view and tables.schema.generates_keys and highest > self._counters.last_key:
            raise InvalidInput(f"There is no record {highest}. To add one, leave {tables.schema.key!r} out.")
        self._counters.last_key = max(self._counters.last_key, highest)
        self.added = self.replaced = self.unchanged = 0
        self.changes: list[FieldChange] = []
        self.first_added: list[Record] = []  # as they were given
        self.merged = sha256()  # a hash of the stored records, before they are merged
        # Links whose target is missing so far, as field -> key -> places. A later batch may store the target.
        self._unresolved_links: dict[str, dict[Any, list[str]]] = {name: {} for name in tables.schema.links}
        self._written: list[int] = []  # row ids, kept only to check them against a view
        # Unique values that are taken so far, as (place, row, field, value). A later batch may free them.
        self._postponed_unique: list[tuple[str, int, str, Any]] = []

    def write(self, batch: Sequence[Given]) -> list[Record]:
        """Store the records, and return them with all their fields."""
        tables, key = self._tables, self._tables.schema.key
        stored = self._stored(batch)
        self._check_visible([row._row for row in stored.values()], "This key belongs to a record")
        whole, records, new, changed = [], dict[int, Given](), list[Any](), list[Any]()
        for given in batch:
            place, fields, _ = given
            row = stored.get(tables.comparable(key, fields.get(key)))
            before = tables.record_of(row) if row else {}
            if self._compare:
                self._compare(given, before)
            if before and self._merges:
                self.merged.update(repr(before).encode())
                fields = before | fields
            try:
                whole.append(record := self._completed(fields))
            except InvalidInput as error:
                self._refuse(located(place, error))
                continue
            if not row:
                number = self._counters.changes + len(records) + 1
                records[number] = Given(place, record)
                new.append(tables.row_of(record) | {"_row": number})
                if len(self.first_added) < _FIRST_ADDED:
                    self.first_added.append(fields)
            elif not _is_same(before, record):
                records[row._row] = Given(place, record)
                changed.append(tables.row_of(record) | {"_old": row._row})
                self._note_changes(before, record)
        if records:
            self._store(records, changed, new)
            self._check_links(records.values(), stored)
        self.added += len(new)
        self.replaced += len(batch) - len(new)
        self.unchanged += len(batch) - len(records)
        return whole

    def _note_changes(self, old: Record, new: Record) -> None:
        if room := MOST_CHANGES - len(self.changes):
            key, names = new[self._tables.schema.key], [name for name in new if not _is_same(old[name], new[name])]
            self.changes += [FieldChange(key, name, old[name], new[name]) for name in names[:room]]

    def _store(self, records: dict[int, Given], changed: list[Any], new: list[Any]) -> None:
        session, tables = self._session, self._tables
        change = session.count_changes(tables, len(records))
        self._check_unique(records, changed, new)
        if changed:
            session.execute(tables.records.update().where(tables.records.c._row == sa.bindparam("_old")), changed)
        if new:
            session.execute(tables.records.insert(), new)
        if tables.schema.search:
            texts = {row: keywords.texts_of(tables.schema, each.fields) for row, each in records.items()}
            keywords.index(session, tables, texts, change, are_new=not changed)
        self._written += records if session.view else ()

    def finish(self) -> None:
        session, tables = self._session, self._tables
        for name, places in self._unresolved_links.items():
            self._refuse_missing(name, places)
        for place, row, name, value in self._postponed_unique:
            if self._taken(name, [value]):
                self._refuse(self._not_unique(place, name))
                continue
            session.execute(
                tables.records.update().where(tables.records.c._row == row).values({tables.compared(name): value})
            )
        self._check_visible(self._written, "The write would put a record")
        session.count_changes(tables, 0)  # saves the last generated key
        session.allow_for(self.added + self.replaced)
        if self.added >= _WORTH_ANALYZING:
            for table in [tables.records, tables.words] if tables.schema.search else [tables.records]:
                session.database.analyze(session.connection, table)

    def _stored(self, batch: Sequence[Given]) -> dict[Any, sa.Row[Any]]:
        tables, key = self._tables, self._tables.schema.key
        keys = [tables.comparable(key, fields[key]) for _, fields, _ in batch if fields.get(key) is not None]
        rows = self._session.execute(sa.select(tables.records).where(tables.compared(key).in_(keys))) if keys else ()
        return {tables.comparable(key, row._mapping[tables.columns[key]]): row for row in rows}

    def _completed(self, fields: Record) -> Record:
        settings, schema = self._session.settings, self._tables.schema
        if fields.get(schema.key) is None:
            if not schema.generates_keys:
                raise missing_key(schema.key, self._tables.name)
            self._counters.last_key += 1
            generated = secrets.token_hex(12) if schema.fields[schema.key] is str else self._counters.last_key
            fields = fields | {schema.key: checked_key(settings, schema, generated, self._tables.name)}
        return completed(settings, schema, fields)

    def _check_visible(self, rows: Sequence[int], problem: str) -> None:
        if self._session.view and rows:
            query = Query(self._session, self._tables)
            visible = query.select(sa.func.count()).where(self._session.sql.among(query.table.c._row, rows))
            if self._session.execute(visible).scalar_one() < len(rows):
                raise NotAllowed(f"{problem} outside the part of {self._tables.name!r} that is offered here.")

    def _check_unique(self, records: dict[int, Given], changed: list[Any], new: list[Any]) -> None:
        """Refuse duplicates in the batch. Store NULL for a value that another row has, and leave it for `finish`."""
        session, tables, table = self._session, self._tables, self._tables.records
        rows = {row["_old"]: row for row in changed} | {row["_row"]: row for row in new}
        for name in (name for name in tables.schema.unique if name != tables.schema.key):
            column, row_by_value = tables.compared(name), dict[Any, int]()
            if changed:
                replaced = session.sql.among(table.c._row, [row["_old"] for row in changed])
                session.execute(table.update().where(replaced).values({column: None}))
            for number, (place, _, _) in records.items():
                value = rows[number][column.name]
                if value is not None and row_by_value.setdefault(value, number) != number:
                    self._refuse(self._not_unique(place, name))
                    rows[number][column.name] = None
            for value in self._taken(name, list(row_by_value)):
                number = row_by_value[value]
                rows[number][column.name] = None
                self._postponed_unique.append((records[number].place, number, name, value))

    def _taken(self, name: str, values: list[Any]) -> list[Any]:
        column = self._tables.compared(name)
        found = self._session.execute(sa.select(column).where(column.in_(values))).scalars()
        return [instant(each) if isinstance(each, datetime) else each for each in found]  # SQLite keeps no zone

    def _not_unique(self, place: str, name: str) -> FlowMemoryError:
        problem = f"Field {name!r} is unique in {self._tables.name!r}, and another record has this value."
        return located(place, Conflict(problem))

    def _check_links(self, records: Iterable[Given], stored: dict[Any, sa.Row[Any]]) -> None:
        tables, key = self._tables, self._tables.schema.key
        for name, collection in tables.schema.links.items():
            places: dict[Any, list[str]] = {}
            for place, record, _ in records:
                row, value = stored.get(tables.comparable(key, record[key])), tables.comparable(name, record[name])
                is_unchanged = row and value == tables.comparable(name, row._mapping[tables.columns[name]])
                if value is not None and not is_unchanged:
                    places.setdefault(value, []).append(place)
            if collection == tables.name or self._links_later:
                for value, linking in self._missing(name, places).items():
                    self._unresolved_links[name].setdefault(value, []).extend(linking)
            else:
                self._refuse_missing(name, places)

    def _missing(self, name: str, places: dict[Any, list[str]]) -> dict[Any, list[str]]:
        session, other = self._session, self._session.tables(self._tables.schema.links[name])
        missing = dict(places)
        for values in batches(list(places)):
            key = other.compared(other.schema.key, _linkable(session, other))
            for value in session.execute(sa.select(key).where(key.in_(values))).scalars():
                del missing[other.comparable(other.schema.key, value)]
        return missing

    def _refuse_missing(self, name: str, places: dict[Any, list[str]]) -> None:
        target = self._tables.schema.links[name]
        for value, linking in self._missing(name, places).items():
            problem = f"Field {name!r} links to {target!r}, which has no record {str(value)!r:.80}."
            for place in linking:
                self._refuse(located(place, InvalidInput(problem, "Put that record first.")))


def _is_same(old: Any, new: Any) -> bool:
    """Whether the two read back alike. To ==, 1.5 is 1.50, True is 1, and an instant is the same in any time zone."""
    return bool(old == new) and repr(old) == repr(new)


def _linkable(session: Session, other: Tables) -> sa.FromClause:
    """Return the records that a write may link to. Outside a view's collections, its common filter and user apply."""
    if not session.view or other.name in session.view.filters:
        return Query(session, other).table
    owned = session.view.owner_filters(other.schema)
    if session.view.common:
        with suppress(InvalidInput):  # the filter names fields that this collection does not have
            return filtered_records(session, other, [session.view.common, *owned])
    return filtered_records(session, other, owned) if owned else other.records
