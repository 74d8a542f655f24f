"""The one source of text for every import: it opens files, limits their size and decodes them."""

import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from flow_memory.errors import ForDeveloper, InvalidInput, LimitExceeded, Note, Option, Remedy
from flow_memory.files.bad_rows import BadRows
from flow_memory.settings import MIB

MAX_FILE_BYTES = 10 * MIB
_MAX_NOTES = 50


class FileLine:
    """A line of a file. An `InvalidInput` raised inside `with FileLine(...)` gains the file's name and the line.

    `number` may be a function, where the number is costly to find and is needed only for an error.
    """

    def __init__(self, name: str, number: int | Callable[[], int], unit: str = "line") -> None:
        self._name, self._number, self._unit = name, number, unit

    def refusal(self, problem: object, kind: type[InvalidInput] = InvalidInput) -> InvalidInput:
        return self.located(kind(problem))

    def located(self, error: InvalidInput) -> InvalidInput:
        number = self._number() if callable(self._number) else self._number
        return error.at(f"{self._name or 'The text'}, {self._unit} {number}")

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidInput):
            raise self.located(error) from None


class Source:
    """A file or bytes that are streamed, from the start as often as needed, with the notes for the import's report."""

    def __init__(self, content: Path | bytes, name: str, encoding: str | None, longest_row: int) -> None:
        self._content, self.name, self._encoding, self.longest_row = content, name or "The text", encoding, longest_row
        self._warnings: list[Note] = []
        self._others: list[Note] = []
        self.bad_rows: BadRows | None = None
        """Set it to have the readers add a bad row's error there, and go on to the next row."""
        with self.binary() as file:
            self.size = file.seek(0, os.SEEK_END)

    @property
    def notes(self) -> list[Note]:
        """The warnings, and then the other notes."""
        return self._warnings + self._others

    def note(self, problem: str, *remedies: Remedy) -> None:
        """Add a note. Warnings have a limit of their own, so that other notes cannot crowd them out."""
        note = Note(problem, *remedies)
        notes = self._warnings if note.is_warning else self._others
        if len(notes) >= _MAX_NOTES and note not in notes:
            note = Note(f"There is more to {'warn of' if note.is_warning else 'note'} than is listed here.")
        if note not in notes:
            notes.append(note)

    def refuse_row(self, error: InvalidInput) -> None:
        if self.bad_rows is None:
            raise error from None
        self.bad_rows.add(error)

    def position(self) -> int:
        """Return how many bytes the current pass has read."""
        return self.size if self._file.closed else self._file.tell()

    def too_long(self, location: str) -> LimitExceeded:
        return LimitExceeded(
            f"{self.name}, {location}: This is far over the limit for a record.",
            "Look for a quote that is not closed.",
            ForDeveloper("If the record is that large, raise FLOW_MEMORY_MAX_VALUE_BYTES."),
        )

    @contextmanager
    def binary(self) -> Iterator[BinaryIO]:
        content = self._content
        with _explain_os_errors(content):
            if isinstance(content, Path) and content.exists() and not content.is_file():
                raise InvalidInput(f"{content} is a folder, a pipe or a device. Pass the path of a file.")
            with open(content, "rb") if isinstance(content, Path) else io.BytesIO(content) as file:
                self._file: BinaryIO = file
                yield file

    @contextmanager
    def text(self, line: Callable[[], int] | None = None) -> Iterator[TextIO]:
        """Open the text, with its line endings as they are. `line` tells an error which line is being read."""
        with self.binary() as file, _codec(self.name, file.read(4), self._encoding, line) as codec:
            file.seek(0)
            with io.TextIOWrapper(file, codec, newline="") as text:
                yield text


class Lines:
    """The lines of a source. A row may span several, and is refused once it is longer than `longest_row`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.start_row()

    def start_row(self) -> None:
        self._characters_left = self._source.longest_row

    def __iter__(self) -> Iterator[str]:
        number = 1
        with self._source.text(lambda: number) as text:
            while line := text.readline(self._characters_left + 1):
                self._characters_left -= len(line)
                if self._characters_left < 0:
                    raise self._source.too_long(f"line {number}")
                yield line.removeprefix("\ufeff") if number == 1 else line
                number += 1


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InvalidInput(f"This {type(path).__name__} is not the path of a file. Pass text or a Path.")
    return Path(os.path.expanduser(path))


def read_bytes(path: str | os.PathLike[str], limit_for: Callable[[bytes], int] = lambda _: MAX_FILE_BYTES) -> bytes:
    """Read a whole file or pipe. `limit_for` is given its first bytes, and returns how large it may be."""
    if isinstance(path, str) and ("\n" in path or len(path) > 4096):
        raise InvalidInput("This is not the path of a file. To import text, call import_text.")
    with _explain_os_errors(path), open(checked_path(path), "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
        limit = limit_for(data)
        _check_size(os.fstat(file.fileno()).st_size, Path(path).name, limit)
        while len(data) <= limit and (more := file.read(min(limit + 1 - len(data), 64 * MIB))):
            data += more
    _check_size(len(data), Path(path).name, limit)
    return data


def decode_text(data: bytes | str, name: str = "", limit: int = MAX_FILE_BYTES, *, encoding: str | None = None) -> str:
    """Return the whole text, with no byte order mark and with a line feed as every line's ending."""
    if not isinstance(data, bytes | str):
        raise InvalidInput(f"The text is a {type(data).__name__}. Pass text or bytes.")
    _check_size(len(data), name, limit)
    if isinstance(data, str):  # encoded to measure it, and so that half a surrogate pair is refused by its line
        data, encoding = data.encode(errors="surrogatepass"), "UTF-8"
        _check_size(len(data), name, limit)
    text = decoded(data, name, encoding).replace("\r\n", "\n").replace("\r", "\n")
    if (nul := text.find("\0")) >= 0:
        raise FileLine(name, text.count("\n", 0, nul) + 1).located(_not_text(encoding, ": it has a NUL character"))
    # Files that were concatenated have a byte order mark at the start of each part.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff")


def decoded(data: bytes, name: str = "", encoding: str | None = None, errors: str = "strict") -> str:
    """Decode bytes with none of the checks and clean-up of `decode_text`."""
    with _codec(name, data, encoding, lambda: 1) as codec:
        return data.decode(codec, errors)


@contextmanager
def _codec(name: str, start: bytes, encoding: str | None, line: Callable[[], int] | None) -> Iterator[str]:
    """Yield the encoding to decode with, and explain a failure. It is the user's, or else UTF-8, UTF-16 or UTF-32."""
    try:
        # The empty wrapper refuses a name that is unknown or is not a text encoding, such as "hex".
        codec = io.TextIOWrapper(io.BytesIO(), encoding or json.detect_encoding(start)).encoding
    except (LookupError, TypeError, ValueError):
        raise InvalidInput(f"{encoding!r:.40} names no encoding.", "Use a name such as 'cp1252'.") from None
    try:
        yield codec
    except UnicodeError as error:
        if not line or not isinstance(error, UnicodeDecodeError):
            raise _not_text(encoding).at(name or "The text") from None
        before = error.object[: error.start].decode(error.encoding, "replace")
        raise FileLine(name, line() + len(re.findall(r"\r\n?|\n", before))).located(_not_text(encoding)) from None


def _not_text(encoding: str | None, evidence: str = "") -> InvalidInput:
    return InvalidInput(
        f"This is not {encoding or 'UTF-8 or UTF-16'} text{evidence}.",
        "Save it as plain text in UTF-8, or name its encoding.",
        Option("encoding", "cp1252", "if it is Western European"),
    )


@contextmanager
def _explain_os_errors(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"{name or 'The text'} is over the limit of {limit // MIB:,} MiB. Split it.")
