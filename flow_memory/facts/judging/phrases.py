"""Compares the values of two statements. `now` is a phrase of the new one, and `was` of the old."""

from itertools import groupby

from flow_memory.facts.judging import knowledge
from flow_memory.facts.judging.knowledge import KINDS
from flow_memory.facts.judging.statements import Statement, Terms
from flow_memory.facts.judging.words import quantity, stem, stems

_AGE = stems("year old")
_HABITS = stems("daily weekly socially often occasionally fluently well lot much")


def narrows(phrase: Terms, general: Terms, *, modifiers: bool = True) -> bool:
    """Whether the phrase is the general one, with at most a number or some modifiers before it."""
    phrase = tuple(term for term in phrase if term not in _HABITS or term in general)
    same_head = bool(general) and phrase[-len(general) :] == general
    return same_head and (modifiers or all(map(quantity, phrase[: -len(general)])))


def is_named(statement: Statement, phrase: Terms) -> bool:
    return any(term in statement.names for term in phrase)


def is_literal(phrase: Terms) -> bool:
    """Such as an address, a path or a version."""
    return not all(term.replace("-", "").isalpha() for term in phrase)


def kinds_of(phrase: Terms) -> set[str]:
    return {kind for term in phrase for kind in KINDS.get(term, ())}


def is_quantity(phrase: Terms) -> bool:
    return bool(phrase) and quantity(phrase[0]) is not None


def alike(new: Statement, old: Statement, now: Terms, was: Terms) -> bool:
    """Whether the two can be different values of one thing. Neither may be the other told more exactly."""
    if set(now) <= set(was) or set(was) <= set(now):
        return False
    if (now[-1] in knowledge.REGIONS) != (was[-1] in knowledge.REGIONS) and not new.changed:
        return False
    kinds = [kinds_of(now), kinds_of(was)]
    return not (all(kinds) and kinds[0].isdisjoint(kinds[1]) and new.relation != "be") and not _synonyms(now, was)


def other_name(new: Statement, old: Statement, now: Terms, was: Terms) -> bool:
    bare = new.relation in ("commute", "called")
    return (bare or (is_named(new, now) and is_named(old, was))) and alike(new, old, now, was)


def shape_of(phrase: Terms) -> Terms:
    """The phrase with each number, time and date replaced by what it measures."""
    shape = [
        quantity(term) or knowledge.UNITS.get(term, term)
        for term in phrase
        if term not in _AGE or len(phrase) != 3 or phrase[2] != "old"
    ]
    return tuple(term for term, _ in groupby(shape))


def other_quantity(now: Terms, was: Terms) -> bool:
    numbers = [[term.replace(",", "") for term in phrase if quantity(term)] for phrase in (now, was)]
    return all(numbers) and sorted(numbers[0]) != sorted(numbers[1]) and shape_of(now) == shape_of(was)


def _difference(now: Terms, was: Terms) -> tuple[list[str], list[str]]:
    return [term for term in now if term not in was], [term for term in was if term not in now]


def _synonyms(now: Terms, was: Terms) -> bool:
    ours, theirs = _difference(now, was)
    return len(ours) == len(theirs) == 1 and bool(KINDS.get(ours[0], {}).items() & KINDS.get(theirs[0], {}).items())


def rivals(now: Terms, was: Terms) -> bool:
    """Whether the phrases differ only in two things of one kind, or in a word and its opposite."""
    ours, theirs = (
        [term for term in each if not quantity(term) and term != stem("code")] for each in _difference(now, was)
    )
    if len(ours) != 1 or len(theirs) != 1:
        return False
    shorter, longer = sorted((ours[0], theirs[0]), key=len)
    if len(shorter) > 3 and longer in (f"un{shorter}", f"dis{shorter}", f"non-{shorter}"):
        return True
    kinds = KINDS.get(theirs[0], {})
    return any(kinds.get(kind, member) != member for kind, member in KINDS.get(ours[0], {}).items())
