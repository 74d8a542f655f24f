"""Adds a fact in place of the one that it overrides."""

from dataclasses import dataclass, replace

from flow_memory.errors import NotFound
from flow_memory.facts import records
from flow_memory.facts.cache import cached
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.facts.layout import Partition, to_item
from flow_memory.facts.repository import Edit, Repository
from flow_memory.search.embeddings import load_embedder


@dataclass(frozen=True)
class Remembered:
    item: MemoryItem
    superseded: MemoryItem | None
    """The fact that was retired to the history."""
    candidates: list[MemoryItem]
    """Where no fact clearly was the one, the likely ones. Repeat the call with `replaces=` to retire one."""


def remember(
    repository: Repository, partition: Partition, draft: Draft, overrides: bool, replaces: str | None, edit: Edit
) -> Remembered:
    same = records.find_same(edit, partition, draft.content)
    candidates: list[MemoryItem] = []
    if overrides and replaces is None:
        replaces, candidates = _choose(repository, partition, draft.content, same[0] if same else None, edit)
        # A fact that has replaced one does not replace another unasked, since the call may be a repeat.
        if same and same[1].get("overrode"):
            candidates = [to_item(partition, replaces, edit.get(partition.items, replaces))] if replaces else []
            replaces = None
    old = edit.get(partition.items, replaces) if replaces else None
    if replaces and not old and not (same and same[1].get("overrode") == replaces):
        raise NotFound(f"There is no fact {replaces!r} of this owner to replace. Look its id up with get_memory.")
    if not replaces or not old or (same and same[0] == replaces):
        return Remembered(to_item(partition, *records.add(edit, partition, draft)), None, candidates)

    item_id, record = records.add(edit, partition, replace(draft, category=old["category"]))
    edit.set_fact(partition, item_id, {**record, "overrode": replaces})
    records.retire(edit, partition, replaces, old, "superseded", item_id)
    return Remembered(to_item(partition, item_id, record), to_item(partition, replaces, old), [])


def _choose(
    repository: Repository, partition: Partition, fact: str, own_id: str | None, edit: Edit
) -> tuple[str | None, list[MemoryItem]]:
    embedder = load_embedder(repository.settings)
    while True:
        with cached(repository, [partition]) as (cache,):
            earlier = {item.item_id: item for item in cache.current() if item.item_id != own_id}
            similarities = (
                cache.index(repository, embedder).similarities(embedder.embed([fact])[0]) if embedder else None
            )
            parsed = dict(cache.parsed)
        contents = {item_id: item.content for item_id, item in earlier.items()}
        chosen, likely = choose_replaced(
            repository.settings, fact, contents, similarities, about_user=partition.owner == "user", parsed=parsed
        )
        with cache.lock:  # not held while judging, which may ask a model; nothing is kept of a fact deleted meanwhile
            cache.parsed = {
                item_id: parsed[item_id] for item_id in earlier if cache.items.get(item_id) is earlier[item_id]
            }
        # The choice holds only for the text that was judged.
        if chosen is None or edit.holds(partition.items, chosen, "content", contents[chosen]):
            return chosen, [earlier[item_id] for item_id in likely]
