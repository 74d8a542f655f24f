"""Reads a file as a collection's records, and proposes a schema if the collection has none."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from flow_memory.collections.declaration import GENERATED_KEY, MOST_FIELDS, checked_field_name, declared
from flow_memory.collections.files.columns import Column
from flow_memory.collections.files.escapes import unescaped
from flow_memory.collections.files.names import matching, names_a_code, proposed_name
from flow_memory.collections.files.spellings import MARKS, ORDERS
from flow_memory.collections.files.totals import refusing_totals
from flow_memory.collections.schema import Record, Schema
from flow_memory.collections.values import checked_value, unknown
from flow_memory.errors import InvalidInput, LimitExceeded, Option
from flow_memory.files.footers import NumberedRow, noting_footers
from flow_memory.files.formats import Formats
from flow_memory.files.json_reader import json_array, json_lines
from flow_memory.files.tables import Layout, Table
from flow_memory.files.text import Source, checked_path
from flow_memory.settings import Settings

_FORMATS = Formats("csv", "tsv", "xlsx", "json", "jsonl", txt="csv", tab="tsv", xlsm="xlsx", ndjson="jsonl")
_DELIMITED, _TABLES = ("csv", "tsv"), ("csv", "tsv", "xlsx")
_PROGRESS_ROWS = 2000
_MOST_HEADERS = 10 * MOST_FIELDS


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    """The options of an import, which docs/collection-files.md describes."""

    format: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        is_one_character = isinstance(self.delimiter, str) and len(self.delimiter) == 1
        for name, is_right, wanted in (
            ("date_order", self.date_order in ORDERS, "'dmy', 'mdy' or 'ymd'"),
            ("decimal_mark", self.decimal_mark in MARKS, "'.' or ','"),
            ("sheet", isinstance(self.sheet, str), "a sheet's name"),
            ("delimiter", is_one_character and self.delimiter not in ('"', "\r", "\n"), "one character, such as ';'"),
            ("header_row", _is_row(self.header_row), "a row's number, from 1"),
            ("last_row", _is_row(self.last_row), "a row's number, from 1"),
            ("ignore", isinstance(self.ignore, list | tuple) and {*map(type, self.ignore)} <= {str}, "a list of names"),
        ):
            if not is_right and (given := getattr(self, name)) is not None:
                raise InvalidInput(f"{name} takes {wanted}, and was given {given!r:.40}.")


class FileRecords:
    """A file's records, each with its location for error messages.

    The constructor reads the file to work out its columns, and iterating reads it again. `progress` counts both.
    """

    def __init__(
        self,
        settings: Settings,
        path: str | os.PathLike[str],
        collection: str,
        schema: Schema | None,
        key: str | None,
        options: Options,
        progress: Callable[[int, int], None],
    ) -> None:
        if schema and key is not None and matching(str(key), schema.fields) != schema.key:
            raise InvalidInput(
                f"Collection {collection!r} has the key {schema.key!r}, not {key!r:.80}.", "Name that key, or none."
            )
        self._settings, self._collection, self._options, self._progress = settings, collection, options, progress
        self._declared = schema.fields if schema else {}
        """The fields of the collection, or none if it does not exist yet."""
        path = checked_path(path)
        # JSON's escapes make a text up to six times as long, and a row may repeat the names of its columns.
        self._source = Source(path, path.name, options.encoding, longest_row=8 * settings.max_value_bytes + (1 << 18))
        self._format = _FORMATS.of_file(path, options.format)
        self._unit = {"json": "record", "jsonl": "line"}.get(self._format, "row")
        self.notes = self._source.notes
        self._fields: dict[str, str | None] = {}
        """The name of each header's field, or None if the column is ignored."""
        self._columns: dict[str, Column] = {}
        self._table = self._opened_table()
        self._has_checked_totals = False
        self._observe_columns()
        self.schema = schema or self._proposed_schema(key)

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        settings, start = self._settings, self._location("")
        steps = {
            header: (name, self._columns[name].value, self.schema.fields[name], f"Field {name!r}")
            for header, name in self._fields.items()
            if name is not None
        }
        for number, cells in self._rows(passes_done=1):
            record: Record = {}
            for header, cell in cells.items():
                if (step := steps.get(header)) is None:
                    if header not in self._fields:
                        raise InvalidInput(f"{self._source.name} changed while it was read. Import it again.")
                    continue
                name, value_of, kind, what = step
                try:
                    if name in record:
                        raise InvalidInput(f"Another key is also the field {name!r}. Rename or remove one.")
                    value = value_of(cell)
                    record[name] = None if value is None else checked_value(settings, kind, value, what)
                except InvalidInput as error:
                    raise error.at(f"{start}{number}, column {header!r:.80}") from None
            yield f"{start}{number}", record
        self._progress(2 * self._source.size, 2 * self._source.size)

    def _location(self, number: object) -> str:
        return f"{self._source.name}, {self._unit} {number}"

    def _unescaped(self, header: str) -> str:
        return unescaped(header) if self._format in _DELIMITED else header

    def _is_ignored(self, header: str) -> bool:
        return any(matching(header, [name]) for name in self._options.ignore or ())

    def _opened_table(self) -> Table | None:
        options, fields = self._options, self._declared
        usable = {"sheet": ["xlsx"], "delimiter": _DELIMITED, "header_row": _TABLES, "last_row": _TABLES}
        for name, formats in usable.items():
            if getattr(options, name) is not None and self._format not in formats:
                raise InvalidInput(f"The option {name} means nothing for a {self._format} file.", "Leave it out.")
        if self._unit != "row":
            return None

        def known_as(cell: str) -> str | None:
            return matching(self._unescaped(cell.strip()), fields) if fields and len(cell) < 300 else None

        def name_of(header: str) -> str:
            return known_as(header) or proposed_name(self._unescaped(header)) or header

        return Table(self._source, self._format, options, known_as, self._is_ignored, name_of)

    def _rows(self, passes_done: int) -> Iterator[tuple[int, dict[str, Any]]]:
        source, table = self._source, self._table
        is_all_text = self._declared and all(column.kind is str for column in self._columns.values())
        rows: Iterable[NumberedRow] = table or (json_array if self._format == "json" else json_lines)(source)
        if table and not self._has_checked_totals:
            end_is_given = self._options.last_row is not None
            rows = noting_footers(table if end_is_given else refusing_totals(table), source, end_is_given=end_is_given)
        done = 0
        for count, row in enumerate(rows):
            if count % _PROGRESS_ROWS == 0:
                done = max(done, min(source.position(), source.size))
                self._progress(passes_done * source.size + done, 2 * source.size)
            if not (table and table.repeats_header(row[1])):
                yield row
            elif is_all_text:
                source.note(f"Row {row[0]} is like the header. Every field is text, so it was taken as a record.")
                yield row
            else:
                source.note("Rows that repeat the header were passed over.")
        self._has_checked_totals = True

    def _observe_columns(self) -> None:
        table, fields, columns = self._table, self._fields, self._columns
        if table:
            for header in filter(None, table.header):
                self._add_column(header, table.header_row)
        pending = {header: columns[name] for header, name in fields.items() if name and columns[name].is_undecided}
        for number, cells in self._rows(passes_done=0) if pending or not table else ():
            if not table and not cells.keys() <= fields.keys():
                for header in cells:
                    if header not in fields and (name := self._add_column(header, number)):
                        pending[header] = columns[name]
            for header, cell in cells.items():
                if (column := pending.get(header)) and column.is_undecided:
                    column.observe(cell)
        # Programs that write decimal commas do not also separate the cells with commas.
        favours_point = table is None or table.delimiter == ","
        has_commas = any(column.marks == {","} for column in columns.values())
        for column in columns.values():
            column.assumes_point = favours_point and not has_commas

    def _add_column(self, header: str, number: int) -> str | None:
        try:
            name = self._fields[header] = self._field_for(header)
        except InvalidInput as error:
            raise error.at(f"{self._location(number)}, column {header!r:.80}") from None
        if name is None:
            self._source.note(f"Column {header!r:.80} was ignored.")
            return None
        if name != header:
            self._source.note(f"Column {header!r:.80} is the field {name!r}.")
        if name not in self._columns:
            is_code = self._table is not None and names_a_code(name)
            self._columns[name] = Column(
                header,
                self._declared[name] if self._declared else str if is_code else None,
                self._source.note,
                format=self._format,
                is_padded=self._table is not None and self._table.is_padded,
                decimal_mark=self._options.decimal_mark,
                date_order=self._options.date_order,
            )
        return name

    def _field_for(self, header: str) -> str | None:
        if self._is_ignored(header):
            return None
        if len(self._columns) > MOST_FIELDS or len(self._fields) > _MOST_HEADERS:
            raise LimitExceeded(
                f"A collection has up to {MOST_FIELDS} fields.", Option("ignore", None, "to leave some columns out")
            )
        plain = self._unescaped(header)
        name = matching(plain, self._declared) if self._declared else checked_field_name(proposed_name(plain) or plain)
        if name is None:
            problem = unknown(
                f"Collection {self._collection!r} has no field",
                header,
                self._declared,
            )
            raise InvalidInput(
                problem, "Rename the column, or add the field.", Option("ignore", [header[:200]], "to leave it out")
            )
        return name

    def _proposed_schema(self, key: str | None) -> Schema:
        if not self._columns:
            raise InvalidInput(f"{self._source.name} has no columns to make fields of. Create the collection first.")
        kinds = {
            name: column.kind or column.proposed_kind(is_id=name.rpartition("_")[2] == "id")
            for name, column in self._columns.items()
        }
        if key is not None and (key := matching(given := str(key), kinds)) is None:
            raise InvalidInput(unknown(f"{self._source.name} has no column for the key", given, kinds))
        if kinds.get(key or GENERATED_KEY, int) not in ((int, date, datetime) if key else (int,)):
            kinds[key or GENERATED_KEY] = str
        for name, column in self._columns.items():
            column.kind = kinds[name]
        return declared(self._settings, self._collection, kinds, key)


def _is_row(number: object) -> bool:
    return type(number) is int and 0 < number < 2**31
