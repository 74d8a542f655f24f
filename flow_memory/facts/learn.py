"""Learns facts from what a user said in a conversation."""

from collections.abc import Iterator
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from hashlib import sha256
from typing import Any

from flow_memory.codec import arguments, values
from flow_memory.codec.exact import tagged
from flow_memory.codec.shapes import shape_of
from flow_memory.engine.plans import Plan
from flow_memory.engine.prompts import SUMMARY_HEADING
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import InvalidInput
from flow_memory.facts import records
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.layout import READ, Partition, fingerprint, gone_key
from flow_memory.facts.remember import remember
from flow_memory.facts.repository import Repository


@dataclass
class Learned:
    """What `learn` did or, in a dry run, would do."""

    dry_run: bool
    added: list[MemoryItem] = field(default_factory=list)
    superseded: list[MemoryItem] = field(default_factory=list)
    """The facts that the added ones retired."""
    passed_over: list[str] = field(default_factory=list)
    """One sentence for each message that was not read, fact that was not stored, and fact that may be outdated."""


def learn(repository: Repository, conversation: Any, model: Any, categories: list[str], dry_run: bool) -> Learned:
    """Send the unread messages to the model in pieces, and store the facts that it finds in each.

    The transaction that stores a piece's facts also marks its messages as read, so a repeated or concurrent call does
    not store them twice.
    """
    from flow_memory.facts.files.extraction import PIECE_BYTES, extract_document

    partition = repository.partition("user")
    if hasattr(conversation, "_conversation"):
        source, items, _ = conversation._conversation(repository.user_id)
    else:
        source, items = "", list(map(_as_item, arguments.several(conversation, "What to learn from")))
    learned, said = Learned(dry_run), {}
    for text, is_doubtful in _said_by_the_user(items):
        if is_doubtful:
            note = f"{text!r:.300} came with a tool's result and may be the tool's, so it was not read."
            learned.passed_over.append(note)
        else:
            said[sha256(values.dumps([source, text])).hexdigest()[:24]] = text
    unread = {name: said[name] for name, json in repository.fetch(READ, said).items() if not json}
    # Release 0.1 stored no fingerprints of replaced facts, so compute them from the history too.
    history = (each for _, versions in repository.scan(partition.history) for each in versions) if unread else ()
    replaced = {fingerprint(each["content"]) for each in history if each["reason"] in records.NOT_TO_RELEARN}
    while unread:
        names = _next_piece(unread, PIECE_BYTES)
        document = extract_document(repository.settings, "\n\n".join(map(unread.__getitem__, names)), model, categories)
        work = partial(_store_piece, repository, partition, names, document.facts, replaced)
        read, piece = write_and_compact(repository, work, dry_run=dry_run)
        for name in read:
            del unread[name]
        if piece:
            learned.added += piece.added
            learned.superseded += piece.superseded
            learned.passed_over += [*document.passed_over, *piece.passed_over]
    return learned


def _store_piece(
    repository: Repository,
    partition: Partition,
    names: list[str],
    drafts: list[Draft],
    replaced: set[str],
    transaction: Transaction,
) -> Plan[tuple[list[str], Learned | None]]:
    """Return the messages now marked as read, and what was learnt: None if another call read some of them first."""
    if taken := (yield from transaction.get_many(READ, names)):
        return list(taken), None
    piece = Learned(dry_run=False)
    for draft in drafts:
        digest, quoted = fingerprint(draft.content), f"{draft.content!r:.300}"
        if (yield from records.find_same(transaction, partition, draft.content)):
            piece.passed_over.append(f"{quoted} is known already.")
        elif digest in replaced or (yield from transaction.get(gone_key(partition), digest)):
            piece.passed_over.append(f"{quoted} was deleted or replaced earlier.")
        else:
            done = yield from remember(repository, partition, draft, True, None, transaction, asserted=False)
            piece.added.append(done.item)
            piece.superseded += [done.superseded] if done.superseded else []
            piece.passed_over += [
                f"{quoted} may replace {each.content!r:.300} ({each.item_id}), which was kept."
                for each in done.candidates
            ]
    for name in names:
        transaction.set(READ, name, True)
    return names, piece


def _as_item(message: Any) -> Any:
    """Convert a framework's message object to the form in which its adapter would store it."""

    def fields(value: Any) -> Any:
        has_fields = hasattr(value, "model_fields_set") or is_dataclass(value)
        return tagged(vars(value), 20, fields, keeps_types=False) if has_fields and hasattr(value, "__dict__") else None

    item = tagged(message, 20, fields, keeps_types=False)
    if isinstance(item, dict) and "role" not in item and {"type", "content"} <= item.keys():
        return {"type": item["type"], "data": item}
    if not shape_of(item).role:
        raise InvalidInput("A message has no role. Pass dicts such as {'role': 'user', 'content': 'Hi'}, or a thread.")
    return item


def _said_by_the_user(items: list[Any]) -> Iterator[tuple[str, bool]]:
    """Yield each text that the user wrote, with a flag that is true if a tool may have written it instead.

    Tool results, which some providers put in a user message, are skipped. So are summaries, which may quote them.
    """
    for item in items:
        if (shape := shape_of(item)).role != "user" or _is_from_langchain_itself(item):
            continue
        # pydantic-ai sends a ToolReturn's content as a user prompt after the tool's result, so text there is doubtful.
        # Its output tool, "final_result", never has such content.
        is_request = item.get("kind") == "request"
        is_result = [part.kind == "result" and not part.name.startswith("final_result") for part in shape.parts]
        end = is_result.index(True) if is_request and any(is_result) else len(shape.parts)
        for parts, is_doubtful in (shape.parts[:end], False), (shape.parts[end:], True):
            text = "\n".join(part.text for part in parts if part.kind == "text" and part.name != "system").strip()
            if text and not text.startswith(SUMMARY_HEADING):
                yield text.replace("\0", " "), is_doubtful


def _is_from_langchain_itself(item: Any) -> bool:
    """LangChain marks with `lc_source` each human message that no user typed, such as its summary."""
    fields = item["data"] if isinstance(item.get("data"), dict) else item
    extra = fields.get("additional_kwargs")
    return "lc_source" in fields or (isinstance(extra, dict) and "lc_source" in extra)


def _next_piece(texts: dict[str, str], max_bytes: int) -> list[str]:
    names, size = list[str](), 0
    for name, text in texts.items():
        if names and size + len(text.encode()) > max_bytes:
            break
        names.append(name)
        size += len(text.encode()) + 2
    return names
