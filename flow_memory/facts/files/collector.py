"""The collector, which checks the facts that a reader finds and gathers them into a document."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, checked_content, suggested_category, wording
from flow_memory.files.bad_rows import BadRows
from flow_memory.files.text import MAX_FILE_BYTES, FileLine, Source
from flow_memory.settings import Settings

MAX_NOTES = 1000
_LONGEST_QUOTE = 200
_MAX_CATEGORY_WORDS = 5
# Under a heading with one of these words, "Olives" or "Push to main" alone would lose or reverse its meaning.
_CHANGES_MEANING = re.compile(
    r"\b(?:(?:dis)?liked?s?|loves?|hates?|favou?rites?|avoid\w*|allerg\w+|intoleran\w+|never|not|no longer|non"
    r"|don['’]?ts?|\w+n['’]t|forbidden|prohibited|banned|bad|anti|deprecated|obsolete|outdated|former|previous|past"
    r"|wants?|wish\w*|goals?|to.?dos?)\b",
    re.IGNORECASE,
)


def changes_meaning(heading: str) -> bool:
    return bool(_CHANGES_MEANING.search(heading.replace("_", " ")))


def under(parents: Sequence[str], text: str) -> str:
    """Prefix the text with the headings or list items that it is under, as in "Mara: Dislikes: Olives"."""
    if not parents:
        return text
    lead = " ".join(
        each if each.rstrip("*_").endswith((":", "：", "?")) else f"{each.rstrip('.')}:" for each in parents
    )
    return lead + ("\n" if text.startswith(("```", "~~~")) else " ") + text


def _says_the_same(category: str, heading: str) -> bool:
    """Whether the category's name says all that the heading does. No name does for "Семья" or "C++"."""
    words = heading.split()
    if len(words) > _MAX_CATEGORY_WORDS or len(heading) > 50 or category != suggested_category(heading):
        return False
    return not re.search(r"\w[+#]", heading) and all(
        suggested_category(letter * 2) for letter in heading if letter.isalnum() and not letter.isascii()
    )


class Collector:
    def __init__(self, settings: Settings, name: str, size: int) -> None:
        self.settings, self.name = settings, name
        self.line_of: Callable[[int], int] | None = None
        """Turns a position into a line number. The JSON reader sets it, since its positions are not lines."""
        self.unit = "line"
        """What a position counts. In a table it is a row, which may span several lines."""
        self.bad_rows = BadRows()
        self.is_one_line = False
        """Whether this is JSON with no line break, where a refusal has to name the item."""
        self._item = ""
        self._part, self._category_of_part = "", ""
        self._characters_left = max(4 * MAX_FILE_BYTES, 2 * size)
        self._facts: list[Draft] = []
        self._headings: dict[int, str] = {}
        """The headings that were left out of facts because the category says the same, by the fact's index."""
        self._category_cache: dict[str, tuple[str, bool]] = {}
        self._categories: dict[str, None] = {}
        self._identity: dict[str, str] = {}
        self._passed_over: list[tuple[int, str]] = []
        self._notes_left_out = 0
        self._unused_fields: Counter[str] = Counter()

    @contextmanager
    def within(self, part: str, category: str) -> Iterator[None]:
        """Read a text that is one value of the file. Lines count from its start, and a `category` is all its facts'."""
        self._part, self._category_of_part = part, category
        try:
            yield
        finally:
            self._part, self._category_of_part = "", ""

    @contextmanager
    def item(self, name: str = "") -> Iterator[None]:
        """Read one item of the file. If it is bad, the reading goes on, and the file is refused at the end."""
        outer = self._item
        if self.is_one_line:
            self._item = " of ".join(filter(None, [name, outer]))
        try:
            yield
        except LimitExceeded:  # the whole file is over it
            raise
        except InvalidInput as error:
            self.bad_rows.add(error)
        finally:
            self._item = outer

    def at(self, line: int) -> FileLine:
        if self._part:
            return FileLine(f"{self.name or 'The text'}, {self._part}", line)
        name = f"{self.name or 'The text'}, {self._item}" if self._item else self.name
        return FileLine(name, partial(self.line_of, line) if self.line_of else line, self.unit)

    def source(self, text: str) -> Source:
        source = Source(text.encode(), self.name, "UTF-8", longest_row=len(text))
        source.bad_rows = self.bad_rows
        return source

    def expect_at_most(self, text: str, entry: re.Pattern[str], each: int = 3) -> None:
        """Refuse a text with far too many facts before parsing it. One fact may match `entry` up to `each` times."""
        most = self.settings.max_call_items
        if extra := next(islice(entry.finditer(text), each * most + 1000, None), None):
            problem = f"One import takes at most {most:,} facts. Split the file."
            raise self.at(text.count("\n", 0, extra.start()) + 1).refusal(problem, LimitExceeded)

    def note(self, sentence: str, line: int = 0) -> None:
        if len(self._passed_over) < MAX_NOTES:
            self._passed_over.append((line, sentence))
        else:
            self._notes_left_out += 1

    def pass_over(self, line: int, what: str, text: str) -> None:
        place = f"Line {line} of {self._part}" if self._part else f"Line {line}"
        self.note(f"{place}: {what} was passed over: {quoted(text)}", line)

    def unused(self, field: str) -> None:
        self._unused_fields[field] += 1

    def category(self, heading: str) -> str | None:
        """Add the category for a heading such as "Code Style" and return its name, or None if it gives no name."""
        name = self._category_for(heading)[0]
        if name:
            self._categories[name] = None
        return name or None

    def _category_for(self, heading: str) -> tuple[str, bool]:
        if heading not in self._category_cache:
            name = (len(heading.split()) <= _MAX_CATEGORY_WORDS and suggested_category(heading)) or ""
            self._category_cache[heading] = name, _says_the_same(name, heading)
        return self._category_cache[heading]

    def fact(self, line: int, draft: Draft) -> None:
        try:
            with self.at(line):
                if not draft.content.strip():
                    raise InvalidInput("A fact is text that is not empty.", "Fill in an empty fact, or remove it.")
                content = checked_content(self.settings, draft.content)
        except InvalidInput as error:  # even a limit, since it is this fact's alone
            return self.bad_rows.add(error)
        with self.at(line):
            if len(self._facts) == self.settings.max_call_items:
                raise LimitExceeded(f"One import takes at most {len(self._facts):,} facts. Split the file.")
            self._characters_left -= len(content)
            if self._characters_left < 0:
                raise LimitExceeded("With their headings added, the facts are too long for one import. Split the file.")
        self._categories[draft.category] = None
        self._facts.append(draft if content == draft.content else replace(draft, content=content))
        return None

    def fact_under(self, line: int, headings: Sequence[str], draft: Draft, *, is_field: bool = False) -> None:
        """Add a fact in the category of its innermost usable heading, keeping the headings in its text if needed."""
        if category := self._category_of_part:
            return self.fact(line, replace(draft, content=under(headings, draft.content), category=category))
        if not headings or not draft.content.strip():
            return self.fact(line, draft)
        category = next(filter(None, map(self.category, reversed(headings))), DEFAULT_CATEGORY)
        heading, *deeper = headings
        is_needed = (
            not is_field and changes_meaning(heading) and not draft.content.lower().startswith(f"{heading.lower()} ")
        )
        if deeper or is_needed or not self._category_for(heading)[1]:
            return self.fact(line, replace(draft, content=under(headings, draft.content), category=category))
        self._headings[len(self._facts)] = heading
        return self.fact(line, replace(draft, category=category))

    def attribute(self, line: int, name: str, value: str) -> None:
        with self.at(line):
            name = arguments.name(self.settings, name, "The attribute's name")
            # Storing an empty value would remove the attribute, and an import never removes anything.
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
        self._distinguish_repeats()
        for field, count in self._unused_fields.items():
            self.note(f"The field {quoted(field)} was passed over{f' {count:,} times' if count > 1 else ''}.")
        passed_over = [sentence for _, sentence in sorted(self._passed_over, key=lambda each: each[0])]
        if self._notes_left_out:
            passed_over.append(f"{self._notes_left_out:,} more parts were passed over.")
        return Document(self._facts, list(self._categories), self._identity, passed_over)

    def _distinguish_repeats(self) -> None:
        """Put the heading back into facts with the same words in two categories, or only one would be stored."""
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
