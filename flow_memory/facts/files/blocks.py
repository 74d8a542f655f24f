"""Cuts Markdown or plain text into headings, list items and other lines."""

import re
from dataclasses import dataclass, field

from flow_memory.facts.files import markup

LABEL = 7
"""The level of a heading that is not Markdown's: `[name]`, `Name:`, `**Name**`, or a short line above a list."""

_ITEM = re.compile(rf"(\s*+)((?:{markup.BULLET}|\(?[0-9]{{1,9}}[.)])(?:\s++|$)|•)(?:{markup.CHECKBOX})?(.*)")
_TIGHT_ITEM = re.compile(r"()(-|\*(?!.*\*)|[0-9]{1,3}[.)])([^\W\d_].*)")
_HEADING = re.compile(r"(#{1,6})\s++(.+)|(#{2,6})([^#].*)")
_LABEL = re.compile(r"\[([^\[\]]+)\]|\*\*([^*]+)\*\*:?|[-=]{2,}+ (.+) [-=]{2,}|(.+)[:：]")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_RULE = re.compile(r"(?:[-=_*]\s*+){3,}+")
_FENCE = ("```", "~~~")
_LONGEST_LABEL = 5
_FRONT_MATTER = re.compile(r"---\n(?=[\w-]+:[ \t]+\S).*?\n(?:---|\.\.\.)$", re.DOTALL | re.MULTILINE)


@dataclass(slots=True)
class Block:
    kind: str
    """`"heading"`, `"item"` or `"line"`."""
    line: int
    lines: list[str] = field(default_factory=list)
    level: int = 0
    """A heading's level, or the indent of an item's bullet."""
    spaced: bool = True
    """Whether an empty line, or the start of the text, is above it."""

    @property
    def text(self) -> str:
        return self.lines[0]

    @property
    def is_short(self) -> bool:
        return len(self.text) <= 60 and len(self.text.split()) <= _LONGEST_LABEL and self.text[-1] not in ".!?。"


def blocks_of(text: str, *, markdown: bool) -> list[Block]:
    lines = text.split("\n")
    blocks: list[Block] = []
    front_matter = _FRONT_MATTER.match(text)
    at = front_matter[0].count("\n") + 1 if front_matter else 0
    while at < len(lines):
        line, spaced = lines[at].strip(), at == 0 or not lines[at - 1].strip()
        item = _ITEM.fullmatch(lines[at]) or _TIGHT_ITEM.fullmatch(lines[at])
        at += 1
        if not line or _RULE.fullmatch(line):
            continue
        if line.startswith("<!--"):
            end = next((end for end in range(at - 1, len(lines)) if "-->" in lines[end]), None)
            if end is not None and lines[end].rstrip().endswith("-->"):
                at = end + 1
                continue
            return [*blocks, Block("line", at, [line])]
        block = Block("line", at, [line], spaced=spaced)
        if item:
            block = Block("item", at, [item[3].strip()], _indent(lines[at - 1]), spaced)
            at = _continue(block, lines, at, width=item.end(2), markdown=markdown)
        elif heading := _HEADING.fullmatch(line):
            title = (heading[2] or heading[4]).rstrip("# \t") or line
            block = Block("heading", at, [title], len(heading[1] or heading[3]), spaced)
        elif _is_underlined(block, lines, blocks):
            block.kind, block.level = "heading", 1 if "=" in lines[at] else 2
        elif len(line) <= 200 and (label := _LABEL.fullmatch(line)):
            named = Block("heading", at, [label[label.lastindex or 0].strip() or line], LABEL, spaced)
            block = named if named.is_short or label[1] else block
        blocks.append(block)
    return blocks


def _is_underlined(block: Block, lines: list[str], above: list[Block]) -> bool:
    if block.line == len(lines) or not _UNDERLINE.fullmatch(lines[block.line].strip()):
        return False
    # Under the last of several lines, the dashes are a rule between groups of facts.
    return block.spaced or not above or above[-1].kind != "line"


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip())].expandtabs(4))


def _continue(item: Block, lines: list[str], at: int, *, width: int, markdown: bool) -> int:
    """Adds the item's further lines, and gives the place of the first that is not its own."""
    fenced = item.text.startswith(_FENCE)
    for end in range(at, len(lines)):
        line = lines[end].rstrip()
        if not line:
            continue
        if _indent(line) > item.level:
            if not fenced and _ITEM.fullmatch(line):
                break
            fenced ^= line.lstrip().startswith(_FENCE)
        elif not (markdown and end == at and _is_wrapped(lines, end)):
            break
        item.lines += [""] * (end - at) + [line[min(width, len(line) - len(line.lstrip())) :]]
        at = end + 1
    return at


def _is_wrapped(lines: list[str], at: int) -> bool:
    """Markdown lets an item go on with no indent. A line with a capital may be a fact that lacks its bullet."""
    line = lines[at].strip()
    underlined = at + 1 < len(lines) and _UNDERLINE.fullmatch(lines[at + 1].strip())
    return line[0].islower() and not line.endswith(":") and not underlined
