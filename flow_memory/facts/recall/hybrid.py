"""Ranks by meaning and keywords together, as docs/recall.md describes. Needs numpy."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from flow_memory.facts.recall.vectors import Floats, Vectors, decoded

KEYWORD_WEIGHT = 0.5
FEEDBACK = 1.0
# The fixed part leaves a few facts nearly as they are, since they cannot show what is common.
RIDGE = 3.0
RIDGE_PER_FACT = 0.01

_MOST_STEPS = 50
_TOLERANCE = 1e-4
_FIRST_PAGE = 64


def ranked(shelves: Sequence[Vectors], keywords: Mapping[str, float], vector: bytes) -> Iterator[str]:
    """Every item that has a vector or a keyword score, best first. No shelf may be empty."""
    ids: list[str] = []
    parts = []
    unplaced = dict(keywords)
    for shelf in shelves:
        ids += shelf.ids
        parts.append(np.array([unplaced.pop(item_id, 0.0) for item_id in shelf.ids], np.float32))
    by_keywords = KEYWORD_WEIGHT * np.concatenate(parts)

    query = decoded(vector)
    first = by_keywords + _by_meaning(shelves, query)
    scores = by_keywords + _by_meaning(shelves, query + FEEDBACK * _centre_of_best(shelves, first))
    # An item that has no vector yet counts as average in meaning.
    return _best_first([*ids, *unplaced], np.append(scores, [KEYWORD_WEIGHT * each for each in unplaced.values()]))


def _by_meaning(shelves: Sequence[Vectors], query: Floats) -> Floats:
    """In standard deviations from the mean, so that the keywords' weight suits any model."""
    direction = _distinctive(shelves, query)
    scores = np.concatenate([shelf.matrix @ direction for shelf in shelves])
    return (scores - scores.mean()) / (scores.std() or np.float32(1))


def _distinctive(shelves: Sequence[Vectors], query: Floats) -> Floats:
    """The query with what most facts share, such as the user's name, turned down: inverse frequency for vectors.

    Solves (MᵀM + ridge) x = query by conjugate gradients, which leaves no inverse to renew after each write.
    """
    ridge = RIDGE + RIDGE_PER_FACT * sum(len(shelf.ids) for shelf in shelves)
    solution, rest, step = np.zeros_like(query), query, query
    error = float(rest @ rest)
    for _ in range(_MOST_STEPS):
        if error < _TOLERANCE**2:
            break
        image = ridge * step
        for shelf in shelves:
            image += shelf.gram_times(step)
        length = error / float(step @ image)
        solution, rest = solution + length * step, rest - length * image
        error, previous = float(rest @ rest), error
        step = rest + error / previous * step
    return solution


def _centre_of_best(shelves: Sequence[Vectors], scores: Floats) -> Floats:
    """The mean of the vectors, weighted by the softmax of their scores."""
    # The floor keeps out subnormal numbers, which are many times slower to multiply.
    weights = np.exp(np.maximum(scores - scores.max(), -30))
    shares = np.split(weights / weights.sum(), np.cumsum([len(shelf.ids) for shelf in shelves[:-1]], dtype=int))
    centre: Floats = np.sum([share @ shelf.matrix for share, shelf in zip(shares, shelves, strict=True)], axis=0)
    return centre


def _best_first(ids: list[str], scores: Floats) -> Iterator[str]:
    """Most callers stop early, so the rest is sorted only when it is asked for."""
    cut = np.partition(scores, -_FIRST_PAGE)[-_FIRST_PAGE] if len(ids) > _FIRST_PAGE else -np.inf
    for chosen in (scores >= cut, scores < cut):
        rows = np.flatnonzero(chosen)
        for _, item_id in sorted(zip((-scores[rows]).tolist(), [ids[row] for row in rows], strict=True)):
            yield item_id
