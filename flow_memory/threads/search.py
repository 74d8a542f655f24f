"""Searches what was said in a user's threads."""

import heapq
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from flow_memory.aliases import Name
from flow_memory.codec import arguments
from flow_memory.codec.times import Moment, checked_past
from flow_memory.engine.plans import Bound, Offload, Plan, follow
from flow_memory.errors import InvalidInput
from flow_memory.threads.browser import namespaces

# Ranking takes long to import, which a program that never searches would pay for.
if TYPE_CHECKING:
    from flow_memory.threads.search_cache import Said

# An answer often lacks the words of its question, so a message gains this share of the score of the one at each offset.
_NEIGHBOURS = {-2: 0.2, -1: 0.4, 0: 1.0, 1: 0.2, 2: 0.2}
# Only the neighbours of this many best matches for each hit are scored that way.
_SEEDS_PER_HIT = 5
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class ThreadHit:
    """A message that `search_threads` found."""

    thread_id: str
    storage_key: str
    role: str
    """`"user"`, `"assistant"` or `"summary"`."""
    text: str
    at: datetime | None
    """In UTC, or None if it is unknown. A summary has the time of the last message that it replaced."""
    score: float
    """Higher is better. Scores can be compared within one search only, and are 0 without a query."""


class Excerpt(NamedTuple):
    """A hit with what was said just before and after it, oldest first."""

    before: list[ThreadHit]
    hit: ThreadHit
    after: list[ThreadHit]


def search_threads(
    self: Bound,
    query: str | None = None,
    *,
    user_id: Name,
    since: Moment | None = None,
    until: Moment | None = None,
    storage_keys: Iterable[Name] | None = None,
    limit: int = 10,
) -> Plan[list[ThreadHit]]:
    """Return the messages and summaries in a user's threads that match best or, with no query, the newest.

    `since` and `until` are included. Each is a datetime, a date, ISO text, or a timedelta that counts back from now.
    With either, messages that have no time are left out. Without `storage_keys`, all are searched.
    """
    user_id = arguments.name(self._settings, user_id, "user_id")
    search = partial(excerpts, self, query, user_id, since=since, until=until, storage_keys=storage_keys, limit=limit)
    return [each.hit for each in (yield Offload(search))]


def excerpts(
    memory: Bound,
    query: str | None,
    user_id: Name | None,
    *,
    since: Moment | None = None,
    until: Moment | None = None,
    storage_keys: Iterable[Name] | None = None,
    limit: int = 10,
    around: int = 0,
    words_only: bool = False,
) -> list[Excerpt]:
    """Search as `search_threads` does, blocking, and give each hit up to `around` messages on either side.

    With `words_only`, every hit has one of the query's words itself, and no model runs, which suits filtering a list.
    A `user_id` of None is the operator's search of everybody's threads, which is always `words_only`.
    """
    from flow_memory.search.embeddings import load_embedder
    from flow_memory.search.index import rank_with_scores
    from flow_memory.threads.search_cache import cached

    settings, query, limit = memory._settings, arguments.query(query), arguments.count(limit, "limit", least=1)
    user_id = None if user_id is None else arguments.name(settings, user_id, "user_id")
    is_in_period = _period(checked_past(since, "since"), checked_past(until, "until"))
    wanted = None
    if storage_keys is not None:
        given = arguments.several(storage_keys, "storage_keys")
        wanted = frozenset(arguments.name(settings, each, "storage_key") for each in given)
    words_only = words_only or user_id is None
    embedder = load_embedder(settings) if query and not words_only else None
    vector = embedder.embed([query])[0] if embedder else None
    with cached(memory, user_id, wanted) as cache:
        threads = follow(memory._backend, namespaces(memory, None, user_id))
        threads = [each for each in threads if wanted is None or each.names[0] in wanted]
        follow(memory._backend, cache.catch_up(threads, user_id))
        if query:
            index = follow(memory._backend, cache.index(embedder, settings.max_items))
            ids, score_of = rank_with_scores(index, query, vector)
            matches = filter(is_in_period, map(cache.said.__getitem__, ids))
            seeds = islice(matches, min(_SEEDS_PER_HIT * limit, len(cache.said)))
            near = seeds if words_only else {other for seed in seeds for _, other in _neighbours(seed)}
            found = {each: _score(each, score_of) for each in near if is_in_period(each)}
        else:
            found = dict.fromkeys(filter(is_in_period, cache.said.values()), 0.0)
        best = heapq.nlargest(limit, found, key=lambda each: (found[each], *_recency(each)))
        return [_excerpt(each, found[each], around) for each in best]


def _period(since: datetime | None, until: datetime | None) -> Callable[["Said"], bool]:
    if since is None and until is None:
        return lambda _: True
    if since and until and since > until:
        raise InvalidInput("since is later than until, so nothing could be found. Swap them.")
    return lambda said: said.at is not None and (since or said.at) <= said.at <= (until or said.at)


def _neighbours(said: "Said") -> list[tuple[float, "Said"]]:
    others, position = said.thread.said, said.position
    return [(share, others[position + by]) for by, share in _NEIGHBOURS.items() if 0 <= position + by < len(others)]


def _score(said: "Said", score_of: Callable[[str], float]) -> float:
    return sum([share * score_of(other.id) for share, other in _neighbours(said)])


def _recency(said: "Said") -> tuple[datetime, str, int]:
    return said.at or _NEVER, said.thread.namespace.path, said.position


def _excerpt(said: "Said", score: float, around: int) -> Excerpt:
    storage_key, thread_id = said.thread.namespace.names

    def hit(each: "Said", score: float = 0.0) -> ThreadHit:
        return ThreadHit(thread_id, storage_key, each.role, each.text, each.at, score)

    others, position = said.thread.said, said.position
    before, after = others[max(position - around, 0) : position], others[position + 1 : position + 1 + around]
    return Excerpt(list(map(hit, before)), hit(said, round(score, 5)), list(map(hit, after)))
