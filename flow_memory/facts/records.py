"""Reads and changes the stored records of facts within a transaction, keeping their history and indexes in step."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime

import orjson

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import Conflict
from flow_memory.facts.items import DEFAULT_CATEGORY, ITEM_ID, Draft
from flow_memory.facts.layout import IDS, Partition, Record, fingerprint, gone_key, has_expired, stamp, wording_key
from flow_memory.settings import MIB

NOT_TO_RELEARN = ("superseded", "edited")
"""A text that was retired for one of these reasons must not be learnt again."""

_VERSIONS_KEPT = 20
_IN_USE, _DELETED = "used", "deleted"
_HISTORY_FIELDS = ("reason", "retired_at", "replaced_by")


def random_id(digits: int = 4) -> str:
    return f"{datetime.now(UTC):%Y%m%d}_{secrets.token_hex(digits)[:digits]}"


def free_id(transaction: Transaction) -> Plan[str]:
    """Return an id that this user's facts have never had. Its random part grows after repeated collisions."""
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
    """Return the item that already has this text, ignoring case, spacing and a full stop."""
    item_id = yield from transaction.get(partition.wordings, wording_key(content))
    record = item_id and (yield from transaction.get(partition.items, item_id))
    return (item_id, record) if record else None


def create(
    transaction: Transaction, partition: Partition, draft: Draft, item_id: str | None = None
) -> Plan[tuple[str, Record]]:
    """Store a new item. A draft from an export keeps its id, unless another item has that id."""
    exported = draft.item_id
    if exported and ITEM_ID.fullmatch(exported) and (yield from transaction.get(IDS, exported)) != _IN_USE:
        item_id = exported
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
    """Create an item, or return the one with the same text. That one takes a future expiry, and revives if expired."""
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
    yield from _refuse_duplicate(transaction, partition, item_id, content)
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
    if reason in NOT_TO_RELEARN:
        _prevent_relearning(transaction, partition, record)
    yield from _remove_current(transaction, partition, item_id, record)


def merge(transaction: Transaction, partition: Partition, into: str, item_id: str, record: Record) -> Plan[None]:
    """Retire a duplicate. The item that stays takes the later expiry and any category, and has both wordings."""
    kept = yield from transaction.get(partition.items, into)
    yield from retire(transaction, partition, item_id, record, "merged", into)
    key = wording_key(record["content"])
    expiries = kept["expires_at"], record["expires_at"]
    merged = {**kept.get("merged", {}), **record.get("merged", {}), item_id: key}
    expires_at = max(expiries) if all(expiries) else None
    category = record["category"] if kept["category"] == DEFAULT_CATEGORY else kept["category"]
    transaction.set(partition.items, into, {**kept, "category": category, "expires_at": expires_at, "merged": merged})
    transaction.set(partition.wordings, key, into)


def restore(
    transaction: Transaction, partition: Partition, item_id: str, retired_at: str | None
) -> Plan[Record | None]:
    """Bring back the latest version, or the one retired at that time. The current text, if any, goes to the history."""
    current = yield from transaction.get(partition.items, item_id)
    if current and has_expired(current) and retired_at in (None, current["expires_at"]):
        record: Record = {**current, "expires_at": None, "updated_at": stamp()}
        transaction.set(partition.items, item_id, record)
        return record
    versions = (yield from transaction.get(partition.history, item_id)) or []
    matches = [at for at, version in enumerate(versions) if retired_at in (None, version["retired_at"])]
    if not matches:
        return None
    others = list(versions)
    version = others.pop(matches[-1])
    record = {name: value for name, value in version.items() if name not in _HISTORY_FIELDS}
    yield from _refuse_duplicate(transaction, partition, item_id, record["content"])
    transaction.set(partition.history, item_id, others or None)
    if current:
        yield from retire(transaction, partition, item_id, current, "edited")
    if has_expired(record):
        record["expires_at"] = None
    if version["reason"] == "merged":
        record["distinct"] = True
    record["updated_at"] = stamp()
    _store(transaction, partition, item_id, record)
    return record


def erase(transaction: Transaction, partition: Partition, item_id: str) -> Plan[bool]:
    """Delete an item, its history and vector, and the duplicates merged into it. Return whether it existed."""
    record = yield from transaction.get(partition.items, item_id)
    versions = (yield from transaction.get(partition.history, item_id)) or []
    if not record and not versions:
        return False
    if record:
        yield from _remove_current(transaction, partition, item_id, record)
    transaction.set(partition.history, item_id, None)
    transaction.set(IDS, item_id, _DELETED)
    for each in [record, *versions] if record else versions:
        _prevent_relearning(transaction, partition, each)
    for other in {other for each in [record or {}, *versions] for other in each.get("merged", ())}:
        its_versions = yield from transaction.get(partition.history, other)
        is_merged = its_versions and its_versions[-1]["reason"] == "merged"
        if is_merged and not (yield from transaction.get(partition.items, other)):
            yield from erase(transaction, partition, other)
    return True


def erase_versions(
    transaction: Transaction, partition: Partition, item_id: str, is_chosen: Callable[[Record], bool]
) -> Plan[bool]:
    """Delete the chosen versions from an item's history, and return whether there were any."""
    record = yield from transaction.get(partition.items, item_id)
    versions = (yield from transaction.get(partition.history, item_id)) or []
    kept = [each for each in versions if not is_chosen(each)]
    # Until compaction moves it, the history shows an expired item as a version retired at its expiry.
    takes_item = bool(record and has_expired(record) and is_chosen({**record, "retired_at": record["expires_at"]}))
    if not kept and (takes_item or (versions and not record)):
        return (yield from erase(transaction, partition, item_id))
    if takes_item:
        _prevent_relearning(transaction, partition, record)
        yield from _remove_current(transaction, partition, item_id, record)
    if len(kept) < len(versions):
        transaction.set(partition.history, item_id, kept or None)
    return takes_item or len(kept) < len(versions)


def _prevent_relearning(transaction: Transaction, partition: Partition, record: Record) -> None:
    if partition.owner == "user":
        transaction.set(gone_key(partition), fingerprint(record["content"]), True)


def _refuse_duplicate(transaction: Transaction, partition: Partition, item_id: str, content: str) -> Plan[None]:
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


def _remove_current(transaction: Transaction, partition: Partition, item_id: str, record: Record) -> Plan[None]:
    transaction.set(partition.items, item_id, None)
    transaction.set(partition.vectors, item_id, None)
    for key in (wording_key(record["content"]), *record.get("merged", {}).values()):
        if (yield from transaction.get(partition.wordings, key)) == item_id:
            transaction.set(partition.wordings, key, None)
