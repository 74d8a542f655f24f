"""The search index of one set of texts, and the ranking over several."""

import heapq
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from flow_memory.search.keywords import Keywords, keyword_scores

if TYPE_CHECKING:
    from flow_memory.search.vectors import Vectors

_LEAST_COSINE = 0.3


class Index:
    """Not thread-safe. It loads numpy only once it is given a vector, and all its vectors must be of one model."""

    def __init__(self) -> None:
        self.keywords = Keywords()
        self.vectors: Vectors | None = None

    def put(self, item_id: str, content: str) -> None:
        """Adds or replaces the item, which then has no vector."""
        self.remove(item_id)
        self.keywords.add(item_id, content)

    def remove(self, item_id: str) -> None:
        self.keywords.remove(item_id)
        if self.vectors:
            self.vectors.remove(item_id)

    def set_vector(self, item_id: str, vector: bytes) -> None:
        """Does nothing if the item is gone."""
        if item_id not in self.keywords.lengths:
            return
        if self.vectors is None:
            from flow_memory.search.vectors import Vectors

            self.vectors = Vectors()
        self.vectors.put(item_id, vector)

    def similarities(self, vector: bytes | None, ids: Sequence[str]) -> list[float] | None:
        """A cosine for each of a few items, with what they share turned down. None if any vector is lacking."""
        if not (vector and any(vector) and self.vectors and all(item_id in self.vectors.rows for item_id in ids)):
            return None
        return self.vectors.cosines(vector, ids)


def rank(indexes: Sequence[Index], query: str, vector: bytes | None) -> Iterator[str]:
    """Item ids, best first, ties by id. Without the query's vector, only the items that match a keyword."""
    scores = keyword_scores([index.keywords for index in indexes], query)
    embedded = [index.vectors for index in indexes if index.vectors and index.vectors.ids]
    if vector and any(vector) and embedded:
        from flow_memory.search.hybrid import ranked

        return ranked(embedded, scores, vector)
    heap = [(-score, item_id) for item_id, score in scores.items()]
    heapq.heapify(heap)
    return (heapq.heappop(heap)[1] for _ in range(len(heap)))


def related(indexes: Sequence[Index], query: str, vector: bytes) -> set[str]:
    """The items that match a keyword, or are nearer in meaning than unrelated texts come by chance."""
    from flow_memory.search.vectors import decoded, product

    found = set(keyword_scores([index.keywords for index in indexes], query))
    for vectors in (index.vectors for index in indexes if index.vectors and index.vectors.ids):
        cosines = product(vectors.matrix, decoded(vector)).tolist()
        found.update(item_id for item_id, cosine in zip(vectors.ids, cosines, strict=True) if cosine >= _LEAST_COSINE)
    return found
