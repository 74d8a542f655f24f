"""Finds the facts in a JSON or YAML tree: an export, a list of facts, or a list for each category."""

import re

from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput
from flow_memory.facts.files.collecting import Collector
from flow_memory.facts.files.document import FORMAT_VERSION
from flow_memory.facts.files.tree import Node
from flow_memory.facts.items import DEFAULT_CATEGORY, ITEM_ID, Draft, checked_moment

_DATES = ("created_at", "updated_at", "expires_at")
_FIELDS = ("content", "category", "owner", "item_id", *_DATES)
_OTHER_NAMES = {"fact": "content", "text": "content"}


def read_tree(found: Collector, root: Node) -> None:
    if root.kind != "mapping":
        _facts(found, root, DEFAULT_CATEGORY)
        return
    pairs = [(_field_name(found, key), key, value) for key, value in root.pairs()]
    # First, because a newer version may have changed all the rest.
    for name, _, value in pairs:
        if name == "format_version" and value.text.removesuffix(".0") != str(FORMAT_VERSION):
            raise found.at(value.line).refusal(_version_problem(value.text))
    if any(name == "content" and value.children is None for name, _, value in pairs):
        _fact(found, root, DEFAULT_CATEGORY)
        return
    for name, key, value in pairs:
        if name == "format_version" or (name == "title" and value.children is None):
            continue
        if name == "identity" and value.kind != "list":
            _identity(found, value)
        elif name in ("facts", "categories") and value.kind == "mapping":
            for heading, facts in value.pairs():
                _category(found, heading, facts)
        elif name == "categories":
            for heading in _list(found, value):
                found.category(heading.line, _text(found, heading, "A category"))
        elif name == "facts":
            _facts(found, value, DEFAULT_CATEGORY)
        else:
            _category(found, key, value)


def _version_problem(version: str) -> str:
    if re.fullmatch(r"[0-9]{1,9}", version) and int(version) > FORMAT_VERSION:
        return (
            f"The file has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "Upgrade prefect-flow-memory."
        )
    return f"The format_version is not one that an export has. Set it to {FORMAT_VERSION}."


def _identity(found: Collector, node: Node) -> None:
    if node.kind != "mapping" and not node.is_null:
        raise found.at(node.line).refusal("The identity is not a mapping. Give each attribute a name and a value.")
    for key, value in node.pairs():
        text = "" if value.is_null else _text(found, value, "An attribute")
        found.attribute(key.line, _text(found, key, "A name"), text)


def _category(found: Collector, heading: Node, facts: Node) -> None:
    _facts(found, facts, found.category(heading.line, _text(found, heading, "A category")))


def _facts(found: Collector, node: Node, category: str) -> None:
    for item in _list(found, node):
        if item.kind == "mapping":
            _fact(found, item, category)
        elif item.kind != "plain" or item.text:
            found.fact(item.line, Draft(_content(found, item), category))


def _fact(found: Collector, node: Node, category: str) -> None:
    pairs = node.pairs()
    if len(pairs) == 1 and pairs[0][0].kind == "plain" and _field_name(found, pairs[0][0]) not in (*_FIELDS, "<<"):
        key, value = pairs[0]
        if value.kind == "list":
            _category(found, key, value)
        else:
            # To YAML, `- Editor: vim` is a mapping. To whoever wrote it, it is a sentence.
            found.fact(key.line, Draft(f"{key.text}: {_content(found, value)}", category))
        return

    fields = _fields(found, node)
    if "content" not in fields:
        raise found.at(node.line).refusal("The fact has no content. Add a field named content.")
    content = _content(found, fields.pop("content"))
    given = {name: value for name, value in fields.items() if _text(found, value, name).strip() and not value.is_null}
    if "category" in given:
        category = found.category(given["category"].line, given["category"].text)
    owner, item_id, dates = None, None, {}
    for name, value in given.items():
        with found.at(value.line):
            if name == "owner":
                owner = arguments.choice(value.text, "The owner", ("user", "self"))
            elif name == "item_id":
                if not ITEM_ID.fullmatch(item_id := value.text):
                    raise InvalidInput("The item_id does not look like 20261225_a3f2. Remove it to get a new one.")
            elif name in _DATES:
                dates[name] = checked_moment(value.text, name)
    found.fact(node.line, Draft(content, category, owner, item_id, **dates))


def _fields(found: Collector, node: Node, *, merged: bool = False) -> dict[str, Node]:
    fields: dict[str, Node] = {}
    defaults: dict[str, Node] = {}
    for key, value in node.pairs():
        name = _field_name(found, key)
        if name == "<<" and value.kind == "mapping" and not merged:
            defaults |= _fields(found, value, merged=True)
        elif name in fields:
            raise found.at(key.line).refusal(f"The fact has {name} twice. Keep one, or start a new fact.")
        elif name in _FIELDS:
            fields[name] = value
        else:
            # Passed over, a misspelt `owner` would hand an agent's own fact to the user.
            raise found.at(key.line).refusal(f"A fact has no field of this name. Use {', '.join(_FIELDS)}.")
    return defaults | fields


def _field_name(found: Collector, key: Node) -> str:
    name = _text(found, key, "A name").strip().lower().replace(" ", "_")
    return _OTHER_NAMES.get(name, name)


def _list(found: Collector, node: Node) -> list[Node]:
    if node.kind != "list" and not node.is_null:
        raise found.at(node.line).refusal("A list is expected here. Give a list of facts, or one for each category.")
    return node.children or []


def _content(found: Collector, node: Node) -> str:
    if node.kind == "literal":
        raise found.at(node.line).refusal("A fact must be text. Put it in quotes.")
    return _text(found, node, "A fact")


def _text(found: Collector, node: Node, what: str) -> str:
    if node.children is not None:
        raise found.at(node.line).refusal(f"{what} must be text, not a {node.kind}. Put it in quotes.")
    return node.text
