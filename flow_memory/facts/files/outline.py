"""Finds the facts in Markdown or plain text: headings are categories, and list items or lines are facts."""

import re

from flow_memory.facts.files import markup
from flow_memory.facts.files.blocks import LABEL, Block, blocks_of
from flow_memory.facts.files.collecting import Collector
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, suggested_category

_IDENTITY = "identity"
_SECTIONS = {markup.USER_SECTION: "user", markup.AGENT_SECTION: "self", markup.IDENTITY_SECTION: _IDENTITY}
_SECTION_WORDS = {tuple(re.findall(r"[a-z]+", title.lower())): section for title, section in _SECTIONS.items()}
_OWN_MARK = re.compile(r"\((?:the\s)?agent['’]s\sown\)", re.IGNORECASE)
_TITLE = re.compile(
    r"(?:(?:my|our|the|user|flow|exported|saved|\w+['’]s) )*(?:facts|memory|memories|notes|profile)"
    r"(?: export| list)?(?: (?:about|for|of|on) .*)?|about \w+",
    re.IGNORECASE,
)
_LONGEST_PREFACE = 3
_NOT_A_FACT = re.compile(r"```|~~~|<!--|\|.*\|$")
_STRAY_LINE = (
    "This line is neither a heading nor a list item. Start a fact with '- ', indent a line that continues one, "
    "or start a heading with '## '. To find the facts in free text, pass a model."
)


def read_outline(found: Collector, text: str, *, markdown: bool) -> None:
    blocks = blocks_of(text, markdown=markdown)
    listed = any(block.kind == "item" for block in blocks)
    _find_bare_headings(blocks)
    blocks = _without_title(blocks, listed)
    category, owner, section_owner, in_identity = DEFAULT_CATEGORY, None, None, False
    lead_ins: list[tuple[int, str]] = []
    for block, after in zip(blocks, [*blocks[1:], None], strict=False):
        if block.kind == "heading":
            lead_ins.clear()
            section = _section(block)
            in_identity = section == _IDENTITY
            heading, marked = _OWN_MARK.subn("", block.text)
            if section:
                category, section_owner = DEFAULT_CATEGORY, "self" if in_identity else section
            elif not (after and after.kind == "heading" and after.level > block.level):
                category = found.category(block.line, heading.strip())
            elif block.level == 1 or marked:
                section_owner = "self" if marked else None
            owner = "self" if marked else section_owner
            continue
        if block.kind == "line" and (listed or _NOT_A_FACT.match(block.text)):
            raise found.at(block.line).refusal(_STRAY_LINE)
        with found.at(block.line):
            content = markup.item_text(block.lines)
            attribute = markup.attribute_of(content) if in_identity and content else None
        if attribute:
            found.attribute(block.line, *attribute)
        elif content:
            # Under "- Dislikes:", the item "cilantro" means nothing without those words.
            lead_ins = [lead_in for lead_in in lead_ins if lead_in[0] < block.level]
            if after and after.kind == "item" and after.level > block.level and _is_lead_in(content):
                lead_ins.append((block.level, content))
            else:
                found.fact(block.line, Draft(" ".join([*(words for _, words in lead_ins), content]), category, owner))


def starts_with_section(text: str) -> bool:
    return _section(Block("line", 1, [text.lstrip().partition("\n")[0]])) is not None


def _is_lead_in(content: str) -> bool:
    return len(content) <= 200 and content.rstrip("*").endswith((":", "："))


def _section(block: Block) -> str | None:
    return _SECTION_WORDS.get(tuple(re.findall(r"\w+", block.text.lower()))) if len(block.text) < 40 else None


def _find_bare_headings(blocks: list[Block]) -> None:
    for at, block in enumerate(blocks):
        if block.kind != "line":
            continue
        if _section(block):
            block.kind, block.level = "heading", 1
        elif block.is_short and at + 1 < len(blocks) and blocks[at + 1].kind == "item":
            above = blocks[at - 1] if at else None
            # Under a heading that could be the list's own, a short line is as likely a remark.
            if above is None or (above.level == 1 if above.kind == "heading" else block.spaced):
                block.kind, block.level = "heading", LABEL + 1


def _without_title(blocks: list[Block], listed: bool) -> list[Block]:
    headings = [block for block in blocks if block.kind == "heading"]
    if blocks and _is_title(blocks, headings):
        blocks = blocks[1:]
    elif listed and blocks[0].kind == "heading" and blocks[0].level == 1:
        preface = _preface(blocks[1:])
        if blocks[1 + preface].kind == "heading":
            return [blocks[0], *blocks[1 + preface :]]
    return blocks[_preface(blocks) :] if listed or (headings and _section(headings[0])) else blocks


def _preface(blocks: list[Block]) -> int:
    """How many lines at the start only introduce the rest. More would be text that the user wants read."""
    count = next((at for at, block in enumerate(blocks) if block.kind != "line"), 0)
    return count if count <= _LONGEST_PREFACE else 0


def _is_title(blocks: list[Block], headings: list[Block]) -> bool:
    first, rest = blocks[0], blocks[1:3]
    if first.kind == "item" or _section(first) or _OWN_MARK.search(first.text) or not rest:
        return False
    sounds_like_one = first.is_short and bool(_TITLE.fullmatch(first.text)) and not first.text.islower()
    if first.kind == "line":
        return sounds_like_one and rest[0].spaced
    if any(other.level == first.level and not _section(other) for other in headings[1:]):
        return sounds_like_one and rest[0].kind == "heading"
    if first.level == 1:
        return sounds_like_one or not first.is_short or suggested_category(first.text) is None
    return first.level >= LABEL and (sounds_like_one or (first.level > LABEL and rest[0].spaced))
