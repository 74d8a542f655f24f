"""BM25 over an in-memory index. A similar spelling, or a word that starts with a query term, is a partial match."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from flow_memory.search.accents import Accents, Match, accents_in, match
from flow_memory.search.scores import rarity
from flow_memory.search.terms import STOP_WORDS, query_terms, terms, trigrams

SATURATION = 1.2  # BM25's k1
# BM25's b. It is far below the usual 0.75, because a longer fact tends to say more rather than repeat itself.
LENGTH_PENALTY = 0.2
LEAST_LIKENESS = 0.6
# A prefix match counts for little, since many words start with another by chance: "car" and "career".
PREFIX_LIKENESS = 0.3


class Keywords:
    """An inverted index from terms to items, with an index from trigrams to terms for finding similar spellings."""

    def __init__(self) -> None:
        self.lengths: dict[str, int] = {}
        self.total_length = 0
        self.accents: dict[str, Accents] = {}  # only of the items that have any
        self._terms: dict[str, tuple[str, ...]] = {}
        self._counts: dict[str, dict[str, int]] = {}
        self._spellings: dict[str, set[str]] = {}

    def add(self, item_id: str, content: str) -> None:
        counts = Counter(terms(content))
        self._terms[item_id] = tuple(counts)
        self.lengths[item_id] = counts.total()
        self.total_length += counts.total()
        if accents := accents_in(content):
            self.accents[item_id] = accents
        for term, count in counts.items():
            if term not in self._counts:
                self._counts[term] = {}
                for trigram in trigrams(term):
                    self._spellings.setdefault(trigram, set()).add(term)
            self._counts[term][item_id] = count

    def remove(self, item_id: str) -> None:
        self.total_length -= self.lengths.pop(item_id, 0)
        self.accents.pop(item_id, None)
        for term in self._terms.pop(item_id, ()):
            del self._counts[term][item_id]
            if not self._counts[term]:
                del self._counts[term]
                for trigram in trigrams(term):
                    self._spellings[trigram].remove(term)
                    if not self._spellings[trigram]:
                        del self._spellings[trigram]

    def items_with(self, term: str) -> Iterable[str]:
        return self._counts.get(term, ())

    def matches(self, term: str) -> list[tuple[float, dict[str, int]]]:
        """Return (likeness, count in each item) for each similar term, from the least alike to the term itself."""
        wanted = trigrams(term)
        shared: Counter[str] = Counter()
        for trigram in wanted:
            shared.update(self._spellings.get(trigram, ()))
        alike = []
        for other, count in shared.items():
            if other != term and (likeness := 2 * count / (len(term) + len(other))) >= LEAST_LIKENESS:
                alike.append((likeness, other))
            elif other != term and other.startswith(term) and term not in STOP_WORDS:
                alike.append((PREFIX_LIKENESS, other))
        return [(likeness, self._counts.get(other, {})) for likeness, other in [*sorted(alike), (1.0, term)]]


def keyword_scores(indexes: Sequence[Keywords], query: str) -> dict[str, float]:
    """Return the BM25 score of each item that matches, treating the indexes as one."""
    size = sum(len(index.lengths) for index in indexes)
    total_length = sum(index.total_length for index in indexes)
    if not total_length:
        return {}
    base, per_term = SATURATION * (1 - LENGTH_PENALTY), SATURATION * LENGTH_PENALTY * size / total_length
    scores: dict[str, float] = {}
    for term in query_terms(query):
        likenesses: dict[str, float] = {}
        strengths: dict[str, float] = {}
        for index in indexes:
            lengths = index.lengths
            for likeness, counts in index.matches(term):  # an item's closest spelling comes last, and wins
                likenesses.update(dict.fromkeys(counts, likeness))
                for item_id, count in counts.items():
                    strengths[item_id] = likeness * count / (count + base + per_term * lengths[item_id])
        weight = (SATURATION + 1) * rarity(math.fsum(likenesses.values()), size)
        for item_id, strength in strengths.items():
            scores[item_id] = scores.get(item_id, 0) + weight * strength
    return scores


def accent_matches(indexes: Sequence[Keywords], query: str) -> dict[str, Match]:
    """Return how each item that has a term of the query spells it, or nothing if none of the terms has accents."""
    wanted, asked = query_terms(query), accents_in(query)
    accented = (term for index in indexes for accents in index.accents.values() for term in accents)
    if {*wanted}.isdisjoint(asked) and {*wanted}.isdisjoint(accented):
        return {}
    matches: dict[str, Match] = {}
    for index in indexes:
        shared: dict[str, list[str]] = {}
        for term in wanted:
            for item_id in index.items_with(term):
                shared.setdefault(item_id, []).append(term)
        matches |= {item_id: match(its, asked, index.accents.get(item_id, {})) for item_id, its in shared.items()}
    return matches
