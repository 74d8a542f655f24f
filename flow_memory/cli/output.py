"""Prints the commands' output. Stored text may hold terminal control characters, so they are escaped here."""

import json
import logging
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from flow_memory.errors import FlowMemoryError, Option, Remedy, worded

MOST_ROWS = 200
"""How many rows a table of keys or holds shows. JSON has them all."""

# Control characters, line separators, bidirectional marks, and the surrogates of an undecodable file name.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LAYOUT = "\n\t"
_KEPT_IN_EXPORTS = "".join(map(chr, [0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)]))


def safe(text: str, keep: str = "") -> str:
    """Escape the unsafe characters that are not in `keep`. The escapes are JSON's, so JSON text stays valid."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else _escape(found[0]), text)


def _escape(character: str) -> str:
    return {"\n": "\\n", "\t": "\\t", "\r": "\\r"}.get(character) or f"\\u{ord(character):04x}"


def say(text: str) -> None:
    print(safe(text, _LAYOUT))


def complain(text: str) -> None:
    print(safe(f"flow-memory: {text}"), file=sys.stderr)


def explain(message: FlowMemoryError | str) -> str:
    """Word an error or a note for the command line, where an option is a flag."""
    return worded(message, _remedy)


def _remedy(given: Remedy) -> str:
    if not isinstance(given, Option):
        return given
    flag = "--" + given.name.removesuffix("_id").replace("_", "-")
    values = given.value if isinstance(given.value, list) else [given.value]
    flags = (flag if value is None else f"{flag} {shlex.quote(str(value))}" for value in values)
    return given.sentence(f"Pass {' '.join(flags)}")


def warn(text: str) -> None:
    logging.getLogger("flow_memory").warning(text)


class LogLines(logging.Handler):
    """Prints a log record as one line that starts with its level, so that it is not mistaken for an error."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(f"{record.levelname.lower()}: {self.format(record)}")


def say_export(text: str) -> None:
    """Print an export. Redirected, it keeps its bidirectional marks: an import would take their escapes for text."""
    if sys.stdout.isatty():
        say(text.removesuffix("\n"))
    else:
        sys.stdout.buffer.write(safe(text, _LAYOUT + _KEPT_IN_EXPORTS).encode())


def write_new(file: Path, text: str) -> None:
    """Create a file that only its owner can read. Fail if it exists."""
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as target:
        target.write(text.encode())


def say_json(data: Any, indent: int | None = None) -> None:
    say(json.dumps(data, ensure_ascii=False, indent=indent, default=_json_form))


def _json_form(value: Any) -> Any:
    if isinstance(value, date | Decimal):
        return value.isoformat() if isinstance(value, date) else format(value, "f")
    return value.__name__ if isinstance(value, type) else asdict(value)


def cell(value: Any) -> str:
    """A record's value as the text of a table cell."""
    if isinstance(value, date | Decimal):
        return str(_json_form(value))
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=_json_form)


def report(as_json: bool, data: Any, text: str) -> None:
    if as_json:
        say_json(data)
    else:
        say(text)


def report_rows(as_json: bool, data: Any, headings: Sequence[str], rows: Iterable[Sequence[Any]], empty: str) -> None:
    if as_json:
        say_json(data)
    else:
        table(headings, rows, empty)


def labelled(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{label:<9}{safe(text)}" for label, text in lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(when: datetime) -> str:
    return when.isoformat(" ", "seconds")


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def writer(flow_name: str | None, flow_run_id: str | None) -> str:
    return f"{flow_name}, run {flow_run_id}" if flow_run_id else "outside a flow"


def scope_label(kind: str, name: str | None) -> str:
    return "Project scope" if name is None else f"{kind} {safe(name)}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str, unbroken: Sequence[str] = ()) -> None:
    """Print the rows, or `empty` if there are none. A cell is not read as markup.

    A long cell wraps, except under the headings in `unbroken`.
    """
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(safe(each)), overflow="fold", no_wrap=each in unbroken) for each in headings)
    shown = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        shown.add_row(*(Text(safe(str(cell))) for cell in row))
    if not shown.row_count:
        say(empty)
    elif sys.stdout.isatty():
        Console().print(shown)
    else:
        for line in Console(width=10_000).render_lines(shown, pad=False):
            print("".join(part.text for part in line).rstrip(" "))


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes the amounts done and in total. The bar shows only if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
