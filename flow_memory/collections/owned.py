"""Exports and erases one user's records, in all the collections that have an owner."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from flow_memory.collections import queries
from flow_memory.collections.catalog import SIGNS
from flow_memory.collections.filters import Query
from flow_memory.collections.operations import delete_rows
from flow_memory.collections.schema import Record, owned_by, owner_value
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import as_json

Row = tuple[str, int]
"""A collection's name, and the id of one of its rows."""
Kept = tuple[str, Any, str]
"""A record's collection and key, and a collection that links to it."""


def export_records(project: Project, user_id: str) -> dict[str, list[Record]]:
    """Return the user's records for JSON, under the name of each collection that has some."""

    def read(session: Session) -> dict[str, list[Record]]:
        found = {}
        for tables in map(session.tables, _with_owner(session)):
            if records := list(queries.every_record(session, tables, owned_by(tables.schema, user_id))):
                found[tables.name] = as_json(records)
        return found

    return project.read(read)


def forget_records(project: Project, user_id: str, dry_run: bool) -> tuple[int, list[Kept]]:
    """Erase the user's records in one transaction. Return how many went, and those that stay because of a link."""

    def work(session: Session) -> tuple[int, list[Kept]]:
        opened = session.tables if dry_run else session.lock
        keys = {tables.name: _keys_by_row(session, tables, user_id) for tables in map(opened, _with_owner(session))}
        linked = _linked(session, opened, {name: list(rows) for name, rows in keys.items()})
        kept = [(name, keys[name].pop(row), other) for (name, row), other in sorted(linked.items())]
        if not dry_run:
            delete_rows(session, keys)
            for name, erased in keys.items():
                _remove_traces(session, session.tables(name), user_id, list(erased.values()))
        return sum(map(len, keys.values())), kept

    if not project.read(_with_owner):
        return 0, []
    if dry_run:
        return project.read(work)
    count, kept = project.write(work)
    for (name, other), number in Counter((name, other) for name, _, other in kept).items():
        logger.warning(
            "forget_user left %s of the user's records in %r, because records of %r link to them. Its result lists "
            "them in `kept`. Remove or change the records that link to them, and call it again.",
            *(f"{number:,}", name, other),
        )
    project.database.scrub(project.settings.timeout)
    return count, kept


def _with_owner(session: Session) -> list[str]:
    return sorted(name for name, tables in session.collections.items() if tables.schema.owner)


def _keys_by_row(session: Session, tables: Tables, user_id: str) -> dict[int, Any]:
    query = Query(session, tables)
    rows = session.execute(query.select(query.table, where=owned_by(tables.schema, user_id)))
    return {row._row: tables.record_of(row)[tables.schema.key] for row in rows}


def _linked(session: Session, opened: Callable[[str], Tables], owned: dict[str, list[int]]) -> dict[Row, str]:
    """Return the user's rows that a record which stays links to, each with that record's collection."""
    targets: defaultdict[Row, list[Row]] = defaultdict(list)
    for name, rows in owned.items():
        for other, field in session.links_to(name) if rows else ():
            for source, target in _links(session, opened(other), field, session.tables(name), rows):
                targets[other, source].append((name, target))
    staying = sorted(targets.keys() - {(name, row) for name, rows in owned.items() for row in rows})
    linked: dict[Row, str] = {}
    for each in staying:  # the list grows, since a record that stays also keeps those that it links to
        for target_row in targets[each]:
            if target_row not in linked:
                linked[target_row] = each[0]
                staying.append(target_row)
    return linked


def _links(session: Session, other: Tables, field: str, target: Tables, rows: Sequence[int]) -> Iterator[Sequence[int]]:
    """Yield the row ids at the two ends of each link from `other` to these rows."""
    ends = target.records.alias()
    pairs = sa.select(other.records.c._row, ends.c._row)
    pairs = pairs.join_from(other.records, ends, other.compared(field) == target.compared(target.schema.key, ends))
    for batch in queries.batches(rows):
        yield from session.execute(pairs.where(session.sql.among(ends.c._row, batch)))


def _remove_traces(session: Session, tables: Tables, user_id: str, keys: list[Any]) -> None:
    """Remove what the search indexes and the receipts keep of the user's deleted records."""
    if tables.schema.search:  # even with no keys, for the words of records that were removed earlier
        session.sql.purge_words(session.connection, tables.words)
    if keys:
        session.execute(SIGNS.delete().where(SIGNS.c.collection.in_([tables.id, -tables.id])))
    schema, value, erased = tables.schema, owner_value(tables.schema, user_id), set(as_json(keys))

    def blanked(record: Record) -> Record:
        is_users = value is not None and record.get(str(schema.owner)) == value
        return {} if is_users or record.get(schema.key) in erased else record

    # The receipts themselves stay, or a retried write would bring the records back.
    session.edit_receipts(tables, lambda key: None if key in erased else key, blanked)
