"""Finds the vectors that are nearest to a query. Needs numpy.

With pgvector the database does this. Otherwise each process keeps the vectors' sign bits in memory, picks candidates by
those, and scores the candidates exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import sqlalchemy as sa

from flow_memory.collections.catalog import SIGNS
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.filters import Allowed
from flow_memory.collections.session import Session
from flow_memory.collections.tables import HalfVector, Tables
from flow_memory.search.signs import Ids, Page, Signs
from flow_memory.search.vectors import decoded, encoded, matrix_of, product

Upkeep = Callable[[Session], None]
"""A write that speeds up later searches, by building an index or saving the sign bits."""

_RESCORED = 150
_FEW = 2000
"""Up to this many vectors are quick enough to read, or to compare one by one."""
_MOST_INDEXED_DIMENSIONS = 4000


def vector_index(
    session: Session, tables: Tables, model: str, *, of_passages: bool = False
) -> "_PgvectorIndex | _SignIndex":
    """Return the index of the records' vectors, or that of their passages'."""
    if not tables.uses_pgvector:
        return _SignIndex(session, tables, model, of_passages)
    return (_PgvectorIndex if session.database.has_pgvector else _TextSignIndex)(session, tables, model, of_passages)


def _as_text(vector: bytes) -> str:
    return orjson.dumps(decoded(vector), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _best(cosines: dict[int, float], count: int) -> dict[int, float]:
    return dict(sorted(cosines.items(), key=lambda each: (-each[1], each[0]))[:count])


class _Index:
    def __init__(self, session: Session, tables: Tables, model: str, of_passages: bool) -> None:
        self._session, self._tables, self._model = session, tables, model
        self._table = tables.passages if of_passages else tables.vectors
        self._signs_id = -tables.id if of_passages else tables.id
        self._index_prefix = "passages_hnsw" if of_passages else "hnsw"
        self._row, self._vector = self._table.c._row, self._table.c.vector
        self._is_embedded = sa.and_(self._table.c.model == model, self._vector.is_not(None))


class _CachedSigns(NamedTuple):
    model: str
    change: int
    signs: Signs


class _SignIndex(_Index):
    def stored(self, vector: bytes) -> Any:
        return vector

    def _loaded(self, stored: Any) -> Any:
        return stored

    def cosines(self, vector: bytes, rows: Sequence[int]) -> dict[int, float]:
        # Check the model in Python. In the WHERE clause it would make SQLite scan the whole index on `model`.
        statement = sa.select(self._row, self._table.c.model, self._vector)
        found = self._session.execute(statement.where(self._session.sql.among(self._row, rows))).all()
        vectors = {row: self._loaded(each) for row, model, each in found if each and model == self._model}
        cosines = product(matrix_of(list(vectors.values())), decoded(vector)).tolist() if vectors else []
        return dict(zip(vectors, cosines, strict=True))

    def nearest(self, vector: bytes, allowed: Allowed, count: int) -> dict[int, float]:
        cached, wanted = self._current(vector), max(_RESCORED, 4 * count)
        signs = cached.signs if allowed.rows is None else cached.signs.among(self._ids(allowed.rows))
        rows = signs.nearest(vector, wanted)
        cosines = self.cosines(vector, rows)
        if len(cosines) < 0.9 * len(rows):  # the signs are stale: many of their rows were removed or rewritten
            signs = signs.among(present := self._present())
            self._tables.caches["signs", self._signs_id] = cached._replace(signs=cached.signs.among(present))
            cosines = self.cosines(vector, signs.nearest(vector, wanted))
        return _best(cosines, count)

    def upkeep(self, vector: bytes) -> Upkeep | None:
        """Return a write that saves the signs, if a new process would otherwise have to read many vectors."""
        session, tables = self._session, self._tables
        change, size = session.execute(self._saved(SIGNS.c.size)).first() or (0, 0)
        if session.last_change(tables) - change <= max(_FEW, size // 10):
            return None
        cached = self._current(vector, recentres=True)
        signs = cached.signs.among(self._present())
        row = {"collection": self._signs_id, "model": self._model, "change": cached.change, "size": len(signs.ids)}

        def save(session: Session) -> None:
            if session.lock(tables.name).life == tables.life:
                session.allow_for(len(signs.ids))
                session.execute(SIGNS.delete().where(SIGNS.c.collection == self._signs_id))
                session.execute(SIGNS.insert(), row | {"data": signs.to_bytes()})

        return save

    def _saved(self, column: Expression) -> "sa.Select[int, Any]":
        return sa.select(SIGNS.c.change, column).where(
            SIGNS.c.collection == self._signs_id, SIGNS.c.model == self._model
        )

    def _current(self, vector: bytes, *, recentres: bool = False) -> _CachedSigns:
        """Return up-to-date signs, starting from this process's copy, the saved copy, or else all the vectors."""
        change = self._session.last_change(self._tables)
        cached: _CachedSigns | None = self._tables.caches.get(("signs", self._signs_id))
        most_behind = max(_FEW, len(cached.signs.ids)) if cached else 0
        if not cached or cached.model != self._model or not 0 <= change - cached.change <= most_behind:
            saved = self._session.execute(self._saved(SIGNS.c.data)).first()
            cached = _CachedSigns(self._model, saved.change, Signs.from_bytes(saved.data)) if saved else None
        if cached and cached.change < change:
            cached = _CachedSigns(self._model, change, cached.signs.updated(self._pages(cached.change)))
        if not cached or (cached.signs.has_drifted() and (recentres or len(cached.signs.ids) <= _FEW)):
            empty = Signs.about_mean(self._pages(0), len(decoded(vector)))
            cached = _CachedSigns(self._model, change, empty.updated(self._pages(0)))
        self._tables.caches["signs", self._signs_id] = cached
        return cached

    def _pages(self, after: int) -> Iterator[Page]:
        """Yield the vectors stored after a change number. Each vector uses up a number, which bounds a page's size."""
        change, last = self._table.c.change, self._session.last_change(self._tables)
        first = sa.select(sa.func.min(change)).where(self._table.c.model == self._model)
        while after < last and (start := self._session.execute(first.where(change > after)).scalar()):
            after = start + 10_000
            statement = sa.select(self._row, self._vector).where(self._is_embedded, change.between(start, after))
            if found := self._session.execute(statement).all():
                yield [each[0] for each in found], [self._loaded(each[1]) for each in found]

    def _present(self) -> Ids:
        return self._ids(sa.select(self._row).where(self._table.c.model == self._model))

    def _ids(self, rows: sa.Select[Any]) -> Ids:
        """Fetch the ids as one comma-separated text, which is ten times faster than fetching a row for each."""
        joined = sa.func.aggregate_strings(sa.cast(rows.subquery().c[0], sa.Text), ",")
        return np.array(orjson.loads(f"[{self._session.execute(sa.select(joined)).scalar() or ''}]"), np.int64)


class _TextSignIndex(_SignIndex):
    """For a role that may not use the pgvector that a collection has. It can still read and write vectors as text."""

    def stored(self, vector: bytes) -> Any:
        return _as_text(vector)

    def _loaded(self, stored: Any) -> Any:
        return encoded(np.array(orjson.loads(stored), np.float32))


class _PgvectorIndex(_Index):
    def stored(self, vector: bytes) -> Any:
        return _as_text(vector)

    def _ranked(self, vector: bytes, column: Expression) -> "sa.Select[int, float]":
        query = sa.cast(sa.literal(self.stored(vector), sa.Text), HalfVector())
        distance = column.op("<#>", return_type=sa.Double)(query).label("distance")
        return sa.select(self._row, distance).order_by(distance)

    def _read(self, statement: "sa.Select[int, float]") -> dict[int, float]:
        return {row: -distance for row, distance in self._session.execute(statement)}

    def cosines(self, vector: bytes, rows: Sequence[int]) -> dict[int, float]:
        chosen = self._session.sql.among(self._row, rows)
        return self._read(self._ranked(vector, self._vector).where(self._is_embedded, chosen))

    def nearest(self, vector: bytes, allowed: Allowed, count: int) -> dict[int, float]:
        """Use the HNSW index, which ignores filters, if enough of its results pass. Otherwise compare every match."""
        session, dimensions, is_filtered = self._session, len(decoded(vector)), allowed.rows is not None
        passes = allowed(self._row)
        rows = None if allowed.rows is None else session.execute(allowed.rows.limit(_FEW + 1)).scalars().all()
        if rows is not None and len(rows) <= _FEW:
            passes = [session.sql.among(self._row, rows)]
        elif (breadth := max(2 * count, 400 if is_filtered else 60)) <= 1000 and self._has_index(dimensions):
            session.connection.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {breadth}")
            near = self._ranked(vector, sa.cast(self._vector, HalfVector(dimensions)))
            is_indexed = sa.func.vector_dims(self._vector) == sa.literal_column(str(dimensions))
            found = near.add_columns(self._table.c.model).where(is_indexed).limit(breadth).subquery().c
            passing = sa.select(found._row, found.distance).where(found.model == self._model, *allowed(found._row))
            if len(cosines := self._read(passing)) >= count:
                return _best(cosines, count)
        exact = self._ranked(vector, self._vector).where(self._is_embedded, *passes)
        return self._read(exact.order_by(self._row).limit(count))

    def _index_name(self, dimensions: int) -> str:
        return self._tables.own_name(f"{self._index_prefix}_{dimensions}")

    def _has_index(self, dimensions: int) -> bool:
        name = self._index_name(dimensions)
        if name not in self._tables.caches and self._session.execute(sa.select(sa.func.to_regclass(name))).scalar():
            self._tables.caches[name] = True
        return name in self._tables.caches

    def upkeep(self, vector: bytes) -> Upkeep | None:
        """Return a write that builds the HNSW index, once there are too many vectors to compare them all."""
        dimensions = len(decoded(vector))
        if dimensions > _MOST_INDEXED_DIMENSIONS or self._has_index(dimensions):
            return None
        size = self._session.execute(sa.select(sa.func.count()).where(self._is_embedded)).scalar_one()

        def build(session: Session) -> None:
            session.allow_for(50 * size)
            session.connection.exec_driver_sql(
                "SET LOCAL maintenance_work_mem = '256MB'; SET LOCAL max_parallel_maintenance_workers = 0;"
                f"CREATE INDEX IF NOT EXISTS {self._index_name(dimensions)} ON {self._table.name} USING hnsw "
                f"((vector::halfvec({dimensions})) halfvec_ip_ops) WHERE vector_dims(vector) = {dimensions};"
                f"ANALYZE {self._table.name}"
            )

        return build if size > _FEW else None
