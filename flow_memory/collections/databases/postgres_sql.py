"""The `Sql` interface for PostgreSQL. None of it depends on the database's locale."""

from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, TSQUERY

from flow_memory.codec.values import dumps
from flow_memory.collections.databases.interface import Expression
from flow_memory.databases.postgres import SCHEMA


class PostgresSql:
    has_decimals = True
    text = sa.Text(collation="C")
    row_id: sa.types.TypeEngine[int] = sa.BigInteger()

    def among(self, column: Expression, ids: Sequence[int]) -> Expression:
        return column == sa.any_(sa.cast(_text("{" + ",".join(map(str, ids)) + "}"), ARRAY(sa.BigInteger)))

    def position(self, part: str, text: Expression) -> Expression:
        return sa.func.strpos(text, part)

    def folded_for(self, part: str, text: Expression) -> Expression:
        """Only PostgreSQL 18 folds case as Python does, so replace each character whose folding occurs in `part`."""
        relevant = {old: new for old, new in _case_folds().items() if not set(new).isdisjoint(part)}
        single = {old: new for old, new in relevant.items() if len(new) == 1}
        result: Expression = sa.func.translate(sa.func.normalize(text), "".join(single), "".join(single.values()))
        for old in sorted(relevant.keys() - single.keys()):
            result = sa.func.replace(result, old, relevant[old])
        return result

    def bytes_in(self, text: Expression) -> Expression:
        return sa.func.octet_length(text)

    def exact_sum(self, number: Expression) -> Expression:
        if isinstance(number.type, sa.Double):
            number = sa.cast(sa.cast(number, sa.Text), sa.Numeric)
        return sa.cast(sa.func.sum(number), sa.Text)

    def start_of(self, period: str, moment: Expression) -> Expression:
        return sa.cast(sa.func.date_trunc(_text(period), moment), sa.Date)  # the transaction's time zone is UTC

    def json_value(self, column: Expression, steps: Sequence[str], kind: type) -> Expression:
        value = _at(column, steps)
        if kind is str:
            text = value.op("#>>", return_type=sa.Text)(sa.literal_column("'{}'"))
            return sa.case((sa.func.jsonb_typeof(value) == "string", sa.cast(text, self.text)))
        if kind is bool:
            return sa.case((sa.func.jsonb_typeof(value) == "boolean", sa.cast(value, sa.Boolean)))
        return sa.case((sa.func.jsonb_typeof(value) == "number", sa.cast(value, sa.Numeric)))

    def json_text(self, column: Expression) -> Expression:
        return sa.cast(_at(column, ()), sa.Text)

    def json_number(self, number: float) -> Expression:
        return sa.literal(Decimal(repr(number)), sa.Numeric)

    def json_exists(self, column: Expression, steps: Sequence[str]) -> Expression:
        return sa.func.coalesce(sa.func.jsonb_typeof(_at(column, steps)), "null") != "null"

    def json_equals(self, column: Expression, steps: Sequence[str], value: Any) -> Expression:
        return _at(column, steps) == _jsonb(value)

    def json_has_item(self, column: Expression, steps: Sequence[str], item: Any) -> Expression:
        value = _at(column, steps)
        if not isinstance(item, list | dict):
            return value.bool_op("@>")(_jsonb([item]))
        # For a list or a dict, @> would also match an item that merely contains it.
        items = sa.func.jsonb_array_elements(sa.case((sa.func.jsonb_typeof(value) == "array", value))).column_valued()
        return sa.select(1).where(items == _jsonb(item)).correlate_except(items.table).exists()

    def rows_with_terms(self, words: sa.Table, terms: Sequence[str]) -> sa.Select[Any]:
        query = sa.cast(_text(" & ".join(f"'{term}'" for term in terms)), TSQUERY)
        return sa.select(words.c._row.label("row")).where(sa.column("lexemes").bool_op("@@")(query)).correlate(None)

    def words_index(self, words: sa.Table) -> list[str]:
        name = words.name
        return [
            f"ALTER TABLE {name} ADD COLUMN lexemes tsvector "
            "GENERATED ALWAYS AS (array_to_tsvector(string_to_array(trim(words), ' '))) STORED",
            f"CREATE INDEX {name}_lexemes ON {name} USING gin (lexemes) WITH (gin_pending_list_limit = 256)",
        ]

    def index_words(self, connection: sa.Connection, words: sa.Table, rows: Sequence[int]) -> None:
        """Do nothing: PostgreSQL computes the indexed column itself."""

    def purge_words(self, connection: sa.Connection, words: sa.Table) -> None:
        """Do nothing: that is up to the server's vacuum."""

    def add_link(self, table: str, column: str, kind: str, reference: str) -> list[str]:
        return [f"ALTER TABLE {table} ADD FOREIGN KEY ({column}) {reference}"]

    def drop_table(self, name: str) -> str:
        return f'DROP TABLE IF EXISTS {SCHEMA}."{name}" CASCADE'

    def index_orders(self, column: str, key: str) -> list[str]:
        return [f"{column}, {key}", f"{column} DESC NULLS LAST, {key}"]

    def lock(self, name: str, *, is_shared: bool) -> Expression:
        return (sa.func.pg_advisory_xact_lock_shared if is_shared else sa.func.pg_advisory_xact_lock)(_lock_id(name))

    def try_lock(self, name: str) -> Expression:
        return sa.func.pg_try_advisory_xact_lock(_lock_id(name))


def _lock_id(name: str) -> Expression:
    return sa.literal(int.from_bytes(sha256(f"{SCHEMA} {name}".encode()).digest()[:8], signed=True), sa.BigInteger)


def _text(value: str) -> Expression:
    return sa.cast(sa.literal(value, sa.Text), sa.Text)


def _jsonb(value: Any) -> Expression:
    return sa.cast(_text(dumps(value).decode()), JSONB)


def _at(column: Expression, steps: Sequence[str]) -> Expression:
    value: Expression = sa.cast(column, JSONB)
    for step in steps:
        value = value.op("->", return_type=JSONB)(_text(step))
    return value


@cache
def _case_folds() -> dict[str, str]:
    """Map each character to its case folding. No character from U+20000 on has a case."""
    return {each: each.casefold() for each in map(chr, range(0x20000)) if each.casefold() != each}
