"""The commands for collections."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from flow_memory.cli import output
from flow_memory.cli.options import HERE, AsJson, Typed, Where, Yes, confirm
from flow_memory.store.editor.scope import parse_json

app = App(name="collections", help="See, search, import and export collections of records.")

Filter = Annotated[str | None, Parameter(name="--where", help='A filter in JSON, such as \'{"age": {"$gte": 30}}\'.')]
Several = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)]


def parsed_filter(text: str | None) -> Any:
    return None if text is None else parse_json(text, "--where")


def _show(as_json: bool, data: Any, records: list[dict[str, Any]], scores: list[float] | None = None) -> None:
    rows = [[output.cell(value) for value in record.values()] for record in records]
    headings = list(records[0]) if records else []
    if scores is not None:
        headings, rows = ["Score", *headings], [[f"{score:.3f}", *row] for score, row in zip(scores, rows, strict=True)]
    output.report_rows(as_json, data, headings, rows, "No record matches.")


def _show_changes(changes: list[Any]) -> None:
    from flow_memory.collections.results import MOST_CHANGES  # imported late, so that other commands start sooner

    rows = []
    for each in changes:
        old, new = output.cell(each.old), output.cell(each.new)
        if old.split() == new.split():  # they would look alike
            old, new = repr(each.old), repr(each.new)
        rows.append([output.cell(each.key), each.field, old, new])
    output.table(("Key", "Field", "Old", "New"), rows, "")
    if len(changes) == MOST_CHANGES:
        output.say(f"These are the first {MOST_CHANGES} changed fields.")


@app.command(name="list")
def list_(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """List the collections, with their sizes and fields."""
    memory = where.memory()
    found = [(each.name, each.count(), each.schema()) for each in map(memory.collection, memory.collections())]
    data = [{"name": name, "records": count, "schema": schema} for name, count, schema in found]
    rows = ((name, f"{count:,}", schema.key, ", ".join(schema.fields)) for name, count, schema in found)
    output.report_rows(as_json, data, ("Collection", "Records", "Key", "Fields"), rows, "No collections here.")


@app.command
def find(
    name: str,
    /,
    *,
    matching: Filter = None,
    order_by: Several = None,
    limit: int = 50,
    offset: int = 0,
    expand: list[str] | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """Show the records that match a filter.

    Args:
        name: The collection.
        order_by: A field to sort by, with - before it to descend; repeat it for several.
        limit: The most records to show.
        offset: How many records to skip.
        expand: A link to replace with its record; repeat it for several.
    """
    collection, wanted = where.memory().collection(name), parsed_filter(matching)
    records = collection.find(wanted, order_by=order_by, limit=limit, offset=offset, expand=expand)
    _show(as_json, records, records)
    if len(records) == limit and (total := collection.count(wanted)) > offset + limit:
        output.complain(f"warning: {limit:,} of {total:,} records are shown. Pass --limit or --offset for others.")


@app.command
def search(
    name: str,
    query: Typed,
    /,
    *,
    matching: Filter = None,
    limit: int = 10,
    min_score: float | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """Find records by words, best first. Of a long text, the table shows the part that matches.

    Args:
        name: The collection.
        query: What to look for.
        limit: The most records to show.
        min_score: Leave out the records that score less than this, from 0 to 1.
    """
    from flow_memory.collections.keywords import searched_text  # imported late, as SQLAlchemy is slow to import

    collection = where.memory().collection(name)
    hits = collection.search(query, parsed_filter(matching), limit, min_score)
    searched, records = collection.schema().search, [dict(hit.record) for hit in hits]
    for hit, record in zip(hits, records, strict=True):
        for field in searched:
            before, passage, after = searched_text(record[field]).partition(hit.passage)
            if passage and (before or after):
                record[field] = f"{'… ' if before else ''}{passage}{' …' if after else ''}"
    _show(as_json, hits, records, [hit.score for hit in hits])


@app.command(name="import")
def import_(
    name: str,
    file: Path,
    /,
    *,
    key: str | None = None,
    search: list[str] | None = None,
    dry_run: bool = False,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal_mark: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    last_row: int | None = None,
    ignore: list[str] | None = None,
    as_text: list[str] | None = None,
    as_decimal: list[str] | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """Store the records of a file, all or none. A collection that does not exist is made to fit the file.

    Args:
        name: The collection.
        file: CSV, TSV, xlsx, JSON or JSON Lines.
        key: The key field of a new collection. Without it, records get an id.
        search: A field to search by words; repeat it for several.
        dry_run: Check the file and show what it would add or change, and store nothing.
        format: csv, tsv, xlsx, json or jsonl. By default the file's extension.
        encoding: For text that is not UTF-8 or UTF-16, such as cp1252.
        delimiter: The character between cells.
        decimal_mark: . or , which settles what 1,234 means.
        date_order: dmy, mdy or ymd, which settles what 03/04/2026 means.
        sheet: The sheet of a workbook.
        header_row: The number of the row that names the columns.
        last_row: The number of the last row to read.
        ignore: A column to leave out; repeat it for several.
        as_text: A column whose field is to be text, in stored records too; repeat it for several.
        as_decimal: A column whose field is to be a decimal, in stored records too; repeat it for several.
    """
    collection = where.memory().collection(name)
    with output.progress_bar("Importing") as progress:
        done = collection.import_file(
            *(file, key, dry_run),
            search=search,
            progress=progress,
            format=format,
            encoding=encoding,
            delimiter=delimiter,
            decimal_mark=decimal_mark,
            date_order=date_order,
            sheet=sheet,
            header_row=header_row,
            last_row=last_row,
            ignore=ignore,
            as_text=as_text,
            as_decimal=as_decimal,
        )
    if done.created and not as_json:
        fields = (
            (field, kind.__name__, "key" * (field == done.schema.key)) for field, kind in done.schema.fields.items()
        )
        output.table(("Field", "Type", ""), fields, "")
    if done.changes and not as_json:
        _show_changes(done.changes)
    add, change, leave = ("Would add", "change", "leave") if dry_run else ("Added", "changed", "left")
    summary = f"{add} {output.counted(done.added, 'record')} to {name!r}"
    summary += f", {change} {done.changed:,}, and {leave} {done.unchanged:,} unchanged." if done.updated else "."
    output.report(as_json, done, "\n".join([*map(output.safe, map(output.explain, done.notes)), summary]))


@app.command
def export(
    name: str,
    file: Path,
    /,
    *,
    matching: Filter = None,
    format: str | None = None,
    where: Where = HERE,
    as_json: AsJson = False,
) -> None:
    """Write the records to a file.

    Args:
        name: The collection.
        file: The file to write.
        format: csv or jsonl. By default the file's extension.
    """
    count = where.memory().collection(name).export(file, parsed_filter(matching), format=format)
    output.report(as_json, {"records": count}, f"Wrote {output.counted(count, 'record')} to {file}.")


@app.command
def embed(name: str, /, *, where: Where = HERE, as_json: AsJson = False) -> None:
    """Embed the records that were written with no model, or with another one.

    Args:
        name: The collection.
    """
    with output.progress_bar("Embedding") as progress:
        count = where.memory().collection(name).embed(progress=progress)
    output.report(as_json, {"embedded": count}, f"Embedded {output.counted(count, 'record')}.")


@app.command
def drop(name: str, /, *, yes: Yes = False, where: Where = HERE, as_json: AsJson = False) -> None:
    """Erase a collection with its records, for good.

    Args:
        name: The collection.
    """
    collection = where.memory().collection(name)
    what = f"collection {name!r} with its {output.counted(collection.count(), 'record')}"
    if not yes:
        confirm(what)
    collection.drop()
    output.report(as_json, {"dropped": name}, f"Erased {what}.")
