"""Reads the rows of a pandas or Polars DataFrame as records. Whoever has a frame has imported its library already."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from flow_memory.codec.arguments import native
from flow_memory.collections.schema import Record, Schema
from flow_memory.collections.session import logger
from flow_memory.errors import InvalidInput

_Table = tuple[list[Any], Iterable[Sequence[Any]], set[str]]
"""A frame's column names, its rows, and the columns whose nanoseconds the rows lack."""


def is_frame(given: object) -> bool:
    return _is_a(given, "pandas", "DataFrame") or _is_a(given, "polars", "DataFrame")


def _is_a(value: object, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def records_in(frame: Any, schema: Schema, depth: int) -> Iterator[Record]:
    """Yield each row as a record, which has yet to be validated. `depth` is the limit on nesting."""
    names, rows, too_fine = _pandas(frame) if _is_a(frame, "pandas", "DataFrame") else _polars(frame)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InvalidInput(f"The DataFrame has {twice!r:.80} twice among its columns and index. Rename or drop one.")
    # A frame cannot leave a cell out, so a gap in a required field gets the field's default.
    defaulted = schema.defaults.keys() & schema.required
    for row in rows:
        record = {}
        for name, cell in zip(names, row, strict=True):
            if (value := _plain(cell, depth)) is not None or name not in defaulted:
                record[name] = _for_field(value, name, schema.fields.get(name))
            if isinstance(value, datetime) and getattr(value, "nanosecond", None):
                too_fine.add(name)
        yield record
    for name in sorted(too_fine):
        logger.warning("Column %r has times with nanoseconds, which are cut to microseconds. Round them first.", name)


def _pandas(frame: Any) -> _Table:
    """A named index counts as a column. One with no name is passed over, if it only numbers the rows."""
    columns = list(frame.items())
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.name is not None:
            is_copy = any(name == level.name and column.array.equals(level.array) for name, column in columns)
            columns += [] if is_copy else [(level.name, level)]
        elif len(level) and level.dtype.kind not in "iu":
            raise InvalidInput(
                "The DataFrame's index has no name, so its labels would be lost. Name their field with "
                "frame.rename_axis('field'), or leave them out with frame.reset_index(drop=True)."
            )
    return [name for name, _ in columns], zip(*(column for _, column in columns), strict=True), set()


def _polars(frame: Any) -> _Table:
    times = (column for column in frame.get_columns() if column.dtype == sys.modules["polars"].Datetime)
    return frame.columns, frame.iter_rows(), {each.name for each in times if (each.dt.nanosecond() % 1000).max()}


def _plain(value: Any, depth: int) -> Any:
    """Turn each kind of missing value into None, and numpy's values into Python's, also inside lists and dicts."""
    if type(value) in (str, int, bool) or depth < 0:  # deeper nesting is refused later
        return value
    if isinstance(value, dict):
        return {key: _plain(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list | tuple) or (_is_a(value, "numpy", "ndarray") and value.ndim):
        return [_plain(each, depth - 1) for each in value]
    if _is_a(value, "numpy", "datetime64") and "pandas" in sys.modules:
        value = sys.modules["pandas"].Timestamp(value)
    value = native(value)
    is_missing = value != value if isinstance(value, float | Decimal | date) else type(value).__name__ == "NAType"
    return None if is_missing else value


def _for_field(value: Any, name: str, kind: type | None) -> Any:
    """Undo pandas' conversions: it keeps a date as its midnight, and whole numbers beside a gap as floats."""
    if kind is date and isinstance(value, datetime) and value.time() == time():
        return value.date()
    if kind in (int, Decimal) and type(value) is float and value.is_integer():
        if abs(value) >= 2**53:
            raise InvalidInput(
                f"Column {name!r} has a float that is too large to be exact. Read it as integers from the start: "
                "in pandas, dtype='Int64' allows gaps."
            )
        return int(value)
    return value
