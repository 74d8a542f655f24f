"""JSON, JSON Lines or YAML as a tree of values, each with its line. Scalars stay the text that was written."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice, repeat
from typing import Any

import yaml

from flow_memory.errors import LimitExceeded
from flow_memory.facts.files.collector import Collector, quoted
from flow_memory.facts.files.document import YAML_EXPORT, size_limit
from flow_memory.facts.files.markup import with_plain_spaces
from flow_memory.files import json_reader
from flow_memory.files.text import MAX_FILE_BYTES

_MAX_DEPTH = 20
_VALUES_PER_FACT = 16
_COMMENT = re.compile(r"[ \t]++(#.*)")
_YAML_LINE_END = re.compile("[\n\x85\u2028\u2029]")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(slots=True)
class Value:
    kind: str
    """`"list"`, `"mapping"`, `"text"`, `"plain"` for YAML with no quotes, or `"literal"` for JSON with none."""
    line: int
    """The line's number. In JSON it is the value's index, which `Collector.line_of` turns into a line for an error."""
    text: str = ""
    children: list["Value"] | None = None
    """A list's items, or a mapping's keys and values in turn. None for a scalar."""
    size: int = 0
    """A lower bound on the size in bytes, with every YAML alias expanded."""

    @property
    def is_null(self) -> bool:
        return self.kind in ("plain", "literal") and self.text.lower() in ("", "~", "null")

    def pairs(self) -> list[tuple["Value", "Value"]]:
        return list(zip((self.children or [])[::2], (self.children or [])[1::2], strict=True))


class _Builder:
    """Builds a tree value by value, and refuses one that is too large or too deep."""

    def __init__(self, found: Collector, text: str) -> None:
        self._found = found
        self._limit = size_limit(text) if len(text) > MAX_FILE_BYTES // 4 else MAX_FILE_BYTES
        self._values_left = max(10_000, found.settings.max_call_items * _VALUES_PER_FACT)
        self._open: list[Value] = []
        self._size = 0
        self.root = Value("plain", 1)

    def add(self, value: Value, line: int) -> None:
        self._size += value.size
        self._values_left -= 1
        if self._size > self._limit:
            problem = f"With its aliases written out, the file is over the limit of {self._limit >> 20:,} MiB."
            raise self._found.at(line).refusal(problem, LimitExceeded)
        if self._values_left < 0:
            raise self._found.at(line).refusal("There is too much for one import. Split the file.", LimitExceeded)
        if self._open and (siblings := self._open[-1].children) is not None:
            siblings.append(value)
        else:
            self.root = value

    def scalar(self, kind: str, line: int, text: str) -> Value:
        value = Value(kind, line, text, size=len(text.encode(errors="replace")) + 1)
        self.add(value, line)
        return value

    def open(self, kind: str, line: int) -> None:
        if len(self._open) == _MAX_DEPTH:
            raise self._found.at(line).refusal("The nesting is too deep. Put the facts in a list.", LimitExceeded)
        value = Value(kind, line, children=[], size=1)
        self.add(value, line)
        self._open.append(value)

    def close(self) -> Value:
        value = self._open.pop()
        value.size += sum(child.size for child in value.children or ())
        return value


def json_tree(found: Collector, text: str) -> Value:
    value, tree = json_reader.parse(text, as_written=True, name=found.name), _Builder(found, text)
    lines, known = json_reader.lines_of_values(text), list[int]()

    def line_of(index: int) -> int:
        known.extend(islice(lines, max(0, index + 1 - len(known))))
        return known[index]

    found.line_of, found.is_one_line = line_of, "\n" not in text.strip()
    _add_json(tree, value, count())
    return tree.root


def json_lines_tree(found: Collector, text: str) -> Value:
    tree = _Builder(found, text)
    tree.open("list", 1)
    for number, value in json_reader.json_lines(found.source(text), as_written=True):
        _add_json(tree, value, repeat(number))
    return tree.close()


def _add_json(tree: _Builder, value: Any, positions: Iterator[int], key: str | None = None) -> None:
    position = next(positions)
    if key is not None:
        tree.scalar("text", position, key)
    if type(value) is str:
        tree.scalar("text", position, value)
    elif isinstance(value, tuple):
        tree.open("mapping", position)
        for name, each in value:
            _add_json(tree, each, positions, name)
        tree.close()
    elif isinstance(value, list):
        tree.open("list", position)
        value.reverse()
        while value:  # the list is emptied as it is read, so that a large export is not in memory twice
            _add_json(tree, value.pop(), positions)
        tree.close()
    else:
        tree.scalar("literal", position, value if isinstance(value, str) else json.dumps(value))


def yaml_tree(found: Collector, text: str) -> Value:
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        problem = f"YAML does not allow the character U+{ord(unprintable[0]):04X}. Remove it."
        raise found.at(text.count("\n", 0, unprintable.start()) + 1).refusal(problem)
    try:
        # In an export, such a space can only be part of a fact that has several lines.
        return _parse_yaml(found, text if YAML_EXPORT.search(text) else with_plain_spaces(text))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = min(mark.line + 1 if mark else 1, text.rstrip().count("\n") + 1)
        since = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        problem = f"This is not valid YAML: {error.problem}{since}. Indent with spaces, and put facts in quotes."
        raise found.at(line).refusal(problem) from None


def _parse_yaml(found: Collector, text: str) -> Value:
    tree = _Builder(found, text)
    anchors: dict[str | None, Value] = {}
    # An anchor can be used only once its value is complete, so that no value can contain itself.
    open_anchors: list[str | None] = []
    lines = _YAML_LINE_END.split(text) if " #" in text or "\t#" in text else []
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if (tag := getattr(event, "tag", None)) and not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|timestamp)", tag):
            raise found.at(line).refusal("YAML tags are not read. Put a fact that starts with ! in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            if event.value or event.style or open_anchors:
                _refuse_second_document(found, tree, line, open_anchors)
                anchors[event.anchor] = tree.scalar("text" if event.style else "plain", line, event.value)
                if not event.style and event.end_mark:
                    _note_comment(found, lines, event.end_mark.line, event.end_mark.column)
        elif isinstance(event, yaml.CollectionStartEvent):
            _refuse_second_document(found, tree, line, open_anchors)
            tree.open("list" if isinstance(event, yaml.SequenceStartEvent) else "mapping", line)
            open_anchors.append(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchors[open_anchors.pop()] = tree.close()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise found.at(line).refusal(
                    "This alias names no complete anchor above it. Put a fact that starts with * in quotes."
                )
            tree.add(anchors[event.anchor], line)
    return tree.root


def _note_comment(found: Collector, lines: list[str], index: int, column: int) -> None:
    """Report a comment after an unquoted text, since YAML cuts `Lives at Apt #5` short at the `#`."""
    if index < len(lines) and (comment := _COMMENT.match(lines[index], column)):
        advice = "If it is part of the fact, put the fact in quotes."
        found.note(f"Line {index + 1}: A comment was passed over: {quoted(comment[1])}. {advice}", index + 1)


def _refuse_second_document(found: Collector, tree: _Builder, line: int, open_anchors: list[str | None]) -> None:
    if not open_anchors and tree.root.size:
        raise found.at(line).refusal("A second YAML document starts here. Import each from a file of its own.")
