"""Embeds the records' texts. The model is called between transactions, so that it holds up no writer."""

from itertools import accumulate
from typing import NamedTuple

import sqlalchemy as sa

from flow_memory.aliases import Progress
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.keywords import texts_of
from flow_memory.collections.passages import embed_passages, unsplit_rows
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.errors import StoreUnavailable
from flow_memory.search.embeddings import Embedder
from flow_memory.search.scores import LONG_TEXT

_BATCH = 256
_SHARE = 2 * _BATCH
"""The most texts that a search embeds, and about the most passages."""


class _Text(NamedTuple):
    row: int
    change: int
    is_long: bool
    text: str


def _waiting(tables: Tables, model: str, changes: range | None) -> Expression:
    columns = tables.vectors.c
    if changes is not None:
        return sa.and_(columns.model == "", columns.change >= changes.start, columns.change < changes.stop)
    return sa.or_(columns.model < model, columns.model > model)  # unlike !=, this can use the index


def count_waiting(session: Session, tables: Tables, model: str, changes: range | None = None) -> int:
    """Count the texts that have no vector from this model: all such texts, or only those that `changes` wrote."""
    if not tables.schema.search:
        return 0
    if changes is None:  # A shortcut: the index's first and last entries show whether any other model occurs.
        ends = (sa.select(end(tables.vectors.c.model)).scalar_subquery() for end in (sa.func.min, sa.func.max))
        if set(session.execute(sa.select(*ends)).one()) <= {model, None}:
            return 0
    statement = sa.select(sa.func.count()).select_from(tables.vectors).where(_waiting(tables, model, changes))
    return int(session.execute(statement).scalar_one())


def count_unembedded(session: Session) -> dict[str, tuple[int, int]]:
    """Return, for each collection, the number of texts that have not been embedded and the number that have."""
    return {
        name: (count_waiting(session, tables, "", range(2**62)), count_waiting(session, tables, ""))
        for name, tables in zip(session.collections, map(session.tables, session.collections), strict=True)
    }


def embed(
    project: Project,
    name: str,
    embedder: Embedder,
    total: int,
    progress: Progress,
    changes: range | None = None,
    *,
    for_search: bool = False,
) -> int:
    """Embed up to `total` texts with their passages, and return how many.

    `for_search` takes the newest, leaves their passages, and waits up to 1 s for locks.
    """
    from flow_memory.collections.nearest import vector_index  # imported late, as it needs numpy

    timeout = min(1, project.settings.timeout) if for_search else None

    def read(session: Session) -> tuple[Tables, list[_Text]]:
        tables = session.tables(name)
        vectors, records, words = tables.vectors, tables.records, tables.words
        chosen = sa.select(vectors.c._row, vectors.c.change).where(_waiting(tables, embedder.name, changes))
        chosen = chosen.order_by(vectors.c.change.desc()) if for_search else chosen
        waiting = chosen.limit(min(_BATCH, total - done)).subquery()
        statement = sa.select(records, waiting.c.change, words.c.length > LONG_TEXT).select_from(records)
        statement = statement.join(waiting, waiting.c._row == records.c._row).join(
            words, words.c._row == records.c._row
        )
        return tables, [
            _Text(row[0], row[-2], row[-1], "\n".join(texts_of(tables.schema, tables.record_of(row))))
            for row in session.execute(statement)
        ]

    def store(session: Session) -> None:
        tables = session.lock(name)
        if tables.life != read_from.life:
            return
        index, columns = vector_index(session, tables, embedder.name), tables.vectors.c
        # A text that was rewritten in the meantime has a later change number, so this outdated vector is not stored.
        unchanged = sa.and_(columns._row == sa.bindparam("row"), columns.change == sa.bindparam("seen"))
        rows = [
            {"row": each.row, "seen": each.change, "vector": index.stored(vector) if any(vector) else None}
            for each, vector in zip(texts, new_vectors, strict=True)
        ]
        update = tables.vectors.update().where(unchanged)
        session.execute(update.values(model=embedder.name, change=session.count_changes(tables, len(rows))), rows)

    done, new_vectors, has_split = 0, list[bytes](), False
    while done < total:
        progress(done, total)
        read_from, texts = project.read(read)
        if not texts:
            break
        new_vectors = embedder.embed([each.text for each in texts])
        project.write(store, timeout)
        long = [each.row for each in texts if each.is_long and not for_search]
        done += len(texts) - len(long)
        for _ in embed_passages(project, name, embedder, long):
            if (done := done + 1) < total:
                progress(done, total)
            has_split = True
    if new_vectors:
        _keep_up(project, name, embedder, new_vectors[0], timeout, of_passages=False)
        if has_split:
            _keep_up(project, name, embedder, new_vectors[0], timeout, of_passages=True)
        progress(total, total)
    return done


def _keep_up(
    project: Project, name: str, embedder: Embedder, vector: bytes, timeout: float | None, *, of_passages: bool
) -> None:
    """Build or save an index, if it is time to. `vector` is any of the model's."""
    from flow_memory.collections.nearest import Upkeep, vector_index

    def needed(session: Session) -> Upkeep | None:
        tables = session.tables(name)
        if of_passages and not tables.has_passages:  # the collection was replaced meanwhile
            return None
        return vector_index(session, tables, embedder.name, of_passages=of_passages).upkeep(vector)

    if upkeep := project.read(needed):
        project.write(upkeep, timeout)


def embed_all(project: Project, name: str, embedder: Embedder, progress: Progress) -> int:
    """Embed every record that lacks a vector or passages, and return how many there were."""

    def read(session: Session) -> tuple[int, list[int]]:
        tables = session.tables(name)
        return count_waiting(session, tables, embedder.name), unsplit_rows(session, tables, embedder.name)

    waiting, unsplit = project.read(read)
    total = waiting + len(unsplit)
    done = embed(project, name, embedder, waiting, lambda count, _: progress(count, total))
    for count, _ in enumerate(embed_passages(project, name, embedder, unsplit), waiting + 1):
        progress(count, total)
    if unsplit:
        _keep_up(project, name, embedder, embedder.embed([name])[0], None, of_passages=True)
    return done + len(unsplit)


def catch_up(project: Project, name: str, embedder: Embedder, vector: bytes, waiting: int) -> None:
    """Before a search for `vector`, embed a bounded number of the texts and passages, and warn if more remain."""
    share, timeout, unsplit = min(waiting, _SHARE), min(1, project.settings.timeout), 0
    try:
        embed(project, name, embedder, share, lambda *_: None, for_search=True)
        waiting -= share
        rows = project.read(lambda session: unsplit_rows(session, session.tables(name), embedder.name))
        unsplit = len(rows)
        for count in accumulate(embed_passages(project, name, embedder, rows, timeout)):
            unsplit -= 1
            if share + count >= _SHARE:
                break
        if rows:
            _keep_up(project, name, embedder, vector, timeout, of_passages=True)
    except StoreUnavailable as error:
        logger.warning("A search could not store vectors. %s", error)
    if waiting:
        logger.warning(
            "%s records of %r are not embedded yet, and are found by keywords alone. Each search embeds some; "
            "embed() does them all.",
            *(f"{waiting:,}", name),
        )
    if unsplit:
        logger.warning(
            "%s long records of %r are not embedded in passages yet, so only their beginning is found by meaning. "
            "Each search embeds some; embed() does them all.",
            *(f"{unsplit:,}", name),
        )
