"""The changes that can be made to a stored fact, each within a transaction."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime

import orjson

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import Conflict
from flow_memory.facts.items import ITEM_ID, Draft
from flow_memory.facts.layout import IDS, Partition, Record, gist_key, gone_key, has_expired, stamp, wording_key
from flow_memory.settings import MIB

UNWANTED = ("superseded", "edited")
"""The reasons for which a retired text must not be learnt again."""

_VERSIONS_KEPT = 20
_IN_USE, _DELETED = "used", "deleted"
_OF_HISTORY = ("reason", "retired_at", "replaced_by")


def random_id(digits: int = 4) -> str:
    return f"{datetime.now(UTC):%Y%m%d}_{secrets.token_hex(digits)[:digits]}"


def free_id(transaction: Transaction) -> Plan[str]:
    """An id that this user's facts have never had. It grows longer on a crowded day."""
    tries = 0
    while (yield from transaction.get(IDS, item_id := random_id(4 + tries // 4))):
        tries += 1
    return item_id


def find(transaction: Transaction, partitions: list[Partition], item_id: str) -> Plan[tuple[Partition, Record] | None]:
    for partition in partitions:
        if record := (yield from transaction.get(partition.items, item_id)):
            return partition, record
    return None


def find_same(transaction: Transaction, partition: Partition, content: str) -> Plan[tuple[str, Record] | None]:
    """The item that says this already, give or take case, spacing and a full stop."""
    item_id = yield from transaction.get(partition.wordings, wording_key(content))
    record = item_id and (yield from transaction.get(partition.items, item_id))
    return (item_id, record) if record else None


def create(
    transaction: Transaction, partition: Partition, draft: Draft, item_id: str | None = None
) -> Plan[tuple[str, Record]]:
    """A new item. It keeps the id of an export unless another item has that."""
    if (
        draft.item_id
        and ITEM_ID.fullmatch(draft.item_id)
        and (yield from transaction.get(IDS, draft.item_id)) != _IN_USE
    ):
        item_id = draft.item_id
    elif item_id is None or (yield from transaction.get(IDS, item_id)):
        item_id = yield from free_id(transaction)
    created = stamp(draft.created_at or draft.updated_at)
    record = {
        "content": draft.content,
        "category": draft.category,
        "created_at": created,
        "updated_at": stamp(draft.updated_at) if draft.updated_at else created,
        "expires_at": draft.expires_at and stamp(draft.expires_at),
    }
    transaction.set(IDS, item_id, _IN_USE)
    _store(transaction, partition, item_id, record)
    return item_id, record


def add(transaction: Transaction, partition: Partition, draft: Draft) -> Plan[tuple[str, Record]]:
    """A new item, or the same one again, which takes a new expiry that is still to come. An expired one is back."""
    same = yield from find_same(transaction, partition, draft.content)
    if same is None:
        return (yield from create(transaction, partition, draft))
    item_id, record = same
    expires_at = draft.expires_at and stamp(draft.expires_at)
    if has_expired({"expires_at": expires_at}):
        return item_id, record
    if (expires_at or has_expired(record)) and expires_at != record["expires_at"]:
        record = {**record, "expires_at": expires_at, "updated_at": stamp()}
        transaction.set(partition.items, item_id, record)
    return item_id, record


def rewrite(
    transaction: Transaction, partition: Partition, item_id: str, record: Record, content: str, category: str
) -> Plan[Record]:
    if (content, category) == (record["content"], record["category"]):
        return record
    yield from _refuse_second_copy(transaction, partition, item_id, content)
    yield from retire(transaction, partition, item_id, record, "edited")
    record = {**record, "content": content, "category": category, "updated_at": stamp()}
    _store(transaction, partition, item_id, record)
    return record


def retire(
    transaction: Transaction, partition: Partition, item_id: str, record: Record, reason: str, by: str | None = None
) -> Plan[None]:
    """Move an item to the history. `by` is the item that replaces it."""
    earlier = yield from transaction.get(partition.history, item_id)
    version = {**record, "reason": reason, "retired_at": stamp(), "replaced_by": by}
    versions = [*(earlier or ()), version][-_VERSIONS_KEPT:]
    while len(versions) > 1 and len(orjson.dumps(versions)) > MIB:
        del versions[0]
    transaction.set(partition.history, item_id, versions)
    if reason in UNWANTED:
        _note_gone(transaction, partition, record)
    yield from _withdraw(transaction, partition, item_id, record)


def merge(transaction: Transaction, partition: Partition, into: str, item_id: str, record: Record) -> Plan[None]:
    """Retire a duplicate. The item that stays lasts as long as either would, and answers to both wordings."""
    kept = yield from transaction.get(partition.items, into)
    yield from retire(transaction, partition, item_id, record, "merged", into)
    key = wording_key(record["content"])
    expiries = kept["expires_at"], record["expires_at"]
    merged = {**kept.get("merged", {}), **record.get("merged", {}), item_id: key}
    expires_at = max(expiries) if all(expiries) else None
    transaction.set(partition.items, into, {**kept, "expires_at": expires_at, "merged": merged})
    transaction.set(partition.wordings, key, into)


def restore(
    transaction: Transaction, partition: Partition, item_id: str, retired_at: str | None
) -> Plan[Record | None]:
    """Bring back the latest version, or that of a time. What the item says now, if anything, goes to the history."""
    if record := (yield from _expired(transaction, partition, item_id, retired_at)):
        record = {**record, "expires_at": None, "updated_at": stamp()}
        transaction.set(partition.items, item_id, record)
        return record
    versions = (yield from transaction.get(partition.history, item_id)) or []
    places = [at for at, version in enumerate(versions) if retired_at in (None, version["retired_at"])]
    if not places:
        return None
    others = list(versions)
    version = others.pop(places[-1])
    record = {name: value for name, value in version.items() if name not in _OF_HISTORY}
    yield from _refuse_second_copy(transaction, partition, item_id, record["content"])
    transaction.set(partition.history, item_id, others or None)
    if current := (yield from transaction.get(partition.items, item_id)):
        yield from retire(transaction, partition, item_id, current, "edited")
    if has_expired(record):
        record["expires_at"] = None
    if version["reason"] == "merged":
        record["distinct"] = True
    record["updated_at"] = stamp()
    _store(transaction, partition, item_id, record)
    return record


def erase(transaction: Transaction, partition: Partition, item_id: str) -> Plan[bool]:
    """Delete an item, its history and vector, and the duplicates merged into it. Tells whether it existed."""
    record = yield from transaction.get(partition.items, item_id)
    versions = (yield from transaction.get(partition.history, item_id)) or []
    if not record and not versions:
        return False
    if record:
        yield from _withdraw(transaction, partition, item_id, record)
    transaction.set(partition.history, item_id, None)
    transaction.set(IDS, item_id, _DELETED)
    for each in [record, *versions] if record else versions:
        _note_gone(transaction, partition, each)
    for other in {other for each in [record or {}, *versions] for other in each.get("merged", ())}:
        its_versions = yield from transaction.get(partition.history, other)
        is_merged = its_versions and its_versions[-1]["reason"] == "merged"
        if is_merged and not (yield from transaction.get(partition.items, other)):
            yield from erase(transaction, partition, other)
    return True


def erase_versions(
    transaction: Transaction, partition: Partition, item_id: str, is_chosen: Callable[[Record], bool]
) -> Plan[bool]:
    """Delete some of an item's versions in the history, and nothing else. Tells whether there were any."""
    record = yield from transaction.get(partition.items, item_id)
    versions = (yield from transaction.get(partition.history, item_id)) or []
    kept = [each for each in versions if not is_chosen(each)]
    has_lapsed = bool(record and has_expired(record) and is_chosen(as_expired(record)))
    if not kept and (has_lapsed or (versions and not record)):
        return (yield from erase(transaction, partition, item_id))
    if has_lapsed:
        _note_gone(transaction, partition, record)
        yield from _withdraw(transaction, partition, item_id, record)
    if len(kept) < len(versions):
        transaction.set(partition.history, item_id, kept or None)
    return has_lapsed or len(kept) < len(versions)


def as_expired(record: Record) -> Record:
    """How the history shows an item that has expired, until compaction moves it there."""
    return {**record, "reason": "expired", "retired_at": record["expires_at"], "replaced_by": None}


def _expired(transaction: Transaction, partition: Partition, item_id: str, at: str | None) -> Plan[Record | None]:
    record = yield from transaction.get(partition.items, item_id)
    return record if record and has_expired(record) and at in (None, record["expires_at"]) else None


def _note_gone(transaction: Transaction, partition: Partition, record: Record) -> None:
    if partition.owner == "user":
        transaction.set(gone_key(partition), gist_key(record["content"]), True)


def _refuse_second_copy(transaction: Transaction, partition: Partition, item_id: str, content: str) -> Plan[None]:
    same = yield from find_same(transaction, partition, content)
    if not same or same[0] == item_id or wording_key(same[1]["content"]) != wording_key(content):
        return
    if not has_expired(same[1]):
        raise Conflict(f"Item {same[0]} already says what item {item_id} would. Keep that one, or delete it first.")
    yield from retire(transaction, partition, *same, "expired")


def _store(transaction: Transaction, partition: Partition, item_id: str, record: Record) -> None:
    transaction.set(partition.items, item_id, record)
    transaction.set(partition.wordings, wording_key(record["content"]), item_id)
    transaction.set(partition.categories, record["category"], True)


def _withdraw(transaction: Transaction, partition: Partition, item_id: str, record: Record) -> Plan[None]:
    transaction.set(partition.items, item_id, None)
    transaction.set(partition.vectors, item_id, None)
    for key in (wording_key(record["content"]), *record.get("merged", {}).values()):
        if (yield from transaction.get(partition.wordings, key)) == item_id:
            transaction.set(partition.wordings, key, None)
