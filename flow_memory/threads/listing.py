"""Orders and searches lists of threads, and shortens a message to the part that matters."""

from datetime import UTC, datetime

from flow_memory.engine.plans import Bound
from flow_memory.threads.browser import ThreadBrowser
from flow_memory.threads.search import ThreadHit, excerpts

Names = tuple[str, str]
"""A thread's storage key and id."""

_ALL = 10**9
_NEVER = datetime.min.replace(tzinfo=UTC)


def newest_first(memory: Bound, threads: list[Names], user_id: str | None) -> list[Names]:
    """Sort threads by their last time, which reads each one. Those that have none come last."""
    times = {names: ThreadBrowser(memory, *names, user_id).last_time() or _NEVER for names in threads}
    return sorted(times, key=times.__getitem__, reverse=True)


def best_hits(memory: Bound, query: str, user_id: str | None, storage_key: str | None) -> dict[Names, ThreadHit]:
    """Return the threads in which one of the query's words was said, best first, each with its best message."""
    storage_keys = None if storage_key is None else [storage_key]
    best: dict[Names, ThreadHit] = {}
    for _, hit, _ in excerpts(memory, query, user_id, storage_keys=storage_keys, limit=_ALL, words_only=True):
        best.setdefault((hit.storage_key, hit.thread_id), hit)
    return best


def matching_part(text: str, query: str | None, length: int) -> str:
    """Return the `length` characters that have the most of the query's words, or else the first. "…" marks a cut."""
    from flow_memory.search.terms import query_terms, terms  # slow to import, and most commands do not search

    if len(text) <= length:
        return text
    start, step = 0, length // 4
    if wanted := set(query_terms(query or "")):
        # Pieces overlap, so that no word is missed for being cut. The best one is shown with a step on each side.
        counts = {at: len(wanted.intersection(terms(text[at : at + 2 * step]))) for at in range(0, len(text), step)}
        start = max(0, min(max(counts, key=counts.__getitem__) - step, len(text) - length))
    return "…" * (start > 0) + text[start : start + length] + "…" * (start + length < len(text))
