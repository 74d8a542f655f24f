"""From a file or pasted text to a checked document."""

import json
import os
import re
from pathlib import Path, PurePath

from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.facts.files.collecting import Collector, Place
from flow_memory.facts.files.document import FORMATS, MAX_FILE_BYTES, OTHER_NAMES, Document, format_named
from flow_memory.facts.files.outline import read_outline, starts_with_section
from flow_memory.facts.files.structured import read_tree
from flow_memory.facts.files.tree import json_tree, yaml_tree
from flow_memory.settings import Settings

_OTHER_KINDS_OF_TEXT = ("csv", "tsv", "htm", "html", "xml", "rtf", "toml")
_OPENING_FENCE = re.compile(r"\s*+```(\w*)[ \t]*\n")
_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\{\s*\n|\[\s*+["{\]])')
_YAML_EXPORT = re.compile(r"^format_version: *[0-9]", re.MULTILINE)
_YAML = re.compile(r"^(?:%YAML|(?:facts|categories):$| *+- content: |[\w -]++: \[.*\]$)", re.MULTILINE)
_YAML_KEY = re.compile(r"^\w[\w -]*+:$", re.MULTILINE)
_YAML_QUOTING = re.compile(r"""^ *+- (?:".*"|'.*'|[|>]-?)$""", re.MULTILINE)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"The path is a {type(path).__name__}. Pass text or a Path.")
    if "\n" in str(path) or "\0" in str(path) or len(str(path)) > 4096:
        raise InvalidInput("This is not the path of a file. To import text, call import_text.")
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    _check_size(len(data), Path(path).name)
    return data


def decode_text(data: bytes | str, name: str = "") -> str:
    """UTF-8, UTF-16 or UTF-32 as text, with no byte order mark and with every line ending in a line feed."""
    if not isinstance(data, bytes | str):
        raise InvalidInput(f"The text is a {type(data).__name__}. Pass text or bytes.")
    _check_size(len(data), name)
    try:
        data = data.encode() if isinstance(data, str) else data
        _check_size(len(data), name)
        text = data.decode(json.detect_encoding(data))
    except UnicodeEncodeError as error:
        raise _not_text(name, error.object[: error.start]) from None
    except UnicodeDecodeError as error:
        raise _not_text(name, error.object[: error.start].decode(error.encoding, "replace")) from None
    if "\0" in text:
        raise _not_text(name, text.partition("\0")[0])
    # Files that were joined have a byte order mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff")


def read_document(settings: Settings, data: bytes | str, *, name: str = "", format: str | None = None) -> Document:
    """The format is the one given, else that of the name's extension, else the one that the content has."""
    format = _format_of_name(name) if format is None else format_named(format)
    text = _unfenced(decode_text(data, name))
    if not text.strip():
        raise InvalidInput(f"{name or 'The text'} is empty. Give at least one fact.")
    # Read line by line, an export saved as facts.json.txt would become a heap of facts, all of them the user's.
    if format is None or (format in ("markdown", "txt") and (_JSON.match(text) or _YAML_EXPORT.search(text))):
        format = _format_of_content(text)
    found = Collector(settings, name)
    if format in ("json", "yaml"):
        read_tree(found, json_tree(found, text) if format == "json" else yaml_tree(found, text))
    else:
        read_outline(found, text, markdown=format == "markdown")
    return found.document()


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitExceeded(f"{name or 'The text'} is over the limit of 10 MiB. Split it.")


def _not_text(name: str, before: str) -> InvalidInput:
    line = len(re.findall(r"\r\n?|\n", before)) + 1
    return Place(name, line).refusal("This is not UTF-8 or UTF-16 text. Save it as plain text in UTF-8.")


def _unfenced(text: str) -> str:
    """Chat assistants wrap what they write in a code fence. The lines keep their numbers."""
    opening = _OPENING_FENCE.match(text)
    if not opening or not text.rstrip().endswith("\n```"):
        return text
    return "\n" * opening[0].count("\n") + text.rstrip()[opening.end() : -3]


def _format_of_name(name: str) -> str | None:
    extension = PurePath(name).suffix.lower().removeprefix(".")
    if extension in _OTHER_KINDS_OF_TEXT:
        raise InvalidInput(
            f"{name} is not JSON, YAML, Markdown or TXT. Save it as one of these, or pass a model to find its facts."
        )
    return format_named(extension) if extension in (*FORMATS, *OTHER_NAMES) else None


def _format_of_content(text: str) -> str:
    if _JSON.match(text):
        return "json"
    if _YAML_EXPORT.search(text):
        return "yaml"
    has_sections = starts_with_section(text) or re.search(r"^##", text, re.MULTILINE)
    if not has_sections and (_YAML.search(text) or (_YAML_KEY.search(text) and _YAML_QUOTING.search(text))):
        return "yaml"
    return "markdown" if re.search(r"^#", text, re.MULTILINE) else "txt"
