"""Groups records, and gives each group's count, sums, extremes and means. Both databases give the same answers."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.filters import Query, Target
from flow_memory.collections.queries import sort_columns
from flow_memory.collections.schema import Record
from flow_memory.collections.session import Session, logger
from flow_memory.collections.tables import Tables, from_columns
from flow_memory.collections.values import number_from, unknown
from flow_memory.errors import InvalidInput

_PERIODS = ("day", "week", "month", "year")
_MEAN_DIGITS = 28


class _Result(NamedTuple):
    """One entry of each row: what to select for it, and the function that makes its value from that."""

    columns: Sequence[Expression]
    read: Callable[..., Any]


def aggregate(
    session: Session, tables: Tables, where: Any, group_by: list[Any], functions: Mapping[str, list[Any]]
) -> list[Record]:
    """`functions` maps "sum", "min", "max" and "mean" to the names of their fields."""
    report = _Report(Query(session, tables))
    results = [(name, report.group(name)) for name in group_by]
    results.append(("count", _Result([sa.func.count()], int)))
    for function, names in functions.items():
        add = report.extreme if function in ("min", "max") else report.total
        results += [(f"{function}_{name}", add(function, report.query.target(name))) for name in names]
    headings = [heading for heading, _ in results]
    if twice := [name for name in headings if headings.count(name) > 1]:
        raise InvalidInput(f"The rows would have two columns named {twice[0]!r}. Leave one out.")
    statement = report.select([column for _, each in results for column in each.columns], where)
    return [
        {heading: each.read(*[next(values) for _ in each.columns]) for heading, each in results}
        for values in map(iter, session.execute(statement))
    ]


class _Report:
    """Builds the statement. Add the groups first.

    It groups the rows of a subquery, since PostgreSQL rejects a GROUP BY expression that repeats a bound parameter.
    """

    def __init__(self, query: Query) -> None:
        self.query, self._sql = query, query.session.sql
        self._of_each_record: list[Expression] = [query.table.c._row]
        self._partition: list[Expression] = []  # what records are grouped by
        self._keys: list[Expression] = []  # the same, as columns of the subquery

    def select(self, columns: list[Expression], where: Any) -> sa.Select[Any]:
        rows = self.query.select(*self._of_each_record, where=where).subquery()
        order = (key.asc().nulls_last() for key in self._keys)
        return sa.select(*columns).select_from(rows).group_by(*self._keys).order_by(*order)

    def _column(self, value: Expression) -> Expression:
        """Add a column to the subquery, and return a reference to it."""
        name = f"_c{len(self._of_each_record)}"
        self._of_each_record.append(value.label(name))
        return sa.column(name, value.type)

    def _grouped_by(self, values: list[Expression]) -> list[Expression]:
        self._partition += values
        self._keys += map(self._column, values)
        return self._keys[-len(values) :]

    def group(self, name: Any) -> _Result:
        try:
            target = self.query.target(name)
        except InvalidInput:  # tried first, since a field's own name may have a colon
            if not isinstance(name, str) or ":" not in name:
                raise
            return self._period(*name.rsplit(":", 1))
        if target.steps and name.endswith(tuple(f":{each}" for each in _PERIODS)):
            logger.warning("group_by takes %r as a key of a dict. Only a date or datetime field has periods.", name)
        keys = self._grouped_by(sort_columns(self.query.session, target, "group_by"))
        if target.steps:
            return _Result(keys, _json_value)
        if exact := _exact_columns(target):
            return _Result([sa.func.min(self._column(each)) for each in exact], from_columns)
        return _Result(keys, _same)

    def _period(self, name: str, period: str) -> _Result:
        target = self.query.target(name)
        if period not in _PERIODS:
            raise InvalidInput(unknown("group_by has no period", period, _PERIODS))
        if target.kind not in (date, datetime):
            raise InvalidInput(f"Only dates are grouped by {period}, and {name!r} is of type {target.kind.__name__}.")
        return _Result(self._grouped_by([self._sql.start_of(period, target.column)]), _same)

    def total(self, function: str, target: Target) -> _Result:
        if target.steps:
            number = self._column(self.query.number_in(target))
        elif target.kind in (int, float, Decimal):
            number = self._column(target.source.c[target.tables.columns[target.field]])
        else:
            raise InvalidInput(f"{function} takes numbers, and {target.path!r} is of type {target.kind.__name__}.")
        if function == "mean":
            return _Result([self._sql.exact_sum(number), sa.func.count(number)], partial(_mean, target.kind))
        convert = _json_number if target.steps else target.kind
        return _Result([self._sql.exact_sum(number)], lambda text: convert(Decimal(text or 0)))

    def extreme(self, function: str, target: Target) -> _Result:
        pick = sa.func.min if function == "min" else sa.func.max
        if target.steps:
            return _Result([pick(self._column(self.query.number_in(target)))], _json_value)
        if target.kind in (bool, list, dict):
            kind = target.kind.__name__
            raise InvalidInput(f"{function} takes numbers, dates or text, and {target.path!r} is of type {kind}.")
        if not (exact := _exact_columns(target)):
            return _Result([pick(self._column(target.column))], _same)
        # The database's own min would choose any one of 1.5 and 1.50, and would not give a time's offset.
        directed = target.column.asc() if function == "min" else target.column.desc()
        order = [directed.nulls_last(), exact[-1].asc().nulls_last()]
        window = partial(sa.over, partition_by=self._partition, order_by=order)
        firsts = [window(sa.func.first_value(each, type_=each.type)) for each in exact]
        return _Result([pick(self._column(each)) for each in firsts], from_columns)


def _exact_columns(target: Target) -> list[Expression]:
    """Return the columns for `from_columns`, if equal values can differ. The least is shown: 1.5 rather than 1.50."""
    columns = [target.source.c[name] for name in target.tables.types(target.field)]
    if target.kind is Decimal:
        return [sa.cast(columns[0], target.tables.sql.text)]
    return [*columns] if target.kind is datetime else []


def _same(value: Any) -> Any:
    return value


def _mean(kind: type, text: str | None, count: int) -> Decimal | float | None:
    if not count:
        return None
    total = Decimal(text or 0)
    if kind is Decimal:
        return Context(prec=max(_MEAN_DIGITS, len(total.as_tuple().digits))).divide(total, count)
    return float(Fraction(total) / count)


def _json_value(number: Any, text: str | None = None, flag: bool | None = None) -> Any:
    return _json_number(number_from(number)) if number is not None else flag if text is None else text


def _json_number(number: Decimal) -> float:
    return int(number) if number == number.to_integral_value() else float(number)
