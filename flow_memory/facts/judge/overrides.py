"""Chooses the earlier fact that a new one replaces. docs/reference/overrides.md describes the steps."""

import re
from collections.abc import Mapping, Sequence
from itertools import product, starmap

from flow_memory.facts.items import Fact
from flow_memory.facts.judge import score
from flow_memory.facts.judge.contradictions import Contradiction, contradiction
from flow_memory.facts.judge.grammar import FOREIGN_NEGATIONS, RELATIONS, quantity, spelt_out, stem
from flow_memory.facts.judge.knowledge import KINDS, MANY_VALUED
from flow_memory.facts.judge.parser import parse
from flow_memory.facts.judge.statement import Statement
from flow_memory.settings import Settings

_MAX_CANDIDATES = 5
MAX_SCORED_LENGTH = 1000
# The probability that a fact needs in order to be retired on its score alone, without and with embeddings.
THRESHOLD_BY_WORDS = 0.8
THRESHOLD_WITH_MEANING = 0.7
_SHOWN_TO_MODEL = 10
# A fact that shares no word with the new one is a candidate only if their cosine similarity is above this.
_MIN_COSINE = 0.15
# Up to this many terms, the rules are trusted when they find no contradiction. They often misread longer statements.
_MAX_TRUSTED_TERMS = 6
# "No" denies at the start of a Spanish sentence, and means "in the" inside a Portuguese one.
_DENIAL = re.compile(r"\b(?:no longer|does not|do not|never|stopped)\b|^no ")


def choose_replaced(
    settings: Settings,
    new: Fact,
    earlier: Mapping[str, Fact],
    cosines: Sequence[float] | None,
    *,
    about_user: bool = True,
    asserted: bool = True,
) -> tuple[str | None, list[str]]:
    """Return the id of the fact to retire, or else None and the ids of the likely candidates, best first.

    `cosines` are in the order of `earlier`. `asserted` means that the caller says some fact is replaced. A score only
    tells which fact that would be, so without `asserted` it takes a contradiction or the model to retire one.
    """
    fact, ids, texts = new.content, list(earlier), [each.content for each in earlier.values()]
    rows = score.features(fact[:MAX_SCORED_LENGTH], [text[:MAX_SCORED_LENGTH] for text in texts], cosines)
    scores = [score.probability(each, score.WITH_MEANING if cosines else score.BY_WORDS) for each in rows]
    threshold = THRESHOLD_WITH_MEANING if cosines else THRESHOLD_BY_WORDS
    index, contradicted = decide(fact, texts, scores, threshold, about_user=about_user)
    if index is not None and (asserted or index in contradicted):
        return ids[index], []
    close = contradicted if index is None else [index]
    ranked = sorted(range(len(ids)), key=lambda at: (at not in contradicted, -scores[at]))[:_SHOWN_TO_MODEL]
    if settings.judge_model and ranked and (asserted or close):
        from flow_memory.facts.judge import model  # slow to import

        index = model.replaced(settings, new, [earlier[ids[at]] for at in ranked])
        if index is not None:
            return ids[ranked[index]], []
    if not asserted:
        return None, [ids[at] for at in close][:_MAX_CANDIDATES]
    related = {at for at, row in enumerate(rows) if row["overlap"] or row.get("meaning", 0) > _MIN_COSINE}
    return None, [ids[at] for at in ranked if at in contradicted or at in related][:_MAX_CANDIDATES]


def decide(
    fact: str, earlier: Sequence[str], scores: Sequence[float], threshold: float, *, about_user: bool = True
) -> tuple[int | None, list[int]]:
    """Return the index of the fact to retire (None if unclear), and the indexes of those that the rules contradict."""
    if not earlier or fact.rstrip().endswith(("?", "？")):
        return None, []
    new = parse(fact, about_user=about_user)
    olds = [parse(text, about_user=about_user) for text in earlier]
    levels = [max(starmap(contradiction, product(new, old)), default=Contradiction.NONE) for old in olds]
    if len(new) == 1:
        denies, words = _split_negation(fact)
        for at, old in enumerate(olds):
            has_unknown_verb = len(old) == 1 and not (old[0].relation and new[0].relation)
            if has_unknown_verb and _split_negation(earlier[at]) == (not denies, words):
                levels[at] = Contradiction.DIRECT
    strongest = max(levels)
    contradicted = [at for at, level in enumerate(levels) if level and level == strongest]
    # Retiring a fact of several clauses would also lose the clauses that still hold.
    if len(contradicted) == 1 and len(olds[contradicted[0]]) == 1:
        return contradicted[0], contradicted
    best = max(range(len(earlier)), key=scores.__getitem__)
    if scores[best] < threshold or sum(probability >= threshold for probability in scores) > 1:
        return None, contradicted
    if contradicted and (best not in contradicted or len(olds[best]) > 1):
        return None, contradicted
    if _is_one_clause(new) and _is_one_clause(olds[best]):
        doubtful = len(earlier) < 3 or _is_vetoed(new[0], olds[best][0])
    else:
        doubtful = score.share_little(fact, earlier[best])
    return None if doubtful else best, contradicted


def related_words(fact: str) -> str:
    """Return search words for the facts that this one may contradict without sharing a word: "live" for "moved"."""
    found: list[str] = []
    for each in parse(fact):
        relation = "reside" if each.verb == "move" else each.relation
        found += [phrase[0] for phrase, meaning in RELATIONS.items() if meaning == relation != "change"]
        kinds = {kind for term in each.terms for kind in KINDS.get(term, ())}
        found += [term for term, its in KINDS.items() if not kinds.isdisjoint(its)]
    return " ".join(found)


def _is_one_clause(statements: list[Statement]) -> bool:
    """Tell whether the text is a single clause that the rules understood. Only then may they veto a score."""
    return len(statements) == 1 and bool(statements[0].relation)


def _split_negation(text: str) -> tuple[bool, list[str]]:
    """Return whether the text has a negation, and its other words. This works for unknown verbs and languages."""
    words = _DENIAL.sub(" non ", spelt_out(text.casefold())).rstrip(".").split()
    others = [stem(word) for word in words if word not in FOREIGN_NEGATIONS and word not in ("the", "user", "i")]
    return not FOREIGN_NEGATIONS.isdisjoint(words), others


def _is_vetoed(new: Statement, old: Statement) -> bool:
    """Tell whether the rules see a reason why both statements can be true, however high the score is."""
    alike = new.relation == old.relation
    doubt_or_addition = not new.marks.isdisjoint(("unsure", "adding"))
    part_of_list = "list" in old.marks and not old.terms <= new.terms
    many_values = {new.relation, old.relation} <= MANY_VALUED and new.negated == old.negated
    # "Left Berlin" contradicts neither "Likes Berlin" nor "Is from Berlin".
    lasting = bool(new.ends or new.former) and (old.relation == "like" or "from" in old.slots) and not alike
    if (
        doubt_or_addition
        or part_of_list
        or many_values
        or lasting
        or _is_past_event(new, old)
        or _another_subject(new, old)
    ):
        return True
    if new.changed:
        return False
    # The rules compared the denial with the claim and found no contradiction, so it denies something else.
    if alike and new.negated != old.negated:
        return True
    brief = max(len(each.subject) + len(each.terms) for each in (new, old)) <= _MAX_TRUSTED_TERMS
    return brief and not _another_name(new, old)


def _is_past_event(new: Statement, old: Statement) -> bool:
    """Tell whether a past event is involved, which stays true. Two accounts of the same event can still conflict."""
    if "past" in new.marks & old.marks:
        return {*filter(quantity, new.terms)} != {*filter(quantity, old.terms)}
    return "past" in new.marks | old.marks and not new.changed


def _another_subject(new: Statement, old: Statement) -> bool:
    if new.subject == old.subject:
        return False
    if new.subject and old.subject:
        return new.relation == old.relation or new.personal or set(new.subject).isdisjoint(old.subject)
    return new.personal and old.personal


def _another_name(new: Statement, old: Statement) -> bool:
    """Tell whether the statements share a named subject and a relation, and give different names as its value."""
    named = new.subject == old.subject and not new.names.isdisjoint(new.subject[1:])
    swapped = not new.names.isdisjoint(new.terms - old.terms) and not old.names.isdisjoint(old.terms - new.terms)
    return named and swapped and new.relation == old.relation and new.slots.keys() == old.slots.keys()
