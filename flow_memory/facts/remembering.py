"""Adds a fact in place of the one that it overrides."""

from dataclasses import dataclass, replace

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import NotFound
from flow_memory.facts import records
from flow_memory.facts.cache import cached, indexed
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.facts.layout import Partition, to_item
from flow_memory.facts.repository import Repository
from flow_memory.search.embeddings import load_embedder


@dataclass(frozen=True)
class Remembered:
    item: MemoryItem
    superseded: MemoryItem | None
    """The fact that was retired to the history."""
    candidates: list[MemoryItem]
    """Where no fact clearly was the one, the likely ones. Repeat the call with `replaces=` to retire one."""


def remember(
    repository: Repository,
    partition: Partition,
    draft: Draft,
    overrides: bool,
    replaces: str | None,
    transaction: Transaction,
) -> Plan[Remembered]:
    same = yield from records.find_same(transaction, partition, draft.content)
    candidates: list[MemoryItem] = []
    if overrides and replaces is None:
        own_id = same[0] if same else None
        chosen, candidates = yield from _choose(repository, partition, draft.content, own_id, transaction)
        # A fact that has replaced one does not replace another unasked, since the call may be a repeat.
        if same and same[1].get("overrode"):
            candidates = [chosen] if chosen else []
        elif chosen:
            replaces = chosen.item_id
    old = (yield from transaction.get(partition.items, replaces)) if replaces else None
    if replaces and not old and not (same and same[1].get("overrode") == replaces):
        raise NotFound(f"There is no fact {replaces!r} of this owner to replace. Look its id up with get_memory.")
    if not replaces or not old or (same and same[0] == replaces):
        item_id, record = yield from records.add(transaction, partition, draft)
        return Remembered(to_item(partition, item_id, record), None, candidates)

    item_id, record = yield from records.add(transaction, partition, replace(draft, category=old["category"]))
    transaction.set(partition.items, item_id, {**record, "overrode": replaces})
    yield from records.retire(transaction, partition, replaces, old, "superseded", item_id)
    return Remembered(to_item(partition, item_id, record), to_item(partition, replaces, old), [])


def _choose(
    repository: Repository, partition: Partition, fact: str, own_id: str | None, transaction: Transaction
) -> Plan[tuple[MemoryItem | None, list[MemoryItem]]]:
    embedder = load_embedder(repository.settings)
    vector = embedder.embed([fact])[0] if embedder else None
    while True:
        with indexed(repository, [partition], embedder) if embedder else cached(repository, [partition]) as (cache,):
            earlier = {item.item_id: item for item in cache.current() if item.item_id != own_id}
            similarities = cache.index(embedder).similarities(vector) if vector else None
            parsed = dict(cache.parsed)
        contents = {item_id: item.content for item_id, item in earlier.items()}
        chosen, likely = choose_replaced(
            repository.settings, fact, contents, similarities, about_user=partition.owner == "user", parsed=parsed
        )
        with cache.lock:  # not held while judging, which may ask a model; nothing is kept of a fact deleted meanwhile
            cache.parsed = {
                item_id: parsed[item_id] for item_id in earlier if cache.items.get(item_id) is earlier[item_id]
            }
        if chosen is None:
            return None, [earlier[item_id] for item_id in likely]
        # The choice holds only for the text that was judged.
        record = yield from transaction.get(partition.items, chosen)
        if record and record["content"] == contents[chosen]:
            return to_item(partition, chosen, record), []
        transaction.disregard(partition.items, chosen)
