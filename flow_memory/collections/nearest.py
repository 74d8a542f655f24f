"""Finds the records that are nearest in meaning. Needs numpy.

With pgvector the database does it. Otherwise each process keeps the vectors' sign bits, and rescores their best.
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
from flow_memory.search.vectors import decoded, matrix_of, product

Upkeep = Callable[[Session], None]
"""A write that makes later searches quicker."""

_RESCORED = 150
_FEW = 2000
"""So many vectors are quick to read or to compare one by one."""
_MOST_INDEXED_DIMENSIONS = 4000


def vector_index(session: Session, tables: Tables, model: str) -> "_InDatabase | _InProcess":
    return (_InDatabase if tables.uses_pgvector else _InProcess)(session, tables, model)


def _best(cosines: dict[int, float], count: int) -> dict[int, float]:
    return dict(sorted(cosines.items(), key=lambda each: (-each[1], each[0]))[:count])


class _Index:
    def __init__(self, session: Session, tables: Tables, model: str) -> None:
        self._session, self._tables, self._model = session, tables, model
        self._row, self._vector = tables.vectors.c._row, tables.vectors.c.vector
        self._is_embedded = sa.and_(tables.vectors.c.model == model, self._vector.is_not(None))


class _Known(NamedTuple):
    model: str
    change: int
    signs: Signs


class _InProcess(_Index):
    def stored(self, vector: bytes) -> Any:
        return vector

    def cosines(self, vector: bytes, rows: Sequence[int]) -> dict[int, float]:
        # With the model in the condition, SQLite would go through that index, which is all of the table.
        statement = sa.select(self._row, self._tables.vectors.c.model, self._vector)
        found = self._session.execute(statement.where(self._session.sql.among(self._row, rows))).all()
        vectors = {row: each for row, model, each in found if each and model == self._model}
        cosines = product(matrix_of(list(vectors.values())), decoded(vector)).tolist() if vectors else []
        return dict(zip(vectors, cosines, strict=True))

    def nearest(self, vector: bytes, allowed: Allowed, count: int) -> dict[int, float]:
        known, wanted = self._current(vector), max(_RESCORED, 4 * count)
        signs = known.signs if allowed.rows is None else known.signs.among(self._ids(allowed.rows))
        rows = signs.nearest(vector, wanted)
        cosines = self.cosines(vector, rows)
        if len(cosines) < 0.9 * len(rows):  # many were removed or rewritten
            signs = signs.among(present := self._present())
            self._tables.caches["signs"] = known._replace(signs=known.signs.among(present))
            cosines = self.cosines(vector, signs.nearest(vector, wanted))
        return _best(cosines, count)

    def upkeep(self, vector: bytes) -> Upkeep | None:
        """Stores the signs for new processes, when those would otherwise have many vectors to read."""
        session, tables = self._session, self._tables
        change, size = session.execute(self._saved(SIGNS.c.size)).first() or (0, 0)
        if session.changes(tables) - change <= max(_FEW, size // 10):
            return None
        known = self._current(vector, recentres=True)
        signs = known.signs.among(self._present())
        row = {"collection": tables.id, "model": self._model, "change": known.change, "size": len(signs.ids)}

        def save(session: Session) -> None:
            if session.lock(tables.name).life == tables.life:
                session.allow_for(len(signs.ids))
                session.execute(SIGNS.delete().where(SIGNS.c.collection == tables.id))
                session.execute(SIGNS.insert(), row | {"data": signs.to_bytes()})

        return save

    def _saved(self, column: Expression) -> "sa.Select[int, Any]":
        return sa.select(SIGNS.c.change, column).where(
            SIGNS.c.collection == self._tables.id, SIGNS.c.model == self._model
        )

    def _current(self, vector: bytes, *, recentres: bool = False) -> _Known:
        change, known = self._session.changes(self._tables), self._tables.caches.get("signs")
        if not known or known.model != self._model or not 0 <= change - known.change <= max(_FEW, len(known.signs.ids)):
            saved = self._session.execute(self._saved(SIGNS.c.data)).first()
            known = saved and _Known(self._model, saved.change, Signs.from_bytes(saved.data))
        if known and known.change < change:
            known = _Known(self._model, change, known.signs.updated(self._pages(known.change)))
        if not known or (known.signs.has_drifted() and (recentres or len(known.signs.ids) <= _FEW)):
            empty = Signs.about_mean(self._pages(0), len(decoded(vector)))
            known = _Known(self._model, change, empty.updated(self._pages(0)))
        self._tables.caches["signs"] = known
        result: _Known = known
        return result

    def _pages(self, after: int) -> Iterator[Page]:
        """The vectors that later changes stored. One change stores a slice, so a page is bounded."""
        change, last = self._tables.vectors.c.change, self._session.changes(self._tables)
        first = sa.select(sa.func.min(change)).where(self._tables.vectors.c.model == self._model)
        while after < last and (start := self._session.execute(first.where(change > after)).scalar()):
            after = start + 10_000
            statement = sa.select(self._row, self._vector).where(self._is_embedded, change.between(start, after))
            if found := self._session.execute(statement).all():
                yield [each[0] for each in found], [each[1] for each in found]

    def _present(self) -> Ids:
        return self._ids(sa.select(self._row).where(self._tables.vectors.c.model == self._model))

    def _ids(self, rows: sa.Select[Any]) -> Ids:
        """As one text, which is ten times quicker than a row each."""
        joined = sa.func.aggregate_strings(sa.cast(rows.subquery().c[0], sa.Text), ",")
        return np.array(orjson.loads(f"[{self._session.execute(sa.select(joined)).scalar() or ''}]"), np.int64)


class _InDatabase(_Index):
    def stored(self, vector: bytes) -> Any:
        return orjson.dumps(decoded(vector), option=orjson.OPT_SERIALIZE_NUMPY).decode()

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
        """The index knows no filter. Its answer stands if enough of it passes; otherwise every match is compared."""
        session, dimensions, is_filtered = self._session, len(decoded(vector)), allowed.rows is not None
        if allowed.rows is not None:
            rows = list(session.execute(allowed.rows.limit(_FEW + 1)).scalars())
            if len(rows) <= _FEW:
                exact = self._ranked(vector, self._vector).where(self._is_embedded, session.sql.among(self._row, rows))
                return self._read(exact.order_by(self._row).limit(count))
        if (breadth := max(2 * count, 400 if is_filtered else 60)) <= 1000 and self._has_index(dimensions):
            session.connection.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {breadth}")
            near = self._ranked(vector, sa.cast(self._vector, HalfVector(dimensions))).add_columns(
                self._tables.vectors.c.model
            )
            found = (
                near.where(sa.func.vector_dims(self._vector) == sa.literal_column(str(dimensions)))
                .limit(breadth)
                .subquery()
            )
            passing = sa.select(found.c._row, found.c.distance).where(
                found.c.model == self._model, *allowed(found.c._row)
            )
            if len(cosines := self._read(passing)) >= count:
                return _best(cosines, count)
        exact = self._ranked(vector, self._vector).where(self._is_embedded, *allowed(self._row))
        return self._read(exact.order_by(self._row).limit(count))

    def _index_name(self, dimensions: int) -> str:
        return self._tables.own_name(f"hnsw_{dimensions}")

    def _has_index(self, dimensions: int) -> bool:
        name = self._index_name(dimensions)
        if name not in self._tables.caches and self._session.execute(sa.select(sa.func.to_regclass(name))).scalar():
            self._tables.caches[name] = True
        return name in self._tables.caches

    def upkeep(self, vector: bytes) -> Upkeep | None:
        """Builds the index, once there are too many vectors to compare them all."""
        tables, dimensions = self._tables, len(decoded(vector))
        if dimensions > _MOST_INDEXED_DIMENSIONS or self._has_index(dimensions):
            return None
        size = self._session.execute(sa.select(sa.func.count()).where(self._is_embedded)).scalar_one()

        def build(session: Session) -> None:
            session.allow_for(50 * size)
            session.connection.exec_driver_sql(
                "SET LOCAL maintenance_work_mem = '256MB'; SET LOCAL max_parallel_maintenance_workers = 0;"
                f"CREATE INDEX IF NOT EXISTS {self._index_name(dimensions)} ON {tables.vectors.name} USING hnsw "
                f"((vector::halfvec({dimensions})) halfvec_ip_ops) WHERE vector_dims(vector) = {dimensions};"
                f"ANALYZE {tables.vectors.name}"
            )

        return build if size > _FEW else None
