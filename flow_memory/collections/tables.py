"""The SQL tables of one collection, and the conversion between its records and their rows.

Table and column names come from `plain_name`, so a name that a user chose never appears in SQL.
"""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from typing import Any

import orjson
import sqlalchemy as sa

from flow_memory.collections.databases.interface import Expression, Sql
from flow_memory.collections.schema import Readings, Record, Schema, schema_from_json, schema_to_json
from flow_memory.collections.values import instant, sort_key

_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "rowid", "oid"}
_PLAIN_TYPES: dict[type, Any] = {int: sa.BigInteger, float: sa.Double, bool: sa.Boolean, date: sa.Date}
# A definition names its owner field among `columns`, under a name that no field can have. Release 0.2 fails on an
# unknown entry anywhere else, and keeps this one when it adds to the collection.
_OWNER = "$owner"
_PASSAGES = "$passages"  # likewise, and present once the collection has that table
_READINGS = "$readings"  # likewise


def plain_name(wanted: str, taken: Container[str]) -> str:
    """Return a short, unused, lower-case SQL name. It never starts with _, which is reserved for internal names."""
    stem = re.sub(r"[\W_]+", "_", wanted.casefold()).encode()[:44].decode(errors="ignore").strip("_") or "unnamed"
    name = stem = f"x_{stem}" if stem.startswith(("pg_", "sqlite_")) else stem
    number = 1
    while name in taken or name in _SYSTEM_COLUMNS:
        name = f"{stem}_{(number := number + 1)}"
    return name


class HalfVector(sa.types.UserDefinedType[str]):
    cache_ok = True

    def __init__(self, dimensions: int | None = None) -> None:
        self.dimensions = dimensions

    def get_col_spec(self, **_: Any) -> str:
        return f"halfvec({self.dimensions})" if self.dimensions else "halfvec"


@dataclass(frozen=True, eq=False)
class Tables:
    """One version of a collection's definition, with the SQLAlchemy tables that follow from it."""

    sql: Sql
    id: int
    name: str
    table_name: str
    schema: Schema
    columns: dict[str, str]  # field name -> column name
    uses_pgvector: bool
    life: str
    """A random version id, which is replaced whenever the schema changes."""
    has_passages: bool = False
    readings: Readings = field(default_factory=dict)
    caches: dict[object, Any] = field(default_factory=dict, init=False)
    """This process's cached statements and search data. Threads share it without a lock."""

    @classmethod
    def of(cls, sql: Sql, entry: sa.Row[Any]) -> "Tables":
        """Build the tables from the collection's row in the catalog."""
        data = orjson.loads(entry.definition)
        schema = schema_from_json(data["schema"] | {"owner": data["columns"].pop(_OWNER, None)})
        data |= {"schema": schema, "has_passages": bool(data["columns"].pop(_PASSAGES, None))}
        data["readings"] = data["columns"].pop(_READINGS, {})
        return cls(sql, entry.id, entry.name, entry.table_name, **data)

    @cached_property
    def definition(self) -> str:
        schema = schema_to_json(self.schema)
        columns: dict[str, Any] = self.columns | ({_OWNER: schema.pop("owner")} if self.schema.owner else {})
        columns |= {_PASSAGES: self.own_name("passages")} if self.has_passages else {}
        columns |= {_READINGS: self.readings} if self.readings else {}
        data = {"schema": schema, "columns": columns, "uses_pgvector": self.uses_pgvector, "life": self.life}
        return orjson.dumps(data).decode()

    def own_name(self, part: str) -> str:
        return f"_{self.id}_{part}"

    @property
    def table_names(self) -> list[str]:
        """Its tables, in the order in which they are dropped. Readers lock them in that order, to avoid deadlocks."""
        parts = ["passages"] * self.has_passages + (["vectors", "words"] if self.schema.search else [])
        return [*map(self.own_name, parts), self.table_name]

    @cached_property
    def records(self) -> sa.Table:
        columns = [sa.Column(*each, quote=True) for name in self.schema.fields for each in self.types(name).items()]
        row = sa.Column("_row", self.sql.row_id, primary_key=True, autoincrement=False)
        return sa.Table(self.table_name, sa.MetaData(), row, *columns, quote=True, implicit_returning=False)

    @cached_property
    def words(self) -> sa.Table:
        """The table of search terms, with a row for each record that has text to search."""
        columns: dict[str, Any] = {"length": sa.Integer(), "digest": sa.LargeBinary(), "words": self.sql.text}
        return self._child_table("words", self.records, *(sa.Column(*each, nullable=False) for each in columns.items()))

    @cached_property
    def vectors(self) -> sa.Table:
        """The table of vectors, with a row for each row of `words`. `model` is empty until the text is embedded."""
        return self._child_table("vectors", self.words, *self._vector_columns("vectors"))

    @cached_property
    def passages(self) -> sa.Table:
        """The vectors of long texts' passages. They are deleted with the text's own vector, by any release."""
        return sa.Table(
            self.own_name("passages"),
            sa.MetaData(),
            sa.Column("_row", self.sql.row_id, primary_key=True, autoincrement=False),
            sa.Column(
                "record", self.sql.row_id, sa.ForeignKey(self.vectors.c._row, ondelete="CASCADE"), nullable=False
            ),
            sa.Column("start", sa.Integer, nullable=False),
            *self._vector_columns("passages"),
            sa.Index(self.own_name("passages_by_record"), "record", "model", "start"),
            implicit_returning=False,
        )

    def _vector_columns(self, part: str) -> list[sa.schema.SchemaItem]:
        return [
            sa.Column("model", self.sql.text, nullable=False),
            sa.Column("change", sa.BigInteger, nullable=False),
            sa.Column("vector", HalfVector() if self.uses_pgvector else sa.LargeBinary()),
            sa.Index(self.own_name(f"{part}_by_model"), "model", "change"),
        ]

    def _child_table(self, part: str, parent: sa.Table, *parts: sa.schema.SchemaItem) -> sa.Table:
        owner = sa.ForeignKey(parent.c._row, ondelete="CASCADE")
        row = sa.Column("_row", self.sql.row_id, owner, primary_key=True, autoincrement=False)
        return sa.Table(self.own_name(part), sa.MetaData(), row, *parts, implicit_returning=False)

    def types(self, name: str) -> dict[str, Any]:
        """Return a field's columns and their types. A datetime also has an offset, and a SQLite decimal a sort key."""
        kind, column = self.schema.fields[name], self.columns[name]
        if kind is datetime:
            return {column: sa.DateTime(timezone=True), f"_offset_{column}": sa.Integer()}
        if kind is Decimal:
            return (
                {column: sa.Numeric()}
                if self.sql.has_decimals
                else dict.fromkeys([column, f"_order_{column}"], sa.Text())
            )
        if kind is list or kind is dict:
            return {column: sa.JSON(none_as_null=True)}
        return {column: self.sql.text if kind is str else _PLAIN_TYPES[kind]()}

    def compared(self, name: str, source: sa.FromClause | None = None) -> Expression:
        """Return the column to use when comparing or sorting by this field."""
        prefix = "_order_" if self._is_text_decimal(name) else ""
        return (self.records if source is None else source).c[prefix + self.columns[name]]

    def comparable(self, name: str, value: Any) -> Any:
        """Convert a value to the form in which the `compared` column holds it."""
        if isinstance(value, datetime):
            return instant(value)
        return sort_key(value) if value is not None and self._is_text_decimal(name) else value

    def _is_text_decimal(self, name: str) -> bool:
        return self.schema.fields[name] is Decimal and not self.sql.has_decimals

    @cached_property
    def _layout(self) -> list[tuple[str, list[str]]]:
        return [(name, list(self.types(name))) for name in self.schema.fields]

    def row_of(self, record: Record) -> dict[str, Any]:
        row = {}
        for name, columns in self._layout:
            if len(columns) == 1:
                row[columns[0]] = record[name]
            else:
                row[columns[0]], row[columns[1]] = _to_columns(record[name])
        return row

    def record_of(self, row: Sequence[Any]) -> Record:
        """Convert a row that starts with all the columns of `records`."""
        record, position = {}, 1
        for name, columns in self._layout:
            record[name] = row[position] if len(columns) == 1 else from_columns(row[position], row[position + 1])
            position += len(columns)
        return record


def _to_columns(value: Any) -> tuple[Any, Any]:
    """Split a datetime or a decimal into the values of its two columns."""
    if isinstance(value, datetime):
        offset = value.utcoffset()
        return instant(value), None if offset is None else int(offset.total_seconds())
    return (None, None) if value is None else (format(value, "f"), sort_key(value))


def from_columns(first: Any, second: Any = None) -> Any:
    """Rebuild a datetime or a decimal from the values of its two columns."""
    if isinstance(first, datetime):
        if second is None:
            return first.replace(tzinfo=None)
        return first.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=second)))
    return None if first is None else Decimal(first)
