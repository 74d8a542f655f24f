"""Puts, updates and removes records, for `Collection` and the agents' tools alike. New text is embedded afterwards."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from flow_memory.aliases import Name, Progress
from flow_memory.codec import arguments
from flow_memory.codec.values import room_after
from flow_memory.collections import queries
from flow_memory.collections.filters import Query
from flow_memory.collections.schema import Record, as_mapping, checked_fields, checked_key
from flow_memory.collections.session import Project, Session, Write, logger
from flow_memory.collections.tables import Tables
from flow_memory.collections.upsert import Given, Writer, batched, located, repeated_key
from flow_memory.collections.vectors import count_waiting, embed
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded, NotAllowed, NotFound, StoreUnavailable
from flow_memory.search.embeddings import load_embedder
from flow_memory.settings import Settings

T = TypeVar("T")


def gathered(settings: Settings, records: object) -> list[Mapping[Any, Any]]:
    """Collect the records as a list of mappings. Stop reading, and raise, as soon as they exceed a call's limits."""
    if hasattr(type(records), "columns"):
        raise InvalidInput(
            f"Convert this {type(records).__name__} to a pandas or Polars DataFrame, or a list of dicts."
        )
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise InvalidInput(f"records is a {type(records).__name__}. Pass a dict, a pydantic model, or a list of them.")
    found, room = [], settings.max_call_bytes
    for record in records:
        found.append(record if type(record) is dict else as_mapping(settings, record))
        room = room_after(found[-1], room, settings.max_depth)
        if room < 0 or len(found) > settings.max_call_items:
            raise LimitExceeded(
                f"One call takes up to {settings.max_call_items:,} records and {settings.max_call_bytes:,} bytes. "
                "Put them in several calls, or import a file."
            )
    return found


def put(
    project: Project,
    name: str,
    records: list[Mapping[Any, Any]],
    idempotency_key: Name | None,
    progress: Progress,
    *,
    merges: bool = False,
    adds_only: bool = False,
) -> list[Any]:
    """Store the records and return their keys. `merges` keeps omitted fields, and `adds_only` refuses existing keys."""
    settings = project.settings

    def write(session: Session) -> list[Any]:
        tables = session.lock(name)
        session.allow_for(len(records))
        key = tables.schema.key
        distinct: dict[Any, Given] = {}
        order = []
        for number, record in enumerate(records, 1):
            place = f"Record {number:,}" if len(records) > 1 else ""
            try:
                given = Given(place, _permitted(session, tables, checked_fields(settings, tables.schema, record, name)))
            except (InvalidInput, NotAllowed) as error:
                raise located(place, error) from None
            identity = (number,) if given.fields.get(key) is None else tables.comparable(key, given.fields[key])
            if (earlier := distinct.setdefault(identity, given)).fields != given.fields:
                raise repeated_key(earlier.place, place, key)
            order.append(identity)

        keyed = [each.fields[key] for each in distinct.values() if each.fields.get(key) is not None]

        def store() -> list[Any]:
            if adds_only and queries.by_keys(session, tables, keyed):
                raise Conflict(f"Field {key!r} is the key, and another record has this one.")
            highest = max((each for each in keyed if type(each) is int), default=0)
            writer = Writer(session, tables, merges=merges, highest=highest)
            keys = [record[key] for batch in batched(distinct.values()) for record in writer.write(batch)]
            writer.finish()
            stored = dict(zip(distinct, keys, strict=True))
            return [stored[identity] for identity in order]

        def revived(keys: list[Any]) -> list[Any]:
            """A key is None if `forget_user` has erased its record since."""
            return [None if each is None else checked_key(settings, tables.schema, each, name) for each in keys]

        about = {None if type(each) is tuple else each for each in distinct}
        content = [each.fields for each in distinct.values()]
        return session.with_receipt(tables, Write("put", idempotency_key, about, content), store, revived)

    return with_embedding(project, name, write, progress)


def _permitted(session: Session, tables: Tables, fields: Record) -> Record:
    """Return the fields as an agent's view lets them be stored, or raise."""
    if not (view := session.view):
        return fields
    fields = view.with_owner(tables.name, tables.schema, fields)
    key = fields.get(tables.schema.key)
    stored = None if key is None else queries.get(session, tables, [key])[0]
    return view.permitted(tables.name, tables.schema, fields, stored)


def update(
    project: Project, name: str, key: Any, changes: Any, if_matches: Any, idempotency_key: Name | None
) -> Record:
    settings = project.settings

    def write(session: Session) -> Record:
        tables = session.lock(name)
        schema = tables.schema
        by_key = {schema.key: checked_key(settings, schema, key, name)}
        if not isinstance(changes, Mapping):
            raise InvalidInput(f"changes is a {type(changes).__name__}. Pass a dict of the fields to set.")
        fields = by_key | checked_fields(settings, schema, changes, name)
        if fields[schema.key] != by_key[schema.key]:
            raise InvalidInput(f"update cannot change the key {schema.key!r}. Put a new record, and remove this one.")

        def store() -> Record:
            if not queries.count(session, tables, by_key if if_matches is None else {"$and": [by_key, if_matches]}):
                if if_matches is not None and queries.count(session, tables, by_key):
                    raise Conflict(f"Record {str(key)!r:.80} of {name!r} does not match if_matches. Read it again.")
                raise NotFound(f"Collection {name!r} has no record {str(key)!r:.80}. Use put to add one.")
            writer = Writer(session, tables, merges=True)
            (record,) = writer.write([Given("", fields)])
            writer.finish()
            return record

        def revived(record: Record) -> Record:
            if not record:
                raise NotFound(f"This update of {name!r} was made before, and forget_user has since erased its result.")
            return checked_fields(settings, schema, record, name)

        return session.with_receipt(tables, Write("update", idempotency_key, by_key, fields), store, revived)

    return with_embedding(project, name, write, no_progress)


def remove(
    project: Project, name: str, filter_for: Callable[[Tables], Any], cascade: bool, idempotency_key: Name | None
) -> int:
    cascade = arguments.flag(cascade, "cascade")

    def write(session: Session) -> int:
        tables = session.lock(name)
        query, where = Query(session, tables), filter_for(tables)
        matching = query.select(query.table.c._row, where=where)

        def store() -> int:
            rows = session.execute(matching).scalars().all()
            remove_rows(session, tables, rows, cascade)
            return len(rows)

        return session.with_receipt(tables, Write("remove", idempotency_key, where), store, int)

    return project.write(write)


def remove_rows(session: Session, tables: Tables, rows: Sequence[int], cascade: bool) -> None:
    """Delete the rows. If other records link to them, raise `Conflict`, or with `cascade` delete those too."""
    to_remove, waiting = {tables.name: set(rows)}, [(tables, rows)]
    while waiting:
        target, target_rows = waiting.pop()
        for name, field in session.links_to(target.name) if target_rows else ():
            other, known = session.lock(name), to_remove.setdefault(name, set())
            more = [row for row in _rows_linking_to(session, other, field, target, target_rows) if row not in known]
            if more and not cascade:
                raise _in_use(session, target, other, field, len(more))
            known.update(more)
            waiting.append((other, more))
    delete_rows(session, to_remove)


def delete_rows(session: Session, to_remove: Mapping[str, Collection[int]]) -> None:
    """Delete these rows of each collection, with their words and vectors. No other record may link to them."""
    session.allow_for(sum(map(len, to_remove.values())))
    for name, all_rows in to_remove.items():
        other = session.tables(name)
        for batch in queries.batches(sorted(all_rows)):
            session.execute(other.records.delete().where(session.sql.among(other.records.c._row, batch)))
        if all_rows:
            session.count_changes(other, len(all_rows))


def _rows_linking_to(session: Session, other: Tables, field: str, target: Tables, rows: Sequence[int]) -> Iterator[int]:
    removed = target.records.alias()
    for batch in queries.batches(rows):
        keys = sa.select(target.compared(target.schema.key, removed)).where(session.sql.among(removed.c._row, batch))
        yield from session.execute(sa.select(other.records.c._row).where(other.compared(field).in_(keys))).scalars()


def _in_use(session: Session, target: Tables, other: Tables, field: str, count: int) -> Conflict:
    if session.view:  # an agent must not learn of collections or records outside its view
        return Conflict("Other records link to this one, so it cannot be removed. Remove or change those first.")
    return Conflict(
        f"Field {field!r} of {other.name!r} links to these records of {target.name!r}, in {count:,} of its "
        "records. Remove or change those first, or pass cascade=True to remove them too."
    )


def no_progress(done: int, total: int) -> None:
    return None


def with_embedding(project: Project, name: str, write: Callable[[Session], T], progress: Progress) -> T:
    """Commit the write, and then embed the texts that it stored."""

    def write_and_track(session: Session) -> tuple[T, range]:
        result = write(session)
        return result, session.changed(name) if session.tables(name).schema.search else range(0)

    result, changes = project.write(write_and_track)
    # The write is committed, so raising now would wrongly tell the caller that it had failed.
    try:
        if changes and (embedder := load_embedder(project.settings)):
            waiting = project.read(lambda session: count_waiting(session, session.tables(name), embedder.name, changes))
            embed(project, name, embedder, waiting, progress, changes)
    except (InvalidInput, NotFound, StoreUnavailable) as error:
        logger.warning("The records of %r are stored, but not yet embedded; embed() finishes that. %s", name, error)
    return result
