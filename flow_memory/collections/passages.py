"""Splits the texts of long records into passages, embeds those, and finds the records whose passages are nearest."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from flow_memory.collections.filters import Allowed
from flow_memory.collections.keywords import searched_text
from flow_memory.collections.migration import add_passages
from flow_memory.collections.schema import Record, Schema
from flow_memory.collections.session import Project, Session
from flow_memory.collections.tables import Tables
from flow_memory.search.embeddings import Embedder
from flow_memory.search.passages import split
from flow_memory.search.scores import LONG_TEXT


class Passage(NamedTuple):
    start: int
    """Its offset in the searched fields, taken one after the other."""
    text: str
    is_whole_field: bool


def passages_of(schema: Schema, record: Record) -> list[Passage]:
    found, offset = list[Passage](), 0
    for text in (searched_text(record[name]) for name in schema.search):
        parts = list(split(text))
        found += (Passage(offset + start, part, len(parts) == 1) for start, part in parts)
        offset += len(text)
    return found


def unsplit_rows(session: Session, tables: Tables, model: str) -> list[int]:
    """Return the long records that this model has embedded, but not in passages, as release 0.2 leaves them.

    Once there are none, this process looks only at the vectors that are stored later.
    """
    checked, change = tables.caches.get(("split", model), 0), session.last_change(tables)
    if checked == change or not tables.schema.search:
        return []
    words, vectors, passages = tables.words.c, tables.vectors.c, tables.passages.c
    statement = sa.select(words._row).join(tables.vectors, vectors._row == words._row).where(words.length > LONG_TEXT)
    if 0 < checked < change:
        statement = statement.where(vectors.model == model, vectors.change > checked)
    else:  # `+ ""` stops SQLite from going through the index on `model`, which is slower than a scan of `words`
        statement = statement.where(vectors.model + "" == model)
    if tables.has_passages:
        statement = statement.where(~sa.exists().where(passages.record == words._row, passages.model == model))
    if not (rows := sorted(session.execute(statement).scalars(), reverse=True)):
        tables.caches["split", model] = change
    return rows


def embed_passages(
    project: Project, name: str, embedder: Embedder, rows: Sequence[int], timeout: float | None = None
) -> Iterator[int]:
    """Embed and store the passages of one record after another, and yield how many each had."""
    if rows and not project.read(lambda session: session.tables(name).has_passages):
        project.write(lambda session: add_passages(session, name), timeout)
    for row in rows:
        yield _embed_record(project, name, embedder, row, timeout)


def _embed_record(project: Project, name: str, embedder: Embedder, row: int, timeout: float | None) -> int:
    from flow_memory.collections.nearest import vector_index  # imported late, as it needs numpy

    def read(session: Session) -> tuple[Tables, bytes, list[Passage]]:
        tables = session.tables(name)
        if not (tables.has_passages and (digest := _digest(session, tables, row))):
            return tables, b"", []
        record = tables.record_of(session.execute(sa.select(tables.records).where(tables.records.c._row == row)).one())
        return tables, digest, passages_of(tables.schema, record)

    def store(session: Session) -> None:
        tables = session.lock(name)
        if tables.life != read_from.life or _digest(session, tables, row) != digest:  # it has changed meanwhile
            return
        index = vector_index(session, tables, embedder.name, of_passages=True)
        first = session.count_changes(tables, len(passages)) - len(passages) + 1
        new = [
            {"_row": number, "change": number, "start": each.start, "vector": index.stored(its) if any(its) else None}
            for number, (each, its) in enumerate(zip(passages, vectors, strict=True), first)
        ]
        session.execute(tables.passages.delete().where(tables.passages.c.record == row))
        session.execute(tables.passages.insert().values(record=row, model=embedder.name), new)

    read_from, digest, passages = project.read(read)
    if passages:
        vectors = embedder.embed([each.text for each in passages])
        project.write(store, timeout)
    return len(passages)


def _digest(session: Session, tables: Tables, row: int) -> bytes | None:
    return session.execute(sa.select(tables.words.c.digest).where(tables.words.c._row == row)).scalar()


def passage_cosines(
    session: Session, tables: Tables, model: str, vector: bytes, allowed: Allowed, limit: int, others: set[int]
) -> dict[int, dict[int, float]]:
    """Return each passage's cosine by its start, for the records that have the nearest passages and for `others`."""
    from flow_memory.collections.nearest import vector_index

    index, columns = vector_index(session, tables, model, of_passages=True), tables.passages.c
    if allowed.rows is not None:
        allowed = Allowed(sa.select(columns._row).where(columns.record.in_(allowed.rows)))
    count = max(6 * limit, 60)
    while True:  # one record may have all of the nearest passages, so look further until there are enough records
        nearest = index.nearest(vector, allowed, count)
        owners = sa.select(columns.record).where(session.sql.among(columns._row, list(nearest)))
        if len(rows := set(session.execute(owners).scalars())) >= limit or len(nearest) < count:
            break
        count *= 4
    wanted = session.sql.among(columns.record, [*rows, *others])
    passages = session.execute(sa.select(columns._row, columns.record, columns.start).where(wanted)).all()
    cosines = index.cosines(vector, [each._row for each in passages])
    found: dict[int, dict[int, float]] = {}
    for passage, row, start in passages:
        if passage in cosines:
            found.setdefault(row, {})[start] = cosines[passage]
    return found
