"""An in-memory search index of texts, and ranking across several such indexes."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from flow_memory.search.accents import exact_first
from flow_memory.search.keywords import Keywords, accent_matches, keyword_scores

if TYPE_CHECKING:
    from flow_memory.search.vectors import Vectors

_LEAST_COSINE = 0.3


class Index:
    """The keywords and vectors of a set of texts. It is not thread-safe, and all vectors must come from one model."""

    def __init__(self) -> None:
        self.keywords = Keywords()
        self.vectors: Vectors | None = None

    def put(self, item_id: str, content: str) -> None:
        """Add or replace an item. It has no vector until `set_vector` is called."""
        self.remove(item_id)
        self.keywords.add(item_id, content)

    def remove(self, item_id: str) -> None:
        self.keywords.remove(item_id)
        if self.vectors:
            self.vectors.remove(item_id)

    def set_vector(self, item_id: str, vector: bytes) -> None:
        """Store an item's vector, unless the item has been removed. The first vector imports numpy."""
        if item_id not in self.keywords.lengths:
            return
        if self.vectors is None:
            from flow_memory.search.vectors import Vectors

            self.vectors = Vectors()
        self.vectors.put(item_id, vector)

    def similarities(self, vector: bytes | None, ids: Sequence[str]) -> list[float] | None:
        """Return `Vectors.cosines` for a few items, or None if the query or any of the items has no vector."""
        if not (vector and any(vector) and self.vectors and all(item_id in self.vectors.rows for item_id in ids)):
            return None
        return self.vectors.cosines(vector, ids)


def rank(indexes: Sequence[Index], query: str, vector: bytes | None) -> Iterator[str]:
    """Yield item ids, best first and ties by id. Without a query vector, yield only the items that match a keyword."""
    keywords = [index.keywords for index in indexes]
    return exact_first(_by_score(indexes, keyword_scores(keywords, query), vector), accent_matches(keywords, query))


def _by_score(indexes: Sequence[Index], scores: dict[str, float], vector: bytes | None) -> Iterator[str]:
    embedded = [index.vectors for index in indexes if index.vectors and index.vectors.ids]
    if vector and any(vector) and embedded:
        from flow_memory.search.hybrid import ranked

        return ranked(embedded, scores, vector)
    heap = [(-score, item_id) for item_id, score in scores.items()]
    heapq.heapify(heap)
    return (heapq.heappop(heap)[1] for _ in range(len(heap)))


def rank_with_scores(index: Index, query: str, vector: bytes | None) -> tuple[Iterator[str], Callable[[str], float]]:
    """Return the ids, best first, and a function that gives any item's score, for a caller that adjusts the scores.

    With a query vector, every item must have a vector.
    """
    scores = keyword_scores([index.keywords], query)
    if vector and any(vector) and index.vectors and index.vectors.ids:
        from flow_memory.search.hybrid import ranked_with_scores

        return ranked_with_scores(index.vectors, scores, vector)
    return _by_score([index], scores, None), lambda item_id: scores.get(item_id, 0.0)


def related(indexes: Sequence[Index], query: str, vector: bytes) -> set[str]:
    """Return the items that match a keyword, or whose cosine with the query is above that of unrelated texts."""
    from flow_memory.search.vectors import decoded, product

    found = set(keyword_scores([index.keywords for index in indexes], query))
    for vectors in (index.vectors for index in indexes if index.vectors and index.vectors.ids):
        cosines = product(vectors.matrix, decoded(vector)).tolist()
        found.update(item_id for item_id, cosine in zip(vectors.ids, cosines, strict=True) if cosine >= _LEAST_COSINE)
    return found
