"""The chance that a new fact replaces each of a few earlier ones, from evidence that needs no particular language."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import regex

from flow_memory.search.terms import phrase, terms

Evidence = dict[str, float]

# Logistic regressions, as `python -m benchmarks.overrides DATA.jsonl --fit` prints them.
BY_WORDS = {"constant": -3.71, "overlap": 5.37, "lead in rare terms": 4.14, "lead in names": 4.37}
WITH_MEANING = {"constant": -4.72, "rare terms": 1.48, "lead in names": 2.59, "meaning": 4.7, "lead in meaning": 8.71}

# A sentence's first word has a capital whatever it is.
_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\w+")
# Among a few facts, a word's length is the only sign of how rare it is in the language.
_LONG_TERM = 8


def evidence(fact: str, earlier: Sequence[str], cosines: Sequence[float] | None) -> list[Evidence]:
    """The figures that are weighed, for each earlier fact."""
    new, olds = set(terms(fact)), [set(terms(text)) for text in earlier]
    holders = Counter(term for old in olds for term in old)
    weights = {term: _size(term) * math.log((len(olds) + 1) / (count - 0.5)) for term, count in holders.items()}
    names = _names(fact)
    named = [names & _names(text) if names & old else set() for text, old in zip(earlier, olds, strict=True)]
    bearers = Counter(name for shared in named for name in shared)
    columns = {
        "overlap": [_total(weights, new & old) / (_total(weights, old) or 1) for old in olds],
        "rare terms": [math.log1p(math.fsum(_size(term) / holders[term] ** 2 for term in new & old)) for old in olds],
        "names": [math.log1p(sum(bearers[name] == 1 for name in shared)) for shared in named],
    }
    if cosines:
        columns["meaning"] = list(cosines)
    columns |= {f"lead in {name}": _leads(values) for name, values in columns.items()}
    return [dict(zip(columns, row, strict=True), constant=1.0) for row in zip(*columns.values(), strict=True)]


def chance(figures: Evidence, weights: Mapping[str, float]) -> float:
    return (1 + math.tanh(sum(weight * figures[name] for name, weight in weights.items()) / 2)) / 2


def share_little(fact: str, earlier: str) -> bool:
    """Whether two facts have no more in common than a word and a name, as "Born in Rome" and "Works in Rome" have."""
    shared = set(phrase(fact)) & set(phrase(earlier))
    return _words(shared) < 3 and _words(shared - _names(fact)) < 2


def _words(some: set[str]) -> float:
    """In a script without spaces a term is a character, and about two make a word."""
    return sum(0.5 if len(term) == 1 else 1 for term in some)


def _size(term: str) -> float:
    return min(len(term) / _LONG_TERM, 1)


def _total(weights: Mapping[str, float], some: set[str]) -> float:
    return math.fsum(map(weights.__getitem__, some))


def _names(text: str) -> set[str]:
    return set(terms(" ".join(_NAME.findall(text))))


def _leads(values: list[float]) -> list[float]:
    """How far each is above the best of the others. A fact that is alone leads nothing."""
    if len(values) < 2:
        return [0.0] * len(values)
    second, best = sorted(values)[-2:]
    return [value - (second if value == best else best) for value in values]
