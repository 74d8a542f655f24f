"""Gives texts their vectors. The model runs between transactions, so that no writer waits for it."""

import sqlalchemy as sa

from flow_memory.aliases import Progress
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.keywords import texts_of
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.errors import StoreUnavailable
from flow_memory.search.embeddings import Embedder

SLICE = 256


def _waiting(tables: Tables, model: str, changes: range | None) -> Expression:
    columns = tables.vectors.c
    if changes is not None:
        return sa.and_(columns.model == "", columns.change >= changes.start, columns.change < changes.stop)
    return sa.or_(columns.model < model, columns.model > model)  # which can use the index, unlike !=


def count_waiting(session: Session, tables: Tables, model: str, changes: range | None = None) -> int:
    """The texts that have no vector of this model: all of them, or those that some changes wrote."""
    if not tables.schema.search:
        return 0
    if changes is None:  # the two ends of the index tell at once that there are none
        ends = (sa.select(end(tables.vectors.c.model)).scalar_subquery() for end in (sa.func.min, sa.func.max))
        if set(session.execute(sa.select(*ends)).one()) <= {model, None}:
            return 0
    statement = sa.select(sa.func.count()).select_from(tables.vectors).where(_waiting(tables, model, changes))
    return int(session.execute(statement).scalar_one())


def count_unembedded(session: Session) -> dict[str, tuple[int, int]]:
    """For each collection, the texts that no model has read, and those that one has."""
    return {
        name: (count_waiting(session, tables, "", range(2**62)), count_waiting(session, tables, ""))
        for name, tables in session.collections.items()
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
    """Embeds up to `total` waiting texts. A search takes the newest, and waits only briefly for another writer."""
    from flow_memory.collections.nearest import vector_index  # which needs numpy

    timeout = min(1, project.settings.timeout) if for_search else None

    def read(session: Session) -> tuple[Tables, list[tuple[int, int, str]]]:
        tables = session.tables(name)
        vectors, records = tables.vectors, tables.records
        chosen = sa.select(vectors.c._row, vectors.c.change).where(_waiting(tables, embedder.name, changes))
        chosen = chosen.order_by(vectors.c.change.desc()) if for_search else chosen
        waiting = chosen.limit(min(SLICE, total - done)).subquery()
        rows = session.execute(sa.select(records, waiting.c.change).join(waiting, waiting.c._row == records.c._row))
        return tables, [(row[0], row[-1], "\n".join(texts_of(tables.schema, tables.record_of(row)))) for row in rows]

    def store(session: Session) -> None:
        tables = session.lock(name)
        if tables.life != read_from.life:
            return
        index, columns = vector_index(session, tables, embedder.name), tables.vectors.c
        # A text that was rewritten meanwhile has a later change, and stays waiting.
        unchanged = sa.and_(columns._row == sa.bindparam("row"), columns.change == sa.bindparam("seen"))
        rows = [
            {"row": row, "seen": seen, "vector": index.stored(vector) if any(vector) else None}
            for (row, seen, _), vector in zip(texts, made, strict=True)
        ]
        update = tables.vectors.update().where(unchanged)
        session.execute(update.values(model=embedder.name, change=session.advance(tables, len(rows))), rows)

    done, made = 0, list[bytes]()
    while done < total:
        progress(done, total)
        read_from, texts = project.read(read)
        if not texts:
            break
        made = embedder.embed([text for _, _, text in texts])
        project.write(store, timeout)
        done += len(texts)
    if made:
        upkeep = project.read(
            lambda session: vector_index(session, session.tables(name), embedder.name).upkeep(made[0])
        )
        if upkeep:
            project.write(upkeep, timeout)
        progress(total, total)
    return done


def catch_up(project: Project, name: str, embedder: Embedder, waiting: int) -> None:
    """A search's share of the texts that wait."""
    share = min(waiting, 2 * SLICE)
    try:
        embed(project, name, embedder, share, lambda *_: None, for_search=True)
        waiting -= share
    except StoreUnavailable as error:
        logger.warning("A search could not store vectors. %s", error)
    if waiting:
        logger.warning(
            "%s records of %r are not embedded yet, and are found by keywords alone. Each search embeds some; "
            "embed() does them all.",
            *(f"{waiting:,}", name),
        )
