"""Finds the facts in Markdown or plain text: each paragraph, item or row, with what it belongs to."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time

from flow_memory.facts.files import markup
from flow_memory.facts.files.blocks import LABEL, Block, blocks_of, blocks_of_export, is_short
from flow_memory.facts.files.collecting import Collector, changes_meaning, under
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
_TICK = re.compile(r"\A\[[xX]\]\s+")
_SAVED_ON = re.compile(r"\[([0-9]{4}-[0-9]{2}-[0-9]{2}|unknown)\](?: [-–—]|\.) +(?=\S)")
_LONGEST_LEAD_IN = 200
_ITEMS = ("item", "exported")


def read_outline(found: Collector, text: str) -> None:
    if front_matter := _FRONT_MATTER.match(text):
        found.pass_over(text.count("\n", 0, front_matter.start(1)), "The front matter", front_matter[1])
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    is_export = has_sections(text) or markup.OWN_MARK in text
    blocks = list(blocks_of_export(found, text)) if is_export else blocks_of(found, text)
    blocks = [block for block in blocks if block.text]
    for block in blocks:
        if block.kind == "paragraph" and _section(block.text):
            block.kind, block.level = "heading", 1
    if blocks and (what := _opening(blocks, is_export)):
        title = blocks.pop(0)
        found.pass_over(title.line, what, title.text)
    outline = _Outline(found, is_export)
    for block, after in zip(blocks, [*blocks[1:], None], strict=False):
        outline.read(block, after)


def has_sections(text: str) -> bool:
    return bool(_SECTION_LINE.search(text))


def _section(text: str) -> str | None:
    return _SECTION_WORDS.get(tuple(re.findall(r"\w+", text.lower()))) if len(text) < 40 else None


def _opening(blocks: list[Block], is_export: bool) -> str | None:
    """What the first block is, if it is about the file and says nothing of the facts."""
    first, rest = blocks[0], blocks[1:]
    if not rest or _section(first.text) or _OWN_MARK.search(first.text):
        return None
    if first.kind == "paragraph" and is_export and _section(rest[0].text):
        return "The title"
    name = _plain(first.text)
    if changes_meaning(name):
        return None
    sounds_like_one = is_short(name) and bool(_TITLE.fullmatch(name)) and not (name.islower() and "." not in name)
    if first.kind == "paragraph":
        if _INTRODUCTION.fullmatch(first.text) and (first.text.endswith(":") or first.text[-1].isalpha()):
            return "The introduction" if rest[0].spaced or rest[0].kind == "item" else None
        return "The title" if sounds_like_one and rest[0].spaced else None
    if first.kind != "heading":
        return None
    levels = {block.level for block in rest if block.kind == "heading" and not _section(block.text)}
    if levels and min(levels) <= first.level:
        return "The title" if sounds_like_one and rest[0].kind == "heading" else None
    is_title = (sounds_like_one and first.level in (1, LABEL)) or (first.level == 1 and bool(levels))
    return "The title" if is_title else None


def _plain(text: str) -> str:
    bold = _BOLD.fullmatch(text) if " " in text or "*" in text else None  # __init__ is a name
    return (bold[2] if bold else text).rstrip(":： ").strip() or text


class _Outline:
    def __init__(self, found: Collector, is_export: bool) -> None:
        self._found, self._is_export = found, is_export
        self._section: str | None = None
        self._headings: list[Block] = []
        self._lead_in: str | None = None
        """A line such as "Dislikes:", which the blocks below it belong to."""
        self._first_led: Block | None = None
        self._parents: list[Block] = []

    def read(self, block: Block, after: Block | None) -> None:
        if block.kind == "heading":
            self._lead_in, self._parents = None, []
            return self._heading(block, after)
        while self._parents and self._parents[-1].level >= block.level:
            self._parents.pop()
        if not self._parents and not self._is_led(block):
            self._lead_in = None
        if block.kind in ("item", "paragraph"):
            with self._found.at(block.line):
                block.text = markup.item_text(_TICK.sub("", block.text).split("\n"))
        if self._section == _IDENTITY:
            with self._found.at(block.line):
                name, value = markup.attribute_of(block.text)
            return self._found.attribute(block.line, name, value)
        if after is None or after.kind == "heading":
            return self._fact(block)
        if after.level > block.level and self._is_parent(block, after):
            return self._parents.append(block)
        if block.kind == "paragraph" and not self._parents and self._leads(block, after):
            return self._start_lead_in(block, after)
        return self._fact(block)

    def _heading(self, block: Block, after: Block | None) -> None:
        if section := _section(block.text):
            self._section, self._headings = section, []
            return
        if self._section == _IDENTITY:
            self._section = "self"
        self._headings = [each for each in self._headings if each.level < block.level]
        is_above_others = after is not None and after.kind == "heading" and after.level > block.level
        if self._is_export and is_above_others and block.level == 1 and not _OWN_MARK.search(block.text):
            # A section that was renamed. Each of the agent's own categories has its mark.
            self._section = None
            self._found.pass_over(block.line, "The title", block.text)
        elif is_above_others or (after is not None and after.kind != "heading"):
            self._headings.append(block)
        elif not is_short(name := _OWN_MARK.sub("", block.text).strip(), 2):
            self._fact(block)
        elif self._found.category(_plain(name)) != name or self._headings or not self._is_export:
            path = under([each.text for each in self._headings], block.text)
            self._found.pass_over(block.line, "A heading with no facts", path)

    def _is_parent(self, block: Block, deeper: Block) -> bool:
        if block.kind != "paragraph":
            return block.kind == "item"
        return (_announces(block.text) or is_short(block.text)) and (deeper.kind == "paragraph" or bool(self._parents))

    def _is_led(self, block: Block) -> bool:
        if (first := self._first_led) is None or block is first:
            return True
        return block.level >= first.level if first.kind in _ITEMS else block.kind == first.kind and not block.spaced

    def _leads(self, block: Block, after: Block) -> bool:
        if _announces(block.text):
            return not (after.kind == "paragraph" and _announces(after.text) and _is_label(after.text))
        is_bold = bool(_BOLD.fullmatch(block.text))
        if after.kind == "paragraph":
            return is_bold and _is_label(block.text) and not _BOLD.fullmatch(after.text)
        return after.kind in _ITEMS and is_short(_plain(block.text)) and (is_bold or block.spaced)

    def _start_lead_in(self, block: Block, after: Block) -> None:
        text = block.text
        if len(text) > _LONGEST_LEAD_IN and (ends := list(re.finditer(r"[.!?]\s+(?=[A-Z])", text))):
            block.text, text = text[: ends[-1].end()], text[ends[-1].end() :]
            self._fact(block)
        if self._lead_in and block is self._first_led:
            text = under([self._lead_in], text)
        self._lead_in, self._first_led = text, after

    def _fact(self, block: Block) -> None:
        headings = [_OWN_MARK.sub("", each.text).strip() for each in self._headings]
        is_own = any(_OWN_MARK.search(each.text) for each in self._headings)
        owner = "self" if is_own else self._section
        if block.kind == "exported" and len(headings) < 2 and not self._lead_in:
            # `export` writes a category by its name, so any other heading is a person's.
            category = headings[0] if headings else DEFAULT_CATEGORY
            if self._found.category(category) == category:
                return self._found.fact(block.line, Draft(block.text, category, owner))
        headings = [_plain(each) for each in headings if each]
        parents = [each.text for each in self._parents]
        if self._lead_in and not headings and _is_label(self._lead_in):
            headings = [_plain(self._lead_in)]
        elif self._lead_in:
            parents.insert(0, _plain(self._lead_in))
        text, saved_on = _without_date(block.text)
        draft = Draft(under(parents, text), owner=owner, created_at=saved_on)
        return self._found.fact_under(block.line, headings, draft)


def _announces(text: str) -> bool:
    return text.rstrip("*_").endswith((":", "："))


def _is_label(text: str) -> bool:
    """Whether a line above a list names it, as "Code Style:" does, and is not the start of its sentences."""
    name = _plain(text)
    return is_short(name, 2 if name == text else 3) and ":" not in name


def _without_date(text: str) -> tuple[str, datetime | None]:
    """Chat assistants list their memories as "[2026-01-05] - Prefers tea"."""
    if saved := _SAVED_ON.match(text):
        if saved[1] == "unknown":
            return text[saved.end() :], None
        with suppress(ValueError):
            if (moment := datetime.combine(date.fromisoformat(saved[1]), time(), UTC)) <= datetime.now(UTC):
                return text[saved.end() :], moment
    return text, None
