"""The read queries: records by key or by filter, counts, and the expansion of links."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa

from flow_memory.codec import arguments
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.filters import MOST_LINKS, MOST_STEPS, Query, Target, linked_tables
from flow_memory.collections.schema import Record, checked_key
from flow_memory.collections.session import Project, Session
from flow_memory.collections.tables import Tables
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded
from flow_memory.settings import Settings

T = TypeVar("T")

BATCH = 1000
PAGE = 250
_JSON_KINDS = (float, str, bool)


def batches(items: Sequence[T], size: int = BATCH) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def names_in(given: object, what: str) -> list[Any]:
    """Return an argument that may be None, one field name or several as a list."""
    names = [] if given is None else [given] if isinstance(given, str) else arguments.several(given, what)
    if len(names) > 50:
        raise LimitExceeded(f"{what} takes up to 50 fields.")
    return names


def by_keys(session: Session, tables: Tables, keys: Sequence[Any]) -> dict[Any, Record]:
    """Return the records that exist, in a dict whose keys are in the form that `Tables.comparable` gives."""
    name = tables.schema.key
    found = {}
    for batch in batches([tables.comparable(name, key) for key in keys]):
        if len(batch) == 1 and not session.view:
            rows = session.execute(_by_key(tables), {"key": batch[0]})
        else:
            query = Query(session, tables)
            rows = session.execute(query.select(query.table).where(query.key.in_(batch)))
        found.update({tables.comparable(name, record[name]): record for record in map(tables.record_of, rows.all())})
    return found


def get(session: Session, tables: Tables, keys: Sequence[Any]) -> list[Record | None]:
    """Return each key's record, or None."""
    checked = _comparable_keys(session.settings, tables, keys)
    found = by_keys(session, tables, checked)
    return [found.get(key) for key in checked]


def get_in_one_trip(project: Project, name: str, keys: Sequence[Any]) -> list[Record | None] | None:
    """Do as `get` does, by the definition that this process read last. Return None if that may be outdated."""
    revision, collections = project.cached_catalog()
    if project.view or name not in collections or not 0 < len(keys) <= BATCH:
        return None
    tables, key = collections[name], collections[name].schema.key
    try:
        checked = _comparable_keys(project.settings, tables, keys)
    except InvalidInput:  # the collection may have been replaced by one with another type of key
        return None
    rows = project.database.rows_by_key(
        revision, tables.records.c[tables.columns[key]], checked, project.settings.timeout
    )
    if rows is None:
        return None
    found = {tables.comparable(key, record[key]): record for record in map(tables.record_of, rows)}
    return [found.get(each) for each in checked]


def _comparable_keys(settings: Settings, tables: Tables, keys: Sequence[Any]) -> list[Any]:
    return [
        tables.comparable(tables.schema.key, checked_key(settings, tables.schema, key, tables.name)) for key in keys
    ]


def _by_key(tables: Tables) -> Any:
    """Return the statement that selects by one key. It is cached, since building it takes as long as executing it."""
    if "by key" not in tables.caches:
        key = tables.compared(tables.schema.key)
        tables.caches["by key"] = sa.select(tables.records).where(key == sa.bindparam("key"))
    return tables.caches["by key"]


def find(session: Session, tables: Tables, where: Any, order: Any, limit: int | None, offset: int) -> list[Record]:
    statement = select_in_order(session, tables, where, order)
    return list(map(tables.record_of, session.execute(statement.limit(limit).offset(offset or None)).all()))


def select_in_order(session: Session, tables: Tables, where: Any, order: Any) -> sa.Select[Any]:
    query = Query(session, tables)
    columns = []
    for name in order:
        descends = isinstance(name, str) and name.startswith("-")
        for column in sort_columns(session, query.target(name[1:] if descends else name), "order_by"):
            directed = column.desc() if descends else column.asc()
            columns.append(directed if column is query.key else directed.nulls_last())
    return query.select(query.table, where=where).order_by(*columns, query.key)


def row_ids(session: Session, tables: Tables, where: Any, order_by: str) -> Sequence[int]:
    statement = select_in_order(session, tables, where, [order_by])
    return session.execute(statement.with_only_columns(tables.records.c._row)).scalars().all()


def rows_with_ids(session: Session, tables: Tables, ids: Sequence[int]) -> Iterator[sa.Row[Any]]:
    """Yield these rows in the order given, reading a page at a time."""
    for batch in batches(ids, PAGE):
        statement = sa.select(tables.records).where(session.sql.among(tables.records.c._row, batch))
        found = {row[0]: row for row in session.execute(statement).all()}
        yield from (found[each] for each in batch)


def page_after(session: Session, tables: Tables, where: Any, last: Record | None) -> list[Record]:
    """Return the page after `last` in key order, so that a write between pages cannot repeat or hide other records."""
    query, name = Query(session, tables), tables.schema.key
    statement = query.select(query.table, where=where).order_by(query.key).limit(PAGE)
    if last is not None:
        if type(last[name]) is not tables.schema.fields[name]:
            raise Conflict(f"The key of {tables.name!r} got another type, and so another order. Begin the loop again.")
        statement = statement.where(query.key > tables.comparable(name, last[name]))
    return list(map(tables.record_of, session.execute(statement).all()))


def every_record(session: Session, tables: Tables, where: Any = None) -> Iterator[Record]:
    page = page_after(session, tables, where, None)
    while page:
        yield from page
        page = page_after(session, tables, where, page[-1])


def count(session: Session, tables: Tables, where: Any = None) -> int:
    return int(session.execute(Query(session, tables).select(sa.func.count(), where=where)).scalar_one())


def expanded(session: Session, tables: Tables, records: list[Record], expand: Any) -> list[Record]:
    """Replace the keys in link fields with the linked records, in place. A record outside the view stays a key."""
    further: dict[str, list[str]] = {}
    for path in names_in(expand, "expand"):
        name, _, rest = path.partition(".") if isinstance(path, str) else (path, "", "")
        linked_tables(session, tables, name)
        further.setdefault(name, []).extend([rest] if rest else [])
        if len(further) > MOST_LINKS or rest.count(".") >= MOST_STEPS:
            raise LimitExceeded(f"A call can follow up to {MOST_LINKS} links.")
    for name, paths in further.items():
        other = linked_tables(session, tables, name)
        found = by_keys(session, other, list({record[name] for record in records} - {None}))
        expanded(session, other, list(found.values()), paths)
        for record in records:
            if target := found.get(tables.comparable(name, record[name])):
                record[name] = dict(target)
    return records


def sort_columns(session: Session, target: Target, what: str) -> list[Expression]:
    """Return the expressions to sort or group by. Inside a dict, numbers come first, then texts, then booleans."""
    if target.steps:
        return [session.sql.json_value(target.column, target.steps, kind) for kind in _JSON_KINDS]
    if target.kind is list or target.kind is dict:
        raise InvalidInput(f"{what} cannot take {target.path!r}, which is a {target.kind.__name__}.")
    return [target.column]
