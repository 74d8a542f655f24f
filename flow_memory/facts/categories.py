"""Counts, erases and renames categories. A large category takes several transactions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.facts import records, search
from flow_memory.facts.cache import cached, purge_caches
from flow_memory.facts.compaction import write_and_compact
from flow_memory.facts.layout import Partition, wording_key
from flow_memory.facts.repository import Repository

_BATCH_SIZE = 500


def counts(repository: Repository) -> dict[str, int]:
    counted = Counter(item.category for item in search.listed(repository, repository.partitions))
    names = {name for partition in repository.partitions for name, _ in repository.scan(partition.categories)}
    return {name: counted[name] for name in sorted(names | counted.keys())}


def texts(repository: Repository, partition: Partition, name: str) -> dict[str, list[str]]:
    """Map the id of each fact that is or was in the category to the texts that it has had there, the current first."""
    with cached(repository, [partition]) as (cache,):
        found = {item.item_id: [item.content] for item in cache.items.values() if item.category == name}
    for item_id, versions in repository.scan(partition.history):
        if earlier := [version["content"] for version in versions if version["category"] == name]:
            found[item_id] = found.get(item_id, []) + earlier
    return found


def erase(repository: Repository, name: str, shown: Mapping[str, list[str]] | None = None) -> int:
    """Erase a category, and return how many facts went. With `shown` from `texts`, spare those changed since then."""
    batches = _batches(repository, name)
    erased = sum(write_and_compact(repository, partial(_erase, name, shown, *batch)) for batch in batches)
    purge_caches(repository, repository.partitions)
    return erased


def move(repository: Repository, old: str, new: str) -> int:
    return sum(write_and_compact(repository, partial(_move, old, new, *batch)) for batch in _batches(repository, old))


def _batches(repository: Repository, name: str) -> Iterator[tuple[Partition, list[str]]]:
    """Yield batches of the category's ids. An empty partition yields one too, so that its category name is handled."""
    for partition in repository.partitions:
        ids = sorted(texts(repository, partition, name))
        for start in range(0, len(ids) or 1, _BATCH_SIZE):
            yield partition, ids[start : start + _BATCH_SIZE]


def _erase(
    name: str, shown: Mapping[str, list[str]] | None, partition: Partition, ids: list[str], transaction: Transaction
) -> Plan[int]:
    found = yield from transaction.get_many(partition.items, ids)
    histories = yield from transaction.get_many(partition.history, ids)
    yield from transaction.prefetch(partition.wordings, (wording_key(each["content"]) for each in found.values()))
    erased = 0
    for item_id in ids:
        latest = found.get(item_id) or histories.get(item_id, [None])[-1]
        in_category = latest and latest["category"] == name
        if in_category and shown is not None and latest["content"] not in shown.get(item_id, ()):
            continue
        if in_category:
            erased += (yield from records.erase(transaction, partition, item_id)) and item_id in found
        else:
            yield from records.erase_versions(transaction, partition, item_id, lambda each: each["category"] == name)
    transaction.set(partition.categories, name, None)
    return erased


def _move(old: str, new: str, partition: Partition, ids: list[str], transaction: Transaction) -> Plan[int]:
    found = yield from transaction.get_many(partition.items, ids)
    moved = {item_id: record for item_id, record in found.items() if record["category"] == old}
    for item_id, record in moved.items():
        transaction.set(partition.items, item_id, {**record, "category": new})
    for item_id, versions in (yield from transaction.get_many(partition.history, ids)).items():
        renamed = [{**each, "category": new} if each["category"] == old else each for each in versions]
        transaction.set(partition.history, item_id, renamed)
    # Create the new name only where the old one was, or an agent's own category would appear among the user's.
    if moved or (yield from transaction.get(partition.categories, old)):
        transaction.set(partition.categories, new, True)
        transaction.set(partition.categories, old, None)
    return len(moved)
