"""Ranks texts by embeddings and keywords together, as docs/reference/recall.md describes. Needs numpy."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from flow_memory.search.vectors import Floats, Vectors, decoded, product

KEYWORD_WEIGHT = 0.5
# The ridge limits how far `_whitened` changes the query. Its fixed part dominates when there are few facts.
RIDGE = 3.0
RIDGE_PER_FACT = 0.01
# The z-scores of a few facts are far apart however alike the facts are, so they are scaled by n / (n + FEW_FACTS).
FEW_FACTS = 10

_MOST_STEPS = 50
_TOLERANCE = 1e-4
_FIRST_PAGE = 64


def ranked(indexes: Sequence[Vectors], keywords: Mapping[str, float], vector: bytes) -> Iterator[str]:
    """Yield the id of every item that has a vector or a keyword score, best first. No index may be empty."""
    return _best_first(*_scored(indexes, keywords, vector))


def ranked_with_scores(
    index: Vectors, keywords: Mapping[str, float], vector: bytes
) -> tuple[Iterator[str], Callable[[str], float]]:
    """Return what `ranked` does, and a function that gives the score of any item that has a vector."""
    ids, scores = _scored([index], keywords, vector)
    return _best_first(ids, scores), lambda item_id: scores.item(index.rows[item_id])


def _scored(indexes: Sequence[Vectors], keywords: Mapping[str, float], vector: bytes) -> tuple[list[str], Floats]:
    """Return the ids that `ranked` yields, in no order, and their scores."""
    ids: list[str] = []
    parts = []
    without_vector = dict(keywords)
    for index in indexes:
        ids += index.ids
        matched = {row: without_vector.pop(each, 0.0) for each in keywords if (row := index.rows.get(each)) is not None}
        parts.append(np.zeros(len(index.ids), np.float32))
        parts[-1][list(matched)] = list(matched.values())
    scores = KEYWORD_WEIGHT * np.concatenate(parts) + _z_scores(indexes, decoded(vector))
    # An item that has no vector yet counts as average in meaning.
    scores = np.append(scores, [KEYWORD_WEIGHT * each for each in without_vector.values()])
    return [*ids, *without_vector], scores


def _z_scores(indexes: Sequence[Vectors], query: Floats) -> Floats:
    """Score each item's similarity in standard deviations from the mean, so that KEYWORD_WEIGHT suits any model."""
    direction = _whitened(indexes, query)
    scores = np.concatenate([product(index.matrix, direction) for index in indexes])
    trust = len(scores) / (len(scores) + FEW_FACTS)
    return np.asarray(trust * (scores - scores.mean()) / (scores.std() or 1), np.float32)


def _whitened(indexes: Sequence[Vectors], query: Floats) -> Floats:
    """Reduce the part of the query that most facts share, such as the user's name, as IDF does for words.

    This solves (MᵀM + ridge) x = query by conjugate gradients, so there is no inverse to update after each write.
    """
    ridge = RIDGE + RIDGE_PER_FACT * sum(len(index.ids) for index in indexes)
    solution, residual, step = np.zeros_like(query), query, query
    error = float(residual @ residual)
    for _ in range(_MOST_STEPS):
        if error < _TOLERANCE**2:
            break
        image = ridge * step
        for index in indexes:
            image += index.gram_times(step)
        length = error / float(step @ image)
        solution, residual = solution + length * step, residual - length * image
        error, previous = float(residual @ residual), error
        step = residual + error / previous * step
    return solution


def _best_first(ids: list[str], scores: Floats) -> Iterator[str]:
    """Yield the ids by descending score. Most callers stop early, so only the first page is sorted up front."""
    cut = np.partition(scores, -_FIRST_PAGE)[-_FIRST_PAGE] if len(ids) > _FIRST_PAGE else -np.inf
    for chosen in (scores >= cut, scores < cut):
        rows = np.flatnonzero(chosen)
        for _, item_id in sorted(zip((-scores[rows]).tolist(), [ids[row] for row in rows], strict=True)):
            yield item_id
