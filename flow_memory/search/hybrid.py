"""Ranks by meaning and keywords together, as docs/recall.md describes. Needs numpy."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from flow_memory.search.vectors import Floats, Vectors, decoded, product

KEYWORD_WEIGHT = 0.5
# The fixed part leaves a few facts nearly as they are, since they cannot show what is common.
RIDGE = 3.0
RIDGE_PER_FACT = 0.01
# Two facts are always two standard deviations apart, however alike, so among few the spread is trusted less.
FEW_FACTS = 10

_MOST_STEPS = 50
_TOLERANCE = 1e-4
_FIRST_PAGE = 64


def ranked(indexes: Sequence[Vectors], keywords: Mapping[str, float], vector: bytes) -> Iterator[str]:
    """Every item that has a vector or a keyword score, best first. No index may be empty."""
    ids: list[str] = []
    parts = []
    unplaced = dict(keywords)
    for index in indexes:
        ids += index.ids
        parts.append(np.array([unplaced.pop(item_id, 0.0) for item_id in index.ids], np.float32))
    scores = KEYWORD_WEIGHT * np.concatenate(parts) + _by_meaning(indexes, decoded(vector))
    # An item that has no vector yet counts as average in meaning.
    return _best_first([*ids, *unplaced], np.append(scores, [KEYWORD_WEIGHT * each for each in unplaced.values()]))


def _by_meaning(indexes: Sequence[Vectors], query: Floats) -> Floats:
    """In standard deviations from the mean, so that the keywords' weight suits any model."""
    direction = _distinctive(indexes, query)
    scores = np.concatenate([product(index.matrix, direction) for index in indexes])
    trust = len(scores) / (len(scores) + FEW_FACTS)
    return np.asarray(trust * (scores - scores.mean()) / (scores.std() or 1), np.float32)


def _distinctive(indexes: Sequence[Vectors], query: Floats) -> Floats:
    """The query with what most facts share, such as the user's name, turned down: inverse frequency for vectors.

    Solves (MᵀM + ridge) x = query by conjugate gradients, which leaves no inverse to renew after each write.
    """
    ridge = RIDGE + RIDGE_PER_FACT * sum(len(index.ids) for index in indexes)
    solution, rest, step = np.zeros_like(query), query, query
    error = float(rest @ rest)
    for _ in range(_MOST_STEPS):
        if error < _TOLERANCE**2:
            break
        image = ridge * step
        for index in indexes:
            image += index.gram_times(step)
        length = error / float(step @ image)
        solution, rest = solution + length * step, rest - length * image
        error, previous = float(rest @ rest), error
        step = rest + error / previous * step
    return solution


def _best_first(ids: list[str], scores: Floats) -> Iterator[str]:
    """Most callers stop early, so the rest is sorted only when it is asked for."""
    cut = np.partition(scores, -_FIRST_PAGE)[-_FIRST_PAGE] if len(ids) > _FIRST_PAGE else -np.inf
    for chosen in (scores >= cut, scores < cut):
        rows = np.flatnonzero(chosen)
        for _, item_id in sorted(zip((-scores[rows]).tolist(), [ids[row] for row in rows], strict=True)):
            yield item_id
