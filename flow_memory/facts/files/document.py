"""The contents of a file of facts in any format, the formats' names, and how an export is recognised."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from flow_memory.facts.files import markup
from flow_memory.facts.items import Draft
from flow_memory.files.formats import Formats
from flow_memory.files.text import MAX_FILE_BYTES, decoded
from flow_memory.settings import MIB

FORMATS = ("json", "yaml", "markdown", "txt")
_ALIASES = {"md": "markdown", "yml": "yaml", "text": "txt"}
format_named = Formats(*FORMATS, **_ALIASES).named
IMPORT_FORMATS = Formats(*FORMATS, "csv", "tsv", "jsonl", ndjson="jsonl", **_ALIASES)
FORMAT_VERSION = 1
MAX_EXPORT_BYTES = 1024 * MIB
_TITLES = "|".join(map(re.escape, (markup.IDENTITY_SECTION, markup.AGENT_SECTION, markup.USER_SECTION)))
_EXPORT = re.compile(rf'\ufeff?(?:\{{\s*"format_version"|format_version:|(?:# )?(?:{_TITLES})\r?\n)')
YAML_EXPORT = re.compile(r"^format_version: *[0-9]", re.MULTILINE)
_JSON_KEYS = re.compile(r'"format_version"\s*+:\s*+[0-9]'), re.compile(r'"facts"\s*+:\s*+\[')
_SECTION = re.compile(rf"^[# \t]*+(?:{_TITLES})\s*?$|{re.escape(markup.OWN_MARK)}\]?\s*?$", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    """What was read from a file, or will be written to one."""

    facts: list[Draft]
    categories: list[str] = field(default_factory=list)
    """The names of all categories, including those with no facts."""
    identity: dict[str, str] = field(default_factory=dict)
    passed_over: Sequence[str] = ()
    """A sentence for each part of the file that is in no fact."""


def is_export(data: bytes | str) -> bool:
    """Whether a file has an export's keys or sections, wherever an editor or a formatter has left them."""
    if starts_as_export(data):
        return True
    text = decoded(data, errors="ignore") if isinstance(data, bytes) else data
    return bool(YAML_EXPORT.search(text) or _SECTION.search(text)) or has_json_export(text)


def has_json_export(text: str) -> bool:
    return all(key.search(text) for key in _JSON_KEYS)


def starts_as_export(data: object) -> bool:
    """Whether a file starts exactly as `export` writes one. Such a file has the higher limit, `MAX_EXPORT_BYTES`."""
    start = data[:200].decode(errors="ignore") if isinstance(data, bytes) else data
    return isinstance(start, str) and bool(_EXPORT.match(start[:200]))


def size_limit(data: object) -> int:
    return MAX_EXPORT_BYTES if starts_as_export(data) else MAX_FILE_BYTES
