"""CSV or TSV as a tree of values: a list of records, read by the same `Table` as a collection's files."""

import re

from flow_memory.errors import Option, Remedy, worded
from flow_memory.facts.files.collector import Collector, quoted
from flow_memory.facts.files.tree import Value
from flow_memory.facts.files.tree_reader import FIELDS, field_name
from flow_memory.files.footers import noting_footers
from flow_memory.files.tables import Layout, Table


def applies(remedy: Remedy) -> bool:
    """`Table` suggests options such as header_row, which an import of facts does not take."""
    return not isinstance(remedy, Option) or remedy.name in ("format", "encoding")


def _known_as(cell: str) -> str | None:
    return name if (name := field_name(cell)) in FIELDS else None


def starts_with_header(text: str) -> bool:
    cells = re.split(r"[,;\t]", text.lstrip()[:500].partition("\n")[0])
    return sum(_known_as(cell.strip('" ')) is not None for cell in cells) > 1


def table_tree(found: Collector, text: str, format: str) -> Value:
    source, found.unit = found.source(text), "row"
    table = Table(source, format, Layout(), _known_as, name_of=field_name)
    names = list(filter(None, table.header))
    # In a plain list, or under a known header such as content, a row of one short text is just what is expected.
    may_have_footers = len(names) > 1 and not any(map(_known_as, names))
    rows = list(noting_footers(table, source, end_is_given=False) if may_have_footers else table)
    for note in source.notes:
        found.note(worded(note, lambda remedy: str(remedy) if applies(remedy) else ""))
    if len(names) == 1 and not _known_as(names[0]):  # a plain list, whose first row is a fact too
        cells = [(table.header_row, names[0]), *((number, row[names[0]]) for number, row in rows)]
        return Value("list", 1, children=[Value("text", number, cell) for number, cell in cells])
    if not rows and not found.bad_rows:
        raise found.at(table.header_row).refusal("There is a header, and no row below it. Give at least one fact.")
    if not any(map(_known_as, names)):
        found.note(
            f"Row {table.header_row} was taken as the header: {quoted(', '.join(names))}. "
            "If it is a fact, add a header above it, with content as the name of the facts' column."
        )
    records = [
        Value("mapping", number, children=[Value("text", number, each) for pair in row.items() for each in pair])
        for number, row in rows
        if not table.repeats_header(row)
    ]
    return Value("list", 1, children=records)
