"""Finds facts, and writes the best of them into a prompt."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from flow_memory.codec import arguments
from flow_memory.engine.prompts import HEADINGS
from flow_memory.errors import InvalidInput
from flow_memory.facts.cache import cached, indexed, is_current
from flow_memory.facts.items import MemoryItem
from flow_memory.facts.layout import Partition
from flow_memory.facts.repository import Repository
from flow_memory.search.embeddings import load_embedder
from flow_memory.search.index import rank, related


def checked_query(query: object) -> str:
    if query is not None and not isinstance(query, str):
        raise InvalidInput(f"query is a {type(query).__name__}. Pass text.")
    return arguments.utf8(query or "", "query").decode().strip()


def listed(repository: Repository, partitions: Sequence[Partition], category: str | None = None) -> list[MemoryItem]:
    """Oldest first."""
    with cached(repository, partitions) as caches:
        items = [item for cache in caches for item in cache.current() if category in (None, item.category)]
    return sorted(items, key=lambda item: item.created_at)


def search(
    repository: Repository,
    partitions: Sequence[Partition],
    query: str,
    category: str | None,
    limit: int | None,
    *,
    is_strict: bool = False,
) -> list[MemoryItem]:
    """Best first. By meaning every fact has a rank, so `is_strict` leaves out those that have nothing to do with it."""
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
    """As many lines as fit, in the order given, at three characters a token."""
    room = max_tokens * 3
    sections: dict[str, list[str]] = {}
    lines = [("identity", f"{name}: {value}") for name, value in identity.items()]
    for section, text in [*lines, *((item.owner, item.content) for item in items)]:
        # On one line, so that a fact cannot pass for a heading.
        line = "- " + " ".join(text.split())
        cost = len(line) + 1 + (0 if section in sections else len(HEADINGS[section]) + 2)
        if cost <= room:
            sections.setdefault(section, []).append(line)
            room -= cost
    return "\n\n".join("\n".join([heading, *sections[name]]) for name, heading in HEADINGS.items() if name in sections)
