"""Stores a fact, and retires the earlier fact that it overrides."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice

from flow_memory.engine.plans import Plan
from flow_memory.engine.transactions import Transaction
from flow_memory.errors import NotFound
from flow_memory.facts import records
from flow_memory.facts.cache import Cache, indexed, is_current
from flow_memory.facts.items import DEFAULT_CATEGORY, Draft, MemoryItem, with_category
from flow_memory.facts.judge.overrides import MAX_SCORED_LENGTH, choose_replaced, related_words
from flow_memory.facts.layout import Partition, to_item
from flow_memory.facts.repository import Repository
from flow_memory.search.embeddings import load_embedder
from flow_memory.search.index import Index, rank

# How many earlier facts are judged. The score's weights were fitted on lists of 10 to 25.
_JUDGE_ALL_UP_TO = 25
_SHORT_LIST = 12
_MOST_SIMILAR = 8


@dataclass(frozen=True)
class Remembered:
    """The result of `remember_user_fact` and `remember_agent_fact`."""

    item: MemoryItem
    """The new fact, or the stored one that already had its text."""
    superseded: MemoryItem | None
    """The fact that was retired to the history, if any."""
    candidates: list[MemoryItem]
    """The likely facts, if it was unclear which one is replaced. Repeat the call with `replaces=` to retire one."""
    note: str | None = None
    """Set if the new fact inherited the retired one's category. It says so, and how to change the category."""


def inheritance_note(item: MemoryItem) -> str:
    """Say that the item inherited its category. A redacted item has none to name."""
    category = f"the category {item.category!r}" if item.category else "its category"
    call = "remember_user_fact" if item.owner == "user" else "remember_agent_fact"
    return (
        f"The new fact inherited {category} from the fact that it replaced, and prompts show the two together. If "
        f"that changes its meaning, call {call}(fact={item.content!r}, category=<a name that fits, or 'general'>)."
    )


def remember(
    repository: Repository,
    partition: Partition,
    draft: Draft,
    has_category: bool,
    overrides: bool,
    replaces: str | None,
    transaction: Transaction,
) -> Plan[Remembered]:
    """Store the draft. It retires the fact that `replaces` names or, with `overrides`, the one that it contradicts.

    With `has_category`, the fact goes to the draft's category, even if it is known in another. Without it, a known
    fact stays where it is, and a new one inherits the category of the fact that it retires.
    """
    same = yield from records.find_same(transaction, partition, draft.content)
    candidates: list[MemoryItem] = []
    # A fact that has already expired is never shown, so it must not retire one that is.
    is_expired = draft.expires_at is not None and draft.expires_at <= datetime.now(UTC)
    if overrides and replaces is None and not is_expired:
        own_id = same[0] if same else None
        chosen, candidates = yield from find_replaced(repository, partition, draft, own_id, True, transaction)
        # If this fact has already replaced one, the call may be a retry. Only offer a second one as a candidate.
        if same and same[1].get("overrode"):
            candidates = [chosen] if chosen else []
        elif chosen:
            replaces = chosen.item_id
    old = (yield from transaction.get(partition.items, replaces)) if replaces else None
    if replaces and not old and not (same and same[1].get("overrode") == replaces):
        raise NotFound(f"There is no fact {replaces!r} of this owner to replace. Look its id up with get_memory.")
    if is_expired or (same and same[0] == replaces):
        old = None
    inherited = old["category"] if old and not same and not has_category else DEFAULT_CATEGORY
    draft = draft if has_category else replace(draft, category=inherited)
    item_id, record = yield from records.add(transaction, partition, draft)
    if has_category and not is_expired:
        record = yield from records.rewrite(transaction, partition, item_id, record, record["content"], draft.category)
    item = to_item(partition, item_id, record)
    if not replaces or not old:
        return Remembered(item, None, candidates)

    transaction.set(partition.items, item_id, {**record, "overrode": replaces})
    yield from records.retire(transaction, partition, replaces, old, "superseded", item_id)
    note = None if inherited == DEFAULT_CATEGORY else inheritance_note(item)
    return Remembered(item, to_item(partition, replaces, old), [], note)


def find_replaced(
    repository: Repository,
    partition: Partition,
    draft: Draft,
    own_id: str | None,
    asserted: bool,
    transaction: Transaction,
) -> Plan[tuple[MemoryItem | None, list[MemoryItem]]]:
    """Return the fact that this one contradicts, or else the likely ones.

    `asserted=False` means that nobody said it replaces a fact, so more evidence is required.
    """
    fact, embedder = draft.content, load_embedder(repository.settings)
    vector = embedder.embed([fact])[0] if embedder else None
    while True:
        with indexed(repository, [partition], embedder) as (cache,):
            index = cache.index(embedder)
            earlier = _short_list(cache, index, fact, vector, own_id)
            cosines = index.similarities(vector, list(earlier))
            if embedder and vector:
                cache.keep_vector(embedder, fact, vector)
        if unsaved := transaction.changes.get(partition.items):  # the cache lacks this transaction's own writes
            earlier = {item_id: item for item_id, item in earlier.items() if item_id not in unsaved}
            earlier |= {item_id: to_item(partition, item_id, each) for item_id, each in unsaved.items() if each}
            cosines = None
        # Judge outside the cache's lock, since a language model may take long to answer.
        chosen, likely = choose_replaced(
            repository.settings, draft, earlier, cosines, about_user=partition.owner == "user", asserted=asserted
        )
        if chosen is None:
            return None, [earlier[item_id] for item_id in likely]
        # If the chosen fact has changed since it was cached, judge again.
        record = yield from transaction.get(partition.items, chosen)
        if record and with_category(item := to_item(partition, chosen, record)) == with_category(earlier[chosen]):
            return item, []
        transaction.disregard(partition.items, chosen)


def _short_list(
    cache: Cache, index: Index, fact: str, vector: bytes | None, own_id: str | None
) -> dict[str, MemoryItem]:
    """Return the facts to judge: the most similar, padded with the newest, which the scores need for comparison."""
    found: dict[str, MemoryItem] = {}

    def fill(ids: Iterable[str], size: int) -> None:
        items = (cache.items[item_id] for item_id in ids if item_id != own_id and item_id not in found)
        found.update((item.item_id, item) for item in islice(filter(is_current, items), size - len(found)))

    if len(cache.items) <= _JUDGE_ALL_UP_TO:
        fill(reversed(cache.items), _JUDGE_ALL_UP_TO)
        return found
    fill(rank([index], fact[:MAX_SCORED_LENGTH], vector), _MOST_SIMILAR)
    fill(rank([index], related_words(fact), None), _SHORT_LIST)
    fill(reversed(cache.items), _SHORT_LIST)
    return found
