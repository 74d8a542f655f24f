"""Cuts Markdown or plain text into headings, list items, paragraphs, code and rows."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from flow_memory.errors import LimitExceeded
from flow_memory.facts.files import markup
from flow_memory.facts.files.collecting import Collector

LABEL = 7
"""The level of a heading that is not Markdown's: `[name]` or `== name ==`."""
SENTENCE_END = re.compile(r"""[.!?。！？…]["'”’)*_]*$""")

_DEEPEST = 60
_TOO_DEEP = "The nesting is too deep. Put the facts in a list."
_MANY_BULLETS = re.compile(rf"^(?:[ \t]*+[-*+][ \t]){{{_DEEPEST},}}+[^\w\n]*+\w", re.MULTILINE)
_LONGEST_HEADING = 1000
_WRAPPED_FROM, _WRAPPED_UP_TO = 60, 120
_OTHER_BULLET = re.compile(
    r"^([ \t]*+)(?:[•◦▪‣●○■\uf0b7][ \t]*+|(?:[·–—]|\([0-9]{1,3}\))[ \t]++)(?=\S)"
    r"|^(?:-|\*(?!.*\*)|[0-9]{1,3}[.)])(?=[^\W\d_])"
)
_OTHER_NUMBER = re.compile(r"\s*+(\(?([0-9]+)[.)])")
_LIST_AHEAD = re.compile(rf"\s*+(?:{markup.BULLET}|[0-9]+[.)])[ \t]")
_LABEL = re.compile(r"\[([^\[\]]{1,200})\]|[-=]{2,}+ (.{1,200}) [-=]{2,}")
_TIGHT_HEADING = re.compile(r"(#{2,6})([^#].*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_SEPARATOR = re.compile(r"[-=_*~#§¶·•—–─━═+|.\s]+")
_TAG = re.compile(r"</?[A-Za-z][\w-]*+(?:\s[^<>]*+)?/?>")
_MARGIN = re.compile(r"[\s>]*")
_CELL_END = re.compile(r"(?<!\\)\|")
_LINE_END = re.compile("\n")


@dataclass(slots=True)
class Block:
    kind: str
    """`"heading"`, `"item"`, `"paragraph"`, `"code"`, `"row"`, or `"exported"` for an item as `export` wrote it."""
    line: int
    text: str
    level: int
    """A heading's level, or else the indent. An item is deeper than a paragraph with the same indent."""
    spaced: bool = True
    """Whether an empty line, a separator or the start of the text is above it."""


def is_short(text: str, words: int = 5) -> bool:
    return len(text) <= 60 and len(text.split()) <= words and "\n" not in text and not SENTENCE_END.search(text)


def _text_of(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()


def _line(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Takes the place of Markdown's paragraph, which would run together the facts that people write one to a line."""
    text = _text_of(state, start)
    if silent:  # asked whether the line ends a quote or a table
        return state.parentType != "table" or "|" not in text
    token, last = state.push("line", "", 0), start
    if (
        text.startswith("<!--")
        and state.env["last_comment_end"] > state.bMarks[start] >= state.env["no_comment_before"]
    ):
        close = state.src.find("-->", state.bMarks[start], state.eMarks[end - 1])
        last += state.src.count("\n", state.bMarks[start], max(close, 0))
        if close >= 0 and _text_of(state, last).endswith("-->") and _text_of(state, last).count("-->") == 1:
            token.type, text = "comment", state.src[state.bMarks[start] : close + 3]
        else:
            # Remembered, so that a file of such lines is not searched again from each.
            last, state.env["no_comment_before"] = start, close if close >= 0 else state.eMarks[end - 1]
    elif start + 1 < end and state.level == 0 and _is_underlined(state, start, text):
        token.type, token.markup, last = "underlined", _text_of(state, start + 1)[0], start + 1
    token.content, token.map, state.line = text, [start, last + 1], last + 1
    return True


def _is_underlined(state: StateBlock, start: int, text: str) -> bool:
    """Dashes below a line are as often a separator between facts."""
    if not _UNDERLINE.fullmatch(underline := _text_of(state, start + 1)) or _SEPARATOR.fullmatch(text):
        return False
    if SENTENCE_END.search(text) or (len(state.tokens) > 1 and state.tokens[-2].map == [start - 1, start]):
        return False
    below = state.eMarks[start + 1]
    return (
        abs(len(underline) - len(text)) <= 1
        or bool(_LIST_AHEAD.match(state.src, below))
        or (is_short(text) and (underline[0] == "=" or state.src.startswith("\n\n", below)))
    )


# Indented text is not code in these files, and a link's definition or HTML would take lines out of sight.
_PARSER = MarkdownIt("commonmark", {"maxNesting": _DEEPEST + 3}).enable("table")
_PARSER.disable(["code", "reference", "html_block", "lheading", "inline"])
_PARSER.block.ruler.at("paragraph", _line, {"alt": ["blockquote"]})


def blocks_of(found: Collector, text: str, first_line: int = 1) -> list[Block]:
    found.expect_at_most(text, _LINE_END, each=10)
    if deep := _MANY_BULLETS.search(text):  # the parser would read the whole line again for each
        raise found.at(first_line + text.count("\n", 0, deep.start())).refusal(_TOO_DEEP, LimitExceeded)
    return _Cutter(found, text, first_line).blocks()


def blocks_of_export(found: Collector, text: str) -> Iterator[Block]:
    """An item as `export` wrote it is one fact, whatever Markdown would make of its lines."""
    line, done = 1, 0
    for start, end, content in markup.written_items(text):
        between = text[done:start]
        if between.strip():
            yield from blocks_of(found, between, line)
        line += between.count("\n")
        yield Block("exported", line, content, 0)
        line, done = line + text.count("\n", start, end), end
    yield from blocks_of(found, text[done:], line)


class _Cutter:
    def __init__(self, found: Collector, text: str, first_line: int) -> None:
        self._found, self._first_line = found, first_line
        self._written = text.split("\n")
        self._lines = [_OTHER_BULLET.sub(lambda bullet: f"{bullet[1] or ''}- ", line, 1) for line in self._written]
        self._blocks: list[Block] = []
        self._items: list[tuple[Block, int]] = []
        """The list items that are open, each with the column of its text."""
        self._further: list[str] = []
        """The last block's further lines."""
        self._last = -2
        """The index of the last block's last line."""
        self._counted = 0
        """The highest number that has only counted a list's items."""
        self._marker = ""
        """The last block's number, if it is a part of the fact."""

    def blocks(self) -> list[Block]:
        text = "\n".join(self._lines)
        tokens = iter(_PARSER.parse(text, {"last_comment_end": text.rfind("-->"), "no_comment_before": 0}))
        for token in tokens:
            at = token.map[0] if token.map else 0
            if token.level >= _DEEPEST:  # a little deeper, the parser would skip the rest
                raise self._found.at(self._first_line + at).refusal(_TOO_DEEP, LimitExceeded)
            if token.type == "list_item_open":
                margin = self._margin(at)
                self._items.append((self._add("item", at, "", margin), margin + len(token.info) + 2))
                self._marker = self._meaningful_marker(at, token)
            elif token.type == "list_item_close":
                self._items.pop()
            elif token.type == "heading_open":
                self._heading(at, next(tokens).content, len(token.markup))
            elif token.type == "underlined":
                self._heading(at, token.content, 1 if token.markup == "=" else 2)
            elif token.type == "comment":
                self._found.pass_over(self._first_line + at, "A comment", token.content)
            elif token.type == "fence":
                self._code(at, token)
            elif token.type == "table_open":
                self._table(at, tokens)
            elif token.type == "line":
                self._line(at, token.content)
        self._finish_last()
        return self._blocks

    def _margin(self, at: int) -> int:
        margin = _MARGIN.match(self._lines[at])
        return len(margin[0].expandtabs(4)) if margin else 0

    def _meaningful_marker(self, at: int, item: Token) -> str:
        """A number such as the year in "1990. Born in Lyon", which does not go on from the numbers above it."""
        if item.info:
            marker, number = item.info + item.markup, int(item.info)
        elif self._lines[at] != self._written[at] and (other := _OTHER_NUMBER.match(self._written[at])):
            marker, number = other[1], int(other[2])
        else:
            return ""
        if number > self._counted + 2:  # a list may have lost an item
            return marker
        self._counted = max(self._counted, number)
        return ""

    def _add(self, kind: str, at: int, text: str, level: int | None = None) -> Block:
        self._finish_last()
        if level is None:
            level = self._items[-1][0].level + 1 if self._items else self._margin(at) - 1
        self._blocks.append(block := Block(kind, self._first_line + at, text, level, at > self._last + 1))
        self._last = at
        return block

    def _extend(self, at: int, text: str) -> None:
        self._further += [""] * (at > self._last + 1) + [text]
        self._last = at

    def _finish_last(self) -> None:
        if self._further:
            self._blocks[-1].text = "\n".join([self._blocks[-1].text, *self._further]).strip()
            self._further = []
        if self._marker:
            self._blocks[-1].text = f"{self._marker} {self._blocks[-1].text}".strip()
            self._marker = ""

    def _is_in_last_item(self) -> bool:
        return bool(self._items) and self._items[-1][0] is self._blocks[-1]

    def _heading(self, at: int, text: str, level: int) -> None:
        if self._is_in_last_item():  # as in "- # of children: 2"
            self._extend(at, f"{'#' * level} {text}")
        elif len(text) > _LONGEST_HEADING:
            self._add("paragraph", at, text)
        elif text:
            self._add("heading", at, text, level)

    def _line(self, at: int, text: str) -> None:
        if self._is_in_last_item():
            is_first = self._first_line + at == self._blocks[-1].line
            self._extend(at, " " * (0 if is_first else self._margin(at) - self._items[-1][1]) + text)
        elif _SEPARATOR.fullmatch(text) or not text:
            pass
        elif _TAG.fullmatch(text):
            self._found.pass_over(self._first_line + at, "A tag", text)
        elif label := _LABEL.fullmatch(text):
            self._heading(at, (label[1] or label[2]).strip(), LABEL)
        elif heading := _TIGHT_HEADING.fullmatch(text):
            self._heading(at, heading[2].strip("# "), len(heading[1]))
        elif self._goes_on(at, text):
            self._extend(at, text)
        else:
            self._add("paragraph", at, text)

    def _goes_on(self, at: int, text: str) -> bool:
        """Whether the line is the rest of a sentence that was wrapped, and no fact of its own."""
        if at != self._last + 1 or (last := self._blocks[-1]).kind not in ("item", "paragraph"):
            return False
        above = self._further[-1] if self._further else last.text
        if last.kind == "item" and self._margin(at) > last.level:
            return True
        if SENTENCE_END.search(above[-20:]) or above.endswith((":", "：", "**")) or not above:
            return False
        start = last.text or self._further[0]
        if above.endswith((",", ";")) or (text.split()[0].islower() and not start[:1].islower()):
            return not (text.endswith(":") and is_short(text, 2))
        if not _WRAPPED_FROM <= len(above) <= _WRAPPED_UP_TO or text.startswith(("[", "**")):
            return False
        ahead = (line for line in self._lines[at : at + 10] if len(line) < _WRAPPED_FROM or SENTENCE_END.search(line))
        return bool(SENTENCE_END.search(next(ahead, "").rstrip()))

    def _code(self, at: int, token: Token) -> None:
        lines = token.content.removesuffix("\n").split("\n") if token.content else []
        code = [
            line.replace(self._lines[index].lstrip(), self._written[index].lstrip(), 1)
            for index, line in enumerate(lines, at + 1)
        ]
        text = "\n".join([token.markup + token.info, textwrap.dedent("\n".join(code)), token.markup])
        if not token.content.strip():
            if token.info.strip():
                self._found.pass_over(self._first_line + at, "An empty code block", token.info)
        elif self._is_in_last_item():
            self._extend(at, text)
        else:
            self._add("code", at, text)
        if token.map and token.content.strip():
            self._last = token.map[1] - 1

    def _table(self, start: int, tokens: Iterator[Token]) -> None:
        rows: list[tuple[int, list[str]]] = []
        while (token := next(tokens)).type != "table_close":
            if token.type == "tr_open" and token.map:
                rows.append((token.map[0], []))
            elif token.type == "inline":
                rows[-1][1].append(token.content)
        (_, names), *body = rows
        for column, name in enumerate(names):
            if name and not any(cells[column] for _, cells in body):
                self._found.pass_over(self._first_line + start, "An empty column", name)
        for at, cells in body:
            # The parser drops the cells that have no column, as after a pipe in `a | b`.
            written = _CELL_END.split(self._written[at].strip("> \t").removeprefix("|").rstrip("| \t"))
            named = [f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell]
            if len(written) > len(names):
                named = [f"{' | '.join(names)}: {'|'.join(written).strip()}"]
            self._add("row", at, "; ".join(named))
