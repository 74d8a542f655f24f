"""The `Sql` interface for SQLite. Case folding, decimal sums, periods and JSON comparison are done in Python."""

import sqlite3
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import orjson
import sqlalchemy as sa

from flow_memory.codec.values import dumps
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.values import folded, number_from, sort_key

_EXACT = Context(prec=1000)  # the largest float and the smallest are 650 digits apart


class SQLiteSql:
    has_decimals = False
    text = sa.Text()
    row_id: sa.types.TypeEngine[int] = sa.Integer()

    def among(self, column: Expression, ids: Sequence[int]) -> Expression:
        return column.in_(sa.select(sa.column("value")).select_from(sa.func.json_each(_json(list(ids)))))

    def position(self, part: str, text: Expression) -> Expression:
        return sa.func.instr(text, part)

    def folded_for(self, part: str, text: Expression) -> Expression:
        return sa.func.folded(text)

    def bytes_in(self, text: Expression) -> Expression:
        return sa.func.length(sa.cast(text, sa.LargeBinary))

    def exact_sum(self, number: Expression) -> Expression:
        return sa.func.exact_sum(number)

    def start_of(self, period: str, moment: Expression) -> Expression:
        return sa.func.start_of(period, sa.func.substr(moment, 1, len("2026-04-03")), type_=sa.Date)

    def json_value(self, column: Expression, steps: Sequence[str], kind: type) -> Expression:
        result: Any = {str: sa.Text, bool: sa.Boolean}.get(kind)
        return sa.func.json_value(column, _json(steps), kind.__name__, type_=result)

    def json_text(self, column: Expression) -> Expression:
        return sa.cast(column, sa.Text)

    def json_number(self, number: float) -> Expression:
        return sa.literal(_sortable(number))

    def json_exists(self, column: Expression, steps: Sequence[str]) -> Expression:
        return sa.not_(self.json_equals(column, steps, None))

    def json_equals(self, column: Expression, steps: Sequence[str], value: Any) -> Expression:
        return sa.func.json_equals(column, _json(steps), _json(value), type_=sa.Boolean)

    def json_has_item(self, column: Expression, steps: Sequence[str], item: Any) -> Expression:
        return sa.func.json_has_item(column, _json(steps), _json(item), type_=sa.Boolean)

    def rows_with_terms(self, words: sa.Table, terms: Sequence[str]) -> sa.Select[Any]:
        index, query = _fts(words.name), " ".join(f'"{each}"' for each in terms)
        return sa.select(index.c.rowid.label("row")).where(index.c[index.name].match(query))

    def words_index(self, words: sa.Table) -> list[str]:
        index = _fts(words.name).name
        return [
            # The text is already split into terms, so this tokenizer splits it only at spaces.
            f"""CREATE VIRTUAL TABLE {index} USING fts5(
                words, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '+#'")""",
            f"""CREATE TRIGGER {words.name}_removed AFTER DELETE ON {words.name} BEGIN
                INSERT INTO {index} ({index}, rowid, words) VALUES ('delete', old._row, old.words); END""",
        ]

    def index_words(self, connection: sa.Connection, words: sa.Table, rows: Sequence[int]) -> None:
        # An insert trigger would be slower: FTS5 would write an index segment for each row.
        new = sa.select(words.c._row, words.c.words).where(self.among(words.c._row, sorted(rows)))
        connection.execute(_fts(words.name).insert().from_select(["rowid", "words"], new))

    def purge_words(self, connection: sa.Connection, words: sa.Table) -> None:
        index = _fts(words.name)
        connection.execute(index.insert().values({index.name: "optimize"}))

    def add_link(self, table: str, column: str, kind: str, reference: str) -> list[str]:
        return [
            f"ALTER TABLE {table} ADD COLUMN _new {kind} {reference}",
            f"UPDATE {table} SET _new = {column}",
            f"ALTER TABLE {table} DROP COLUMN {column}",
            f"ALTER TABLE {table} RENAME COLUMN _new TO {column}",
        ]

    def drop_table(self, name: str) -> str:
        return f'DROP TABLE IF EXISTS "{name}"'

    def index_orders(self, column: str, key: str) -> list[str]:
        return [f"{column}, {key}"]

    def lock(self, name: str, *, is_shared: bool) -> Expression:
        return sa.true()  # a write has the whole file to itself

    def try_lock(self, name: str) -> Expression:
        return sa.true()


@lru_cache(maxsize=256)
def _fts(words_table: str) -> sa.TableClause:
    """Return the FTS5 table that indexes a table of words: `_7_fts` for `_7_words`."""
    name = words_table.removesuffix("words") + "fts"
    return sa.table(name, sa.column("rowid"), sa.column("words"), sa.column(name))


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("folded", 1, lambda text: text and folded(text), deterministic=True)
    for function in (_json_value, _json_equals, _json_has_item):
        connection.create_function(function.__name__.removeprefix("_"), 3, function, deterministic=True)
    connection.create_function("start_of", 2, _start_of, deterministic=True)
    connection.create_aggregate("exact_sum", 1, _ExactSum)  # type: ignore[arg-type]


@lru_cache(maxsize=4096)
def _start_of(period: str, text: str | None) -> str | None:
    if text is None:
        return None
    day = date.fromisoformat(text)
    days_in = {"day": 1, "week": day.isoweekday(), "month": day.day, "year": day.timetuple().tm_yday}[period]
    return (day - timedelta(days_in - 1)).isoformat()


class _ExactSum:
    def __init__(self) -> None:
        self._whole, self._rest = 0, Decimal(0)

    def step(self, number: float | str | None) -> None:
        if type(number) is int:
            self._whole += number
        elif number is not None:
            self._rest = _EXACT.add(self._rest, number_from(number))

    def finalize(self) -> str:
        return format(_EXACT.add(self._rest, self._whole), "f")


def _json(value: Any) -> str:
    return dumps(value).decode()


_parsed_argument = lru_cache(maxsize=64)(orjson.loads)


def _at(json: str | None, steps: str) -> Any:
    value = json and orjson.loads(json)
    for step in _parsed_argument(steps):
        value = value.get(step) if type(value) is dict else None
    return value


@lru_cache(maxsize=1024, typed=True)
def _sortable(number: float) -> str:
    """Return a sort key and then the number. SQLite's own numbers end at 2**63, and compare a float by its bits."""
    exact = _EXACT.normalize(Decimal(repr(number or 0)))
    return f"{sort_key(exact)} {exact}"


def _json_value(json: str | None, steps: str, kind: str) -> Any:
    value = _at(json, steps)
    if type(value) in (int, float):
        return _sortable(value) if kind == "float" else None
    return value if type(value).__name__ == kind else None


def _same(one: Any, other: Any) -> bool:
    """Compare as == does, except that True differs from 1, and a float counts as its shortest decimal form."""
    if type(one) is not type(other):
        return {type(one), type(other)} == {int, float} and Decimal(repr(one)) == Decimal(repr(other))
    if type(one) is dict:
        return one.keys() == other.keys() and all(_same(value, other[key]) for key, value in one.items())
    return len(one) == len(other) and all(map(_same, one, other)) if type(one) is list else bool(one == other)


def _json_equals(json: str | None, steps: str, wanted: str) -> bool:
    return _same(_at(json, steps), _parsed_argument(wanted))


def _json_has_item(json: str | None, steps: str, wanted: str) -> bool:
    items = _at(json, steps)
    return type(items) is list and any(_same(item, _parsed_argument(wanted)) for item in items)
