"""Stores a document's facts, all or none."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flow_memory.codec import values
from flow_memory.facts import records
from flow_memory.facts.files.document import Document
from flow_memory.facts.items import Draft, checked_category, checked_content, checked_moment
from flow_memory.facts.layout import IDS, Partition, has_expired, stamp, wording_key
from flow_memory.facts.repository import Edit
from flow_memory.settings import Settings


@dataclass(frozen=True)
class ImportReport:
    """What was done, or in a dry run would be."""

    added: list[Draft]
    skipped: list[Draft]
    """Facts that were there already."""
    document: Document
    """What was read. After a dry run, `import_document` stores exactly this."""


def checked_drafts(settings: Settings, document: Document) -> list[Draft]:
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


def store_drafts(
    edit: Edit, drafts: list[Draft], partition_for: Callable[[str | None], Partition]
) -> tuple[list[Draft], list[Draft]]:
    """Gives those that were added, and those that were there. One that had expired is added again."""
    partitions = [partition_for(draft.owner) for draft in drafts]
    for partition in set(partitions):
        keys = [wording_key(draft.content) for draft, its in zip(drafts, partitions, strict=True) if its == partition]
        edit.prefetch(partition.wordings, keys)
        edit.prefetch(partition.items, filter(None, (edit.get(partition.wordings, key) for key in keys)))
    # Long enough that few collide, since each collision costs a round trip.
    ids = [draft.item_id or records.random_id(4 if len(drafts) < 5000 else 6) for draft in drafts]
    edit.prefetch(IDS, ids)
    added: list[Draft] = []
    skipped: list[Draft] = []
    for draft, partition, item_id in zip(drafts, partitions, ids, strict=True):
        same = records.find_same(edit, partition, draft.content)
        if same is None:
            records.create(edit, partition, draft, None if draft.item_id else item_id)
            added.append(draft)
        elif has_expired(same[1]) and (draft.expires_at is None or stamp(draft.expires_at) > stamp()):
            records.add(edit, partition, draft)
            added.append(draft)
        else:
            skipped.append(draft)
    return added, skipped
