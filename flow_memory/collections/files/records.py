"""Reads a file as a collection's records, and proposes a schema if the collection has none."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from typing import Any

from flow_memory.collections.declaration import GENERATED_KEY, MOST_FIELDS, checked_field_name, declared
from flow_memory.collections.files.columns import Column
from flow_memory.collections.files.escapes import unescaped
from flow_memory.collections.files.names import matching, names_a_code, proposed_name
from flow_memory.collections.files.notation import Ambiguous, Notation
from flow_memory.collections.files.spellings import MARKS, ORDERS
from flow_memory.collections.files.survey import Survey
from flow_memory.collections.files.totals import refusing_totals
from flow_memory.collections.schema import Readings, Record, Schema
from flow_memory.collections.values import checked_value, unknown
from flow_memory.errors import InvalidInput, LimitExceeded, Option, Remedy
from flow_memory.files.bad_rows import BadRows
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
_LISTED_RENAMES = 20
_INFERRED = "inferred"


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    """The options of an import, which docs/reference/collection-files.md describes."""

    format: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None
    ignore: Sequence[str] = ()
    types: Mapping[str, type] = field(default_factory=dict)
    """What the operator chose in a preview for the fields of a new collection, in place of the proposed types."""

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
    Iterating skips the bad rows, and ends with an error that names them. `earlier` is from earlier imports.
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
        earlier: Readings | None = None,
    ) -> None:
        if schema and key is not None and matching(str(key), schema.fields) != schema.key:
            raise InvalidInput(
                f"Collection {collection!r} has the key {schema.key!r}, not {key!r:.80}.", "Name that key, or none."
            )
        self._settings, self._collection, self._options, self._progress = settings, collection, options, progress
        self.stored_schema = schema
        self._declared = schema.fields if schema else {}
        """The fields of the collection, or none if it does not exist yet."""
        path = checked_path(path)
        # JSON's escapes make a text up to six times as long, and a row may repeat the names of its columns.
        self._source = Source(path, path.name, options.encoding, longest_row=8 * settings.max_value_bytes + (1 << 18))
        self._format = _FORMATS.of_file(path, options.format)
        self._unit = {"json": "record", "jsonl": "line"}.get(self._format, "row")
        self.earlier = earlier or {}
        self._fields: dict[str, str | None] = {}
        """The name of each header's field, or None if the column is ignored."""
        self._columns: dict[str, Column] = {}
        self._table = self._opened_table()
        self._has_checked_totals = False
        self._row_count = 0
        self.bad_rows = self._source.bad_rows = BadRows()
        try:
            self._observe_columns(counts_ids=schema is None and key is None)
            self.schema = schema or self._proposed_schema(key)
        except InvalidInput:
            with self.bad_rows:  # these may be the cause
                raise
        self._note_columns()

    @property
    def notes(self) -> list[str]:
        return self._source.notes

    def note(self, problem: str, *remedies: Remedy) -> None:
        self._source.note(problem, *remedies)

    def readings(self) -> Readings:
        """Return how this file's columns are read, for the collection to remember."""
        numbers = (name for name, kind in self.schema.fields.items() if kind in (int, float, Decimal))
        readings = {} if self._declared else {name: [_INFERRED] for name in numbers}
        for name, column in self._columns.items():
            if column.notation:
                readings.setdefault(name, []).append(str(column.notation.chosen))
        return readings

    def rereadings(self, earlier: Readings) -> dict[str, InvalidInput]:
        """Return, for each field that was read in another way before, the error for a value that this would change.

        The key's error is raised at once.
        """
        errors, key = {}, self.schema.key
        for name, column in self._columns.items():
            if error := column.rereading(earlier.get(name, ()), is_key=name == key):
                errors[name] = error
        if key in errors:  # such a key names another record, so no change to a stored one would show it
            raise errors[key].at(f"{self._source.name}, column {self._columns[key].header!r:.80}")
        return errors

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        settings, start = self._settings, f"{self._source.name}, "
        steps = {
            header: (name, self._columns[name].value, self.schema.fields[name], f"Field {name!r}")
            for header, name in self._fields.items()
            if name is not None
        }
        ambiguous = set[str]()  # one row is enough to show that a column is
        self.bad_rows = self._source.bad_rows = BadRows()
        with self.bad_rows:
            for number, cells in self._rows(passes_done=1):
                record: Record = {}
                row, errors = f"{self._unit} {number}", dict[str, InvalidInput]()
                for header, cell in cells.items():
                    if (step := steps.get(header)) is None:
                        if header not in self._fields:
                            raise InvalidInput(f"{self._source.name} changed while it was read. Import it again.")
                        continue
                    name, value_of, kind, what = step
                    try:
                        if name in record:
                            raise InvalidInput(f"Another key is also the field {name!r}.", "Rename or remove one.")
                        value = value_of(cell, row)
                        record[name] = None if value is None else checked_value(settings, kind, value, what)
                    except InvalidInput as error:
                        errors[header] = error
                if not errors:
                    yield start + row, record
                elif new := [(header, error) for header, error in errors.items() if header not in ambiguous]:
                    ambiguous.update(header for header, error in new if isinstance(error, Ambiguous))
                    self.bad_rows.add(*(_in_column(start + row, header, error) for header, error in new))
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
        for index, row in enumerate(rows):
            if index % _PROGRESS_ROWS == 0:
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

    def _observe_columns(self, *, counts_ids: bool) -> None:
        table, fields, columns = self._table, self._fields, self._columns
        pending: dict[str, Survey] = {}
        refused = []

        def add(header: str, number: int) -> None:
            fields[header] = None
            try:
                fields[header] = self._field_for(header)
            except InvalidInput as error:
                refused.append(_in_column(self._location(number), header, error))
                if isinstance(error, LimitExceeded):
                    raise refused[-1] from None
                self.bad_rows.add(refused[-1])
            if name := fields[header]:
                survey = columns.setdefault(name, self._column(header, name)).survey
                survey.counts_gaps = counts_ids and name == GENERATED_KEY
                pending.update({header: survey} if survey.wants_more else {})

        for header in filter(None, table.header if table else ()):
            add(header, table.header_row if table else 0)
        for number, cells in self._rows(passes_done=0) if not table or (pending and not refused) else ():
            self._row_count += 1
            if not table and not cells.keys() <= fields.keys():
                for header in cells:
                    if header not in fields:
                        add(header, number)
            row = f"{self._unit} {number}"
            for header, cell in cells.items():
                if (survey := pending.get(header)) and survey.wants_more:
                    survey.observe(cell, row)
        if refused:
            raise self.bad_rows.refusal()
        self._settle_notations()

    def _settle_notations(self) -> None:
        surveys = [column.survey for column in self._columns.values()]
        # Programs that write decimal commas do not also separate the cells with commas.
        favours_point = self._table is None or self._table.delimiter == ","
        favours_point = favours_point and not any(survey.marks.fitting() == [","] for survey in surveys)
        for survey in surveys:
            survey.marks.settle(
                "." if favours_point and survey.doubtful_marks == {"."} and not survey.currencies else None
            )
            survey.orders.settle()

    def _column(self, header: str, name: str) -> Column:
        is_code = self._table is not None and names_a_code(name)
        chosen = self._declared or self._options.types
        kind, earlier = chosen.get(name, str if is_code else None), self.earlier.get(name, ())
        marks = Notation(MARKS, self._options.decimal_mark, earlier)
        orders = Notation(ORDERS, self._options.date_order, earlier)
        return Column(
            header,
            kind,
            Survey(kind, marks, orders, is_json=self._table is None),
            self._source.note,
            format=self._format,
            is_padded=self._table is not None and self._table.is_padded,
            is_inferred=_INFERRED in earlier,
        )

    def _note_columns(self) -> None:
        renames = [f"{header!r:.80} is {name!r}" for header, name in self._fields.items() if name not in (None, header)]
        if renames:
            more = f", and {len(renames) - _LISTED_RENAMES} more" if renames[_LISTED_RENAMES:] else ""
            self.note(f"Some columns have another name as fields: {', '.join(renames[:_LISTED_RENAMES])}{more}.")
        for header in (header for header, name in self._fields.items() if name is None):
            self.note(f"Column {header!r:.80} was ignored.")
        for column in self._columns.values():
            column.compare_with_earlier_imports()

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
        columns = self._columns
        kinds = {name: each.kind or each.survey.proposed_kind(name, each.note) for name, each in columns.items()}
        if key is not None and (key := matching(given := str(key), kinds)) is None:
            raise InvalidInput(unknown(f"{self._source.name} has no column for the key", given, kinds))
        ids, generated = columns.get(GENERATED_KEY), GENERATED_KEY
        if key is None and ids and (gaps := self._row_count - ids.survey.filled(kinds[GENERATED_KEY])):
            names = ("record_id" + f"_{number}" * (number > 1) for number in count(1))
            generated = next(name for name in names if not matching(name, kinds))
            ids.note(
                f"{gaps:,} of {self._row_count:,} cells are empty, so it is not the key, and the records are numbered "
                f"in {generated!r}. Importing them again adds them again",
                Option("key", None, "on a collection's first import, with a column that tells the records apart"),
            )
        elif kinds.get(key or GENERATED_KEY, int) not in ((int, date, datetime) if key else (int,)):
            kinds[key or GENERATED_KEY] = str
        for name, column in columns.items():
            column.kind = kinds[name]
        if generated == GENERATED_KEY:
            return declared(self._settings, self._collection, kinds, key)
        return replace(
            declared(self._settings, self._collection, {generated: int} | kinds, generated), generates_keys=True
        )


def _in_column(location: str, header: str, error: InvalidInput) -> InvalidInput:
    kind = InvalidInput if isinstance(error, Ambiguous) else type(error)
    return kind(error.problem, *error.remedies).at(f"{location}, column {header!r:.80}")


def _is_row(number: object) -> bool:
    return type(number) is int and 0 < number < 2**31
