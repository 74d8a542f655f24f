"""One collection's tables, and its records as their rows.

Tables and columns have plain names that are made from the users', so those never reach SQL.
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
from flow_memory.collections.schema import Record, Schema, schema_from_json, schema_to_json
from flow_memory.collections.values import instant

_SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "rowid", "oid"}
_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_PLAIN_TYPES: dict[type, Any] = {int: sa.BigInteger, float: sa.Double, bool: sa.Boolean, date: sa.Date}


def plain_name(wanted: str, taken: Container[str]) -> str:
    """Lower case, short, and never starting with _, which marks Flow Memory's own."""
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
    sql: Sql
    id: int
    name: str
    table_name: str
    schema: Schema
    columns: dict[str, str]
    """For each field, its column."""
    uses_pgvector: bool
    life: str
    """Random, and new for each change of the definition."""
    caches: dict[object, Any] = field(default_factory=dict, init=False)
    """What this process has worked out for it. Values are replaced, never changed."""

    @classmethod
    def of(cls, sql: Sql, entry: sa.Row[Any]) -> "Tables":
        """From its row in the catalog."""
        data = orjson.loads(entry.definition)
        return cls(sql, entry.id, entry.name, entry.table_name, **data | {"schema": schema_from_json(data["schema"])})

    @cached_property
    def definition(self) -> str:
        data = {name: getattr(self, name) for name in ("columns", "uses_pgvector", "life")}
        return orjson.dumps({"schema": schema_to_json(self.schema)} | data).decode()

    def own_name(self, part: str) -> str:
        return f"_{self.id}_{part}"

    @cached_property
    def records(self) -> sa.Table:
        columns = [sa.Column(*each, quote=True) for name in self.schema.fields for each in self.types(name).items()]
        row = sa.Column("_row", self.sql.row_id, primary_key=True, autoincrement=False)
        return sa.Table(self.table_name, sa.MetaData(), row, *columns, quote=True, implicit_returning=False)

    @cached_property
    def words(self) -> sa.Table:
        """A row for each record that has text to search."""
        columns: dict[str, Any] = {"length": sa.Integer(), "digest": sa.LargeBinary(), "words": self.sql.text}
        return self._dependent("words", self.records, *(sa.Column(*each, nullable=False) for each in columns.items()))

    @cached_property
    def vectors(self) -> sa.Table:
        """A row for each of `words`. The model is empty until the text is embedded."""
        return self._dependent(
            "vectors",
            self.words,
            sa.Column("model", self.sql.text, nullable=False),
            sa.Column("change", sa.BigInteger, nullable=False),
            sa.Column("vector", HalfVector() if self.uses_pgvector else sa.LargeBinary()),
            sa.Index(self.own_name("vectors_by_model"), "model", "change"),
        )

    def _dependent(self, part: str, parent: sa.Table, *parts: sa.schema.SchemaItem) -> sa.Table:
        owner = sa.ForeignKey(parent.c._row, ondelete="CASCADE")
        row = sa.Column("_row", self.sql.row_id, owner, primary_key=True, autoincrement=False)
        return sa.Table(self.own_name(part), sa.MetaData(), row, *parts, implicit_returning=False)

    def types(self, name: str) -> dict[str, Any]:
        """The field's columns. A datetime has one for its offset, and in SQLite a decimal has one for its order."""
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
        """The column whose order and equality are the field's."""
        prefix = "_order_" if self._is_text_decimal(name) else ""
        return (self.records if source is None else source).c[prefix + self.columns[name]]

    def comparable(self, name: str, value: Any) -> Any:
        """A value, as `compared` holds it."""
        if isinstance(value, datetime):
            return instant(value)
        return _in_order(value) if value is not None and self._is_text_decimal(name) else value

    def _is_text_decimal(self, name: str) -> bool:
        return self.schema.fields[name] is Decimal and not self.sql.has_decimals

    @cached_property
    def _layout(self) -> list[tuple[str, list[str]]]:
        return [(name, list(self.types(name))) for name in self.schema.fields]

    def stored_as(self, value: Any) -> tuple[Any, Any]:
        """For a field that has two columns."""
        if isinstance(value, datetime):
            offset = value.utcoffset()
            return instant(value), None if offset is None else int(offset.total_seconds())
        return (None, None) if value is None else (format(value, "f"), _in_order(value))

    def row_of(self, record: Record) -> dict[str, Any]:
        row = {}
        for name, columns in self._layout:
            if len(columns) == 1:
                row[columns[0]] = record[name]
            else:
                row[columns[0]], row[columns[1]] = self.stored_as(record[name])
        return row

    def record_of(self, row: Sequence[Any]) -> Record:
        """From all the columns of `records`."""
        record, place = {}, 1
        for name, columns in self._layout:
            record[name] = row[place] if len(columns) == 1 else value_of(row[place], row[place + 1])
            place += len(columns)
        return record


def value_of(first: Any, second: Any) -> Any:
    """The reverse of `stored_as`."""
    if isinstance(first, datetime):
        if second is None:
            return first.replace(tzinfo=None)
        return first.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=second)))
    return None if first is None else Decimal(first)


def _in_order(number: Decimal) -> str:
    """Text that sorts as the numbers do, and is the same for 1.5 and 1.50."""
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if not digits:
        return "1"
    if number > 0:
        return f"2{500 + number.adjusted()}{digits}"
    return f"0{500 - number.adjusted()}{digits.translate(_COMPLEMENT)}~"
