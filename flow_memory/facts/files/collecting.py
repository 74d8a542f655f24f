"""Checks what a reader finds, and gathers it into a document."""

import re
from dataclasses import replace
from itertools import islice

from flow_memory.codec import arguments
from flow_memory.errors import LimitExceeded
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import Draft, checked_category, checked_content, suggested_category
from flow_memory.files.text import Place
from flow_memory.settings import Settings


class Collector:
    def __init__(self, settings: Settings, name: str) -> None:
        self.settings, self.name = settings, name
        self._facts: list[Draft] = []
        self._categories: dict[str, None] = {}
        self._identity: dict[str, str] = {}

    def at(self, line: int) -> Place:
        return Place(self.name, line)

    def expect_at_most(self, text: str, entry: re.Pattern[str]) -> None:
        """Refuse a text with far too many entries before it is parsed. A fact may bring a heading of its own."""
        most = self.settings.max_call_items
        if extra := next(islice(entry.finditer(text), 3 * most + 1000, None), None):
            problem = f"One import takes at most {most:,} facts. Split the file."
            raise self.at(text.count("\n", 0, extra.start()) + 1).refusal(problem, LimitExceeded)

    def category(self, line: int, heading: str) -> str:
        """Adds the category that a heading such as "Code Style" stands for, and gives its name."""
        with self.at(line):
            name = checked_category(suggested_category(heading) or heading)
        self._categories[name] = None
        return name

    def fact(self, line: int, draft: Draft) -> None:
        with self.at(line):
            content = checked_content(self.settings, draft.content)
            if len(self._facts) == self.settings.max_call_items:
                raise LimitExceeded(f"One import takes at most {len(self._facts):,} facts. Split the file.")
        self._categories[draft.category] = None
        self._facts.append(draft if content == draft.content else replace(draft, content=content))

    def attribute(self, line: int, name: str, value: str) -> None:
        with self.at(line):
            name = arguments.name(self.settings, name, "The attribute's name")
            # Stored, an empty value would remove the attribute, and an import only adds.
            if value.strip():
                checked_content(self.settings, value)
                self._identity[name] = value

    def document(self) -> Document:
        return Document(self._facts, list(self._categories), self._identity)
