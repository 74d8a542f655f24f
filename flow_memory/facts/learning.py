"""Learns facts from what a user said in a conversation."""

from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from hashlib import sha256
from typing import Any

from flow_memory.codec import arguments, values
from flow_memory.codec.exact import tagged
from flow_memory.codec.shapes import shape_of
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.prompts import SUMMARY_HEADING
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import InvalidInput
from flow_memory.facts import records, remembering
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.layout import READ, Partition, gist_key, gone_key
from flow_memory.facts.remembering import Remembered
from flow_memory.facts.repository import Repository


@dataclass
class Learned:
    """What `learn` did or, in a dry run, would do."""

    dry_run: bool
    added: list[MemoryItem] = field(default_factory=list)
    superseded: list[MemoryItem] = field(default_factory=list)
    """The facts that the added ones retired."""
    passed_over: list[str] = field(default_factory=list)
    """A sentence on each fact that the model gave, and that was not stored."""


def learn(repository: Repository, conversation: Any, model: Any, categories: list[str], dry_run: bool) -> Learned:
    """A piece counts as read once its facts are stored, so after a failure a repeat goes on from there."""
    from flow_memory.facts.files.extraction import PIECE_BYTES, extract_document

    partition = repository.partition("user")
    if hasattr(conversation, "_conversation"):
        source, items = conversation._conversation(repository.user_id)
    else:
        source, items = "", list(map(_as_item, arguments.several(conversation, "What to learn from")))
    said = {sha256(values.dumps([source, text])).hexdigest()[:24]: text for text in _said_by_the_user(items)}
    unread = {name: said[name] for name, json in repository.fetch(READ, said).items() if not json}
    learned = Learned(dry_run)
    # Release 0.1 noted no gists, but its history has the facts that were replaced.
    histories = repository.scan(partition.history) if unread else ()
    replaced = {
        gist_key(each["content"])
        for _, versions in histories
        for each in versions
        if each["reason"] in records.UNWANTED
    }
    for names in _pieces(unread, PIECE_BYTES):
        document = extract_document(repository.settings, "\n\n".join(map(unread.__getitem__, names)), model, categories)
        learned.passed_over += document.passed_over
        for draft in document.facts:
            work = partial(_remember, repository, partition, draft, replaced)
            outcome = write_and_compact(repository, work, dry_run=dry_run)
            if isinstance(outcome, str):
                learned.passed_over.append(f"{draft.content!r:.300} {outcome}.")
            else:
                learned.added.append(outcome.item)
                learned.superseded += [outcome.superseded] if outcome.superseded else []
        if not dry_run:
            repository.run(commands.set_items(READ, dict.fromkeys(names, values.item_of(True)), commands.NO_LIMIT))
    return learned


def _remember(
    repository: Repository, partition: Partition, draft: Draft, replaced: set[str], transaction: Transaction
) -> Plan[Remembered | str]:
    """Or the reason not to."""
    if (yield from records.find_same(transaction, partition, draft.content)):
        return "is known already"
    gist = gist_key(draft.content)
    if gist in replaced or (yield from transaction.get(gone_key(partition), gist)):
        return "was deleted or replaced earlier"
    return (yield from remembering.remember(repository, partition, draft, True, None, transaction))


def _as_item(message: Any) -> Any:
    """A framework's object in the form that its adapter stores."""

    def fields(value: Any) -> Any:
        has_fields = hasattr(value, "model_fields_set") or is_dataclass(value)
        return tagged(vars(value), 20, fields, keeps_types=False) if has_fields and hasattr(value, "__dict__") else None

    item = tagged(message, 20, fields, keeps_types=False)
    if isinstance(item, dict) and "role" not in item and {"type", "content"} <= item.keys():
        return {"type": item["type"], "data": item}
    if not shape_of(item).role:
        raise InvalidInput("A message has no role. Pass dicts such as {'role': 'user', 'content': 'Hi'}, or a thread.")
    return item


def _said_by_the_user(items: list[Any]) -> Iterator[str]:
    """Not a tool's result, which some providers put in a user's message, nor a summary, which may quote one."""
    for shape in map(shape_of, items):
        texts = [part.text for part in shape.parts if part.kind == "text" and part.name != "system"]
        if shape.role == "user" and (text := "\n".join(texts).strip()) and not text.startswith(SUMMARY_HEADING):
            yield text.replace("\0", " ")


def _pieces(texts: dict[str, str], most: int) -> Iterator[list[str]]:
    names, size = list[str](), 0
    for name, text in texts.items():
        if names and size + len(text.encode()) > most:
            yield names
            names, size = [], 0
        names.append(name)
        size += len(text.encode()) + 2
    if names:
        yield names
