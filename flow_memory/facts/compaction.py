"""Merges duplicates, moves out what has expired, and prunes old history."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import FlowMemoryError
from flow_memory.facts import records
from flow_memory.facts.cache import cached, is_current
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.judging.duplicates import duplicate_groups
from flow_memory.facts.layout import Partition, has_expired, stamp, to_item
from flow_memory.facts.repository import Repository, Work

T = TypeVar("T")
logger = logging.getLogger("flow_memory")


@dataclass
class CompactionReport:
    """What was done, or in a dry run would be."""

    dry_run: bool
    merged: list[MemoryItem] = field(default_factory=list)
    """The duplicates that went to the history."""
    merged_into: dict[str, str] = field(default_factory=dict)
    """For the id of each of those, the id of the item that stays."""
    expired: list[MemoryItem] = field(default_factory=list)
    pruned: int = 0
    """How many old versions left the history for good."""


def write_and_compact(repository: Repository, work: Work[T], *, dry_run: bool = False) -> T:
    """Do the work in a transaction. Every so many writes are followed by a compaction."""
    result, number = repository.transact(work, dry_run=dry_run)
    every = repository.settings.compact_every
    if number and every and number % every == 0:
        try:
            compact(repository, repository.partitions, dry_run=False, ask_model=False)
        except FlowMemoryError as error:
            logger.warning("The write was stored, but the compaction after it failed: %s", error)
    return result


def compact(
    repository: Repository, partitions: Sequence[Partition], *, dry_run: bool, ask_model: bool
) -> CompactionReport:
    """Each step is a transaction of its own, which checks again what it acts on, so writers can carry on."""
    report, settings = CompactionReport(dry_run), repository.settings
    cutoff = stamp(datetime.now(UTC) - timedelta(days=settings.history_days))
    for partition in partitions:
        with cached(repository, [partition]) as (cache,):
            current = {item.item_id: item.content for item in cache.current()}
            stale = [item.item_id for item in cache.items.values() if not is_current(item)]
        for item_id, versions in repository.scan(partition.history):
            if versions[0]["retired_at"] < cutoff:
                report.pruned += repository.transact(partial(_prune, partition, item_id, cutoff), dry_run=dry_run)[0]
        for item_id in stale:
            report.expired += repository.transact(partial(_expire, partition, item_id), dry_run=dry_run)[0]
        for group in duplicate_groups(settings, current, ask_model=ask_model, about_user=partition.owner == "user"):
            judged = {item_id: current[item_id] for item_id in group}
            for item, into in repository.transact(partial(_merge, partition, judged), dry_run=dry_run)[0]:
                report.merged.append(item)
                report.merged_into[item.item_id] = into
    return report


def _prune(partition: Partition, item_id: str, cutoff: str, transaction: Transaction) -> Plan[int]:
    versions = (yield from transaction.get(partition.history, item_id)) or []
    recent = [version for version in versions if version["retired_at"] >= cutoff]
    if len(recent) < len(versions):
        transaction.set(partition.history, item_id, recent or None)
    return len(versions) - len(recent)


def _expire(partition: Partition, item_id: str, transaction: Transaction) -> Plan[list[MemoryItem]]:
    record = yield from transaction.get(partition.items, item_id)
    if not record or not has_expired(record):
        return []
    yield from records.retire(transaction, partition, item_id, record, "expired")
    return [to_item(partition, item_id, record)]


def _merge(
    partition: Partition, judged: dict[str, str], transaction: Transaction
) -> Plan[list[tuple[MemoryItem, str]]]:
    """Into the oldest. A duplicate that someone has restored is left alone."""
    stored = yield from transaction.get_many(partition.items, list(judged))
    found = [
        (item_id, record)
        for item_id, record in stored.items()
        if record["content"] == judged[item_id] and not record.get("distinct")
    ]
    for item_id, record in found[1:]:
        yield from records.merge(transaction, partition, found[0][0], item_id, record)
    return [(to_item(partition, item_id, record), found[0][0]) for item_id, record in found[1:]]
