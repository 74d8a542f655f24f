"""Scores from 0 to 1 that mean the same from query to query. docs/collections.md describes them."""

import math
from collections.abc import Mapping, Sequence

import regex

from flow_memory.search.terms import phrase

SATURATION = 0.6
LENGTH_PENALTY = 0.75
KEYWORD_SHARE = 0.2
_BANDS = ((0, 0.9), (0.9, 0.95), (0.95, 1))

# Letters with digits, a long number, or an address: INV-2041, 4711003, ada@example.com.
_CODE = regex.compile(r"(?=.*\p{L})(?=.*\d).{5,}|\d{5,}|.+@.+")
_WORD = regex.compile(r"[\p{Latin}\d][\p{Latin}\d_@./-]*(?<=[\p{Latin}\d])")
_MOST_CODES = 10


def rarity(holders: int, texts: int) -> float:
    """BM25's weight of a term that so many of the texts hold."""
    return math.log(1 + (max(texts - holders, 0) + 0.5) / (holders + 0.5))


def length_factors(mean_length: float) -> tuple[float, float]:
    """A term that stands n times in a text of some length has the strength n / (n + first + second * length)."""
    return SATURATION * (1 - LENGTH_PENALTY), SATURATION * LENGTH_PENALTY / (mean_length or 1)


def keyword_score(weights: Mapping[str, float], text_terms: Sequence[str], mean_length: float) -> float:
    """BM25, as a share of the most that this query could score."""
    fixed, per_term = length_factors(mean_length)
    damping = fixed + per_term * len(text_terms)
    found = sum(weight * (count := text_terms.count(term)) / (count + damping) for term, weight in weights.items())
    return found / (sum(weights.values()) or 1)


def exact_phrases(query: str) -> list[list[str]]:
    """The whole query, and each code in it."""
    codes = [word for word in dict.fromkeys(_WORD.findall(query)) if _CODE.fullmatch(word) and word != query]
    return [found for text in (query, *codes[:_MOST_CODES]) if (found := phrase(text))]


def score(keywords: float, cosine: float | None, exactness: int) -> float:
    """`exactness` is 1 if the text holds one of the `exact_phrases`, and 2 if that is a whole field of it."""
    low, high = _BANDS[exactness]
    blend = keywords if cosine is None else KEYWORD_SHARE * keywords + (1 - KEYWORD_SHARE) * min(max(cosine, 0), 1)
    return round(low + (high - low) * blend, 5)
