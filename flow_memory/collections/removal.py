"""Removes records, and refuses or follows the links that lead to them."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from flow_memory.collections.query import batches
from flow_memory.collections.session import Session
from flow_memory.collections.tables import Tables
from flow_memory.errors import Conflict


def links_to(session: Session, name: str) -> list[tuple[str, str]]:
    """Each collection and field that leads to this collection."""
    return [
        (other.name, field)
        for other in session.collections.values()
        for field, target in other.schema.links.items()
        if target == name
    ]


def remove_rows(session: Session, tables: Tables, rows: Sequence[int], cascade: bool) -> None:
    doomed, waiting = {tables.name: set(rows)}, [(tables, rows)]
    while waiting:
        target, its_rows = waiting.pop()
        for name, field in links_to(session, target.name) if its_rows else ():
            other, known = session.lock(name), doomed.setdefault(name, set())
            more = [row for row in _linking(session, other, field, target, its_rows) if row not in known]
            if more and not cascade:
                raise _in_use(session, target, other, field, len(more))
            known.update(more)
            waiting.append((other, more))
    session.allow_for(sum(map(len, doomed.values())))
    for name, all_rows in doomed.items():
        other = session.tables(name)
        for batch in batches(sorted(all_rows)):
            session.execute(other.records.delete().where(session.sql.among(other.records.c._row, batch)))
        if all_rows:
            session.advance(other, len(all_rows))


def _linking(session: Session, other: Tables, field: str, target: Tables, rows: Sequence[int]) -> Iterator[int]:
    removed = target.records.alias()
    for batch in batches(rows):
        keys = sa.select(target.compared(target.schema.key, removed)).where(session.sql.among(removed.c._row, batch))
        yield from session.execute(sa.select(other.records.c._row).where(other.compared(field).in_(keys))).scalars()


def _in_use(session: Session, target: Tables, other: Tables, field: str, count: int) -> Conflict:
    if session.view:
        return Conflict("Other records link to this one, so it cannot be removed. Remove or change those first.")
    return Conflict(
        f"Field {field!r} of {other.name!r} links to what would be removed from {target.name!r}, in {count:,} of its "
        "records. Remove or change those first, or pass cascade=True to remove them too."
    )
