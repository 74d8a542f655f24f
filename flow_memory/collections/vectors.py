"""Embeds the records' texts. The model is called between transactions, so that it holds up no writer."""

import sqlalchemy as sa

from flow_memory.aliases import Progress
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.keywords import texts_of
from flow_memory.collections.session import Project, Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.errors import StoreUnavailable
from flow_memory.search.embeddings import Embedder

_BATCH = 256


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
    """Embed up to `total` texts, and return how many. `for_search` takes the newest, and waits up to 1 s for locks."""
    from flow_memory.collections.nearest import vector_index  # imported late, as it needs numpy

    timeout = min(1, project.settings.timeout) if for_search else None

    def read(session: Session) -> tuple[Tables, list[tuple[int, int, str]]]:
        tables = session.tables(name)
        vectors, records = tables.vectors, tables.records
        chosen = sa.select(vectors.c._row, vectors.c.change).where(_waiting(tables, embedder.name, changes))
        chosen = chosen.order_by(vectors.c.change.desc()) if for_search else chosen
        waiting = chosen.limit(min(_BATCH, total - done)).subquery()
        rows = session.execute(sa.select(records, waiting.c.change).join(waiting, waiting.c._row == records.c._row))
        return tables, [(row[0], row[-1], "\n".join(texts_of(tables.schema, tables.record_of(row)))) for row in rows]

    def store(session: Session) -> None:
        tables = session.lock(name)
        if tables.life != read_from.life:
            return
        index, columns = vector_index(session, tables, embedder.name), tables.vectors.c
        # A text that was rewritten in the meantime has a later change number, so this outdated vector is not stored.
        unchanged = sa.and_(columns._row == sa.bindparam("row"), columns.change == sa.bindparam("seen"))
        rows = [
            {"row": row, "seen": seen, "vector": index.stored(vector) if any(vector) else None}
            for (row, seen, _), vector in zip(texts, new_vectors, strict=True)
        ]
        update = tables.vectors.update().where(unchanged)
        session.execute(update.values(model=embedder.name, change=session.count_changes(tables, len(rows))), rows)

    done, new_vectors = 0, list[bytes]()
    while done < total:
        progress(done, total)
        read_from, texts = project.read(read)
        if not texts:
            break
        new_vectors = embedder.embed([text for _, _, text in texts])
        project.write(store, timeout)
        done += len(texts)
    if new_vectors:
        upkeep = project.read(
            lambda session: vector_index(session, session.tables(name), embedder.name).upkeep(new_vectors[0])
        )
        if upkeep:
            project.write(upkeep, timeout)
        progress(total, total)
    return done


def catch_up(project: Project, name: str, embedder: Embedder, waiting: int) -> None:
    """Before a search, embed a bounded number of the texts that lack a vector, and warn if more remain."""
    share = min(waiting, 2 * _BATCH)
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
