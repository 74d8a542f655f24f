"""Writes a collection's records to a file that imports back unchanged."""

import csv
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, TextIO

import orjson

from flow_memory.codec.values import dumps
from flow_memory.collections.files.escapes import NO_VALUE, escaped
from flow_memory.collections.schema import Record, Schema
from flow_memory.errors import InvalidInput
from flow_memory.files.formats import Formats
from flow_memory.files.text import checked_path

_FORMATS = Formats("csv", "jsonl", txt="csv", ndjson="jsonl")
_CELLS: dict[type, Callable[[Any], str]] = {
    str: escaped,
    int: str,
    float: repr,
    bool: lambda value: "true" if value else "false",
    Decimal: lambda value: format(value, "f"),
    date: date.isoformat,
    datetime: datetime.isoformat,
    list: lambda value: dumps(value).decode(),
    dict: lambda value: dumps(value).decode(),
}


def write_records(
    path: str | os.PathLike[str], schema: Schema, records: Iterable[Record], format: str | None = None
) -> int:
    """Return how many records were written. The file appears only when complete, and only its owner can read it."""
    given = checked_path(path)
    write = _write_csv if _FORMATS.of_file(given, format) == "csv" else _write_json_lines
    target = os.path.realpath(given)
    if os.path.exists(target) and not os.path.isfile(target):
        raise InvalidInput(f"{given} is a folder, a pipe or a device. Pass the path of a file.")
    try:
        descriptor, unfinished = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".export.")
        try:
            with open(descriptor, "w", encoding="utf-8", newline="") as file:
                count = write(file, schema, records)
                file.flush()
                os.fsync(descriptor)
            os.replace(unfinished, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(unfinished)
    except OSError as error:
        raise InvalidInput(f"{given} cannot be written: {error.strerror}. Choose another path.") from None
    return count


def _write_csv(file: TextIO, schema: Schema, records: Iterable[Record]) -> int:
    file.write("\ufeff")  # without it, Excel does not take the file for UTF-8
    writer = csv.writer(file)
    writer.writerow(map(escaped, schema.fields))
    columns = [(name, _CELLS[kind]) for name, kind in schema.fields.items()]
    count = 0
    for record in records:
        row = ["" if (value := record.get(name)) is None else cell(value) for name, cell in columns]
        writer.writerow(row if any(row) else [NO_VALUE, *row[1:]])
        count += 1
    return count


def _write_json_lines(file: TextIO, schema: Schema, records: Iterable[Record]) -> int:
    count = 0
    for record in records:
        fields = {name: record.get(name) for name in schema.fields}
        # Datetimes go through `_exact_json`, since orjson would round their UTC offset to the minute.
        line = orjson.dumps(fields, _exact_json, orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_APPEND_NEWLINE)
        file.write(line.decode())
        count += 1
    return count


def _exact_json(value: Decimal | date) -> object:
    return orjson.Fragment(format(value, "f")) if isinstance(value, Decimal) else value.isoformat()
