"""Ranks a text that has the query's words as they are spelled above one that has them with other accents."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from flow_memory.search.terms import spelled_terms

T = TypeVar("T")

Accents = dict[str, tuple[str, ...]]
"""The ways in which a text spells each term that it has with accents. The empty text stands for no accents."""

_PLAIN = ("",)


class Match(NamedTuple):
    terms: frozenset[str]
    """The query's terms that a text has."""
    inexact: frozenset[str]
    """Those of them that it has only with other accents than the query's."""

    def outranks(self, other: "Match") -> bool:
        return self.terms >= other.terms and self.inexact & other.terms < other.inexact


def accents_in(text: str) -> Accents:
    if text.isascii():
        return {}
    found: dict[str, set[str]] = {}
    for term, _, accents in spelled_terms(text):
        found.setdefault(term, set()).add(accents)
    return {term: tuple(its) for term, its in found.items() if any(its)}


def match(terms: Iterable[str], query: Accents, text: Accents) -> Match:
    """Compare how a query and a text spell the terms that they share."""
    shared = frozenset(terms)
    inexact = (term for term in shared if {*query.get(term, _PLAIN)}.isdisjoint(text.get(term, _PLAIN)))
    return Match(shared, frozenset(inexact))


def exact_first(ranked: Iterable[T], matches: Mapping[T, Match]) -> Iterator[T]:
    """Yield the ranked items in order, but hold each back until all whose match outranks its own have been yielded."""
    left = Counter(matches.values())
    awaited: dict[Match, Match | None] = {}
    held: list[T] = []

    def must_wait(own: Match) -> bool:
        if own not in awaited or (awaited[own] and awaited[own] not in left):
            awaited[own] = next((other for other in left if other.outranks(own)), None)
        return awaited[own] is not None

    for following in ranked:
        queue = deque([following])
        while queue:
            own = matches.get(item := queue.popleft())
            if own and own.inexact and must_wait(own):
                held.append(item)
                continue
            yield item
            if own:
                left[own] -= 1
                if not left[own]:
                    del left[own]
                    queue.extendleft(reversed(held))
                    held.clear()
