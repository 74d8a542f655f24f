"""CSV or TSV as a list of records, read as the tables of collections are."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from flow_memory.errors import InvalidInput
from flow_memory.facts.files.collecting import Collector, quoted
from flow_memory.facts.files.structured import FIELDS, field_name
from flow_memory.facts.files.tree import Node
from flow_memory.files.sources import Source
from flow_memory.files.tables import Layout, Table

# The table's messages offer arguments that only a collection's import has.
_OPTIONS = re.compile(r",? or pass (?:its number as )?\w+=[^.]*| (?:Pass|If) [^.]*\w=[^.]*\.")


class _Text(Source):
    def __init__(self, name: str, text: str) -> None:
        self.name, self.notes, self.longest_row, self._text = name or "The text", [], len(text), text

    @contextmanager
    def text(self, line: Callable[[], int] | None = None) -> Iterator[TextIO]:
        yield io.StringIO(self._text)


def _known_as(cell: str) -> str | None:
    return name if (name := field_name(cell)) in FIELDS else None


def starts_with_header(text: str) -> bool:
    cells = re.split(r"[,;\t]", text.lstrip()[:500].partition("\n")[0])
    return sum(_known_as(cell.strip('" ')) is not None for cell in cells) > 1


def table_tree(found: Collector, text: str, format: str) -> Node:
    source = _Text(found.name, text)
    layout = Layout(sheet=None, delimiter=None, header_row=None, last_row=None)
    try:
        table = Table(source, format, layout, _known_as, lambda _: False)
        rows = list(table)
    except InvalidInput as error:
        raise type(error)(_OPTIONS.sub("", str(error))) from None
    for note in source.notes:
        found.note(_OPTIONS.sub("", note))
    names = list(filter(None, table.header))
    if len(names) == 1 and not _known_as(names[0]):  # a plain list, whose first row is a fact too
        cells = [(table.header_row, names[0]), *((number, row[names[0]]) for number, row in rows)]
        return Node("list", 1, children=[Node("text", number, cell) for number, cell in cells])
    if not rows:
        raise found.at(table.header_row).refusal("There is a header, and no row below it. Give at least one fact.")
    if not any(map(_known_as, names)):
        found.note(
            f"Row {table.header_row} was taken as the header: {quoted(', '.join(names))}. "
            "If it is a fact, add a header above it, with content as the name of the facts' column."
        )
    records = [
        Node("mapping", number, children=[Node("text", number, each) for pair in row.items() for each in pair])
        for number, row in rows
        if list(row.values()) != names  # files that were joined repeat the header
    ]
    return Node("list", 1, children=records)
