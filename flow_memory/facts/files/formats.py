"""From a file or pasted text to a checked document."""

import re
from dataclasses import replace
from pathlib import PurePath

from flow_memory.errors import InvalidInput
from flow_memory.facts.files.collecting import Collector
from flow_memory.facts.files.document import (
    IMPORT_FORMATS,
    OTHER_NAMES,
    YAML_EXPORT,
    Document,
    format_named,
    has_json_export,
    size_limit,
    starts_as_export,
)
from flow_memory.facts.files.outline import has_sections, read_outline
from flow_memory.facts.files.rows import starts_with_header, table_tree
from flow_memory.facts.files.structured import read_tree
from flow_memory.facts.files.tree import json_lines_tree, json_tree, yaml_tree
from flow_memory.files.text import decode_text
from flow_memory.settings import Settings

_OTHER_KINDS_OF_TEXT = ("htm", "html", "xml", "rtf", "toml")
# The further lines of a fact are indented, and are no list items.
_ITEM_OR_LINE = re.compile(r"^(?:\S|[ \t]++[-*+•] )", re.MULTILINE)
_TEXT_IN_A_LIST = re.compile(r'[\[,]\s*+"(?:[^"\\]++|\\.)*+"\s*+(?=[,\]])')
_REMARKS = r"(?:\s*+[^\s#*+|>`{\[-].*+\n){0,3}+\s*+"
_OPENING_FENCE = re.compile(rf"({_REMARKS})(```+)(|text|txt|plaintext|markdown|md|jsonl?|ya?ml|csv)[ \t]*\n", re.I)
_CLOSING_REMARKS = re.compile(_REMARKS)
_LIST_OF_FACTS = re.compile(r"^(?:[-*•] |##+ |[0-9]+\. |[\[{])", re.MULTILINE)
_JSON = re.compile(r'\s*+(?:\{\s*+["}]|\{\s*\n|\[\s*+(?:["{]|\]\s*+\Z))')
_JSON_LINES = re.compile(r"\s*+\{[^\n]*\}[ \t]*+\n\s*+\{")
_YAML = re.compile(r"^(?:%YAML|(?:facts|categories):$| *+- content: |[\w -]++: \[.*\]$)", re.MULTILINE)
_YAML_KEY = re.compile(r"^\w[\w -]*+:$", re.MULTILINE)
_YAML_QUOTING = re.compile(r"""^ *+- (?:".*"|'.*'|[|>]-?)$""", re.MULTILINE)
_MARKDOWN = re.compile(r"^(?:##|```)|\A\s*+---\n(?:.++\n)+?---\n\s*+\S", re.MULTILINE)


def read_document(
    settings: Settings, data: bytes | str, *, name: str = "", format: str | None = None, encoding: str | None = None
) -> Document:
    """The format is the one given, else that of the name's extension, else the one that the content has."""
    named = _format_of_name(name) if format is None else format_named(format, IMPORT_FORMATS)
    text = decode_text(data, name, size_limit(data), encoding=encoding)
    if starts_as_export(data):  # it holds the user's facts and an agent's, each of up to max_items
        settings = replace(settings, max_call_items=max(settings.max_call_items, 2 * settings.max_items))
    found = Collector(settings, name, len(text))
    text = _unfenced(found, text)
    if not text.strip():
        raise InvalidInput(f"{name or 'The text'} is empty. Give at least one fact.")
    format = named if named and format is not None else _format_of_content(text, named)
    found.expect_at_most(text, _TEXT_IN_A_LIST if format == "json" else _ITEM_OR_LINE)
    if format in ("markdown", "txt"):
        read_outline(found, text)
    elif format in ("csv", "tsv"):
        read_tree(found, table_tree(found, text, format))
    else:
        read_tree(found, {"json": json_tree, "jsonl": json_lines_tree, "yaml": yaml_tree}[format](found, text))
    return found.document()


def _unfenced(found: Collector, text: str) -> str:
    """Chat assistants wrap what they write in a code fence, between a few remarks. The lines keep their numbers."""
    opening = _OPENING_FENCE.match(text)
    if not opening or (close := text.rfind(f"\n{opening[2]}")) < opening.end():
        return text
    before, inside, after = opening[1], text[opening.end() : close], text[close + 1 + len(opening[2]) :]
    if not _CLOSING_REMARKS.fullmatch(f"{after}\n") or has_sections(before):
        return text
    if f"\n{opening[2]}" in inside and opening[3].lower() not in ("markdown", "md"):
        return text
    if before.strip() and not _LIST_OF_FACTS.search(inside):  # a command, with the sentence that it belongs to
        return text
    for start, remarks in ((0, before), (len(text) - len(after), after)):
        first = text.count("\n", 0, start) + 1
        for remark in re.finditer(r"\S.*", remarks):
            found.pass_over(first + remarks.count("\n", 0, remark.start()), "A remark outside the fence", remark[0])
    return "\n" * opening[0].count("\n") + inside + "\n"


def _format_of_name(name: str) -> str | None:
    extension = PurePath(name).suffix.lower().removeprefix(".")
    if extension in _OTHER_KINDS_OF_TEXT:
        raise InvalidInput(
            f"{name} is not JSON, YAML, Markdown, TXT or CSV. Save it as one of these, or pass a model to read it."
        )
    return format_named(extension, IMPORT_FORMATS) if extension in (*IMPORT_FORMATS, *OTHER_NAMES) else None


def _format_of_content(text: str, of_name: str | None) -> str:
    if of_name == "jsonl" and text.lstrip().startswith("["):
        return "json"
    if of_name not in (None, "markdown", "txt", "json"):
        return of_name
    # The MCP memory server keeps JSON Lines in a file named memory.json.
    if _JSON_LINES.match(text):
        return "jsonl"
    # Read line by line, an export saved as facts.json.txt would become a heap of facts, all of them the user's.
    if of_name == "json" or _JSON.match(text):
        return "json"
    if YAML_EXPORT.search(text):
        return "yaml"
    if has_json_export(text) and not has_sections(text):  # below a remark, which is then refused by its line
        return "json"
    if starts_with_header(text):
        return "csv"
    if of_name or has_sections(text) or _MARKDOWN.search(text):
        return "markdown"
    return "yaml" if _YAML.search(text) or (_YAML_KEY.search(text) and _YAML_QUOTING.search(text)) else "markdown"
