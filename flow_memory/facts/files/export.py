"""Writes a document as the text of a file. Later releases must still read whatever is written here."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import yaml

from flow_memory.facts.files import markup
from flow_memory.facts.files.document import FORMAT_VERSION, Document, format_named
from flow_memory.facts.items import Draft

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


def write_document(document: Document, format: str) -> str:
    format = format_named(format)
    if format == "json":
        return json.dumps(_data(document), ensure_ascii=False, indent=2) + "\n"
    if format == "yaml":
        return yaml.dump(_data(document), Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=2**30)
    return "\n\n".join(_paragraphs(document, markdown=format == "markdown")) + "\n"


def _categories(document: Document) -> list[str]:
    return list(dict.fromkeys([*document.categories, *(fact.category for fact in document.facts)]))


def _data(document: Document) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "identity": dict(document.identity),
        "categories": _categories(document),
        "facts": [_fields(fact) for fact in document.facts],
    }


def _fields(fact: Draft) -> dict[str, str]:
    names = ("item_id", "content", "category", "owner", "created_at", "updated_at", "expires_at")
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name in names
        if (value := getattr(fact, name)) is not None
    }


def _paragraphs(document: Document, *, markdown: bool) -> Iterator[str]:
    def title(text: str) -> str:
        return f"# {text}" if markdown else f"{text}\n{'=' * len(text)}"

    def category(name: str, contents: list[str]) -> str:
        heading, gap = (f"## {name}", "\n\n") if markdown else (f"[{name}]", "\n")
        return heading + gap + _bullet_list(contents) if contents else heading

    names = _categories(document)
    own: dict[str, list[str]] = {name: [] for name in names}
    users: dict[str, list[str]] = {name: [] for name in names}
    for fact in document.facts:
        (own if fact.owner == "self" else users)[fact.category].append(fact.content)

    if document.identity:
        yield title(markup.IDENTITY_SECTION)
        yield _bullet_list(markup.attribute_text(name, value) for name, value in document.identity.items())
    if any(own.values()):
        yield title(markup.AGENT_SECTION)
        yield from (category(name + markup.OWN_MARK, own[name]) for name in names if own[name])
    # The user's section comes last, even when empty, so that facts appended to the file are the user's.
    yield title(markup.USER_SECTION)
    yield from (category(name, users[name]) for name in names if users[name] or not own[name])


def _bullet_list(texts: Iterable[str]) -> str:
    return "\n".join(
        ("  " if number else "- ") + line if line else ""
        for text in texts
        for number, line in enumerate(markup.item_lines(text))
    )
