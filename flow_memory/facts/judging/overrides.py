"""Which earlier fact a new one replaces."""

import re
from collections.abc import Mapping, Sequence

from flow_memory.facts.judging import scoring
from flow_memory.facts.judging.contradictions import Contradiction, contradiction
from flow_memory.facts.judging.grammar import FOREIGN_NEGATIONS, RELATIONS
from flow_memory.facts.judging.knowledge import KINDS
from flow_memory.facts.judging.reading import read
from flow_memory.facts.judging.statements import Statement
from flow_memory.facts.judging.vetoes import vetoed
from flow_memory.facts.judging.words import spelt_out, stem
from flow_memory.settings import Settings

MOST_CANDIDATES = 5
LONGEST_SCORED = 1000
CLEAR_BY_WORDS = 0.8
CLEAR_WITH_MEANING = 0.7
_SHOWN_TO_MODEL = 10
# A fact that shares no word is offered only above this cosine.
_RELATED = 0.15
# "No" denies at the start of a Spanish sentence, and means "in the" inside a Portuguese one.
_DENIAL = re.compile(r"\b(?:no longer|does not|do not|never|stopped)\b|^no ")


def choose_replaced(
    settings: Settings,
    fact: str,
    earlier: Mapping[str, str],
    cosines: Sequence[float] | None,
    *,
    about_user: bool = True,
    asserted: bool = True,
) -> tuple[str | None, list[str]]:
    """The id to retire, or None and the likely ids, best first. `cosines` are in the order of `earlier`.

    The scores tell which fact is replaced, not whether one is. So unless the caller has `asserted` that one is, it
    takes a contradiction or the judging model, and only the facts that came close are given as likely.
    """
    ids, texts = list(earlier), list(earlier.values())
    figures = scoring.evidence(fact[:LONGEST_SCORED], [text[:LONGEST_SCORED] for text in texts], cosines)
    chances = [scoring.chance(each, scoring.WITH_MEANING if cosines else scoring.BY_WORDS) for each in figures]
    clear = CLEAR_WITH_MEANING if cosines else CLEAR_BY_WORDS
    place, contradicted = decide(fact, texts, chances, clear, about_user=about_user)
    if place is not None and (asserted or place in contradicted):
        return ids[place], []
    close = contradicted if place is None else [place]
    ranked = sorted(range(len(ids)), key=lambda at: (at not in contradicted, -chances[at]))[:_SHOWN_TO_MODEL]
    if settings.judge_model and ranked and (asserted or close):
        from flow_memory.facts.judging import asking  # slow to import

        place = asking.replaced(settings, fact, [texts[at] for at in ranked])
        if place is not None:
            return ids[ranked[place]], []
    if not asserted:
        return None, [ids[at] for at in close][:MOST_CANDIDATES]
    likely = (
        at for at in ranked if at in contradicted or figures[at]["overlap"] or figures[at].get("meaning", 0) > _RELATED
    )
    return None, [ids[at] for at in likely][:MOST_CANDIDATES]


def decide(
    fact: str, earlier: Sequence[str], chances: Sequence[float], clear: float, *, about_user: bool = True
) -> tuple[int | None, list[int]]:
    """The place of the fact to retire, if one is clear, and the places of those that the rules find contradicted."""
    if not earlier or fact.rstrip().endswith(("?", "？")):
        return None, []
    new = read(fact, about_user=about_user)
    olds = [read(text, about_user=about_user) for text in earlier]
    levels = [_contradiction(new, old) for old in olds]
    if len(new) == 1:
        denies, words = _bare(fact)
        for at, old in enumerate(olds):
            if (
                len(old) == 1
                and not (old[0].relation and new[0].relation)
                and _bare(earlier[at]) == (not denies, words)
            ):
                levels[at] = Contradiction.DIRECT
    strongest = max(levels)
    contradicted = [at for at, level in enumerate(levels) if level and level == strongest]
    # A fact of several clauses would take the others with it.
    if len(contradicted) == 1 and len(olds[contradicted[0]]) == 1:
        return contradicted[0], contradicted
    best = max(range(len(earlier)), key=chances.__getitem__)
    if chances[best] < clear or sum(chance >= clear for chance in chances) > 1:
        return None, contradicted
    if contradicted and (best not in contradicted or len(olds[best]) > 1):
        return None, contradicted
    if _is_plain(new) and _is_plain(olds[best]):
        doubtful = len(earlier) < 3 or vetoed(new[0], olds[best][0])
    else:
        doubtful = scoring.share_little(fact, earlier[best])
    return None if doubtful else best, contradicted


def related_words(fact: str) -> str:
    """Words by which to find a fact that the rules may find contradicted although it shares none with this one."""
    found: list[str] = []
    for each in read(fact):
        relation = "reside" if each.verb == "move" else each.relation
        found += [phrase[0] for phrase, meaning in RELATIONS.items() if meaning == relation != "change"]
        kinds = {kind for term in each.terms for kind in KINDS.get(term, ())}
        found += [term for term, its in KINDS.items() if not kinds.isdisjoint(its)]
    return " ".join(found)


def _is_plain(statements: list[Statement]) -> bool:
    """Whether the text is one clause that the rules could read. Of others they understand too little to object."""
    return len(statements) == 1 and bool(statements[0].relation)


def _contradiction(new: list[Statement], old: list[Statement]) -> Contradiction:
    return max((contradiction(ours, theirs) for ours in new for theirs in old), default=Contradiction.NONE)


def _bare(text: str) -> tuple[bool, list[str]]:
    """Whether the text has a negation, and its other words: enough for an unknown verb or language."""
    words = _DENIAL.sub(" non ", spelt_out(text.casefold())).rstrip(".").split()
    others = [stem(word) for word in words if word not in FOREIGN_NEGATIONS and word not in ("the", "user", "i")]
    return not FOREIGN_NEGATIONS.isdisjoint(words), others
