"""Which earlier fact a new one replaces."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from flow_memory.facts.judging.contradictions import Contradiction, contradiction
from flow_memory.facts.judging.grammar import FOREIGN_NEGATIONS, FUNCTION_WORDS
from flow_memory.facts.judging.knowledge import KINDS
from flow_memory.facts.judging.reading import read
from flow_memory.facts.judging.statements import Statement
from flow_memory.facts.judging.words import LONGEST, spelt_out, split_words, stem
from flow_memory.settings import Settings

MOST_CANDIDATES = 5
_SHOWN_TO_MODEL = 10
# Unrelated facts about one person reach about this cosine with the default model.
_RELATED = 0.3
# "No" denies at the start of a Spanish sentence, and means "in the" inside a Portuguese one.
_DENIAL = re.compile(r"\b(?:no longer|does not|do not|never|stopped)\b|^no ")


class Parsed:
    """A fact as the rules see it. Reading is most of an override's cost, so a caller may keep these."""

    def __init__(self, text: str, about_user: bool) -> None:
        self.text = text
        self.statements = read(text, about_user=about_user)

    @cached_property
    def bare(self) -> tuple[bool, list[str]]:
        return _bare(self.text)

    @cached_property
    def topics(self) -> set[str]:
        return _topics(self.text, self.statements)


def choose_replaced(
    settings: Settings,
    fact: str,
    earlier: Mapping[str, str],
    similarities: Mapping[str, float] | None,
    *,
    about_user: bool = True,
    parsed: dict[str, Parsed] | None = None,
) -> tuple[str | None, list[str]]:
    """The id to retire, or None and the likely ids, best first. Similarity only orders those.

    `parsed` holds the earlier facts that were read before, by id, and gains the others.
    """
    new = read(fact, about_user=about_user)
    parsed = {} if parsed is None else parsed
    for id_, text in earlier.items():
        if id_ not in parsed or parsed[id_].text != text:
            parsed[id_] = Parsed(text, about_user)
    olds = {id_: parsed[id_].statements for id_ in earlier}
    contradictions = {id_: _contradiction(new, old) for id_, old in olds.items()}
    if len(new) == 1:
        denies, words = _bare(fact)
        unread = (id_ for id_, old in olds.items() if len(old) == 1 and not (old[0].relation and new[0].relation))
        contradictions.update((id_, Contradiction.DIRECT) for id_ in unread if parsed[id_].bare == (not denies, words))
    strongest = max(contradictions.values(), default=Contradiction.NONE)
    found = [id_ for id_, each in contradictions.items() if each and each == strongest]
    # A fact of several clauses would take the others with it.
    if len(found) == 1 and len(olds[found[0]]) == 1:
        return found[0], []

    scores = _overlaps(_topics(fact, new), {id_: parsed[id_].topics for id_ in olds})
    for id_ in scores:
        scores[id_] += 2 * contradictions[id_] + 2 * max(0, (similarities or {}).get(id_, 0) - _RELATED)
    ranked = heapq.nlargest(_SHOWN_TO_MODEL, reversed(list(scores)), key=scores.__getitem__)
    if settings.judge_model and ranked:
        from flow_memory.facts.judging import asking  # slow to import

        place = asking.replaced(settings, fact, [earlier[id_] for id_ in ranked])
        if place is not None:
            return ranked[place], []
    return None, [id_ for id_ in ranked[:MOST_CANDIDATES] if scores[id_] > 0]


def _contradiction(new: list[Statement], old: list[Statement]) -> Contradiction:
    return max((contradiction(ours, theirs) for ours in new for theirs in old), default=Contradiction.NONE)


def _bare(text: str) -> tuple[bool, list[str]]:
    """Whether the text has a negation, and its other words: enough for an unknown verb or language."""
    words = _DENIAL.sub(" non ", spelt_out(text.casefold())).rstrip(".").split()
    others = [stem(word) for word in words if word not in FOREIGN_NEGATIONS and word not in ("the", "user", "i")]
    return not FOREIGN_NEGATIONS.isdisjoint(words), others


def _topics(text: str, statements: list[Statement]) -> set[str]:
    words = [word for word in split_words(text[:LONGEST].casefold()) if word not in FUNCTION_WORDS]
    topics = {stem(word) for word in words}
    # Some scripts put no space between words.
    topics.update(word[at : at + 2] for word in words if word[0] >= "\u0e00" for at in range(len(word) - 1))
    topics.update([f"kind {kind}" for topic in topics for kind in KINDS.get(topic, ())])
    for each in statements:
        relation = "reside" if each.verb == "move" else each.relation
        topics.update([f"relation {relation}"] if relation not in ("", "be") else [])
    return topics


def _overlaps(ours: set[str], theirs: Mapping[str, set[str]]) -> dict[str, float]:
    """The share of the new fact's topics that each fact has, rare topics counting for more."""
    counts = Counter(topic for topics in theirs.values() for topic in topics & ours)
    weights = {topic: math.log(1 + len(theirs) / count) for topic, count in counts.items()}
    total = sum(weights.values()) or 1
    return {id_: sum(weights[topic] for topic in sorted(topics & ours)) / total for id_, topics in theirs.items()}
