"""The writes that a collection and an agent's tools share, each with the embedding that follows it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from flow_memory.aliases import Name, Progress
from flow_memory.codec import arguments
from flow_memory.codec.values import room_after
from flow_memory.collections import query as reading
from flow_memory.collections.filters import Query
from flow_memory.collections.removal import remove_rows
from flow_memory.collections.schema import Record, as_mapping, checked_fields, checked_key
from flow_memory.collections.session import Project, Session, Write, logger
from flow_memory.collections.tables import Tables
from flow_memory.collections.upsert import Given, Writer, batched, highest_key, located, repeated_key
from flow_memory.collections.vectors import count_waiting, embed
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded, NotFound, StoreUnavailable
from flow_memory.search.embeddings import load_embedder
from flow_memory.settings import Settings

T = TypeVar("T")


def is_one_record(given: object) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "model_dump") or hasattr(given, "__dataclass_fields__")


def gathered(settings: Settings, records: object) -> list[Mapping[Any, Any]]:
    """Stops taking from an iterator when the call is too large."""
    if hasattr(records, "columns"):
        raise InvalidInput("A data frame is not a list of records. Pass frame.to_dict('records').")
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise InvalidInput(f"records is a {type(records).__name__}. Pass a dict, a pydantic model, or a list of them.")
    found, room = [], settings.max_call_bytes
    for record in records:
        found.append(record if type(record) is dict else as_mapping(settings, record))
        room = room_after(found[-1], room, settings.max_depth)
        if room < 0 or len(found) > settings.max_call_items:
            raise LimitExceeded(
                f"One call takes {settings.max_call_items:,} records and {settings.max_call_bytes:,} bytes. "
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
) -> list[Any]:
    settings = project.settings

    def write(session: Session) -> list[Any]:
        tables = session.lock(name)
        key = tables.schema.key
        distinct: dict[Any, Given] = {}
        order = []
        for number, record in enumerate(records, 1):
            place = f"Record {number:,}" if len(records) > 1 else ""
            try:
                given = Given(place, checked_fields(settings, tables.schema, record, name))
            except InvalidInput as error:
                raise located(place, error) from None
            identity = (number,) if given.fields.get(key) is None else tables.comparable(key, given.fields[key])
            if (earlier := distinct.setdefault(identity, given)).fields != given.fields:
                raise repeated_key(earlier.place, place, key)
            order.append(identity)

        def store() -> list[Any]:
            writer = Writer(session, tables, merges=merges, highest=highest_key(tables, distinct.values()))
            keys = [record[key] for batch in batched(distinct.values()) for record in writer.write(batch)]
            writer.finish()
            stored = dict(zip(distinct, keys, strict=True))
            return [stored[identity] for identity in order]

        def revived(keys: list[Any]) -> list[Any]:
            return [checked_key(settings, tables.schema, each, name) for each in keys]

        about = {None if type(each) is tuple else each for each in distinct}
        content = [each.fields for each in distinct.values()]
        return session.once(tables, Write("put", idempotency_key, about, content), store, revived)

    return with_embedding(project, name, write, progress)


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
            if not reading.count(session, tables, by_key if if_matches is None else {"$and": [by_key, if_matches]}):
                if if_matches is not None and reading.count(session, tables, by_key):
                    raise Conflict(f"Record {str(key)!r:.80} of {name!r} does not match if_matches. Read it again.")
                raise NotFound(f"Collection {name!r} has no record {str(key)!r:.80}. Use put to add one.")
            writer = Writer(session, tables, merges=True)
            (record,) = writer.write([Given("", fields)])
            writer.finish()
            return record

        def revived(record: Record) -> Record:
            return checked_fields(settings, schema, record, name)

        return session.once(tables, Write("update", idempotency_key, by_key, fields), store, revived)

    return with_embedding(project, name, write, no_progress)


def remove(
    project: Project, name: str, where_in: Callable[[Tables], Any], cascade: bool, idempotency_key: Name | None
) -> int:
    cascade = arguments.flag(cascade, "cascade")

    def write(session: Session) -> int:
        tables = session.lock(name)
        query, where = Query(session, tables), where_in(tables)
        matching = query.select(query.table.c._row, where=where)

        def store() -> int:
            rows = session.execute(matching).scalars().all()
            remove_rows(session, tables, rows, cascade)
            return len(rows)

        return session.once(tables, Write("remove", idempotency_key, where), store, int)

    return project.write(write)


def no_progress(done: int, total: int) -> None:
    return None


def with_embedding(project: Project, name: str, write: Callable[[Session], T], progress: Progress) -> T:
    """Runs the write, and then embeds the texts that it stored."""

    def noted(session: Session) -> tuple[T, range]:
        result = write(session)
        return result, session.changed(name) if session.tables(name).schema.search else range(0)

    result, changes = project.write(noted)
    # The write has been committed, so a failure from here on must not pass for its failure.
    try:
        if changes and (embedder := load_embedder(project.settings)):
            waiting = project.read(lambda session: count_waiting(session, session.tables(name), embedder.name, changes))
            embed(project, name, embedder, waiting, progress, changes)
    except (InvalidInput, NotFound, StoreUnavailable) as error:
        logger.warning("The records of %r are stored, but not yet embedded; embed() finishes that. %s", name, error)
    return result
