"""Splits Markdown or plain text into elements: headings, list items, paragraphs, code and table rows."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from flow_memory.errors import LimitExceeded
from flow_memory.facts.files import markup
from flow_memory.facts.files.collector import Collector

LABEL = 7
"""The level given to a heading written as `[name]` or `== name ==`, below Markdown's six."""
SENTENCE_END = re.compile(r"""[.!?。！？…]["'”’)*_]*$""")

_MAX_DEPTH = 60
_TOO_DEEP = "The nesting is too deep. Put the facts in a list."
_MANY_BULLETS = re.compile(rf"^(?:[ \t]*+[-*+][ \t]){{{_MAX_DEPTH},}}+[^\w\n]*+\w", re.MULTILINE)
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
class Element:
    kind: str
    """`"heading"`, `"item"`, `"paragraph"`, `"code"`, `"row"`, or `"exported"` for an item as `export` wrote it."""
    line: int
    text: str
    level: int
    """A heading's level, or any other element's indent. An item is deeper than a paragraph with the same indent."""
    spaced: bool = True
    """Whether an empty line, a separator or the start of the text is above it."""


def is_short(text: str, words: int = 5) -> bool:
    return len(text) <= 60 and len(text.split()) <= words and "\n" not in text and not SENTENCE_END.search(text)


def _text_of(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()


def _line_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse one line. This replaces markdown-it's paragraph rule, which would join facts written one to a line."""
    text = _text_of(state, start)
    if silent:  # markdown-it only asks whether this line ends a quote or a table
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
            # Remember how far the search went, or a file of unclosed comments would take quadratic time.
            last, state.env["no_comment_before"] = start, close if close >= 0 else state.eMarks[end - 1]
    elif start + 1 < end and state.level == 0 and _is_underlined(state, start, text):
        token.type, token.markup, last = "underlined", _text_of(state, start + 1)[0], start + 1
    token.content, token.map, state.line = text, [start, last + 1], last + 1
    return True


def _is_underlined(state: StateBlock, start: int, text: str) -> bool:
    """Whether the line is an underlined heading. Dashes below a line may also just separate two facts."""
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


# In these files indented text is not code, and the rules for link definitions and HTML would swallow lines.
_PARSER = MarkdownIt("commonmark", {"maxNesting": _MAX_DEPTH + 3}).enable("table")
_PARSER.disable(["code", "reference", "html_block", "lheading", "inline"])
_PARSER.block.ruler.at("paragraph", _line_rule, {"alt": ["blockquote"]})


def elements_of(found: Collector, text: str, first_line: int = 1) -> list[Element]:
    found.expect_at_most(text, _LINE_END, each=10)
    text = markup.with_plain_spaces(text)
    if deep := _MANY_BULLETS.search(text):  # the parser would rescan the line for each bullet
        raise found.at(first_line + text.count("\n", 0, deep.start())).refusal(_TOO_DEEP, LimitExceeded)
    return _Splitter(found, text, first_line).elements()


def elements_of_export(found: Collector, text: str) -> Iterator[Element]:
    """Split an export. Each item that `export` wrote is one fact, even if its lines look like Markdown."""
    line, done = 1, 0
    for start, end, content in markup.written_items(text):
        between = text[done:start]
        if between.strip():
            yield from elements_of(found, between, line)
        line += between.count("\n")
        yield Element("exported", line, content, 0)
        line, done = line + text.count("\n", start, end), end
    yield from elements_of(found, text[done:], line)


class _Splitter:
    def __init__(self, found: Collector, text: str, first_line: int) -> None:
        self._found, self._first_line = found, first_line
        self._original = text.split("\n")
        # Other bullets, such as •, become Markdown's "-", so that the parser sees a list.
        self._lines = [_OTHER_BULLET.sub(lambda bullet: f"{bullet[1] or ''}- ", line, 1) for line in self._original]
        self._elements: list[Element] = []
        self._items: list[tuple[Element, int]] = []
        """The list items that are open, each with the column of its text."""
        self._continuation: list[str] = []
        """The lines that continue the last element, and are not yet joined to its text."""
        self._last_index = -2
        """The index of the last element's last line."""
        self._highest_ordinal = 0
        """The highest list number so far that was only numbering, and so was left out of its fact."""
        self._kept_number = ""
        """The last item's list number, if it belongs to the fact's text."""

    def elements(self) -> list[Element]:
        text = "\n".join(self._lines)
        tokens = iter(_PARSER.parse(text, {"last_comment_end": text.rfind("-->"), "no_comment_before": 0}))
        for token in tokens:
            index = token.map[0] if token.map else 0
            if token.level >= _MAX_DEPTH:  # past maxNesting, the parser would silently skip the rest
                raise self._found.at(self._first_line + index).refusal(_TOO_DEEP, LimitExceeded)
            if token.type == "list_item_open":
                margin = self._margin(index)
                self._items.append((self._add("item", index, "", margin), margin + len(token.info) + 2))
                self._kept_number = self._number_to_keep(index, token)
            elif token.type == "list_item_close":
                self._items.pop()
            elif token.type == "heading_open":
                self._heading(index, next(tokens).content, len(token.markup))
            elif token.type == "underlined":
                self._heading(index, token.content, 1 if token.markup == "=" else 2)
            elif token.type == "comment":
                self._found.pass_over(self._first_line + index, "A comment", token.content)
            elif token.type == "fence":
                self._code(index, token)
            elif token.type == "table_open":
                self._table(index, tokens)
            elif token.type == "line":
                self._line(index, token.content)
        self._finish_last()
        return self._elements

    def _margin(self, index: int) -> int:
        margin = _MARGIN.match(self._lines[index])
        return len(margin[0].expandtabs(4)) if margin else 0

    def _number_to_keep(self, index: int, item: Token) -> str:
        """Return the item's number if it does not continue the numbering, like the year in "1990. Born in Lyon"."""
        if item.info:
            marker, number = item.info + item.markup, int(item.info)
        elif self._lines[index] != self._original[index] and (other := _OTHER_NUMBER.match(self._original[index])):
            marker, number = other[1], int(other[2])
        else:
            return ""
        if number > self._highest_ordinal + 2:  # allow for one item that was deleted from the list
            return marker
        self._highest_ordinal = max(self._highest_ordinal, number)
        return ""

    def _add(self, kind: str, index: int, text: str, level: int | None = None) -> Element:
        self._finish_last()
        if level is None:
            level = self._items[-1][0].level + 1 if self._items else self._margin(index) - 1
        element = Element(kind, self._first_line + index, text, level, spaced=index > self._last_index + 1)
        self._elements.append(element)
        self._last_index = index
        return element

    def _extend(self, index: int, text: str) -> None:
        self._continuation += [""] * (index > self._last_index + 1) + [text]
        self._last_index = index

    def _finish_last(self) -> None:
        if self._continuation:
            self._elements[-1].text = "\n".join([self._elements[-1].text, *self._continuation]).strip()
            self._continuation = []
        if self._kept_number:
            self._elements[-1].text = f"{self._kept_number} {self._elements[-1].text}".strip()
            self._kept_number = ""

    def _is_in_last_item(self) -> bool:
        return bool(self._items) and self._items[-1][0] is self._elements[-1]

    def _heading(self, index: int, text: str, level: int) -> None:
        if self._is_in_last_item():  # as in "- # of children: 2"
            self._extend(index, f"{'#' * level} {text}")
        elif len(text) > _LONGEST_HEADING:
            self._add("paragraph", index, text)
        elif text:
            self._add("heading", index, text, level)

    def _line(self, index: int, text: str) -> None:
        if self._is_in_last_item():
            is_first = self._first_line + index == self._elements[-1].line
            self._extend(index, " " * (0 if is_first else self._margin(index) - self._items[-1][1]) + text)
        elif _SEPARATOR.fullmatch(text) or not text:
            pass
        elif _TAG.fullmatch(text):
            self._found.pass_over(self._first_line + index, "A tag", text)
        elif label := _LABEL.fullmatch(text):
            self._heading(index, (label[1] or label[2]).strip(), LABEL)
        elif heading := _TIGHT_HEADING.fullmatch(text):
            self._heading(index, heading[2].strip("# "), len(heading[1]))
        elif self._continues_sentence(index, text):
            self._extend(index, text)
        else:
            self._add("paragraph", index, text)

    def _continues_sentence(self, index: int, text: str) -> bool:
        """Whether the line is the rest of a wrapped sentence, rather than a new fact."""
        if index != self._last_index + 1 or (last := self._elements[-1]).kind not in ("item", "paragraph"):
            return False
        above = self._continuation[-1] if self._continuation else last.text
        if last.kind == "item" and self._margin(index) > last.level:
            return True
        if SENTENCE_END.search(above[-20:]) or above.endswith((":", "：", "**")) or not above:
            return False
        start = last.text or self._continuation[0]
        if above.endswith((",", ";")) or (text.split()[0].islower() and not start[:1].islower()):
            return not (text.endswith(":") and is_short(text, 2))
        if not _WRAPPED_FROM <= len(above) <= _WRAPPED_UP_TO or text.startswith(("[", "**")):
            return False
        following = self._lines[index : index + 10]
        ahead = (line for line in following if len(line) < _WRAPPED_FROM or SENTENCE_END.search(line))
        return bool(SENTENCE_END.search(next(ahead, "").rstrip()))

    def _code(self, index: int, token: Token) -> None:
        lines = token.content.removesuffix("\n").split("\n") if token.content else []
        code = [
            line.replace(self._lines[number].lstrip(), self._original[number].lstrip(), 1)
            for number, line in enumerate(lines, index + 1)
        ]
        text = "\n".join([token.markup + token.info, textwrap.dedent("\n".join(code)), token.markup])
        if not token.content.strip():
            if token.info.strip():
                self._found.pass_over(self._first_line + index, "An empty code block", token.info)
        elif self._is_in_last_item():
            self._extend(index, text)
        else:
            self._add("code", index, text)
        if token.map and token.content.strip():
            self._last_index = token.map[1] - 1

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
        for index, cells in body:
            # The parser drops cells beyond the header's, as when a cell holds a pipe. Such a row is kept as written.
            written = _CELL_END.split(self._original[index].strip("> \t").removeprefix("|").rstrip("| \t"))
            named = [f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell]
            if len(written) > len(names):
                named = [f"{' | '.join(names)}: {'|'.join(written).strip()}"]
            self._add("row", index, "; ".join(named))
