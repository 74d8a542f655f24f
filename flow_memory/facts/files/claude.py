"""Finds the facts in Claude's memories.json, which has one Markdown text for the account and one for each project."""

import re

from flow_memory.facts.files.collector import Collector
from flow_memory.facts.files.outline import read_outline
from flow_memory.facts.files.tree import Value
from flow_memory.facts.items import suggested_category
from flow_memory.files.text import decode_text

TEXT_FIELDS = ("conversations_memory", "project_memories")
FIELDS = {*TEXT_FIELDS, "memory_files"}
"""A record with any of these is from such a file."""

_REST_OF_UUID = re.compile(r"(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$")


def read_memories(found: Collector, name: str, value: Value, category: str = "") -> None:
    """Read a field's texts. Each project gets a category, or its "Current state" would be mixed with the others'."""
    if value.kind == "mapping":
        for key, text in value.pairs():
            project = _REST_OF_UUID.sub("", key.text)
            read_memories(found, f"{name}.{project:.50}", text, suggested_category(f"project_{project}") or "")
    elif value.kind == "list":
        for text in value.children or ():
            read_memories(found, name, text, category)
    elif not value.is_null:
        with found.item(), found.within(name, category):
            read_outline(found, decode_text(value.text, f"{found.name or 'The text'}, {name}"))
