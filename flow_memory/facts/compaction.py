"""Merges duplicates, moves out what has expired, and prunes old history."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction, as_item
from flow_memory.errors import FlowMemoryError
from flow_memory.facts import records
from flow_memory.facts.cache import cached, is_current
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.judging.duplicates import duplicate_groups
from flow_memory.facts.layout import COMPACTED_TO, Partition, has_expired, stamp, to_item, wording_key
from flow_memory.facts.repository import Repository, Work

T = TypeVar("T")
logger = logging.getLogger("flow_memory")

_AT_ONCE = 500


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
    """Do the work in a transaction. Every so many writes are followed by a share of compaction."""
    result, number = repository.transact(work, dry_run=dry_run)
    every = repository.settings.compact_every
    if number and every and number % every == 0:
        try:
            _compact_a_share(repository)
        except FlowMemoryError as error:
            logger.warning("The write was stored, but the compaction after it failed: %s", error)
    return result


def compact(repository: Repository, partitions: Sequence[Partition], *, dry_run: bool) -> CompactionReport:
    """Each step is a transaction of its own, which checks again what it acts on, so writers can carry on."""
    report = CompactionReport(dry_run)
    for partition in partitions:
        with cached(repository, [partition]) as (cache,):
            items = list(cache.items.values())
        chores = _chores(repository, partition, items, repository.scan(partition.history), ask_model=True)
        for start in range(0, len(chores), _AT_ONCE):
            _do(repository, partition, chores[start : start + _AT_ONCE], report)
    return report


def _compact_a_share(repository: Repository) -> None:
    """One page of each partition's facts and history, going on from where the last share ended."""
    keys = [key for partition in repository.partitions for key in (partition.items, partition.history)]
    cursors = {key: int(json or 0) for key, json in repository.fetch(COMPACTED_TO, keys).items()}
    pages = iter(repository.execute(*(commands.scan(key, cursor, _AT_ONCE) for key, cursor in cursors.items())))
    following: dict[str, int] = {}
    for partition in repository.partitions:
        (following[partition.items], records_, ids), (following[partition.history], *history) = next(pages), next(pages)
        items = [to_item(partition, *each) for each in _decoded(records_, ids)]
        chores = _chores(repository, partition, items, _decoded(*history), ask_model=False)
        if chores:
            _do(repository, partition, chores, CompactionReport(False))
    if following != cursors:
        places = {key: as_item(cursor) for key, cursor in following.items()}
        repository.execute(commands.set_items(COMPACTED_TO, places, commands.NO_LIMIT))


def _decoded(items: list[bytes], names: list[bytes]) -> Iterator[tuple[str, Any]]:
    return zip(map(bytes.decode, names), values.decode_list(items), strict=True)


class _Chore(NamedTuple):
    ids: list[str]
    """The facts that it reads."""
    work: Callable[[Transaction, CompactionReport], Plan[None]]


def _chores(
    repository: Repository,
    partition: Partition,
    items: list[MemoryItem],
    histories: Iterable[tuple[str, Any]],
    *,
    ask_model: bool,
) -> list[_Chore]:
    settings = repository.settings
    cutoff = stamp(datetime.now(UTC) - timedelta(days=settings.history_days))
    old = [item_id for item_id, versions in histories if versions[0]["retired_at"] < cutoff]
    current = {
        item.item_id: item.content for item in sorted(filter(is_current, items), key=lambda item: item.created_at)
    }
    groups = duplicate_groups(settings, current, ask_model=ask_model, about_user=partition.owner == "user")
    return [
        *(_Chore([item_id], partial(_prune, partition, item_id, cutoff)) for item_id in old),
        *(
            _Chore([item.item_id], partial(_expire, partition, item.item_id))
            for item in items
            if item.item_id not in current
        ),
        *(_Chore(list(group), partial(_merge, partition, {each: current[each] for each in group})) for group in groups),
    ]


def _do(repository: Repository, partition: Partition, chores: list[_Chore], report: CompactionReport) -> None:
    def work(transaction: Transaction) -> Plan[CompactionReport]:
        ids = list(dict.fromkeys(item_id for chore in chores for item_id in chore.ids))
        found = yield from transaction.get_many(partition.items, ids)
        yield from transaction.prefetch(partition.history, ids)
        wordings = ((wording_key(each["content"]), *each.get("merged", {}).values()) for each in found.values())
        yield from transaction.prefetch(partition.wordings, chain.from_iterable(wordings))
        done = CompactionReport(report.dry_run)
        for chore in chores:
            yield from chore.work(transaction, done)
        return done

    done, _ = repository.transact(work, dry_run=report.dry_run)
    report.merged += done.merged
    report.merged_into |= done.merged_into
    report.expired += done.expired
    report.pruned += done.pruned


def _prune(
    partition: Partition, item_id: str, cutoff: str, transaction: Transaction, done: CompactionReport
) -> Plan[None]:
    versions = (yield from transaction.get(partition.history, item_id)) or []
    recent = [version for version in versions if version["retired_at"] >= cutoff]
    if len(recent) < len(versions):
        transaction.set(partition.history, item_id, recent or None)
    done.pruned += len(versions) - len(recent)


def _expire(partition: Partition, item_id: str, transaction: Transaction, done: CompactionReport) -> Plan[None]:
    record = yield from transaction.get(partition.items, item_id)
    if record and has_expired(record):
        yield from records.retire(transaction, partition, item_id, record, "expired")
        done.expired.append(to_item(partition, item_id, record))


def _merge(
    partition: Partition, judged: dict[str, str], transaction: Transaction, done: CompactionReport
) -> Plan[None]:
    """Into the oldest. A duplicate that someone has restored is left alone."""
    stored = yield from transaction.get_many(partition.items, list(judged))
    found = [
        (item_id, record)
        for item_id, record in stored.items()
        if record["content"] == judged[item_id] and not record.get("distinct")
    ]
    for item_id, record in found[1:]:
        yield from records.merge(transaction, partition, found[0][0], item_id, record)
        done.merged.append(to_item(partition, item_id, record))
        done.merged_into[item_id] = found[0][0]
