"""Compaction: merges duplicates, moves expired facts to the history, and prunes old history."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from flow_memory.engine import commands
from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction, as_item
from flow_memory.errors import FlowMemoryError
from flow_memory.facts import records
from flow_memory.facts.cache import cached, current_items
from flow_memory.facts.items import MemoryItem, with_category
from flow_memory.facts.judge.duplicates import duplicate_groups
from flow_memory.facts.layout import COMPACTED_TO, Partition, has_expired, stamp, to_item, wording_key
from flow_memory.facts.repository import Repository, Work, decode_page

T = TypeVar("T")
logger = logging.getLogger("flow_memory")

_BATCH_SIZE = 500


@dataclass
class CompactionReport:
    """What a compaction did, or would do in a dry run."""

    dry_run: bool
    merged: list[MemoryItem] = field(default_factory=list)
    """The duplicates that went to the history."""
    merged_into: dict[str, str] = field(default_factory=dict)
    """Maps the id of each merged duplicate to the id of the item that stays."""
    expired: list[MemoryItem] = field(default_factory=list)
    """The expired facts that went to the history."""
    pruned: int = 0
    """How many old versions were erased from the history."""


def write_and_compact(repository: Repository, work: Work[T], *, dry_run: bool = False) -> T:
    """Run `work` in a transaction. After every `compact_every` writes, also compact one page of facts."""
    result, number = repository.transact(work, dry_run=dry_run)
    every = repository.settings.compact_every
    if number and every and number % every == 0:
        try:
            _compact_one_page(repository)
        except FlowMemoryError as error:
            logger.warning("The write was stored, but the compaction after it failed: %s", error)
    return result


def compact(repository: Repository, partitions: Sequence[Partition], *, dry_run: bool) -> CompactionReport:
    """Compact whole partitions. Each transaction checks again the facts that it changes, so others can keep writing."""
    report = CompactionReport(dry_run)
    for partition in partitions:
        with cached(repository, [partition]) as (cache,):
            items = list(cache.items.values())
        steps = _plan_steps(repository, partition, items, repository.scan(partition.history), ask_model=True)
        for start in range(0, len(steps), _BATCH_SIZE):
            _run_steps(repository, partition, steps[start : start + _BATCH_SIZE], report)
    return report


def _compact_one_page(repository: Repository) -> None:
    """Compact one page of each partition's facts and history, starting where the previous page ended."""
    keys = [key for partition in repository.partitions for key in (partition.items, partition.history)]
    cursors = {key: int(json or 0) for key, json in repository.fetch(COMPACTED_TO, keys).items()}
    pages = iter(repository.execute(*(commands.scan(key, cursor, _BATCH_SIZE) for key, cursor in cursors.items())))
    next_cursors: dict[str, int] = {}
    for partition in repository.partitions:
        (next_cursors[partition.items], page, ids), (next_cursors[partition.history], *history) = (
            next(pages),
            next(pages),
        )
        items = [to_item(partition, *each) for each in decode_page(page, ids)]
        if steps := _plan_steps(repository, partition, items, decode_page(*history), ask_model=False):
            _run_steps(repository, partition, steps, CompactionReport(False))
    if next_cursors != cursors:
        stored = {key: as_item(cursor) for key, cursor in next_cursors.items()}
        repository.execute(commands.set_items(COMPACTED_TO, stored, commands.NO_LIMIT))


class _Step(NamedTuple):
    ids: list[str]
    """The ids of the facts that `work` reads, so that they can be fetched together."""
    work: Callable[[Transaction, CompactionReport], Plan[None]]


def _plan_steps(
    repository: Repository,
    partition: Partition,
    items: list[MemoryItem],
    histories: Iterable[tuple[str, Any]],
    *,
    ask_model: bool,
) -> list[_Step]:
    settings = repository.settings
    cutoff = stamp(datetime.now(UTC) - timedelta(days=settings.history_days))
    old = [item_id for item_id, versions in histories if versions[0]["retired_at"] < cutoff]
    current = {item.item_id: item for item in current_items(items)}
    groups = duplicate_groups(settings, current, ask_model=ask_model, about_user=partition.owner == "user")
    expired = [item.item_id for item in items if item.item_id not in current]
    return [
        *(_Step([item_id], partial(_prune, partition, item_id, cutoff)) for item_id in old),
        *(_Step([item_id], partial(_expire, partition, item_id)) for item_id in expired),
        *(_Step(list(group), partial(_merge, partition, {each: current[each] for each in group})) for group in groups),
    ]


def _run_steps(repository: Repository, partition: Partition, steps: list[_Step], report: CompactionReport) -> None:
    def work(transaction: Transaction) -> Plan[CompactionReport]:
        ids = list(dict.fromkeys(item_id for step in steps for item_id in step.ids))
        found = yield from transaction.get_many(partition.items, ids)
        yield from transaction.prefetch(partition.history, ids)
        wordings = ((wording_key(each["content"]), *each.get("merged", {}).values()) for each in found.values())
        yield from transaction.prefetch(partition.wordings, chain.from_iterable(wordings))
        done = CompactionReport(report.dry_run)
        for step in steps:
            yield from step.work(transaction, done)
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
    partition: Partition, judged: dict[str, MemoryItem], transaction: Transaction, done: CompactionReport
) -> Plan[None]:
    """Merge duplicates into the oldest, skipping any that was edited since it was judged or restored after a merge."""
    stored = yield from transaction.get_many(partition.items, list(judged))
    found = [
        (item_id, record)
        for item_id, record in stored.items()
        if with_category(to_item(partition, item_id, record)) == with_category(judged[item_id])
        and not record.get("distinct")
    ]
    for item_id, record in found[1:]:
        yield from records.merge(transaction, partition, found[0][0], item_id, record)
        done.merged.append(to_item(partition, item_id, record))
        done.merged_into[item_id] = found[0][0]
