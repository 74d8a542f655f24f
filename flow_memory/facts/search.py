"""Lists and searches facts, and formats them for a prompt."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from flow_memory.engine.prompts import HEADINGS
from flow_memory.facts.cache import cached, current_items, indexed, is_current
from flow_memory.facts.items import MemoryItem, with_category
from flow_memory.facts.layout import Partition
from flow_memory.facts.repository import Repository
from flow_memory.search.embeddings import load_embedder
from flow_memory.search.index import rank, related


def listed(repository: Repository, partitions: Sequence[Partition], category: str | None = None) -> list[MemoryItem]:
    """Return the facts that have not expired, oldest first."""
    with cached(repository, partitions) as caches:
        items = [item for cache in caches for item in cache.items.values() if category in (None, item.category)]
    return current_items(items)


def search(
    repository: Repository,
    partitions: Sequence[Partition],
    query: str,
    category: str | None,
    limit: int | None,
    *,
    is_strict: bool = False,
) -> list[MemoryItem]:
    """Return the best matches first. With embeddings every fact matches a little: `is_strict` drops the unrelated."""
    embedder = load_embedder(repository.settings)
    vector = embedder.embed([query])[0] if embedder else None
    with indexed(repository, partitions, embedder) as caches:
        indexes = [cache.index(embedder) for cache in caches]
        ranked = rank(indexes, query, vector)
        if is_strict and vector:
            ranked = filter(related(indexes, query, vector).__contains__, ranked)
        found = (cache.items[item_id] for item_id in ranked for cache in caches if item_id in cache.items)
        return list(islice((item for item in found if is_current(item) and category in (None, item.category)), limit))


def prompt_text(identity: Mapping[str, str], items: Iterable[MemoryItem], max_tokens: int) -> str:
    """Format as many lines as fit in `max_tokens`, taken in the order given, at three characters a token."""
    room = max_tokens * 3
    sections: dict[str, list[str]] = {}
    lines = [("identity", f"{name}: {value}") for name, value in identity.items()]
    for section, text in [*lines, *((item.owner, with_category(item)) for item in items)]:
        # Keep each fact on one line, so that its text cannot imitate a heading.
        line = "- " + " ".join(text.split())
        cost = len(line) + 1 + (0 if section in sections else len(HEADINGS[section]) + 2)
        if cost <= room:
            sections.setdefault(section, []).append(line)
            room -= cost
    return "\n\n".join("\n".join([heading, *sections[name]]) for name, heading in HEADINGS.items() if name in sections)
