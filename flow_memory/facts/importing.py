"""Stores a document's facts, all or none."""

import logging
from dataclasses import dataclass, replace

from flow_memory.codec import values
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.facts import identity, records
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import Draft, checked_category, checked_content, checked_moment, length_warning
from flow_memory.facts.layout import IDS, Partition, has_expired, stamp, wording_key
from flow_memory.facts.repository import Repository
from flow_memory.settings import Settings

logger = logging.getLogger("flow_memory")


@dataclass(frozen=True)
class ImportReport:
    """What was done, or in a dry run would be."""

    added: list[Draft]
    skipped: list[Draft]
    """Facts that were there already."""
    document: Document
    """What was read. After a dry run, `import_document` stores exactly this."""


def _checked_drafts(settings: Settings, document: Document) -> list[Draft]:
    drafts = [
        replace(
            draft,
            content=checked_content(settings, draft.content),
            category=checked_category(draft.category),
            created_at=checked_moment(draft.created_at, "created_at"),
            updated_at=checked_moment(draft.updated_at, "updated_at"),
            expires_at=checked_moment(draft.expires_at, "expires_at"),
        )
        for draft in document.facts
    ]
    values.check_call(settings, len(drafts), sum(len(draft.content.encode()) for draft in drafts), "The import")
    return drafts


def store_document(repository: Repository, document: Document, *, dry_run: bool) -> ImportReport:
    drafts = _checked_drafts(repository.settings, document)
    empty = set(map(checked_category, document.categories)) - {draft.category for draft in drafts}
    attributes = identity.checked_attributes(repository.settings, document.identity)
    if attributes or any(draft.owner == "self" for draft in drafts):
        repository.require_agent("A part of this file")
    partitions = [repository.partition(draft.owner) for draft in drafts]

    def work(transaction: Transaction) -> Plan[ImportReport]:
        for name in sorted(empty):
            transaction.set(repository.partitions[0].categories, name, True)
        yield from identity.merge(repository.partitions[-1], attributes, {}, transaction)
        added, skipped = yield from _store_drafts(transaction, drafts, partitions)
        return ImportReport(added, skipped, document)

    report = write_and_compact(repository, work, dry_run=dry_run)
    if not dry_run:
        for warning in filter(None, (length_warning(draft.content) for draft in report.added)):
            logger.warning(warning)
    return report


def _store_drafts(
    transaction: Transaction, drafts: list[Draft], partitions: list[Partition]
) -> Plan[tuple[list[Draft], list[Draft]]]:
    """Gives those that were added, and those that were there. One that had expired is added again."""
    for partition in set(partitions):
        keys = [wording_key(draft.content) for draft, its in zip(drafts, partitions, strict=True) if its == partition]
        known = yield from transaction.get_many(partition.wordings, keys)
        yield from transaction.prefetch(partition.items, known.values())
    # Long enough that few collide, since each collision costs a round trip.
    ids = [draft.item_id or records.random_id(4 if len(drafts) < 5000 else 6) for draft in drafts]
    yield from transaction.prefetch(IDS, ids)
    added: list[Draft] = []
    skipped: list[Draft] = []
    for draft, partition, item_id in zip(drafts, partitions, ids, strict=True):
        same = yield from records.find_same(transaction, partition, draft.content)
        if same is None:
            yield from records.create(transaction, partition, draft, None if draft.item_id else item_id)
            added.append(draft)
        elif has_expired(same[1]) and (draft.expires_at is None or stamp(draft.expires_at) > stamp()):
            yield from records.add(transaction, partition, draft)
            added.append(draft)
        else:
            skipped.append(draft)
    return added, skipped
