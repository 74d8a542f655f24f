"""The changes that can be made to a fact, each within an `Edit`."""

import secrets
from datetime import UTC, datetime

import orjson

from flow_memory.errors import Conflict
from flow_memory.facts.items import ITEM_ID, Draft
from flow_memory.facts.layout import IDS, Partition, Record, has_expired, stamp, wording_key
from flow_memory.facts.repository import Edit
from flow_memory.settings import MIB

_VERSIONS_KEPT = 20
_IN_USE, _DELETED = "used", "deleted"
_OF_HISTORY = ("reason", "retired_at", "replaced_by")


def random_id(digits: int = 4) -> str:
    return f"{datetime.now(UTC):%Y%m%d}_{secrets.token_hex(digits)[:digits]}"


def free_id(edit: Edit) -> str:
    """An id that this user's facts have never had. It grows longer on a crowded day."""
    tries = 0
    while edit.get(IDS, item_id := random_id(4 + tries // 4)):
        tries += 1
    return item_id


def find_same(edit: Edit, partition: Partition, content: str) -> tuple[str, Record] | None:
    """The item that says this already, give or take case, spacing and a full stop."""
    item_id = edit.get(partition.wordings, wording_key(content))
    record = item_id and edit.get(partition.items, item_id)
    return (item_id, record) if record else None


def create(edit: Edit, partition: Partition, draft: Draft, item_id: str | None = None) -> tuple[str, Record]:
    """A new item. It keeps the id of an export unless another item has that."""
    if draft.item_id and ITEM_ID.fullmatch(draft.item_id) and edit.get(IDS, draft.item_id) != _IN_USE:
        item_id = draft.item_id
    elif item_id is None or edit.get(IDS, item_id):
        item_id = free_id(edit)
    created = stamp(draft.created_at or draft.updated_at)
    record = {
        "content": draft.content,
        "category": draft.category,
        "created_at": created,
        "updated_at": stamp(draft.updated_at) if draft.updated_at else created,
        "expires_at": draft.expires_at and stamp(draft.expires_at),
    }
    edit.set(IDS, item_id, _IN_USE)
    _store(edit, partition, item_id, record)
    return item_id, record


def add(edit: Edit, partition: Partition, draft: Draft) -> tuple[str, Record]:
    """A new item, or the same one again. Said again, it takes a new expiry, and an expired one is back."""
    same = find_same(edit, partition, draft.content)
    if same is None:
        return create(edit, partition, draft)
    item_id, record = same
    expires_at = draft.expires_at and stamp(draft.expires_at)
    if (expires_at or has_expired(record)) and expires_at != record["expires_at"]:
        record = {**record, "expires_at": expires_at, "updated_at": stamp()}
        edit.set_fact(partition, item_id, record)
    return item_id, record


def rewrite(edit: Edit, partition: Partition, item_id: str, record: Record, content: str, category: str) -> Record:
    if (content, category) == (record["content"], record["category"]):
        return record
    _refuse_second_copy(edit, partition, item_id, content)
    retire(edit, partition, item_id, record, "edited")
    record = {**record, "content": content, "category": category, "updated_at": stamp()}
    _store(edit, partition, item_id, record)
    return record


def retire(
    edit: Edit, partition: Partition, item_id: str, record: Record, reason: str, replaced_by: str | None = None
) -> None:
    """Move an item to the history."""
    version = {**record, "reason": reason, "retired_at": stamp(), "replaced_by": replaced_by}
    versions = [*(edit.get(partition.history, item_id) or ()), version][-_VERSIONS_KEPT:]
    while len(versions) > 1 and len(orjson.dumps(versions)) > MIB:
        del versions[0]
    edit.set(partition.history, item_id, versions)
    _withdraw(edit, partition, item_id, record)


def merge(edit: Edit, partition: Partition, into: str, item_id: str, record: Record) -> None:
    """Retire a duplicate. The item that stays lasts as long as either would, and answers to both wordings."""
    kept = edit.get(partition.items, into)
    retire(edit, partition, item_id, record, "merged", into)
    key = wording_key(record["content"])
    expiries = kept["expires_at"], record["expires_at"]
    merged = {**kept.get("merged", {}), **record.get("merged", {}), item_id: key}
    edit.set_fact(partition, into, {**kept, "expires_at": max(expiries) if all(expiries) else None, "merged": merged})
    edit.set(partition.wordings, key, into)


def restore(edit: Edit, partition: Partition, item_id: str, versions: list[Record], position: int) -> Record:
    """Bring a version back. What the item says now, if anything, goes to the history."""
    record = {name: value for name, value in versions[position].items() if name not in _OF_HISTORY}
    _refuse_second_copy(edit, partition, item_id, record["content"])
    edit.set(partition.history, item_id, versions[:position] + versions[position + 1 :] or None)
    if current := edit.get(partition.items, item_id):
        retire(edit, partition, item_id, current, "edited")
    if has_expired(record):
        record["expires_at"] = None
    if versions[position]["reason"] == "merged":
        record["distinct"] = True
    record["updated_at"] = stamp()
    _store(edit, partition, item_id, record)
    return record


def erase(edit: Edit, partition: Partition, item_id: str) -> bool:
    """Delete an item, its history and vector, and the duplicates merged into it. Tells whether it existed."""
    record, versions = edit.get(partition.items, item_id), edit.get(partition.history, item_id) or []
    if not record and not versions:
        return False
    if record:
        _withdraw(edit, partition, item_id, record)
    edit.set(partition.history, item_id, None)
    edit.set(IDS, item_id, _DELETED)
    for other in {other for each in [record or {}, *versions] for other in each.get("merged", ())}:
        its_versions = edit.get(partition.history, other)
        if its_versions and its_versions[-1]["reason"] == "merged" and not edit.get(partition.items, other):
            erase(edit, partition, other)
    return True


def _refuse_second_copy(edit: Edit, partition: Partition, item_id: str, content: str) -> None:
    same = find_same(edit, partition, content)
    if not same or same[0] == item_id or wording_key(same[1]["content"]) != wording_key(content):
        return
    if not has_expired(same[1]):
        raise Conflict(f"Item {same[0]} already says what item {item_id} would. Keep that one, or delete it first.")
    retire(edit, partition, *same, "expired")


def _store(edit: Edit, partition: Partition, item_id: str, record: Record) -> None:
    edit.set_fact(partition, item_id, record)
    edit.set(partition.wordings, wording_key(record["content"]), item_id)
    edit.set(partition.categories, record["category"], True)


def _withdraw(edit: Edit, partition: Partition, item_id: str, record: Record) -> None:
    edit.set_fact(partition, item_id, None)
    edit.set(partition.vectors, item_id, None)
    for key in (wording_key(record["content"]), *record.get("merged", {}).values()):
        if edit.get(partition.wordings, key) == item_id:
            edit.set(partition.wordings, key, None)
