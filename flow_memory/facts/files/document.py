"""What a file of facts holds, whatever its format."""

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


def is_export(data: object) -> bool:
    """Whether a file starts as `export` starts one. It may then be as large as a user's facts can be."""
    start = (
        data[:200].decode(errors="ignore") if isinstance(data, bytes) else data[:200] if isinstance(data, str) else ""
    )
    return bool(_EXPORT.match(start))


def size_limit(data: object) -> int:
    return MAX_EXPORT_BYTES if is_export(data) else MAX_FILE_BYTES
