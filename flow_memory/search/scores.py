"""Scores from 0 to 1 that can be compared between queries. docs/reference/collection-search.md describes them."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import regex

from flow_memory.search.terms import phrase

SATURATION = 0.6  # BM25's k1
LENGTH_PENALTY = 0.75  # BM25's b
KEYWORD_SHARE = 0.2
LONG_TEXT = 150
"""A text of more terms than this is searched in parts. An English one that is shorter fits in a model's 256 tokens."""
PART = 100  # terms
_BANDS = ((0, 0.9), (0.9, 0.95), (0.95, 1))

# A code is letters with digits, a long number, or an email address: INV-2041, 4711003, ada@example.com.
_CODE = regex.compile(r"(?=.*\p{L})(?=.*\d).{5,}|\d{5,}|.+@.+")
_WORD = regex.compile(r"[\p{Latin}\d][\p{Latin}\d_@./-]*(?<=[\p{Latin}\d])")
_MOST_CODES = 10


def rarity(frequency: float, texts: int) -> float:
    """Return BM25's inverse document frequency for a term that occurs in `frequency` of the texts."""
    return math.log(1 + (max(texts - frequency, 0) + 0.5) / (frequency + 0.5))


def length_factors(mean_length: float) -> tuple[float, float]:
    """Return (fixed, per_term). A term that occurs n times in a text counts n / (n + fixed + per_term * length)."""
    return SATURATION * (1 - LENGTH_PENALTY), SATURATION * LENGTH_PENALTY / (mean_length or 1)


def keyword_score(weights: Mapping[str, float], text_terms: Sequence[str], mean_length: float) -> float:
    """Return the text's BM25 score as a share of the highest score that this query could reach.

    A long text has the score of its best part, which counts as a text of the mean length.
    """
    if len(text_terms) > LONG_TEXT:
        return _best_part(weights, text_terms) / (sum(weights.values()) or 1)
    fixed, per_term = length_factors(mean_length)
    damping = fixed + per_term * len(text_terms)
    found = sum(weight * (count := text_terms.count(term)) / (count + damping) for term, weight in weights.items())
    return found / (sum(weights.values()) or 1)


def _best_part(weights: Mapping[str, float], text_terms: Sequence[str]) -> float:
    """Slide a window over the text, and return the highest BM25 score of the terms in it."""
    found = [(position, term) for position, term in enumerate(text_terms) if term in weights]
    counts, first, best = Counter[str](), 0, 0.0
    for position, term in found:
        counts[term] += 1
        while found[first][0] <= position - PART:
            counts[found[first][1]] -= 1
            first += 1
        best = max(best, sum(weights[each] * count / (count + SATURATION) for each, count in counts.items()))
    return best


def exact_phrases(query: str) -> list[list[str]]:
    """Return the phrases that count as an exact match: the whole query, and each code in it."""
    codes = [word for word in dict.fromkeys(_WORD.findall(query)) if _CODE.fullmatch(word) and word != query]
    return [found for text in (query, *codes[:_MOST_CODES]) if (found := phrase(text))]


def score(keywords: float, cosine: float | None, exactness: int) -> float:
    """Blend the two scores. `exactness` is 1 if the text contains an exact phrase, and 2 if that is a whole field."""
    low, high = _BANDS[exactness]
    blend = keywords if cosine is None else KEYWORD_SHARE * keywords + (1 - KEYWORD_SHARE) * min(max(cosine, 0), 1)
    return round(low + (high - low) * blend, 5)
