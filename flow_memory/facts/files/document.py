"""What a file of facts holds, whatever its format."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from flow_memory.codec import arguments
from flow_memory.facts.files import markup
from flow_memory.facts.items import Draft
from flow_memory.files.text import MAX_FILE_BYTES
from flow_memory.settings import MIB

FORMATS = ("json", "yaml", "markdown", "txt")
IMPORT_FORMATS = (*FORMATS, "csv", "tsv", "jsonl")
FORMAT_VERSION = 1
MAX_EXPORT_BYTES = 1024 * MIB
_TITLES = "|".join(map(re.escape, (markup.IDENTITY_SECTION, markup.AGENT_SECTION, markup.USER_SECTION)))
_EXPORT = re.compile(rf'\ufeff?(?:\{{\s*"format_version"|format_version:|(?:# )?(?:{_TITLES})\r?\n)')
YAML_EXPORT = re.compile(r"^format_version: *[0-9]", re.MULTILINE)
_JSON_KEYS = re.compile(r'"format_version"\s*+:\s*+[0-9]'), re.compile(r'"facts"\s*+:\s*+\[')
_SECTION = re.compile(rf"^[# \t]*+(?:{_TITLES})\s*?$|{re.escape(markup.OWN_MARK)}\]?\s*?$", re.MULTILINE)
OTHER_NAMES = {"md": "markdown", "yml": "yaml", "text": "txt", "ndjson": "jsonl"}


@dataclass(frozen=True)
class Document:
    facts: list[Draft]
    categories: list[str] = field(default_factory=list)
    """Those with no facts too."""
    identity: dict[str, str] = field(default_factory=dict)
    passed_over: Sequence[str] = ()
    """A sentence for each part of the file that is in no fact."""


def format_named(name: str, formats: tuple[str, ...] = FORMATS) -> str:
    """One of `formats`, from its name or its extension, in any case."""
    if isinstance(name, str):
        name = name.strip().lower().removeprefix(".")
        name = OTHER_NAMES.get(name, name)
    return arguments.choice(name, "The format", formats)


def is_export(data: bytes | str) -> bool:
    """Whether a file has an export's keys or sections, wherever an editor or a formatter has left them."""
    if starts_as_export(data):
        return True
    text = data.decode(json.detect_encoding(data), "ignore") if isinstance(data, bytes) else data
    return bool(YAML_EXPORT.search(text) or _SECTION.search(text)) or has_json_export(text)


def has_json_export(text: str) -> bool:
    return all(key.search(text) for key in _JSON_KEYS)


def starts_as_export(data: object) -> bool:
    """Whether a file starts as `export` starts one. It may then be as large as a user's facts can be."""
    start = (
        data[:200].decode(errors="ignore") if isinstance(data, bytes) else data[:200] if isinstance(data, str) else ""
    )
    return bool(_EXPORT.match(start))


def size_limit(data: object) -> int:
    return MAX_EXPORT_BYTES if starts_as_export(data) else MAX_FILE_BYTES
