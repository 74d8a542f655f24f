"""The transactions that add, change, delete and restore one fact."""

from datetime import datetime

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import Conflict, ForDeveloper, NotFound
from flow_memory.facts import records
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.layout import Partition, stamp, to_item


def not_found(item_id: str) -> NotFound:
    return NotFound(
        f"There is no item {item_id!r} among the facts that you can see.",
        ForDeveloper("Look its id up with get_memory."),
    )


def _no_such_version(item_id: str) -> NotFound:
    return NotFound(f"The history has no such version of item {item_id!r}.", ForDeveloper("Look it up with history()."))


def add(partition: Partition, draft: Draft, transaction: Transaction) -> Plan[MemoryItem]:
    item_id, record = yield from records.add(transaction, partition, draft)
    return to_item(partition, item_id, record)


def update(
    partitions: list[Partition],
    item_id: str,
    content: str,
    category: str | None,
    if_updated_at: datetime | None,
    transaction: Transaction,
) -> Plan[MemoryItem]:
    if not (found := (yield from records.find(transaction, partitions, item_id))):
        raise not_found(item_id)
    partition, record = found
    if if_updated_at and stamp(if_updated_at) != record["updated_at"]:
        raise Conflict(f"Item {item_id} has changed meanwhile. Read it again, then repeat the edit.")
    category = category or record["category"]
    record = yield from records.rewrite(transaction, partition, item_id, record, content, category)
    return to_item(partition, item_id, record)


def delete(partitions: list[Partition], item_id: str, if_content: str | None, transaction: Transaction) -> Plan[bool]:
    if if_content is not None:
        found = yield from records.find(transaction, partitions, item_id)
        if not found or found[1]["content"] != if_content:
            raise Conflict("This fact has changed meanwhile, so it was not deleted. Look at it, then try again.")
    for partition in partitions:
        if (yield from records.erase(transaction, partition, item_id)):
            return True
    return False


def restore(
    partitions: list[Partition], item_id: str, retired_at: datetime | None, transaction: Transaction
) -> Plan[MemoryItem]:
    wanted = stamp(retired_at) if retired_at else None
    for partition in partitions:
        if record := (yield from records.restore(transaction, partition, item_id, wanted)):
            return to_item(partition, item_id, record)
    raise _no_such_version(item_id)


def delete_version(
    partitions: list[Partition], item_id: str, retired_at: datetime, transaction: Transaction
) -> Plan[None]:
    at = stamp(retired_at)
    for partition in partitions:
        if (yield from records.erase_versions(transaction, partition, item_id, lambda each: each["retired_at"] == at)):
            return
    raise _no_such_version(item_id)
