"""Adds a fact in place of the one that it overrides."""

from dataclasses import dataclass, replace

from flow_memory.errors import NotFound
from flow_memory.facts import filing
from flow_memory.facts.cabinet import Cabinet, Edit
from flow_memory.facts.items import Draft, MemoryItem
from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.facts.layout import Shelf, to_item
from flow_memory.facts.mirror import mirrored
from flow_memory.facts.recall.embeddings import load_embedder


@dataclass(frozen=True)
class Remembered:
    item: MemoryItem
    superseded: MemoryItem | None
    """The fact that was retired to the history."""
    candidates: list[MemoryItem]
    """Where no fact clearly was the one, the likely ones. Repeat the call with `replaces=` to retire one."""


def remember(
    cabinet: Cabinet, shelf: Shelf, draft: Draft, overrides: bool, replaces: str | None, edit: Edit
) -> Remembered:
    same = filing.find_same(edit, shelf, draft.content)
    candidates: list[MemoryItem] = []
    if overrides and replaces is None:
        replaces, candidates = _choose(cabinet, shelf, draft.content, same[0] if same else None, edit)
        # A fact that has replaced one does not replace another unasked, since the call may be a repeat.
        if same and same[1].get("overrode"):
            candidates = [to_item(shelf, replaces, edit.get(shelf.items, replaces))] if replaces else []
            replaces = None
    old = edit.get(shelf.items, replaces) if replaces else None
    if replaces and not old and not (same and same[1].get("overrode") == replaces):
        raise NotFound(f"There is no fact {replaces!r} of this owner to replace. Look its id up with get_memory.")
    if not replaces or not old or (same and same[0] == replaces):
        return Remembered(to_item(shelf, *filing.add(edit, shelf, draft)), None, candidates)

    item_id, record = filing.add(edit, shelf, replace(draft, category=old["category"]))
    edit.set_fact(shelf, item_id, {**record, "overrode": replaces})
    filing.retire(edit, shelf, replaces, old, "superseded", item_id)
    return Remembered(to_item(shelf, item_id, record), to_item(shelf, replaces, old), [])


def _choose(
    cabinet: Cabinet, shelf: Shelf, fact: str, own_id: str | None, edit: Edit
) -> tuple[str | None, list[MemoryItem]]:
    embedder = load_embedder(cabinet.settings)
    while True:
        with mirrored(cabinet, [shelf]) as (mirror,):
            earlier = {item.item_id: item for item in mirror.current() if item.item_id != own_id}
            similarities = mirror.index(cabinet, embedder).similarities(embedder.embed([fact])[0]) if embedder else None
            parsed = dict(mirror.parsed)
        contents = {item_id: item.content for item_id, item in earlier.items()}
        chosen, likely = choose_replaced(
            cabinet.settings, fact, contents, similarities, about_user=shelf.owner == "user", parsed=parsed
        )
        with mirror.lock:  # not held while judging, which may ask a model; nothing is kept of a fact deleted meanwhile
            mirror.parsed = {
                item_id: parsed[item_id] for item_id in earlier if mirror.items.get(item_id) is earlier[item_id]
            }
        # The choice holds only for the text that was judged.
        if chosen is None or edit.holds(shelf.items, chosen, "content", contents[chosen]):
            return chosen, [earlier[item_id] for item_id in likely]
