"""Checks what a reader finds, and gathers it into a document."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from flow_memory.codec import arguments
from flow_memory.errors import LimitExceeded
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, checked_content, suggested_category, wording
from flow_memory.files.text import MAX_FILE_BYTES, Place
from flow_memory.settings import Settings

_MOST_LISTED = 1000
_LONGEST_QUOTE = 200
_LONGEST_CATEGORY = 5
# Under these, "Olives" or "Push to main" says nothing by itself, or the opposite of what is meant.
_CHANGES_MEANING = re.compile(
    r"\b(?:(?:dis)?liked?s?|loves?|hates?|favou?rites?|avoid\w*|allerg\w+|intoleran\w+|never|not|no longer|non"
    r"|don['’]?ts?|\w+n['’]t|forbidden|prohibited|banned|bad|anti|deprecated|obsolete|outdated|former|previous|past"
    r"|wants?|wish\w*|goals?|to.?dos?)\b",
    re.IGNORECASE,
)


def changes_meaning(heading: str) -> bool:
    return bool(_CHANGES_MEANING.search(heading.replace("_", " ")))


def under(parents: Sequence[str], text: str) -> str:
    """The text with the headings or items that it belongs to, as in "Mara: Dislikes: Olives"."""
    if not parents:
        return text
    lead = " ".join(
        each if each.rstrip("*_").endswith((":", "：", "?")) else f"{each.rstrip('.')}:" for each in parents
    )
    return lead + ("\n" if text.startswith(("```", "~~~")) else " ") + text


def _is_held_by(category: str, heading: str) -> bool:
    """Whether the name has all that the heading says, which `general` does not for "Семья", nor `notes` for "C++"."""
    words = heading.split()
    if len(words) > _LONGEST_CATEGORY or len(heading) > 50 or category != suggested_category(heading):
        return False
    return not re.search(r"\w[+#]", heading) and all(
        suggested_category(letter * 2) for letter in heading if letter.isalnum() and not letter.isascii()
    )


class Collector:
    def __init__(self, settings: Settings, name: str, size: int) -> None:
        self.settings, self.name = settings, name
        self.line_of: Callable[[int], int] | None = None
        """For a reader that counts places in something other than lines."""
        self._room = max(4 * MAX_FILE_BYTES, 2 * size)
        self._facts: list[Draft] = []
        self._headings: dict[int, str] = {}
        """By a fact's index, the heading that only its category stands for."""
        self._names: dict[str, tuple[str, bool]] = {}
        self._categories: dict[str, None] = {}
        self._identity: dict[str, str] = {}
        self._passed_over: list[tuple[int, str]] = []
        self._unlisted = 0
        self._unused: Counter[str] = Counter()

    def at(self, line: int) -> Place:
        return Place(self.name, partial(self.line_of, line) if self.line_of else line)

    def expect_at_most(self, text: str, entry: re.Pattern[str], each: int = 3) -> None:
        """Refuse a text with far too many entries before it is parsed. A fact may bring a heading of its own."""
        most = self.settings.max_call_items
        if extra := next(islice(entry.finditer(text), each * most + 1000, None), None):
            problem = f"One import takes at most {most:,} facts. Split the file."
            raise self.at(text.count("\n", 0, extra.start()) + 1).refusal(problem, LimitExceeded)

    def note(self, sentence: str, line: int = 0) -> None:
        if len(self._passed_over) < _MOST_LISTED:
            self._passed_over.append((line, sentence))
        else:
            self._unlisted += 1

    def pass_over(self, line: int, what: str, text: str) -> None:
        self.note(f"Line {line}: {what} was passed over: {quoted(text)}", line)

    def unused(self, field: str) -> None:
        self._unused[field] += 1

    def category(self, heading: str) -> str | None:
        """Adds the category that a heading such as "Code Style" stands for, if it can name one, and gives its name."""
        name = self._name(heading)[0]
        if name:
            self._categories[name] = None
        return name or None

    def _name(self, heading: str) -> tuple[str, bool]:
        if heading not in self._names:
            name = (len(heading.split()) <= _LONGEST_CATEGORY and suggested_category(heading)) or ""
            self._names[heading] = name, _is_held_by(name, heading)
        return self._names[heading]

    def fact(self, line: int, draft: Draft) -> None:
        with self.at(line):
            content = checked_content(self.settings, draft.content)
            if len(self._facts) == self.settings.max_call_items:
                raise LimitExceeded(f"One import takes at most {len(self._facts):,} facts. Split the file.")
            self._room -= len(content)
            if self._room < 0:
                raise LimitExceeded("With their headings written out, the facts are too much for one import. Split it.")
        self._categories[draft.category] = None
        self._facts.append(draft if content == draft.content else replace(draft, content=content))

    def fact_under(self, line: int, headings: Sequence[str], draft: Draft, *, is_field: bool = False) -> None:
        """The last heading that can name a category does. Headings stay in the fact unless that name says it all."""
        if not headings or not draft.content.strip():
            return self.fact(line, draft)
        category = next(filter(None, map(self.category, reversed(headings))), DEFAULT_CATEGORY)
        heading, *deeper = headings
        is_needed = (
            not is_field and changes_meaning(heading) and not draft.content.lower().startswith(f"{heading.lower()} ")
        )
        if deeper or is_needed or not self._name(heading)[1]:
            return self.fact(line, replace(draft, content=under(headings, draft.content), category=category))
        self._headings[len(self._facts)] = heading
        return self.fact(line, replace(draft, category=category))

    def attribute(self, line: int, name: str, value: str) -> None:
        with self.at(line):
            name = arguments.name(self.settings, name, "The attribute's name")
            # Stored, an empty value would remove the attribute, and an import only adds.
            if not value.strip():
                return self.note(f"The attribute {quoted(name)} has no value, and was passed over.")
            checked_content(self.settings, value)
        if self._identity.get(name, value) != value:
            self.note(
                f"The first value of the attribute {quoted(name)} was passed over: {quoted(self._identity[name])}"
            )
        self._identity[name] = value
        return None

    def document(self) -> Document:
        self._tell_apart()
        for field, count in self._unused.items():
            self.note(f"The field {quoted(field)} was passed over{f' {count:,} times' if count > 1 else ''}.")
        passed_over = [sentence for _, sentence in sorted(self._passed_over, key=lambda each: each[0])]
        if self._unlisted:
            passed_over.append(f"{self._unlisted:,} more parts were passed over.")
        return Document(self._facts, list(self._categories), self._identity, passed_over)

    def _tell_apart(self) -> None:
        """The store keeps a wording once, so the same words under two headings each keep their heading."""
        if not self._headings:
            return
        first: dict[str, str] = {}
        repeated = {
            words
            for fact in self._facts
            if first.setdefault(words := wording(fact.content), fact.category) != fact.category
        }
        for index, heading in self._headings.items() if repeated else ():
            if wording((fact := self._facts[index]).content) in repeated:
                self._facts[index] = replace(fact, content=under([heading], fact.content))


def quoted(text: str) -> str:
    words = " ".join(text.encode(errors="replace").decode().split())
    return f'"{words[:_LONGEST_QUOTE]}{"…" if len(words) > _LONGEST_QUOTE else ""}"'
