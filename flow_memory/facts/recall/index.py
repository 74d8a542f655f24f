"""The search index of one shelf of facts, and the ranking over several."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from flow_memory.facts.recall.terms import terms

if TYPE_CHECKING:
    from flow_memory.facts.recall.vectors import Vectors


class Index:
    """Not thread-safe. Each change costs the same whatever the size of the index."""

    def __init__(self) -> None:
        self.terms: dict[str, list[str]] = {}
        self.postings: dict[str, dict[str, int]] = {}
        self.vectors: Vectors | None = None

    def put(self, item_id: str, content: str) -> None:
        self.remove(item_id)
        self.terms[item_id] = terms(content)
        for term, count in Counter(self.terms[item_id]).items():
            self.postings.setdefault(term, {})[item_id] = count

    def remove(self, item_id: str) -> None:
        for term in set(self.terms.pop(item_id, ())):
            del self.postings[term][item_id]
            if not self.postings[term]:
                del self.postings[term]
        if self.vectors:
            self.vectors.remove(item_id)

    def set_vector(self, item_id: str, vector: bytes) -> None:
        if item_id not in self.terms:
            return
        if self.vectors is None:
            from flow_memory.facts.recall.vectors import Vectors

            self.vectors = Vectors()
        self.vectors.put(item_id, vector)

    def similarities(self, vector: bytes) -> dict[str, float]:
        return dict(zip(self.vectors.ids, self.vectors.cosines(vector).tolist(), strict=True)) if self.vectors else {}


def rank(indexes: Sequence[Index], query: str, vector: bytes | None) -> Iterator[str]:
    total = sum(len(index.terms) for index in indexes)
    scores: dict[str, float] = {}
    for term in dict.fromkeys(terms(query)):
        holders = {key: count for index in indexes for key, count in index.postings.get(term, {}).items()}
        rarity = math.log(1 + (total - len(holders) + 0.5) / (len(holders) + 0.5))
        for item_id, count in holders.items():
            scores[item_id] = scores.get(item_id, 0) + rarity * count / (count + 1)
    if vector is not None:
        best = max(scores.values(), default=1)
        scores = {item_id: score / best / 2 for item_id, score in scores.items()}
        for index in indexes:
            for item_id, cosine in index.similarities(vector).items():
                scores[item_id] = scores.get(item_id, 0) + cosine
    return iter(sorted(scores, key=scores.__getitem__, reverse=True))
