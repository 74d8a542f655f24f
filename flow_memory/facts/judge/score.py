"""Estimates the probability that a new fact replaces each earlier one, from features that work in any language."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import regex

from flow_memory.search.terms import phrase, terms

Features = dict[str, float]

# The weights of two logistic regressions, as `python -m benchmarks.overrides DATA.jsonl --fit` prints them.
BY_WORDS = {"constant": -3.71, "overlap": 5.37, "lead in rare terms": 4.14, "lead in names": 4.37}
WITH_MEANING = {"constant": -4.72, "rare terms": 1.48, "lead in names": 2.59, "meaning": 4.7, "lead in meaning": 8.71}

# A name is a capitalised word that does not start a sentence.
_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\w+")
# Among a few facts, a word's length is the only sign of how rare it is in the language.
_LONG_TERM = 8


def features(fact: str, earlier: Sequence[str], cosines: Sequence[float] | None) -> list[Features]:
    """Return the regression's features for each earlier fact. docs/reference/overrides.md defines them."""
    new, olds = set(terms(fact)), [set(terms(text)) for text in earlier]
    counts = Counter(term for old in olds for term in old)
    weights = {term: _rarity(term) * math.log((len(olds) + 1) / (count - 0.5)) for term, count in counts.items()}
    names = _names(fact)
    named = [names & _names(text) if names & old else set() for text, old in zip(earlier, olds, strict=True)]
    name_counts = Counter(name for shared in named for name in shared)
    columns = {
        "overlap": [_total(weights, new & old) / (_total(weights, old) or 1) for old in olds],
        "rare terms": [math.log1p(math.fsum(_rarity(term) / counts[term] ** 2 for term in new & old)) for old in olds],
        "names": [math.log1p(sum(name_counts[name] == 1 for name in shared)) for shared in named],
    }
    if cosines:
        columns["meaning"] = list(cosines)
    columns |= {f"lead in {name}": _leads(values) for name, values in columns.items()}
    return [dict(zip(columns, row, strict=True), constant=1.0) for row in zip(*columns.values(), strict=True)]


def probability(row: Features, weights: Mapping[str, float]) -> float:
    return (1 + math.tanh(sum(weight * row[name] for name, weight in weights.items()) / 2)) / 2


def share_little(fact: str, earlier: str) -> bool:
    """Tell whether two facts share no more than a word and a name, as "Born in Rome" and "Works in Rome" do."""
    shared = set(phrase(fact)) & set(phrase(earlier))
    return _word_count(shared) < 3 and _word_count(shared - _names(fact)) < 2


def _word_count(some: set[str]) -> float:
    """Count the words. In a script without spaces a term is one character, and about two make a word."""
    return sum(0.5 if len(term) == 1 else 1 for term in some)


def _rarity(term: str) -> float:
    return min(len(term) / _LONG_TERM, 1)


def _total(weights: Mapping[str, float], some: set[str]) -> float:
    return math.fsum(map(weights.__getitem__, some))


def _names(text: str) -> set[str]:
    return set(terms(" ".join(_NAME.findall(text))))


def _leads(values: list[float]) -> list[float]:
    """Return each value's margin over the best of the others, or 0 if there are no others."""
    if len(values) < 2:
        return [0.0] * len(values)
    second, best = sorted(values)[-2:]
    return [value - (second if value == best else best) for value in values]
