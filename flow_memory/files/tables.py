"""The rows under the header of a CSV, TSV or Excel file, one at a time."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, islice, pairwise
from typing import Any

from flow_memory.errors import InvalidInput, Option, Remedy
from flow_memory.files import headers, workbooks
from flow_memory.files.headers import KnownAs, Row, count_known, extent, filled, is_empty, looks_like_data
from flow_memory.files.text import Lines, Source

_RowReader = Callable[[], Generator[Row]]
_SAMPLE_ROWS = 30
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The options with which a user describes a table. What they leave as None is worked out from the file."""

    sheet: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    last_row: int | None = None


class Table:
    """A table's rows, each as its number and its cells by column name. Every iteration reads the file again.

    The constructor finds the sheet or the delimiter, and the header. `name_of` gives the name that a column is stored
    under, and a column whose name is taken gets a number after it.
    """

    def __init__(
        self,
        source: Source,
        format: str,
        layout: Layout,
        known_as: KnownAs,
        is_ignored: Callable[[str], bool] = lambda _: False,
        name_of: Callable[[str], str] = str,
    ) -> None:
        self._source, self._layout, self._known_as, self._is_ignored = source, layout, known_as, is_ignored
        self._is_sheet = format == "xlsx"
        self.delimiter: str | None = None
        self._read = self._choose_sheet() if self._is_sheet else self._choose_delimiter(format)
        above, header, below = self._sample(self._read)
        self.header_row = len(above) + 1
        self._check_header(header)
        self._start = [header, *below]
        if layout.header_row is None and not count_known(header, known_as):
            self._check_guess(header, below)
        self.is_padded = any(name != name.strip() for name in map(str, filled(header)))
        """Whether the header has spaces around its names, so that those around the cells only align the columns."""
        written = [str(cell).strip() for cell in header[: extent(header)]]
        self.header = self._numbered(written, name_of)
        self._written = filled(list(dict(zip(self.header, written, strict=True)).values()))
        self._has_units = bool(below) and headers.has_units(below[0], below[1:])
        # Some programs end every row but the header with a delimiter.
        usual = Counter(len(row) for row in below if filled(row)).most_common(1)
        self._length = len(header)
        self._allowed_lengths = {len(header), *(length for length, _ in usual)}
        for number, row in enumerate(above, 1):
            if filled(row):
                source.note(f"Row {number} is above the header, and was passed over: {str(filled(row)[0])!r:.60}.")

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        header, width, last_row = self.header, len(self.header), self._layout.last_row
        has_gaps = "" in header
        with closing(self._read()) as rows:
            for number, row in enumerate(islice(rows, self.header_row, last_row), self.header_row + 1):
                if all(map(is_empty, row)):
                    continue
                if self._has_units and number == self.header_row + 1:
                    self._source.note(f"Row {number} has only units or dashes, and was passed over.")
                elif has_gaps or len(row) != width:
                    try:
                        yield number, self._cells_of_uneven_row(number, row)
                    except InvalidInput as error:
                        self._source.refuse_row(error)
                else:
                    yield number, dict(zip(header, row, strict=False))
        if last_row is not None:
            self._source.note(f"Whatever is below row {last_row} was passed over.")

    def refusal(self, number: int, problem: str, *remedies: Remedy) -> InvalidInput:
        return InvalidInput(f"{self._source.name}, row {number}: {problem}", *remedies)

    def repeats_header(self, cells: dict[str, Any]) -> bool:
        """Whether a row is the header again, as in files that were concatenated, each with its byte order mark."""
        first, *rest = cells.values()
        return rest == self._written[1:] and str(first).removeprefix("\ufeff") == self._written[0]

    def note_other_header(self) -> None:
        """Warn if the header may be a title: it has one cell, or as many names start a table below an empty row."""
        names = filled(self._start[0])
        later = (
            number
            for number, (before, row) in enumerate(pairwise(self._start[:-1]), self.header_row + 1)
            if not filled(before) and len(filled(row)) >= len(names) and not any(map(looks_like_data, row))
        )
        if (number := next(later, None)) or len(names) == 1:
            self._source.note(
                f"Row {self.header_row} was taken as the header: {str(names[0])!r:.60}.",
                Option("header_row", number, "if that is a title, and the table starts further down"),
            )

    def _numbered(self, names: list[str], name_of: Callable[[str], str]) -> list[str]:
        taken = set(map(name_of, names))
        numbers: dict[str, Iterator[int]] = {}
        header = list(names)
        for index, name in enumerate(names):
            if (stored := name_of(name)) not in numbers:
                numbers[stored] = count(2)
            elif name and not self._is_ignored(name):
                header[index] = next(new for n in numbers[stored] if name_of(new := f"{name}_{n}") not in taken)
                self._source.note(f"Column {index + 1} repeats {name!r:.60}, and was read as {header[index]!r:.70}.")
        return header

    def _cells_of_uneven_row(self, number: int, row: Row) -> dict[str, Any]:
        width = len(self.header)
        unnamed = [
            index + 1
            for index, cell in enumerate(row)
            if (index >= width or not self.header[index]) and not is_empty(cell)
        ]
        unwanted = [column for column in unnamed if not self._is_ignored(f"column {column}")]
        if self._is_sheet:
            row += [""] * (width - len(row))
        elif len(row) < width or len(row) not in self._allowed_lengths or max(unwanted, default=0) > self._length:
            raise self.refusal(
                number,
                f"The header in row {self.header_row} has {width} cells, and this row has {len(row)}.",
                "Put quotes around a cell that holds the delimiter.",
                Option("delimiter", None, f"if it is not {self.delimiter!r}"),
                Option("header_row", None, "if the table starts elsewhere"),
                Option("last_row", number - 1, "if the table ends there"),
            )
        if unwanted:
            raise self.refusal(
                number,
                f"Column {unwanted[0]} has a value, and no name in the header (row {self.header_row}).",
                "Name it.",
                Option("header_row", number, "if that row is the header"),
                Option("ignore", [f"column {unwanted[0]}"], "to leave it out"),
            )
        for column in unnamed:
            self._source.note(f"Column {column} was ignored.")
        return {name: cell for name, cell in zip(self.header, row, strict=False) if name}

    def _check_header(self, header: Row) -> None:
        if not (cells := filled(header)):
            where = f" in row {self.header_row}" if self._layout.header_row else ""
            raise InvalidInput(f"{self._source.name} has no header{where}. A table needs a row that names its columns.")
        if any("\0" in str(cell) for cell in cells):
            raise self.refusal(
                self.header_row,
                "This is not plain text.",
                Option("format", None, "if it is another kind of file"),
                Option("encoding", None, "if it is text"),
            )
        if errors := [cell for cell in cells if isinstance(cell, InvalidInput)]:
            raise self.refusal(self.header_row, str(errors[0]))

    def _check_guess(self, header: Row, below: list[Row]) -> None:
        """Check a header that the user did not point to, and that has no known name."""
        if headers.has_periods(header, below):
            self._source.note(
                f"Row {self.header_row} was taken as the header, with years or dates as names.",
                "If it is a record, add a header above it.",
            )
        elif data := list(filter(looks_like_data, header)):
            raise self.refusal(
                self.header_row,
                f"This should be the header, and {str(data[0])!r:.40} looks like data.",
                "Add a row that names the columns.",
                Option("header_row", None, "with that row's number if there is one"),
            )

    def _sample(self, read: _RowReader) -> tuple[list[Row], Row, list[Row]]:
        """Return the rows above the header, the header, and a sample of the rows below it."""
        given = self._layout.header_row
        sample: list[Row] = []
        with closing(read()) as rows:
            try:
                for row in islice(rows, (given or 0) + _SAMPLE_ROWS):
                    sample.append(row)
            except InvalidInput:
                if not any(map(filled, sample[(given or 1) - 1 :])):
                    raise
        index = given - 1 if given else headers.find_header(sample, self._known_as)
        if index is None or index >= len(sample):
            return [[]] * (index or 0), [], []
        return sample[:index], sample[index], sample[index + 1 :]

    def _score(self, read: _RowReader) -> tuple[float, ...]:
        """Score how much the rows look like a table with this delimiter or sheet. The highest score is chosen."""
        with suppress(InvalidInput):  # if every candidate fails, the first is chosen and raises its error later
            above, header, below = self._sample(read)
            below = list(filter(filled, below))
            names, known = filled(header), count_known(header, self._known_as)
            is_table = len(names) > 1 and not all(map(looks_like_data, names))
            if self._is_sheet:
                return known, is_table, bool(below)
            even = sum(len(row) == len(header) for row in below) / (len(below) or 1)
            return known, -len(above) if known else 0, is_table, is_table * even, -len(above), is_table * len(names)
        return (-1,)

    def _choose_sheet(self) -> _RowReader:
        names, given = workbooks.sheet_names(self._source), self._layout.sheet
        readers = {name: partial(workbooks.sheet_rows, self._source, name) for name in names}
        fitting = [name for name in names if given is None or name.casefold() == given.casefold()]
        if not fitting:
            raise InvalidInput(f"{self._source.name} has no sheet {given!r:.60}. It has: {str(names)[1:-1]:.400}.")
        chosen = max(fitting, key=lambda name: self._score(readers[name])) if fitting[1:] else fitting[0]
        if others := [name for name in names if name != chosen]:
            self._source.note(
                f"Only the sheet {chosen!r} was read.", Option("sheet", None, f"for {str(others)[1:-1]:.400}")
            )
        return readers[chosen]

    def _choose_delimiter(self, format: str) -> _RowReader:
        declared = _SEP_LINE.fullmatch(next(iter(Lines(self._source)), ""))
        if declared:
            self._source.note("Row 1 names the delimiter, and was passed over.")
        given = self._layout.delimiter or (declared and declared[1])
        readers = {
            each: partial(_delimited_rows, self._source, each, bool(declared))
            for each in given or ("\t,;|" if format == "tsv" else ",;\t|")
        }
        self.delimiter = max(readers, key=lambda each: self._score(readers[each]))
        _, header, _ = self._sample(readers[self.delimiter])
        if any(cell.startswith(" ") for cell in filled(header)):
            self._source.note("Spaces after the delimiters were passed over.")
            return partial(readers[self.delimiter], skips_spaces=True)
        return readers[self.delimiter]


def _delimited_rows(source: Source, delimiter: str, has_sep_line: bool, skips_spaces: bool = False) -> Generator[Row]:
    # The csv module has one limit for the whole process, so never lower it.
    csv.field_size_limit(max(csv.field_size_limit(), min(source.longest_row, 2**31 - 1)))
    lines = Lines(source)
    number = 1
    try:
        for row in csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=skips_spaces):
            yield [] if has_sep_line and number == 1 else row
            lines.start_row()
            number += 1
    except csv.Error as error:
        raise InvalidInput(
            f"{source.name}, row {number}: A cell's quote is not closed, or text follows it ({error}). "
            "Put quotes around the whole cell, and double those inside it."
        ) from None
