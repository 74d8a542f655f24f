"""Learns facts from what a user said in a conversation."""

from dataclasses import dataclass, field, is_dataclass, replace
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

from flow_memory.codec import arguments, values
from flow_memory.codec.exact import tagged
from flow_memory.codec.shapes import shape_of
from flow_memory.engine.plans import Plan
from flow_memory.engine.speech import speech_of
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.facts import records
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.items import Draft, Fact, MemoryItem, with_category
from flow_memory.facts.layout import READ, Partition, fingerprint, gone_key, to_item
from flow_memory.facts.permissions import redacted
from flow_memory.facts.remember import find_replaced, remember
from flow_memory.facts.repository import Repository
from flow_memory.search.index import Index, rank

_PARTLY_STORED = "The facts of earlier messages were stored. Call learn again for the rest."
# `convert_to_openai_messages` drops the mark of LangChain's summary, which leaves only its heading.
_LANGCHAIN_SUMMARY = "Here is a summary of the conversation to date:"


@dataclass
class Learned:
    """What `learn` did or, in a dry run, would do."""

    dry_run: bool
    added: list[MemoryItem] = field(default_factory=list)
    """The new facts."""
    superseded: list[MemoryItem] = field(default_factory=list)
    """The facts that the added ones retired."""
    passed_over: list[str] = field(default_factory=list)
    """One sentence for each message that was not read, fact that was not stored, and fact that may be outdated."""


def learn(
    repository: Repository, conversation: Any, model: Any, categories: list[str], dry_run: bool, may_read: bool
) -> Learned:
    """Send the unread messages to the model in pieces, and store the facts that it finds in each.

    The transaction that stores a piece's facts also marks its messages as read, so a repeated or concurrent call does
    not store them twice. Unless the agent `may_read`, the result quotes no fact that was stored before.
    """
    from flow_memory.facts.files.extraction import PIECE_BYTES, extract_document

    partition = repository.partition("user")
    if hasattr(conversation, "_conversation"):
        source, items, times = conversation._conversation(repository.user_id)
    else:
        source, items = "", list(map(_as_item, arguments.several(conversation, "What to learn from")))
        times = [None] * len(items)
    learned, said, said_at = Learned(dry_run), {}, {}
    # Summaries are not read, since they may quote a tool's result.
    for speech, at in zip(map(speech_of, items), _latest_times(times), strict=True):
        if (
            speech.role == "user"
            and (text := speech.text.replace("\0", " "))
            and not text.startswith(_LANGCHAIN_SUMMARY)
        ):
            name = sha256(values.dumps([source, text])).hexdigest()[:24]
            said[name], said_at[name] = text, at
        if speech.doubtful:
            note = f"{speech.doubtful!r:.300} came with a tool's result and may be the tool's, so it was not read."
            learned.passed_over.append(note)
    unread = {name: said[name] for name, json in repository.fetch(READ, said).items() if not json}
    # Release 0.1 stored no fingerprints of replaced facts, so compute them from the history too.
    history = (each for _, versions in repository.scan(partition.history) for each in versions) if unread else ()
    replaced = {fingerprint(each["content"]) for each in history if each["reason"] in records.NOT_TO_RELEARN}
    while unread:
        names = _next_piece(unread, PIECE_BYTES)
        text = "\n\n".join(map(unread.__getitem__, names))
        try:
            document = extract_document(repository.settings, text, model, categories)
        except FlowMemoryError as error:
            raise (error.followed_by(_PARTLY_STORED) if learned.added and not dry_run else error) from None
        drafts = _dated(document.facts, [(said[name], said_at[name]) for name in names])
        work = partial(_store_piece, repository, partition, names, drafts, replaced, may_read)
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
    may_read: bool,
    transaction: Transaction,
) -> Plan[tuple[list[str], Learned | None]]:
    """Return the messages now marked as read, and what was learnt: None if another call read some of them first."""
    if taken := (yield from transaction.get_many(READ, names)):
        return list(taken), None
    piece = Learned(dry_run=False)

    def named(item: MemoryItem) -> str:
        return f"{_quoted(item) if may_read else 'another fact'} ({item.item_id})"

    for draft in drafts:
        digest, quoted = fingerprint(draft.content), _quoted(draft)
        if same := (yield from records.find_same(transaction, partition, draft.content)):
            piece.passed_over.append(f"{_quoted(to_item(partition, *same)) if may_read else quoted} is known already.")
        elif digest in replaced or (yield from transaction.get(gone_key(partition), digest)):
            piece.passed_over.append(f"{quoted} was deleted or replaced earlier.")
        else:
            old, candidates = yield from find_replaced(repository, partition, draft, None, False, transaction)
            if old and draft.created_at and draft.created_at < old.updated_at:
                piece.passed_over.append(f"{quoted} was said before {named(old)}, which was kept.")
                continue
            replaces = old.item_id if old else None
            done = yield from remember(repository, partition, draft, True, False, replaces, transaction)
            piece.added.append(done.item)
            if done.superseded:
                piece.superseded.append(done.superseded if may_read else redacted(done.superseded))
            piece.passed_over += [f"{quoted} may replace {named(each)}, which was kept." for each in candidates]
    for name in names:
        transaction.set(READ, name, True)
    return names, piece


def _quoted(fact: Fact) -> str:
    return f"{with_category(fact)!r:.300}"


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


def _latest_times(times: list[datetime | None]) -> list[datetime | None]:
    """Give a message that has no time that of the next message which has one, since it was said before that."""
    later = None
    return [later := at or later for at in reversed(times)][::-1]


def _dated(drafts: list[Draft], messages: list[tuple[str, datetime | None]]) -> list[Draft]:
    """Date each fact by the message that shares most words with it, or else by the first. No time counts as now."""
    index, now = Index(), datetime.now(UTC)
    for number, (text, _) in enumerate(messages):
        index.put(str(number), text)
    times = (messages[int(next(rank([index], draft.content, None), 0))][1] for draft in drafts)
    return [replace(draft, created_at=at and min(at, now)) for draft, at in zip(drafts, times, strict=True)]


def _next_piece(texts: dict[str, str], max_bytes: int) -> list[str]:
    names, size = list[str](), 0
    for name, text in texts.items():
        if names and size + len(text.encode()) > max_bytes:
            break
        names.append(name)
        size += len(text.encode()) + 2
    return names
