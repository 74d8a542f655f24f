"""JSON, JSON Lines or YAML as a tree that can tell its lines. Every scalar is still the text that was written."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from typing import Any

import yaml

from flow_memory.errors import LimitExceeded
from flow_memory.facts.files.collecting import Collector, quoted
from flow_memory.facts.files.document import size_limit
from flow_memory.files.text import MAX_FILE_BYTES

_DEEPEST = 20
_NODES_FOR_EACH_FACT = 16
_COMMENT = re.compile(r"[ \t]++(#.*)")
_YAML_LINE_END = re.compile("[\n\x85\u2028\u2029]")
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(slots=True)
class Node:
    kind: str
    """`"list"`, `"mapping"`, `"text"`, `"plain"` for YAML with no quotes, or `"literal"` for JSON with none."""
    line: int
    """In JSON, how many values come before it."""
    text: str = ""
    children: list["Node"] | None = None
    """In a mapping, keys and values take turns."""
    size: int = 0
    """At least this many bytes, with every alias written out."""

    @property
    def is_null(self) -> bool:
        return self.kind in ("plain", "literal") and self.text.lower() in ("", "~", "null")

    def pairs(self) -> list[tuple["Node", "Node"]]:
        return list(zip((self.children or [])[::2], (self.children or [])[1::2], strict=True))


class _Builder:
    def __init__(self, found: Collector, text: str) -> None:
        self._found = found
        self._limit = size_limit(text) if len(text) > MAX_FILE_BYTES // 4 else MAX_FILE_BYTES
        self._left = max(10_000, found.settings.max_call_items * _NODES_FOR_EACH_FACT)
        self._open: list[Node] = []
        self._size = 0
        self.root = Node("plain", 1)

    def add(self, node: Node, line: int) -> None:
        self._size += node.size
        self._left -= 1
        if self._size > self._limit:
            problem = f"With its aliases written out, the file is over the limit of {self._limit >> 20:,} MiB."
            raise self._found.at(line).refusal(problem, LimitExceeded)
        if self._left < 0:
            raise self._found.at(line).refusal("There is too much for one import. Split the file.", LimitExceeded)
        if self._open and (siblings := self._open[-1].children) is not None:
            siblings.append(node)
        else:
            self.root = node

    def scalar(self, kind: str, line: int, text: str) -> Node:
        node = Node(kind, line, text, size=len(text.encode(errors="replace")) + 1)
        self.add(node, line)
        return node

    def open(self, kind: str, line: int) -> None:
        if len(self._open) == _DEEPEST:
            raise self._found.at(line).refusal("The nesting is too deep. Put the facts in a list.", LimitExceeded)
        node = Node(kind, line, children=[], size=1)
        self.add(node, line)
        self._open.append(node)

    def close(self) -> Node:
        node = self._open.pop()
        node.size += sum(child.size for child in node.children or ())
        return node


class _Literal(str):
    """A number as it was written."""


_JSON = json.JSONDecoder(object_pairs_hook=tuple, parse_int=_Literal, parse_float=_Literal, parse_constant=_Literal)


def json_tree(found: Collector, text: str) -> Node:
    value, tree = _parsed(found, text, 1), _Builder(found, text)
    found.line_of = partial(_line_in_json, text)
    _add_json(tree, value, count())
    return tree.root


def json_lines_tree(found: Collector, text: str) -> Node:
    tree = _Builder(found, text)
    tree.open("list", 1)
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            _add_json(tree, _parsed(found, line, number), repeat(number))
    return tree.close()


def _parsed(found: Collector, text: str, first_line: int) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        raise found.at(first_line + error.lineno - 1).refusal(
            f"This is not valid JSON. {_json_problem(error)}"
        ) from None
    except RecursionError:
        raise found.at(first_line).refusal("The nesting is too deep. Put the facts in a list.", LimitExceeded) from None


def _add_json(tree: _Builder, value: Any, places: Iterator[int], key: str | None = None) -> None:
    place = next(places)
    if key is not None:
        tree.scalar("text", place, key)
    if type(value) is str:
        tree.scalar("text", place, value)
    elif isinstance(value, tuple):
        tree.open("mapping", place)
        for name, each in value:
            _add_json(tree, each, places, name)
        tree.close()
    elif isinstance(value, list):
        tree.open("list", place)
        value.reverse()
        while value:  # emptied on the way, so that a large export is not held twice
            _add_json(tree, value.pop(), places)
        tree.close()
    else:
        tree.scalar("literal", place, value if isinstance(value, str) else json.dumps(value))


def _line_in_json(text: str, place: int) -> int:
    """`json` cannot say which line a value is on, so a refusal has the text read again up to it."""
    import ijson

    events = ijson.sendable_list()
    parser = ijson.get_backend("python").basic_parse_coro(events)
    number = 1
    with suppress(ijson.JSONError, ValueError):
        for line in text.rstrip().split("\n")[:-1]:
            parser.send(f"{line}\n".encode())
            place -= sum(event not in ("map_key", "end_map", "end_array") for event, _ in events)
            events.clear()
            if place < 0:
                break
            number += 1
    with suppress(ijson.JSONError, ValueError):  # a parser that is left midway complains when it is collected
        parser.close()
    return number


def _json_problem(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment."
    if re.match(r",\s*[\]}]", after) or (before.endswith(",") and after.startswith(("]", "}"))):
        return "Remove the comma before the closing bracket."
    return f"{error.msg.removesuffix(' at')} at column {error.colno}. Check the quotes, commas and brackets."


def yaml_tree(found: Collector, text: str) -> Node:
    if unprintable := yaml.reader.Reader.NON_PRINTABLE.search(text):
        problem = f"YAML does not allow the character U+{ord(unprintable[0]):04X}. Remove it."
        raise found.at(text.count("\n", 0, unprintable.start()) + 1).refusal(problem)
    try:
        return _from_events(found, text)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = min(mark.line + 1 if mark else 1, text.rstrip().count("\n") + 1)
        since = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        problem = f"This is not valid YAML: {error.problem}{since}. Indent with spaces, and put facts in quotes."
        raise found.at(line).refusal(problem) from None


def _from_events(found: Collector, text: str) -> Node:
    tree = _Builder(found, text)
    anchors: dict[str | None, Node] = {}
    # An anchor counts once its node is complete, so that no node can contain itself.
    pending: list[str | None] = []
    lines = _YAML_LINE_END.split(text) if " #" in text or "\t#" in text else []
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if (tag := getattr(event, "tag", None)) and not re.fullmatch(r"tag:yaml.org,2002:(str|seq|map|timestamp)", tag):
            raise found.at(line).refusal("YAML tags are not read. Put a fact that starts with ! in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            if event.value or event.style or pending:
                _refuse_second_document(found, tree, line, pending)
                anchors[event.anchor] = tree.scalar("text" if event.style else "plain", line, event.value)
                if not event.style and event.end_mark:
                    _note_comment(found, lines, event.end_mark.line, event.end_mark.column)
        elif isinstance(event, yaml.CollectionStartEvent):
            _refuse_second_document(found, tree, line, pending)
            tree.open("list" if isinstance(event, yaml.SequenceStartEvent) else "mapping", line)
            pending.append(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchors[pending.pop()] = tree.close()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise found.at(line).refusal(
                    "No finished anchor has this name. Put a fact that starts with * in quotes."
                )
            tree.add(anchors[event.anchor], line)
    return tree.root


def _note_comment(found: Collector, lines: list[str], index: int, column: int) -> None:
    """To YAML, the end of `Lives at Apt #5` is a comment."""
    if index < len(lines) and (comment := _COMMENT.match(lines[index], column)):
        advice = "If it is part of the fact, put the fact in quotes."
        found.note(f"Line {index + 1}: A comment was passed over: {quoted(comment[1])}. {advice}", index + 1)


def _refuse_second_document(found: Collector, tree: _Builder, line: int, pending: list[str | None]) -> None:
    if not pending and tree.root.size:
        raise found.at(line).refusal("A second YAML document starts here. Import each from a file of its own.")
