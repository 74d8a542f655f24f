"""From a file or pasted text to a checked document."""

import re
from dataclasses import replace
from pathlib import PurePath

from flow_memory.errors import InvalidInput
from flow_memory.facts.files.collecting import Collector
from flow_memory.facts.files.document import FORMATS, OTHER_NAMES, Document, format_named, is_export, size_limit
from flow_memory.facts.files.outline import read_outline, starts_with_section
from flow_memory.facts.files.structured import read_tree
from flow_memory.facts.files.tree import json_tree, yaml_tree
from flow_memory.files.text import decode_text
from flow_memory.settings import Settings

_OTHER_KINDS_OF_TEXT = ("csv", "tsv", "htm", "html", "xml", "rtf", "toml")
# The further lines of a fact are indented, and are no list items.
_ITEM_OR_LINE = re.compile(r"^(?:\S|[ \t]++[-*+•] )", re.MULTILINE)
_TEXT_IN_A_LIST = re.compile(r'[\[,]\s*+"(?:[^"\\]++|\\.)*+"\s*+(?=[,\]])')
_OPENING_FENCE = re.compile(r"\s*+```(\w*)[ \t]*\n")
_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\{\s*\n|\[\s*+["{\]])')
_YAML_EXPORT = re.compile(r"^format_version: *[0-9]", re.MULTILINE)
_YAML = re.compile(r"^(?:%YAML|(?:facts|categories):$| *+- content: |[\w -]++: \[.*\]$)", re.MULTILINE)
_YAML_KEY = re.compile(r"^\w[\w -]*+:$", re.MULTILINE)
_YAML_QUOTING = re.compile(r"""^ *+- (?:".*"|'.*'|[|>]-?)$""", re.MULTILINE)


def read_document(
    settings: Settings, data: bytes | str, *, name: str = "", format: str | None = None, encoding: str | None = None
) -> Document:
    """The format is the one given, else that of the name's extension, else the one that the content has."""
    format = _format_of_name(name) if format is None else format_named(format)
    text = _unfenced(decode_text(data, name, size_limit(data), encoding=encoding))
    if not text.strip():
        raise InvalidInput(f"{name or 'The text'} is empty. Give at least one fact.")
    # Read line by line, an export saved as facts.json.txt would become a heap of facts, all of them the user's.
    if format is None or (format in ("markdown", "txt") and (_JSON.match(text) or _YAML_EXPORT.search(text))):
        format = _format_of_content(text)
    if is_export(data):  # it holds the user's facts and an agent's, each of up to max_items
        settings = replace(settings, max_call_items=max(settings.max_call_items, 2 * settings.max_items))
    found = Collector(settings, name)
    found.expect_at_most(text, _TEXT_IN_A_LIST if format == "json" else _ITEM_OR_LINE)
    if format in ("json", "yaml"):
        read_tree(found, json_tree(found, text) if format == "json" else yaml_tree(found, text))
    else:
        read_outline(found, text, markdown=format == "markdown")
    return found.document()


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
