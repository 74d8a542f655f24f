"""Compiles filters, and the dotted field names in them, to SQL."""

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

_COMPARISONS: dict[str, Callable[[Any, Any], Expression]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_COMPARISONS, "$in", "$nin", "$contains", "$startswith", "$not")
_LOGIC = ("$and", "$or", "$not")


class Target(NamedTuple):
    """What a dotted name refers to: a field, maybe of a linked collection, and maybe a path inside its value."""

    path: str
    tables: Tables
    source: sa.FromClause
    field: str
    steps: list[str]
    """The keys to follow inside a dict field. It is empty if the name ends at the field."""

    @property
    def kind(self) -> type:
        return self.tables.schema.fields[self.field]

    @property
    def column(self) -> Expression:
        return self.tables.compared(self.field, self.source)


def linked_tables(session: Session, tables: Tables, name: str, *, ignores_view: bool = False) -> Tables:
    """Return the collection that a field links to. Raise if the field is no link, or leads outside the view."""
    type_of(tables.schema, name, tables.name)
    if name not in tables.schema.links:
        raise InvalidInput(unknown(f"Collection {tables.name!r} has no link", name, tables.schema.links))
    if session.view and not ignores_view and tables.schema.links[name] not in session.view.filters:
        raise NotAllowed(f"Field {name!r} leads to a collection that is not offered here. Use the field by itself.")
    return session.tables(tables.schema.links[name])


def filtered_records(session: Session, tables: Tables, filters: Iterable[Any]) -> sa.FromClause:
    """Return a subquery of the records that match a view's filters, which may themselves refer to hidden records."""
    query = Query(session, tables, ignores_view=True)
    conditions = [query.condition(where) for where in filters]
    return query.select(query.table).where(*conditions).subquery()


class Query:
    """Builds one statement on a collection: it joins the links that names follow, and applies the session's view."""

    def __init__(self, session: Session, tables: Tables, *, ignores_view: bool = False) -> None:
        self.session, self.tables, self._ignores_view = session, tables, ignores_view
        self.table = self._source = self._visible(tables, is_joined=ignores_view)
        self._joins: dict[tuple[str, ...], sa.FromClause] = {}
        self._conditions = self._values = 0

    def _visible(self, tables: Tables, is_joined: bool) -> sa.FromClause:
        view = None if self._ignores_view else self.session.view
        if view and (filters := view.filters[tables.name] + view.owner_filters(tables.schema)):
            return filtered_records(self.session, tables, filters)
        return tables.records.alias() if is_joined else tables.records

    @property
    def key(self) -> Expression:
        return self.tables.compared(self.tables.schema.key, self.table)

    def select(self, *columns: Any, where: Any = None) -> sa.Select[Any]:
        """Build the statement. Call this after `target`, so that it includes the joins that `target` added."""
        conditions = [] if where is None else [self.condition(where)]
        return sa.select(*columns).select_from(self._source).where(*conditions).correlate(None)

    def target(self, path: object) -> Target:
        if not isinstance(path, str):
            raise InvalidInput(f"A field's name is text, and this is a {type(path).__name__}.")
        names = checked_value(self.session.settings, str, path, "A field's name").split(".", MOST_STEPS)
        if len(names) > MOST_STEPS:
            raise LimitExceeded(f"A dotted name can have up to {MOST_STEPS} parts.")
        tables, source = self.tables, self.table
        for position, name in enumerate(names, 1):
            if type_of(tables.schema, name, tables.name) is dict or position == len(names):
                break
            if name not in tables.schema.links:
                raise InvalidInput(f"{path!r:.80} goes past field {name!r}, which is neither a link nor a dict.")
            other = linked_tables(self.session, tables, name, ignores_view=self._ignores_view)
            tables, source = other, self._joined(tuple(names[:position]), tables.compared(name, source), other)
        return Target(path, tables, source, name, names[position:])

    def _joined(self, link_path: tuple[str, ...], link: Expression, other: Tables) -> sa.FromClause:
        if link_path not in self._joins:
            if len(self._joins) == MOST_LINKS:
                raise LimitExceeded(f"A call can follow up to {MOST_LINKS} links.")
            source = self._joins[link_path] = self._visible(other, is_joined=True)
            self._source = self._source.outerjoin(source, other.compared(other.schema.key, source) == link)
        return self._joins[link_path]

    def condition(self, where: object, depth: int = 1) -> Expression:
        if not isinstance(where, Mapping):
            raise InvalidInput(f"A filter is a dict such as {{'age': {{'$gte': 30}}}}, not a {type(where).__name__}.")
        self._check_limits(depth)
        return sa.and_(sa.true(), *(self._part(name, given, depth) for name, given in where.items()))

    def _check_limits(self, depth: int, conditions: int = 0, values: int = 0) -> None:
        self._conditions, self._values = self._conditions + conditions, self._values + values
        if depth > MOST_DEPTH:
            raise LimitExceeded(f"A filter can be nested up to {MOST_DEPTH} levels deep.")
        if self._conditions > MOST_CONDITIONS or self._values > MOST_VALUES:
            raise LimitExceeded(f"A filter can have {MOST_CONDITIONS} conditions and {MOST_VALUES:,} values in $in.")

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
            self._check_limits(depth, conditions=not each)
            parts.append(self.condition(each, depth + 1))
        return sa.and_(sa.true(), *parts) if name == "$and" else sa.or_(sa.false(), *parts)

    def _on_field(self, target: Target, given: Any, depth: int) -> Expression:
        if not isinstance(given, Mapping) or (target.kind is dict and not any(str(name)[:1] == "$" for name in given)):
            given = {"$eq": given}
        elif not given:
            raise InvalidInput(f"The filter on {target.path!r} is empty. Give a value, or an operator such as $gte.")
        return sa.and_(*(self._operation(target, name, value, depth) for name, value in given.items()))

    def _operation(self, target: Target, name: str, value: Any, depth: int) -> Expression:
        self._check_limits(depth, conditions=1)
        if name == "$not":
            return _negated(self._on_field(target, value, depth + 1))
        if name in ("$eq", "$ne", "$in", "$nin"):
            values = [value] if name in ("$eq", "$ne") else _listed(value, f"{name} on {target.path!r}")
            self._check_limits(depth, values=len(values) if name in ("$in", "$nin") else 0)
            found = self._one_of(target, values, depth)
            return found if name in ("$eq", "$in") else _negated(found)
        if name not in _OPERATORS:
            raise InvalidInput(unknown(f"The filter on {target.path!r} has the unknown operator", name, _OPERATORS))
        if value is None and not (name == "$contains" and (target.steps or target.kind is list)):
            raise InvalidInput(f"{name} on {target.path!r} was given None. For a missing value, use None by itself.")
        return (self._comparison if name in _COMPARISONS else self._text_or_item)(target, name, value)

    def number_in(self, target: Target) -> Expression:
        """Return the number at a path inside a dict. Warn if the path holds only text, as it does for Decimals."""

        def has(kind: type) -> bool:
            query = Query(self.session, target.tables, ignores_view=self._ignores_view)
            value = self.session.sql.json_value(target.tables.compared(target.field, query.table), target.steps, kind)
            return self.session.execute(query.select(1).where(value.is_not(None)).limit(1)).first() is not None

        if not has(float) and has(str):
            logger.warning(
                "%r holds text and no number, so it counts as missing here. A Decimal in a dict is stored as text: "
                "give it a field of its own.",
                target.path,
            )
        return self.session.sql.json_value(target.column, target.steps, float)

    def _checked(self, target: Target, value: Any, *, allows_date: bool = False) -> Any:
        what = f"The filter on {target.path!r}"
        if target.steps:
            return checked_json(self.session.settings, value, what)
        checked = checked_value(self.session.settings, target.kind, value, what)
        is_day = type(value) is date or (isinstance(value, str) and len(value) <= 10)
        if target.kind is datetime and is_day and not allows_date:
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
        self._check_limits(depth, conditions=max(len(others) - 1, 0))
        return sa.or_(sa.false(), *parts, *(sql.json_equals(column, steps, value) for value in others))

    def _comparison(self, target: Target, name: str, value: Any) -> Expression:
        sql, column, compare = self.session.sql, target.column, _COMPARISONS[name]
        if not target.steps and target.kind in (bool, list, dict):
            raise InvalidInput(f"{name} does not apply to {target.path!r}, which is a {target.kind.__name__}.")
        checked = self._checked(target, value, allows_date=name in ("$gte", "$lt"))
        if not target.steps:
            result = compare(column, checked)
        elif type(checked) is str and not isinstance(value, Decimal):
            result = compare(sql.json_value(column, target.steps, str), checked)
        elif type(checked) in (int, float):
            result = compare(self.number_in(target), sql.json_number(checked))
        else:
            raise InvalidInput(f"{name} on {target.path!r} takes text, an int or a float when it is inside a dict.")
        return result

    def _text_or_item(self, target: Target, name: str, value: Any) -> Expression:
        sql, column, steps, what = self.session.sql, target.column, target.steps, f"{name} on {target.path!r}"
        parts = []
        if name == "$contains" and (steps or target.kind is list):
            is_texts = isinstance(value, list | tuple | set) and value and all(type(each) is str for each in value)
            if is_texts and not steps:
                raise InvalidInput(f"{what} takes one item. For several, join one $contains each by $and or $or.")
            parts.append(sql.json_has_item(column, steps, checked_json(self.session.settings, value, what)))
        if target.kind is str or (steps and (isinstance(value, str) or not parts)):
            text = sql.json_value(column, steps, str) if steps else column
            part = folded(checked_value(self.session.settings, str, value, what))
            is_ascii = sql.bytes_in(text) == sa.func.length(text)
            position = sql.position(part, sa.case((is_ascii, sa.func.lower(text)), else_=sql.folded_for(part, text)))
            parts.append(position > 0 if name == "$contains" else position == 1)
        if not parts:
            raise InvalidInput(f"{name} does not apply to {target.path!r}, which is of type {target.kind.__name__}.")
        return sa.or_(*parts)


def _listed(given: object, what: str) -> list[Any]:
    """Return the values as a list. An iterator is refused, because a filter may be read more than once."""
    if isinstance(given, Iterator):
        raise InvalidInput(f"{what} is an iterator. Pass a list.")
    if isinstance(given, Sized) and len(given) > MOST_VALUES:
        raise LimitExceeded(f"{what} has more than {MOST_VALUES:,} values. Use several calls.")
    return arguments.several(given, what)


def _negated(condition: Expression) -> Expression:
    """Negate a condition, treating NULL as false, so that the result includes records that lack the field."""
    return sa.not_(sa.func.coalesce(condition, sa.false(), type_=sa.Boolean))


class Allowed(NamedTuple):
    """Selects the ids of the rows that a filter and the view allow. `rows` is None if all are allowed."""

    rows: sa.Select[Any] | None

    def __call__(self, row: Expression) -> list[Expression]:
        # `+ 0` stops SQLite from looping over these rows and probing the search index once for each.
        return [] if self.rows is None else [(row + 0).in_(self.rows)]


def allowed_by(session: Session, tables: Tables, where: Any) -> Allowed:
    query = Query(session, tables)
    rows = query.select(query.table.c._row, where=where)
    return Allowed(rows if where or query.table is not tables.records else None)
