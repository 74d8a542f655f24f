"""Reads a file or pasted text into a checked document, with the reader that its format needs."""

import re
from dataclasses import replace
from pathlib import PurePath

from flow_memory.errors import InvalidInput, Option
from flow_memory.facts.files.collector import Collector
from flow_memory.facts.files.document import (
    IMPORT_FORMATS,
    YAML_EXPORT,
    Document,
    has_json_export,
    size_limit,
    starts_as_export,
)
from flow_memory.facts.files.markup import with_plain_spaces
from flow_memory.facts.files.outline import has_sections, read_outline
from flow_memory.facts.files.rows import applies, starts_with_header, table_tree
from flow_memory.facts.files.tree import json_lines_tree, json_tree, yaml_tree
from flow_memory.facts.files.tree_reader import TreeReader
from flow_memory.files.text import decode_text
from flow_memory.settings import Settings

_TREES = {"json": json_tree, "jsonl": json_lines_tree, "yaml": yaml_tree}
_UNSUPPORTED_EXTENSIONS = ("htm", "html", "xml", "rtf", "toml")
# Matches once for each fact: the continuation lines of a fact are indented and have no bullet.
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
    """Read the facts in the given format or, with none given, in the one that the extension and the content show."""
    named = _format_of_name(name) if format is None else IMPORT_FORMATS.named(format)
    text = decode_text(data, name, size_limit(data), encoding=encoding)
    if starts_as_export(data):  # an export may hold max_items facts of the user's and as many of an agent's
        settings = replace(settings, max_call_items=max(settings.max_call_items, 2 * settings.max_items))
    found = Collector(settings, name, len(text))
    text = _without_fence(found, text)
    if not text.strip():
        raise InvalidInput(f"{name or 'The text'} is empty. Give at least one fact.")
    format = named if named and format is not None else _format_of_content(text, named)
    found.expect_at_most(text, _TEXT_IN_A_LIST if format == "json" else _ITEM_OR_LINE)
    try:
        with found.bad_rows:
            if format in ("markdown", "txt"):
                read_outline(found, text)
            elif format in ("csv", "tsv"):
                TreeReader(found).read(table_tree(found, text, format))
            else:
                TreeReader(found).read(_TREES[format](found, text))
    except InvalidInput as error:
        raise type(error)(error.problem, *filter(applies, error.remedies)) from None
    return found.document()


def _without_fence(found: Collector, text: str) -> str:
    """Remove the code fence and the remarks that chat assistants put around a file. Line numbers stay the same."""
    opening = _OPENING_FENCE.match(text)
    if not opening or (close := text.rfind(f"\n{opening[2]}")) < opening.end():
        return text
    before, inside, after = opening[1], text[opening.end() : close], text[close + 1 + len(opening[2]) :]
    if not _CLOSING_REMARKS.fullmatch(f"{after}\n") or has_sections(before):
        return text
    if f"\n{opening[2]}" in inside and opening[3].lower() not in ("markdown", "md"):
        return text
    if before.strip() and not _LIST_OF_FACTS.search(with_plain_spaces(inside)):  # the fence holds a fact's code
        return text
    for start, remarks in ((0, before), (len(text) - len(after), after)):
        first = text.count("\n", 0, start) + 1
        for remark in re.finditer(r"\S.*", remarks):
            found.pass_over(first + remarks.count("\n", 0, remark.start()), "A remark outside the fence", remark[0])
    return "\n" * opening[0].count("\n") + inside + "\n"


def _format_of_name(name: str) -> str | None:
    extension = PurePath(name).suffix.lower().removeprefix(".")
    if extension in _UNSUPPORTED_EXTENSIONS:
        raise InvalidInput(
            f"{name} is not JSON, YAML, Markdown, TXT or CSV.",
            "Save it as one of these.",
            Option("model", None, "to have a language model read it as it is"),
        )
    return IMPORT_FORMATS.find(extension)


def _format_of_content(text: str, of_name: str | None) -> str:
    if of_name == "jsonl" and text.lstrip().startswith("["):
        return "json"
    if of_name not in (None, "markdown", "txt", "json"):
        return of_name
    # The MCP memory server keeps JSON Lines in a file named memory.json.
    if _JSON_LINES.match(text):
        return "jsonl"
    # An export saved as facts.json.txt must not be read as text: each line would become a fact of the user's.
    if of_name == "json" or _JSON.match(text):
        return "json"
    if YAML_EXPORT.search(text):
        return "yaml"
    if has_json_export(text) and not has_sections(text):  # a remark is above the JSON; the parser will name its line
        return "json"
    if starts_with_header(text):
        return "csv"
    if of_name or has_sections(text) or _MARKDOWN.search(text):
        return "markdown"
    return "yaml" if _YAML.search(text) or (_YAML_KEY.search(text) and _YAML_QUOTING.search(text)) else "markdown"
