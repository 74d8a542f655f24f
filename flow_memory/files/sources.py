"""A file that is too large to hold, and is read from its start as often as needed."""

import io
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from flow_memory.errors import InvalidInput, LimitExceeded

MOST_NOTES = 50

_FORMATS = {"ndjson": "jsonl", "tab": "tsv", "txt": "csv", "xlsm": "xlsx"}


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InvalidInput("This is not the path of a file. Pass text or a Path.")
    return Path(os.path.expanduser(path))


def format_of(path: Path, given: object, formats: tuple[str, ...]) -> str:
    name = str(path.suffix if given is None else given).lower().removeprefix(".")
    if (name := _FORMATS.get(name, name)) not in formats:
        problem = f"The name {path.name} gives no format" if given is None else f"{given!r:.40} is not a format"
        raise InvalidInput(f"{problem} that works here. Use one of {', '.join(formats)}, as the extension or format=.")
    return name


class Source:
    def __init__(self, path: Path, encoding: str | None, max_value_bytes: int) -> None:
        self.path, self.name = path, path.name
        self.notes: list[str] = []
        # JSON's escapes make a text up to six times as long, and a row may repeat the names of its columns.
        self.longest_row = 8 * max_value_bytes + (1 << 18)
        self._encoding = encoding
        self._file: BinaryIO | None = None
        with self.binary() as file:
            self.size = os.fstat(file.fileno()).st_size

    def note(self, sentence: str) -> None:
        if len(self.notes) >= MOST_NOTES and sentence not in self.notes:
            sentence = "There is more to note than is listed here."
        if sentence not in self.notes:
            self.notes.append(sentence)

    def position(self) -> int:
        """How many bytes the reading has come."""
        return self.size if self._file is None or self._file.closed else self._file.tell()

    def too_long(self, place: str) -> LimitExceeded:
        return LimitExceeded(
            f"{self.name}, {place}: This is far over the limit for a record. "
            "Look for a quote that is not closed, or raise FLOW_MEMORY_MAX_VALUE_BYTES."
        )

    @contextmanager
    def binary(self) -> Iterator[BinaryIO]:
        try:
            if self.path.exists() and not self.path.is_file():
                raise InvalidInput(f"{self.path} is a folder, a pipe or a device. Pass the path of a file.")
            with open(self.path, "rb") as self._file:
                yield self._file
        except OSError as error:
            raise InvalidInput(f"{self.path} cannot be read: {error.strerror}. Check the path.") from None

    @contextmanager
    def text(self, line: Callable[[], int] | None = None) -> Iterator[TextIO]:
        """`line` gives the number of the line that is being read."""
        with self.binary() as file:
            encoding = self._encoding or json.detect_encoding(file.read(4))
            file.seek(0)
            try:
                text = io.TextIOWrapper(file, encoding, newline="")
            except (LookupError, TypeError):
                raise InvalidInput(f"encoding={encoding!r:.40} names no encoding. Pass one such as 'cp1252'.") from None
            try:
                with text:
                    yield text
            except UnicodeError as error:
                place = self.name
                if line and isinstance(error, UnicodeDecodeError):
                    place += f", line {line() + error.object.count(10, 0, error.start)}"
                raise InvalidInput(
                    f"{place}: This is not {encoding} text. Save it as UTF-8, or pass encoding=, such as 'cp1252'."
                ) from None


class Lines:
    """A text's lines. A row can span several, and is refused before it outgrows the limit."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.start_row()

    def start_row(self) -> None:
        self._room = self._source.longest_row

    def __iter__(self) -> Iterator[str]:
        number = 1
        with self._source.text(lambda: number) as text:
            while line := text.readline(self._room + 1):
                self._room -= len(line)
                if self._room < 0:
                    raise self._source.too_long(f"line {number}")
                yield line.removeprefix("\ufeff") if number == 1 else line
                number += 1
