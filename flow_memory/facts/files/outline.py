"""Finds the facts in Markdown or plain text: each paragraph, item or row, with the headings that it is under."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

from flow_memory.facts.files import markup
from flow_memory.facts.files.collector import Collector, changes_meaning, under
from flow_memory.facts.files.elements import LABEL, Element, elements_of, elements_of_export, is_short
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft

_IDENTITY = "identity"
_SECTIONS = {markup.USER_SECTION: "user", markup.AGENT_SECTION: "self", markup.IDENTITY_SECTION: _IDENTITY}
_SECTION_WORDS = {tuple(re.findall(r"[a-z]+", title.lower())): section for title, section in _SECTIONS.items()}
_SECTION_LINE = re.compile(rf"^(?:# )?(?:{'|'.join(map(re.escape, _SECTIONS))})[ \t]*$", re.MULTILINE)
_OWN_MARK = re.compile(r"\((?:the\s)?agent['’]s\sown\)", re.IGNORECASE)
_TITLE = re.compile(
    r"(?:(?:my|our|the|user|flow|exported|saved|\w+['’]s) )*(?:facts|memory|memories|notes|profile)"
    r"(?: export| list)?(?: (?:about|for|of|on) .*)?|about \w+|\S+\.(?:md|txt)",
    re.IGNORECASE,
)
_INTRODUCTION = re.compile(r"(?:sure|here|below|what)\b.{0,100}\b(?:remember|know|memor|saved|stored).{0,100}", re.I)
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*\n([\w-]+:\s.*?)\n(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_BOLD = re.compile(r"(\*\*|__)([^*_]+)\1:?")
_ITALIC = re.compile(r"([*_])([^*_]+)\1")
_TICK = re.compile(r"\A\[[xX]\]\s+")
_SAVED_ON = re.compile(r"\[([0-9]{4}-[0-9]{2}-[0-9]{2}|unknown)\](?:\s[-–—]|\.)\s+(?=\S)")
_LONGEST_LEAD_IN = 200
_ITEMS = ("item", "exported")


def read_outline(found: Collector, text: str) -> None:
    if front_matter := _FRONT_MATTER.match(text):
        found.pass_over(text.count("\n", 0, front_matter.start(1)), "The front matter", front_matter[1])
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    is_export = has_sections(text) or markup.OWN_MARK in text
    elements = list(elements_of_export(found, text)) if is_export else elements_of(found, text)
    elements = [element for element in elements if element.text]
    for element in elements:
        if element.kind == "paragraph" and _section(element.text):
            element.kind, element.level = "heading", 1
    if elements and (what := _kind_of_title(elements, is_export)):
        title = elements.pop(0)
        found.pass_over(title.line, what, title.text)
    outline = _Outline(found, is_export)
    for element, after in zip(elements, [*elements[1:], None], strict=False):
        with found.item():
            outline.read(element, after)


def has_sections(text: str) -> bool:
    return bool(_SECTION_LINE.search(text))


def _section(text: str) -> str | None:
    return _SECTION_WORDS.get(tuple(re.findall(r"\w+", text.lower()))) if len(text) < 40 else None


def _kind_of_title(elements: list[Element], is_export: bool) -> str | None:
    """Return "The title" or "The introduction" if the first element only describes the file, and None otherwise."""
    first, rest = elements[0], elements[1:]
    if not rest or _section(first.text) or _OWN_MARK.search(first.text):
        return None
    if first.kind == "paragraph" and is_export and _section(rest[0].text):
        return "The title"
    name = _bare(first.text)
    if changes_meaning(name):
        return None
    reads_as_title = is_short(name) and bool(_TITLE.fullmatch(name)) and not (name.islower() and "." not in name)
    if first.kind == "paragraph":
        if _INTRODUCTION.fullmatch(first.text) and (first.text.endswith(":") or first.text[-1].isalpha()):
            return "The introduction" if rest[0].spaced or rest[0].kind == "item" else None
        return "The title" if reads_as_title and rest[0].spaced else None
    if first.kind != "heading":
        return None
    levels = {element.level for element in rest if element.kind == "heading" and not _section(element.text)}
    if levels and min(levels) <= first.level:
        return "The title" if reads_as_title and rest[0].kind == "heading" else None
    is_title = (reads_as_title and first.level in (1, LABEL)) or (first.level == 1 and bool(levels))
    return "The title" if is_title else None


def _bare(text: str) -> str:
    """Return a heading without its bold markers and its closing colon."""
    bold = _BOLD.fullmatch(text) if " " in text or "*" in text else None  # __init__ is not bold text
    return (bold[2] if bold else text).rstrip(":： ").strip() or text


class _Outline:
    def __init__(self, found: Collector, is_export: bool) -> None:
        self._found, self._is_export = found, is_export
        self._section: str | None = None
        self._headings: list[Element] = []
        self._emphasised: list[str] = []
        """A bold line that serves as a heading, and any italic one below it."""
        self._lead_in: str | None = None
        """A line such as "Dislikes:", which the elements below it belong to."""
        self._first_under_lead_in: Element | None = None
        self._parents: list[Element] = []

    def read(self, element: Element, after: Element | None) -> None:
        if element.kind == "heading":
            self._emphasised, self._lead_in, self._parents = [], None, []
            return self._heading(element, after)
        while self._parents and self._parents[-1].level >= element.level:
            self._parents.pop()
        if self._section != _IDENTITY and not self._parents and self._takes_as_heading(element, after):
            self._lead_in = None
            return None
        if not self._parents and not self._is_under_lead_in(element):
            self._lead_in = None
        if element.kind in ("item", "paragraph"):
            with self._found.at(element.line):
                element.text = markup.item_text(_TICK.sub("", element.text).split("\n"))
        if self._section == _IDENTITY:
            with self._found.at(element.line):
                name, value = markup.attribute_of(element.text)
            return self._found.attribute(element.line, name, value)
        if after is None or after.kind == "heading":
            return self._fact(element)
        if after.level > element.level and self._is_parent(element, after):
            return self._parents.append(element)
        if element.kind == "paragraph" and not self._parents and self._is_lead_in(element, after):
            return self._start_lead_in(element, after)
        return self._fact(element)

    def _heading(self, element: Element, after: Element | None) -> None:
        if section := _section(element.text):
            self._section, self._headings = section, []
            return
        if self._section == _IDENTITY:
            self._section = "self"
        self._headings = [each for each in self._headings if each.level < element.level]
        is_above_others = after is not None and after.kind == "heading" and after.level > element.level
        if self._is_export and is_above_others and element.level == 1 and not _OWN_MARK.search(element.text):
            # This is a section's title that someone renamed. The agent's own facts are still known by OWN_MARK.
            self._section = None
            self._found.pass_over(element.line, "The title", element.text)
        elif is_above_others or (after is not None and after.kind != "heading"):
            self._headings.append(element)
        elif not is_short(name := _OWN_MARK.sub("", element.text).strip(), 2):
            self._fact(element)
        elif self._found.category(_bare(name)) != name or self._headings or not self._is_export:
            path = under([each.text for each in self._headings], element.text)
            self._found.pass_over(element.line, "A heading with no facts", path)

    def _takes_as_heading(self, element: Element, after: Element | None) -> bool:
        """Follow the bold and italic lines that chat assistants write in place of headings."""
        name, italic = _bare(element.text), _ITALIC.fullmatch(element.text)
        if element.kind != "paragraph" or not is_short(name):
            return False
        is_bold = bool(_BOLD.fullmatch(element.text))
        if is_bold:
            self._emphasised = []
        if after is None or after.kind == "heading" or _BOLD.fullmatch(after.text) or _ends_in_colon(element.text):
            return False
        if italic and self._emphasised and element.spaced:
            self._emphasised[1:] = [italic[2]]
            return True
        # Directly above a list, a bold line names that list only.
        if is_bold and element.spaced and (after.spaced or (after.kind == "paragraph" and _is_label(element.text))):
            self._emphasised = [element.text]
            return True
        return False

    def _is_parent(self, element: Element, deeper: Element) -> bool:
        if element.kind != "paragraph":
            return element.kind == "item"
        is_label = _ends_in_colon(element.text) or is_short(element.text)
        return is_label and (deeper.kind == "paragraph" or bool(self._parents))

    def _is_under_lead_in(self, element: Element) -> bool:
        if (first := self._first_under_lead_in) is None or element is first:
            return True
        if first.kind in _ITEMS:
            return element.level >= first.level
        return element.kind == first.kind and not element.spaced

    def _is_lead_in(self, element: Element, after: Element) -> bool:
        if _ends_in_colon(element.text):
            return not (after.kind == "paragraph" and _ends_in_colon(after.text) and _is_label(after.text))
        is_bold = bool(_BOLD.fullmatch(element.text))
        if after.kind == "paragraph":
            return is_bold and _is_label(element.text) and not _BOLD.fullmatch(after.text)
        return (
            after.kind in _ITEMS
            and is_short(_bare(element.text))
            and (is_bold or (element.spaced and not re.match(markup.BULLET, element.text)))
        )

    def _start_lead_in(self, element: Element, after: Element) -> None:
        text = element.text
        if len(text) > _LONGEST_LEAD_IN and (ends := list(re.finditer(r"[.!?]\s+(?=[A-Z])", text))):
            element.text, text = text[: ends[-1].end()], text[ends[-1].end() :]
            self._fact(element)
        if self._lead_in and element is self._first_under_lead_in:
            text = under([self._lead_in], text)
        self._lead_in, self._first_under_lead_in = text, after

    def _fact(self, element: Element) -> None:
        headings = [_OWN_MARK.sub("", each.text).strip() for each in self._headings]
        is_own = any(_OWN_MARK.search(each.text) for each in self._headings)
        owner = "self" if is_own else self._section
        lead_ins = [*self._emphasised, *filter(None, [self._lead_in])]
        if element.kind == "exported" and len(headings) < 2 and not lead_ins:
            # `export` writes a category's exact name. Any other heading was typed by a person, and is read as usual.
            category = headings[0] if headings else DEFAULT_CATEGORY
            if self._found.category(category) == category:
                return self._found.fact(element.line, Draft(element.text, category, owner))
        headings = [_bare(each) for each in headings if each]
        if lead_ins and not headings and _is_label(lead_ins[0]):
            headings = [_bare(lead_ins.pop(0))]
        parents = [*map(_bare, lead_ins), *(each.text for each in self._parents)]
        text, saved_on = _without_date(element.text)
        draft = Draft(under(parents, text), owner=owner, created_at=saved_on)
        return self._found.fact_under(element.line, headings, draft)


def _ends_in_colon(text: str) -> bool:
    return text.rstrip("*_").endswith((":", "："))


def _is_label(text: str) -> bool:
    """Whether a line above a list is its name, like "Code Style:", rather than the start of a sentence."""
    name = _bare(text)
    return is_short(name, 2 if name == text else 3) and ":" not in name


def _without_date(text: str) -> tuple[str, datetime | None]:
    """Split off the date that chat assistants put before a memory, as in "[2026-01-05] - Prefers tea"."""
    if saved := _SAVED_ON.match(text):
        if saved[1] == "unknown":
            return text[saved.end() :], None
        with suppress(ValueError):
            if (moment := datetime.combine(date.fromisoformat(saved[1]), time(), UTC)) <= datetime.now(UTC):
                return text[saved.end() :], moment
    return text, None
