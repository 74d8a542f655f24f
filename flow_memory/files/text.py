"""From a path to bytes, and from bytes to text."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from types import TracebackType

from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import MIB

MAX_FILE_BYTES = 10 * MIB


class Place:
    """A line of a file. A refusal raised inside `with Place(...)` names it."""

    def __init__(self, name: str, line: int | Callable[[], int]) -> None:
        self._name, self._line = name, line

    def refusal(self, problem: object, kind: type[InvalidInput] = InvalidInput) -> InvalidInput:
        line = self._line() if callable(self._line) else self._line
        return kind(f"{self._name or 'The text'}, line {line}: {problem}")

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        if isinstance(error, InvalidInput):
            raise self.refusal(error, type(error)) from None


def read_bytes(path: str | os.PathLike[str], limit_for: Callable[[bytes], int] = lambda _: MAX_FILE_BYTES) -> bytes:
    """`limit_for` gives the limit for a file that starts so."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"The path is a {type(path).__name__}. Pass text or a Path.")
    if "\n" in str(path) or "\0" in str(path) or len(str(path)) > 4096:
        raise InvalidInput("This is not the path of a file. To import text, call import_text.")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
            limit = limit_for(data)
            _check_size(os.fstat(file.fileno()).st_size, Path(path).name, limit)
            while len(data) <= limit and (more := file.read(min(limit + 1 - len(data), 64 * MIB))):
                data += more
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    _check_size(len(data), Path(path).name, limit)
    return data


def decode_text(data: bytes | str, name: str = "", limit: int = MAX_FILE_BYTES, *, encoding: str | None = None) -> str:
    """Text with no byte order mark, and with every line ending in a line feed.

    Bytes are UTF-8, UTF-16 or UTF-32, unless `encoding` names another.
    """
    if not isinstance(data, bytes | str):
        raise InvalidInput(f"The text is a {type(data).__name__}. Pass text or bytes.")
    _check_size(len(data), name, limit)
    try:
        size = len(data.encode() if isinstance(data, str) else data)
        text = data if isinstance(data, str) else data.decode(encoding or json.detect_encoding(data))
    except UnicodeEncodeError as error:
        raise _not_text(name, error.object[: error.start], None) from None
    except UnicodeDecodeError as error:
        raise _not_text(
            name, error.object[: error.start].decode(encoding or error.encoding, "replace"), encoding
        ) from None
    except (LookupError, TypeError, ValueError):
        raise InvalidInput(f"encoding={encoding!r:.40} names no encoding. Pass one such as 'cp1252'.") from None
    _check_size(size, name, limit)
    if "\0" in text:
        raise _not_text(name, text.partition("\0")[0], encoding, ": it has a NUL character")
    # Files that were joined have a byte order mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")


def _check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise LimitExceeded(f"{name or 'The text'} is over the limit of {limit // MIB:,} MiB. Split it.")


def _not_text(name: str, before: str, encoding: str | None, sign: str = "") -> InvalidInput:
    line = len(re.findall(r"\r\n?|\n", before)) + 1
    return Place(name, line).refusal(
        f"This is not {encoding or 'UTF-8 or UTF-16'} text{sign}. "
        "Save it as plain text in UTF-8, or name its encoding, such as cp1252."
    )
