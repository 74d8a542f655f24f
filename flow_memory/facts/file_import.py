"""Stores a document's facts in one atomic write, or in several if they exceed the limits of one call."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from flow_memory.codec.times import checked_moment
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import FlowMemoryError, InvalidInput, Option
from flow_memory.facts import identity, records
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.files.collector import MAX_NOTES, quoted
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, checked_category, checked_content, length_warning
from flow_memory.facts.layout import IDS, Partition, has_expired, stamp, wording_key
from flow_memory.facts.repository import Repository
from flow_memory.settings import Settings

logger = logging.getLogger("flow_memory")

_TIMES = ("created_at", "updated_at", "expires_at")
_Stored = tuple[list[Draft], list[Draft], list[str]]


@dataclass(frozen=True)
class IdentityChange:
    """An attribute of the agent's identity that had another value before the import."""

    name: str
    old: str
    new: str | None


@dataclass(frozen=True)
class ImportReport:
    """What an import did or, in a dry run, would do."""

    added: list[Draft]
    """The new facts."""
    skipped: list[Draft]
    """The facts that were already stored."""
    document: Document
    """What was read. After a dry run, `import_document` stores exactly this."""
    passed_over: Sequence[str] = ()
    """A sentence for each part of the file that is in no fact."""
    expired: Sequence[Draft] = ()
    """The added or skipped facts whose expiry has passed. They are not recalled, and change no stored fact."""
    identity_changes: Sequence[IdentityChange] = ()
    """The attributes of the agent's identity that the import overwrites."""


def _checked(settings: Settings, draft: Draft) -> Draft:
    checked = replace(
        draft,
        content=checked_content(settings, draft.content),
        category=checked_category(draft.category),
        created_at=checked_moment(draft.created_at, "created_at"),
        updated_at=checked_moment(draft.updated_at, "updated_at"),
        expires_at=checked_moment(draft.expires_at, "expires_at"),
    )
    is_same = all(getattr(checked, name) is getattr(draft, name) for name in ("content", *_TIMES))
    return draft if is_same else checked  # reusing the draft halves the memory that a large import takes


def store_document(repository: Repository, document: Document, *, dry_run: bool) -> ImportReport:
    drafts = [_checked(repository.settings, draft) for draft in document.facts]
    empty = set(map(checked_category, document.categories)) - {draft.category for draft in drafts}
    attributes = identity.checked_attributes(repository.settings, document.identity)
    if attributes or any(draft.owner == "self" for draft in drafts):
        repository.require_agent("A part of this file")
    if repository.user_id is None and any(draft.owner == "user" for draft in drafts):
        raise InvalidInput("A part of this file is about a user, and this agent works for none.", Option("user_id"))
    for owner in {draft.owner for draft in drafts}:
        repository.partition(owner)  # refuses a bad owner before anything is written

    changes: list[IdentityChange] = []

    def store_part(part: list[Draft], is_first: bool, transaction: Transaction) -> Plan[_Stored]:
        if is_first:
            for name in sorted(empty):
                transaction.set(repository.partitions[0].categories, name, True)
            changes[:] = yield from _identity_changes(transaction, repository.partitions[-1], attributes)
            yield from identity.merge(repository.partitions[-1], attributes, {}, transaction)
        by_owner = {owner: repository.partition(owner) for owner in {draft.owner for draft in part}}
        return (yield from _store_drafts(transaction, part, [by_owner[draft.owner] for draft in part]))

    expired = list(filter(_is_expired, drafts))
    notes: list[str] = []
    report = ImportReport([], [], document, (), expired, changes)
    for number, part in enumerate(_parts(repository.settings, drafts)):
        try:
            work = partial(store_part, part, not number)
            added, skipped, noted = write_and_compact(repository, work, dry_run=dry_run)
        except FlowMemoryError as error:
            if not number or dry_run:
                raise
            raise error.followed_by(
                f"The first {len(report.added):,} facts were stored; import again for the rest."
            ) from None
        report.added.extend(added)
        report.skipped.extend(skipped)
        notes += noted
    if not dry_run:
        for warning in filter(None, (length_warning(draft.content) for draft in report.added)):
            logger.warning(warning)
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more facts are known in another category."]
    return replace(report, passed_over=[*notes, *document.passed_over])


def _is_expired(draft: Draft) -> bool:
    return draft.expires_at is not None and stamp(draft.expires_at) <= stamp()


def _identity_changes(
    transaction: Transaction, partition: Partition, attributes: identity.Attributes
) -> Plan[list[IdentityChange]]:
    if not attributes:
        return []
    stored = yield from transaction.get_many(partition.identity, list(attributes))
    return [
        IdentityChange(name, old, new) for name, new in attributes.items() if (old := stored.get(name)) and old != new
    ]


def _parts(settings: Settings, drafts: list[Draft]) -> Iterator[list[Draft]]:
    """Split the drafts into parts within the limits of one call. Only an export can be large enough for several."""
    start = size = 0
    for end, draft in enumerate(drafts):
        its_size = len(draft.content.encode())
        if end > start and (end - start == settings.max_call_items or size + its_size > settings.max_call_bytes):
            yield drafts[start:end]
            start, size = end, 0
        size += its_size
    yield drafts[start:]


def _store_drafts(transaction: Transaction, drafts: list[Draft], partitions: list[Partition]) -> Plan[_Stored]:
    """Return the drafts added, those already stored, and notes on those. A fact that has expired is added again."""
    for partition in set(partitions):
        keys = [wording_key(draft.content) for draft, its in zip(drafts, partitions, strict=True) if its == partition]
        known = yield from transaction.get_many(partition.wordings, keys)
        yield from transaction.prefetch(partition.items, known.values())
    # A large import gets longer ids, since each collision costs a round trip.
    ids = [draft.item_id or records.random_id(4 if len(drafts) < 5000 else 6) for draft in drafts]
    yield from transaction.prefetch(IDS, ids)
    added: list[Draft] = []
    skipped: list[Draft] = []
    notes: list[str] = []
    for draft, partition, item_id in zip(drafts, partitions, ids, strict=True):
        same = yield from records.find_same(transaction, partition, draft.content)
        if same is None:
            yield from records.create(transaction, partition, draft, None if draft.item_id else item_id)
            added.append(draft)
        elif has_expired(same[1]) and not _is_expired(draft):
            yield from records.add(transaction, partition, draft)
            added.append(draft)
        else:
            skipped.append(draft)
        if same and draft.category not in (DEFAULT_CATEGORY, known_in := same[1]["category"]):
            notes.append(
                f"The category {draft.category} of {quoted(draft.content)} was passed over: that fact is known, "
                f"and stays in {known_in}. If its meaning has changed, edit it."
            )
    return added, skipped, notes
