"""From a filter, and the dotted names in it, to SQL."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa

from flow_memory.codec import arguments
from flow_memory.collections.databases.interface import Expression
from flow_memory.collections.schema import type_of
from flow_memory.collections.session import Session, logger
from flow_memory.collections.tables import Tables
from flow_memory.collections.values import checked_json, checked_value, folded, unknown
from flow_memory.errors import InvalidInput, LimitExceeded, NotAllowed

MOST_DEPTH = 8
MOST_CONDITIONS = 200
MOST_VALUES = 10_000
MOST_LINKS = 10
MOST_STEPS = 12

_ORDERS: dict[str, Callable[[Any, Any], Expression]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERS, "$in", "$nin", "$contains", "$startswith", "$not")
_LOGIC = ("$and", "$or", "$not")


class Target(NamedTuple):
    """Where a dotted name leads."""

    path: str
    tables: Tables
    source: sa.FromClause
    field: str
    steps: list[str]
    """The keys that go on into a dict."""

    @property
    def kind(self) -> type:
        return self.tables.schema.fields[self.field]

    @property
    def column(self) -> Expression:
        return self.tables.compared(self.field, self.source)


def linked(session: Session, tables: Tables, name: str) -> Tables:
    """The collection that a field leads to, if the caller may follow it."""
    type_of(tables.schema, name, tables.name)
    if name not in tables.schema.links:
        raise InvalidInput(unknown(f"Collection {tables.name!r} has no link", name, tables.schema.links))
    if session.view and tables.schema.links[name] not in session.view.filters:
        raise NotAllowed(f"Field {name!r} leads to a collection that is not offered here. Use the field by itself.")
    return session.tables(tables.schema.links[name])


def confined(session: Session, tables: Tables, filters: Iterable[Any]) -> sa.FromClause:
    """The records that the host's filters let through. Those filters see everything."""
    query = Query(session, tables, is_hosts=True)
    conditions = [query.condition(where) for where in filters]
    return query.select(query.table).where(*conditions).subquery()


class Query:
    """The joins of one statement on a collection."""

    def __init__(self, session: Session, tables: Tables, *, is_hosts: bool = False) -> None:
        self.session, self.tables, self._is_hosts = session, tables, is_hosts
        self.table = self._source = self._visible(tables, is_joined=is_hosts)
        self._joins: dict[tuple[str, ...], sa.FromClause] = {}
        self._conditions = self._values = 0

    def _visible(self, tables: Tables, is_joined: bool) -> sa.FromClause:
        if not self._is_hosts and self.session.view and (filters := self.session.view.filters[tables.name]):
            return confined(self.session, tables, filters)
        return tables.records.alias() if is_joined else tables.records

    @property
    def key(self) -> Expression:
        return self.tables.compared(self.tables.schema.key, self.table)

    def select(self, *columns: Any, where: Any = None) -> sa.Select[Any]:
        """Call this last, when the other names have been followed."""
        conditions = [] if where is None else [self.condition(where)]
        return sa.select(*columns).select_from(self._source).where(*conditions).correlate(None)

    def target(self, path: object) -> Target:
        if not isinstance(path, str):
            raise InvalidInput(f"A field's name is text, and this is a {type(path).__name__}.")
        names = checked_value(self.session.settings, str, path, "A field's name").split(".", MOST_STEPS)
        if len(names) > MOST_STEPS:
            raise LimitExceeded(f"A dotted name has up to {MOST_STEPS} parts.")
        tables, source = self.tables, self.table
        for place, name in enumerate(names, 1):
            if type_of(tables.schema, name, tables.name) is dict or place == len(names):
                break
            if name not in tables.schema.links:
                raise InvalidInput(f"{path!r:.80} goes past field {name!r}, which is neither a link nor a dict.")
            other = (
                self.session.tables(tables.schema.links[name]) if self._is_hosts else linked(self.session, tables, name)
            )
            tables, source = other, self._joined(tuple(names[:place]), tables.compared(name, source), other)
        return Target(path, tables, source, name, names[place:])

    def _joined(self, way: tuple[str, ...], link: Expression, other: Tables) -> sa.FromClause:
        if way not in self._joins:
            if len(self._joins) == MOST_LINKS:
                raise LimitExceeded(f"A call follows up to {MOST_LINKS} links.")
            source = self._joins[way] = self._visible(other, is_joined=True)
            self._source = self._source.outerjoin(source, other.compared(other.schema.key, source) == link)
        return self._joins[way]

    def condition(self, where: object, depth: int = 1) -> Expression:
        if not isinstance(where, Mapping):
            raise InvalidInput(f"A filter is a dict such as {{'age': {{'$gte': 30}}}}, not a {type(where).__name__}.")
        self._spend(depth)
        return sa.and_(sa.true(), *(self._part(name, given, depth) for name, given in where.items()))

    def _spend(self, depth: int, conditions: int = 0, values: int = 0) -> None:
        self._conditions, self._values = self._conditions + conditions, self._values + values
        if depth > MOST_DEPTH:
            raise LimitExceeded(f"A filter is nested up to {MOST_DEPTH} deep.")
        if self._conditions > MOST_CONDITIONS or self._values > MOST_VALUES:
            raise LimitExceeded(f"A filter has up to {MOST_CONDITIONS} conditions, and {MOST_VALUES:,} values in $in.")

    def _part(self, name: object, given: Any, depth: int) -> Expression:
        if not (isinstance(name, str) and name.startswith("$")):
            return self._on_field(self.target(name), given, depth)
        if name == "$not":
            return _negated(self.condition(given, depth + 1))
        if name in _OPERATORS:
            raise InvalidInput(f"{name} belongs under a field, as in {{'age': {{'{name}': ...}}}}.")
        if name not in _LOGIC:
            raise InvalidInput(unknown("There is no operator", name, _LOGIC))
        parts = []
        for each in _listed(given, f"The value of {name}"):
            self._spend(depth, conditions=not each)
            parts.append(self.condition(each, depth + 1))
        return sa.and_(sa.true(), *parts) if name == "$and" else sa.or_(sa.false(), *parts)

    def _on_field(self, target: Target, given: Any, depth: int) -> Expression:
        if not isinstance(given, Mapping) or (target.kind is dict and not any(str(name)[:1] == "$" for name in given)):
            given = {"$eq": given}
        elif not given:
            raise InvalidInput(f"The filter on {target.path!r} is empty. Give a value, or an operator such as $gte.")
        return sa.and_(*(self._operation(target, name, value, depth) for name, value in given.items()))

    def _operation(self, target: Target, name: str, value: Any, depth: int) -> Expression:
        self._spend(depth, conditions=1)
        if name == "$not":
            return _negated(self._on_field(target, value, depth + 1))
        if name in ("$eq", "$ne", "$in", "$nin"):
            values = [value] if name in ("$eq", "$ne") else _listed(value, f"{name} on {target.path!r}")
            self._spend(depth, values=len(values) if name in ("$in", "$nin") else 0)
            found = self._one_of(target, values, depth)
            return found if name in ("$eq", "$in") else _negated(found)
        if name not in _OPERATORS:
            raise InvalidInput(unknown(f"The filter on {target.path!r} has the unknown operator", name, _OPERATORS))
        if value is None and not (name == "$contains" and (target.steps or target.kind is list)):
            raise InvalidInput(f"{name} on {target.path!r} was given None. For a missing value, use None by itself.")
        return self._ordered(target, name, value) if name in _ORDERS else self._holds(target, name, value)

    def number_in(self, target: Target) -> Expression:
        """A dict holds a decimal as text, which no number matches, so a key that has only text is warned of."""

        def has(kind: type) -> bool:
            query = Query(self.session, target.tables, is_hosts=self._is_hosts)
            value = self.session.sql.json_value(target.tables.compared(target.field, query.table), target.steps, kind)
            return self.session.execute(query.select(1).where(value.is_not(None)).limit(1)).first() is not None

        if not has(float) and has(str):
            logger.warning(
                "%r holds text and no number, so it counts as missing here. A Decimal in a dict is stored as text: "
                "give it a field of its own.",
                target.path,
            )
        return self.session.sql.json_value(target.column, target.steps, float)

    def _checked(self, target: Target, value: Any, *, is_midnight: bool = False) -> Any:
        what = f"The filter on {target.path!r}"
        if target.steps:
            return checked_json(self.session.settings, value, what)
        checked = checked_value(self.session.settings, target.kind, value, what)
        is_day = type(value) is date or (isinstance(value, str) and len(value) <= 10)
        if target.kind is datetime and is_day and not is_midnight:
            raise InvalidInput(f"{what} has a date with no time. Give the time, or a day's range by $gte and $lt.")
        return target.tables.comparable(target.field, checked)

    def _one_of(self, target: Target, values: list[Any], depth: int) -> Expression:
        sql, column, steps = self.session.sql, target.column, target.steps
        given = [self._checked(target, value) for value in values if value is not None]
        parts: list[Expression] = []
        if len(given) < len(values):
            parts.append(sa.not_(sql.json_exists(column, steps)) if steps else column.is_(None))
        if target.kind is not list and target.kind is not dict:
            parts += [column == given[0] if len(given) == 1 else column.in_(given)] if given else []
            return sa.or_(sa.false(), *parts)
        if texts := [value for value in given if type(value) is str]:
            parts.append(sql.json_value(column, steps, str).in_(texts))
        if numbers := [sql.json_number(value) for value in given if type(value) in (int, float)]:
            parts.append(self.number_in(target).in_(numbers))
        others = [value for value in given if type(value) in (bool, list, dict)]
        self._spend(depth, conditions=max(len(others) - 1, 0))
        return sa.or_(sa.false(), *parts, *(sql.json_equals(column, steps, value) for value in others))

    def _ordered(self, target: Target, name: str, value: Any) -> Expression:
        sql, column, compare = self.session.sql, target.column, _ORDERS[name]
        if not target.steps and target.kind in (bool, list, dict):
            raise InvalidInput(f"{name} does not apply to {target.path!r}, which is a {target.kind.__name__}.")
        checked = self._checked(target, value, is_midnight=name in ("$gte", "$lt"))
        if not target.steps:
            result = compare(column, checked)
        elif type(checked) is str and not isinstance(value, Decimal):
            result = compare(sql.json_value(column, target.steps, str), checked)
        elif type(checked) in (int, float):
            result = compare(self.number_in(target), sql.json_number(checked))
        else:
            raise InvalidInput(f"{name} on {target.path!r} takes text, an int or a float, as a dict holds them.")
        return result

    def _holds(self, target: Target, name: str, value: Any) -> Expression:
        sql, column, steps, what = self.session.sql, target.column, target.steps, f"{name} on {target.path!r}"
        parts = []
        if name == "$contains" and (steps or target.kind is list):
            if (
                not steps
                and isinstance(value, list | tuple | set)
                and value
                and all(type(each) is str for each in value)
            ):
                raise InvalidInput(f"{what} takes one item. For several, join one $contains each by $and or $or.")
            parts.append(sql.json_has_item(column, steps, checked_json(self.session.settings, value, what)))
        if target.kind is str or (steps and (isinstance(value, str) or not parts)):
            text = sql.json_value(column, steps, str) if steps else column
            part = folded(checked_value(self.session.settings, str, value, what))
            is_ascii = sql.bytes_in(text) == sa.func.length(text)
            place = sql.position(part, sa.case((is_ascii, sa.func.lower(text)), else_=sql.folded_for(part, text)))
            parts.append(place > 0 if name == "$contains" else place == 1)
        if not parts:
            raise InvalidInput(f"{name} does not apply to {target.path!r}, which is of type {target.kind.__name__}.")
        return sa.or_(*parts)


def _listed(given: object, what: str) -> list[Any]:
    """A filter is read more than once, which would find an iterator empty."""
    if isinstance(given, Iterator):
        raise InvalidInput(f"{what} is an iterator. Pass a list.")
    if isinstance(given, Sized) and len(given) > MOST_VALUES:
        raise LimitExceeded(f"{what} has more than {MOST_VALUES:,} values. Use several calls.")
    return arguments.several(given, what)


def _negated(condition: Expression) -> Expression:
    """SQL's NOT would also leave out the records in which the field is missing."""
    return sa.not_(sa.func.coalesce(condition, sa.false(), type_=sa.Boolean))


class Allowed(NamedTuple):
    """The rows that a filter, and the caller's view, let through. None stands for all."""

    rows: sa.Select[Any] | None

    def __call__(self, row: Expression) -> list[Expression]:
        # The sum keeps SQLite from going through these rows and asking the other index about each.
        return [] if self.rows is None else [(row + 0).in_(self.rows)]


def allowed_by(session: Session, tables: Tables, where: Any) -> Allowed:
    query = Query(session, tables)
    rows = query.select(query.table.c._row, where=where)
    return Allowed(rows if where or query.table is not tables.records else None)
