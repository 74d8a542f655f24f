"""Reads a file as a collection's records, and proposes a schema if the collection has none."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from typing import Any

from flow_memory.collections.declaration import GENERATED_KEY, MOST_FIELDS, checked_field_name, declared, retyped
from flow_memory.collections.files.columns import INFERRED, WAS_INT, Column
from flow_memory.collections.files.escapes import unescaped
from flow_memory.collections.files.names import matching, names_a_code, names_a_key, proposed_name
from flow_memory.collections.files.notation import Ambiguous, Notation
from flow_memory.collections.files.options import Options
from flow_memory.collections.files.spellings import MARKS, ORDERS
from flow_memory.collections.files.survey import Survey
from flow_memory.collections.files.totals import refusing_totals
from flow_memory.collections.schema import Readings, Record, Schema
from flow_memory.collections.values import checked_value, unknown
from flow_memory.errors import InvalidInput, LimitExceeded, Note, Option
from flow_memory.files.bad_rows import BadRows
from flow_memory.files.footers import NumberedRow, noting_footers
from flow_memory.files.formats import Formats
from flow_memory.files.json_reader import json_array, json_lines
from flow_memory.files.tables import Table
from flow_memory.files.text import Source, checked_path
from flow_memory.settings import Settings

_FORMATS = Formats("csv", "tsv", "xlsx", "json", "jsonl", txt="csv", tab="tsv", xlsm="xlsx", ndjson="jsonl")
_DELIMITED, _TABLES = ("csv", "tsv"), ("csv", "tsv", "xlsx")
_PROGRESS_ROWS = 2000
_MOST_HEADERS = 10 * MOST_FIELDS
_LISTED_RENAMES = 20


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
        self._declared = schema.fields if schema else {}
        """The fields of the collection, or none if it does not exist yet."""
        path = checked_path(path)
        # JSON's escapes make a text up to six times as long, and a row may repeat the names of its columns.
        self._source = Source(path, path.name, options.encoding, longest_row=8 * settings.max_value_bytes + (1 << 18))
        self.name, self.note = self._source.name, self._source.note
        self._format = _FORMATS.of_file(path, options.format)
        self._unit = {"json": "record", "jsonl": "line"}.get(self._format, "row")
        self._earlier = earlier or {}
        self._fields: dict[str, str | None] = {}
        """The name of each header's field, or None if the column is ignored."""
        self.columns: dict[str, Column] = {}
        self._table = self._opened_table()
        self._has_checked_totals = False
        self._row_count = 0
        self._likely_key: str | None = None
        self._asked = dict.fromkeys(options.as_decimal, Decimal) | dict.fromkeys(options.as_text, str)
        self.retyped: dict[str, type] = {}
        """The stored fields that `as_text` and `as_decimal` give another type."""
        self.doubtful: list[str] = []
        """While iterating into an existing collection, the current record's fields that can be read two ways."""
        self.bad_rows = self._source.bad_rows = BadRows()
        try:
            self._observe_columns(counts_ids=schema is None and key is None)
            self.schema = retyped(schema, self.retyped) if schema else self._proposed_schema(key)
        except InvalidInput:
            with self.bad_rows:  # these may be the cause
                raise
        if self._table and not schema and key is None and options.header_row is None:
            self._table.note_other_header()
        self._note_columns()

    @property
    def notes(self) -> list[Note]:
        return self._source.notes

    def readings(self) -> Readings:
        """Return how this file's columns are read, for the collection to remember."""
        numbers = (name for name, kind in self.schema.fields.items() if kind in (int, float, Decimal))
        readings = {} if self._declared else {name: [INFERRED] for name in numbers}
        if self.schema.key in self.retyped:
            readings[self.schema.key] = [WAS_INT]
        for name, column in self.columns.items():
            if column.notation:
                readings.setdefault(name, []).append(str(column.notation.chosen))
            if column.currency:
                readings.setdefault(name, []).append(column.currency)
        return readings

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        settings, start = self._settings, f"{self.name}, "
        steps = {
            header: (name, self.columns[name].value, self.schema.fields[name], f"Field {name!r}")
            for header, name in self._fields.items()
            if name is not None
        }
        columns = self.columns if self._declared else {}
        in_doubt = [(header, name) for header, (name, *_) in steps.items() if columns and columns[name].is_in_doubt]
        ambiguous = set[str]()  # one row is enough to show that a column is
        self.bad_rows = self._source.bad_rows = BadRows()
        with self.bad_rows:
            for number, cells in self._rows(passes_done=1):
                record: Record = {}
                row, errors = f"{self._unit} {number}", dict[str, InvalidInput]()
                for header, cell in cells.items():
                    if (step := steps.get(header)) is None:
                        if header not in self._fields:
                            raise InvalidInput(f"{self.name} changed while it was read. Import it again.")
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
                    self.doubtful = [name for each, name in in_doubt if columns[name].has_two_readings(cells.get(each))]
                    yield start + row, record
                elif new := [(header, error) for header, error in errors.items() if header not in ambiguous]:
                    ambiguous.update(header for header, error in new if isinstance(error, Ambiguous))
                    self.bad_rows.add(*(_in_column(start + row, header, error) for header, error in new))
        self._progress(2 * self._source.size, 2 * self._source.size)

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
        is_all_text = self._declared and all(column.kind is str for column in self.columns.values())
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
        table, fields, columns = self._table, self._fields, self.columns
        pending: dict[str, Survey] = {}
        refused = []

        def add(header: str, number: int) -> None:
            fields[header] = None
            try:
                fields[header] = self._field_for(header)
            except InvalidInput as error:
                refused.append(_in_column(f"{self.name}, {self._unit} {number}", header, error))
                if isinstance(error, LimitExceeded):
                    raise refused[-1] from None
                self.bad_rows.add(refused[-1])
            if name := fields[header]:
                survey = columns.setdefault(name, self._column(header, name)).survey
                survey.counts_gaps |= counts_ids and name == GENERATED_KEY
                if counts_ids and self._options.proposes_key and not self._likely_key and names_a_key(name):
                    # No later column is tried: in the lines of orders, a product's code can be unique by chance.
                    self._likely_key, survey.distinct, survey.counts_gaps = name, set(), True
                survey.wants_more |= survey.counts_gaps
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
        for name in self._asked:
            if not any(matching(name, each) for each in (self.columns, filter(fields.get, fields))):
                raise InvalidInput(unknown(f"{self.name} has no column", name, self.columns))
        self._settle_notations()

    def _settle_notations(self) -> None:
        surveys = [column.survey for column in self.columns.values()]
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
        kind, earlier = chosen.get(name, str if is_code else None), self._earlier.get(name, ())
        for asked, its_kind in self._asked.items():
            kind = its_kind if matching(asked, [name]) or matching(asked, [header]) else kind
        if kind and self._declared.get(name, kind) is not kind:
            self.retyped[name] = kind
        marks = Notation(MARKS, self._options.decimal_mark, earlier)
        orders = Notation(ORDERS, self._options.date_order, earlier)
        return Column(
            header,
            kind,
            Survey(kind, marks, orders, is_json=self._table is None),
            self.note,
            format=self._format,
            is_padded=self._table is not None and self._table.is_padded,
            earlier=earlier,
        )

    def _note_columns(self) -> None:
        renames = [f"{header!r:.80} is {name!r}" for header, name in self._fields.items() if name not in (None, header)]
        if renames:
            more = f", and {len(renames) - _LISTED_RENAMES} more" if renames[_LISTED_RENAMES:] else ""
            self.note(f"Some columns have another name as fields: {', '.join(renames[:_LISTED_RENAMES])}{more}.")
        for header in (header for header, name in self._fields.items() if name is None):
            self.note(f"Column {header!r:.80} was ignored.")
        for column in self.columns.values():
            column.compare_with_earlier_imports()

    def _field_for(self, header: str) -> str | None:
        if self._is_ignored(header):
            return None
        if len(self.columns) > MOST_FIELDS or len(self._fields) > _MOST_HEADERS:
            raise LimitExceeded(
                f"A collection has up to {MOST_FIELDS} fields.", Option("ignore", None, "to leave some columns out")
            )
        plain = self._unescaped(header)
        name = matching(plain, self._declared) if self._declared else checked_field_name(proposed_name(plain) or plain)
        if name is None:
            problem = unknown(f"Collection {self._collection!r} has no field", header, self._declared)
            raise InvalidInput(
                problem, "Rename the column, or add the field.", Option("ignore", [header[:200]], "to leave it out")
            )
        return name

    def _proposed_schema(self, key: str | None) -> Schema:
        if not self.columns:
            raise InvalidInput(f"{self.name} has no columns to make fields of. Create the collection first.")
        columns = self.columns
        kinds = {name: each.kind or each.survey.proposed_kind(name, each.note) for name, each in columns.items()}
        if key is not None and (key := matching(given := str(key), kinds)) is None:
            raise InvalidInput(unknown(f"{self.name} has no column for the key", given, kinds))
        ids, generated, likely = columns.get(GENERATED_KEY), GENERATED_KEY, self._likely_key
        gaps = self._row_count - ids.survey.filled(kinds[GENERATED_KEY]) if ids else 0
        if likely and (gaps or not ids) and kinds[likely] in (str, int):
            survey = columns[likely].survey
            key = likely if len(survey.distinct or ()) == survey.filled(kinds[likely]) == self._row_count else None
        if key is None and ids and gaps:
            names = ("record_id" + f"_{number}" * (number > 1) for number in count(1))
            generated = next(name for name in names if not matching(name, kinds))
            ids.note(
                f"{gaps:,} of {self._row_count:,} cells are empty, so it is not the key, and the records are numbered "
                f"in {generated!r}. Importing them again adds them again",
                Option("key", None, "on a collection's first import, with a column that tells the records apart"),
            )
        elif kinds.get(key or GENERATED_KEY, int) not in ((int, date, datetime) if key else (int,)):
            kinds[key or GENERATED_KEY] = str
        if empty := [name for name, each in columns.items() if not (each.kind or each.survey.filled(str))]:
            self.note(f"Columns that have no value became text fields: {str(empty)[1:-1]:.400}.")
        for name, column in columns.items():
            column.kind = kinds[name]
        if generated != GENERATED_KEY:
            kinds, key = {generated: int} | kinds, generated
        schema = declared(self._settings, self._collection, kinds, key)
        return replace(schema, generates_keys=key is None or generated != GENERATED_KEY)


def _in_column(location: str, header: str, error: InvalidInput) -> InvalidInput:
    kind = InvalidInput if isinstance(error, Ambiguous) else type(error)
    return kind(error.problem, *error.remedies).at(f"{location}, column {header!r:.80}")
