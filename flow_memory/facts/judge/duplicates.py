"""Finds the facts that say the same thing in different words."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

from flow_memory.facts.items import DEFAULT_CATEGORY, Fact, wording
from flow_memory.facts.judge import grammar
from flow_memory.facts.judge.contradictions import contradiction
from flow_memory.facts.judge.grammar import AUXILIARIES, PAST, PLAIN_VERBS, VERBS, quantity, split_words, stem
from flow_memory.facts.judge.parser import parse
from flow_memory.settings import Settings

_PAIRS_PER_CALL = 20
_MAX_CALLS = 5
# Two facts are compared only if they share a word that occurs in at most this many facts.
_MAX_FACTS_PER_TERM = 12

_USER_POSSESSIVE = re.compile(r"^(?:the )?user['’]s")
_PRESENT = {"am": "be", "is": "be", "are": "be", "has": "have", "does": "do"}
_SAME_VERBS = {"prefer": ["like"], "enjoy": ["like"], "dislik": ["not", "like"], "resid": ["live"], "requir": ["need"]}
_SAME_OPENINGS: dict[tuple[str, ...], list[str]] = {
    ("be", "based", "in"): ["live", "in"],
    ("be", "employed", "at"): ["work", "at"],
}


def duplicate_groups(
    settings: Settings, facts: Mapping[str, Fact], *, ask_model: bool, about_user: bool = True
) -> list[list[str]]:
    """Return the groups of ids whose facts say the same thing. Each group keeps the order of `facts`."""
    by_form: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for id_, fact in facts.items():
        by_form[_normal_form(fact.content, about_user)].append(id_)
    groups = {group[0]: group for alike in by_form.values() for group in _by_category(alike, facts)}
    if ask_model and settings.judge_model:
        indexes = {id_: index for index, id_ in enumerate(facts)}
        for first, second in _judged_same(settings, {id_: facts[id_] for id_ in groups}):
            groups[first] = sorted(groups[first] + groups.pop(second), key=indexes.__getitem__)
    return [group for group in groups.values() if len(group) > 1]


def _by_category(ids: list[str], facts: Mapping[str, Fact]) -> list[list[str]]:
    """Keep two categories apart, since the same words may mean the opposite in each. `general` adds no meaning."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for id_ in ids:
        groups[facts[id_].category].append(id_)
    return list(groups.values()) if len(groups.keys() - {DEFAULT_CATEGORY}) > 1 else [ids]


def _normal_form(text: str, about_user: bool) -> tuple[str, ...]:
    """Return the fact's words with the subject and verb normalised, so that duplicates compare equal."""
    words = grammar.spelt_out(wording(text)).split()
    # Drop "the" only before "user". Elsewhere it matters: "The manager" need not be "My manager".
    words = words[1:] if words[:2] == ["the", "user"] else words
    if words[:1] == ["my"] or (about_user and words[:2] == ["user", "'s"]):
        return tuple(words[1 if words[0] == "my" else 2 :])
    named = words[:1] == ["i"] or (about_user and words[:1] == ["user"])
    verb = words[named] if len(words) > named else ""
    # "User reports are slow" is not about the user, and "Use tabs" is an order where "Uses tabs" is a habit.
    finite = verb in AUXILIARIES or (stem(verb) in VERBS and (verb.endswith("s") or words[0] == "i"))
    rest = words[named + 1 :]
    plain = verb in AUXILIARIES or stem(verb) in PLAIN_VERBS or words[:1] == ["i"]
    if not finite or not (plain or (AUXILIARIES.isdisjoint(rest) and not (rest and stem(rest[0]) in VERBS))):
        return tuple(words)
    past = verb in PAST or (verb.endswith("ed") and verb != "need") or not (verb + "s").startswith(stem(verb)[:-1])
    opening = [_PRESENT.get(verb) or (verb if past else stem(verb))]
    if opening == ["do"] and rest[:1] == ["not"] and len(rest) > 1:
        # "Does not prefer" is weaker than "does not like", so the two are not treated as synonyms here.
        opening, rest = ["not", "like" if rest[1] == "enjoy" else stem(rest[1])], rest[2:]
    elif same := _SAME_OPENINGS.get((*opening, *rest[:2])):
        opening, rest = same, rest[2:]
    elif not (opening == ["prefer"] and "to" in rest[1:]):
        opening = _SAME_VERBS.get(opening[0], opening)
    return ("", *opening, *rest)


def _judged_same(settings: Settings, facts: Mapping[str, Fact]) -> list[tuple[str, str]]:
    """Ask the model for pairs of duplicates. No fact joins two pairs, since a chain of near matches drifts."""
    pairs, taken, found = _unclear_pairs({id_: fact.content for id_, fact in facts.items()}), set[str](), []
    for start in range(0, len(pairs), _PAIRS_PER_CALL):
        batch = pairs[start : start + _PAIRS_PER_CALL]
        from flow_memory.facts.judge import model  # slow to import

        indexes = model.same(settings, [(facts[first], facts[second]) for first, second in batch])
        if indexes is None:
            return []
        for index in sorted(indexes):
            if taken.isdisjoint(batch[index]):
                taken.update(batch[index])
                found.append(batch[index])
    return found


def _unclear_pairs(facts: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return the pairs that share the most words, leaving out those that the rules know to differ."""
    terms = {
        id_: {stem(word) for word in split_words(text.casefold()) if word not in grammar.FUNCTION_WORDS}
        for id_, text in facts.items()
        if len(text) <= grammar.MAX_PARSED_LENGTH
    }
    ids_by_term = defaultdict(list)
    for id_, each in terms.items():
        for term in sorted(each):
            ids_by_term[term].append(id_)
    pairs = (pair for ids in ids_by_term.values() if len(ids) <= _MAX_FACTS_PER_TERM for pair in combinations(ids, 2))
    overlaps = {(a, b): len(terms[a] & terms[b]) / len(terms[a] | terms[b]) for a, b in pairs}
    most = _PAIRS_PER_CALL * _MAX_CALLS
    return [
        (first, second)
        for first, second in heapq.nlargest(10 * most, overlaps, key=overlaps.__getitem__)
        if overlaps[first, second] >= 1 / 3
        and not any(map(quantity, terms[first] ^ terms[second]))
        and not _known_to_differ(facts[first], facts[second])
    ][:most]


def _known_to_differ(first: str, second: str) -> bool:
    # The parser gives "the manager" and "my manager" the same subject, but merging them could lose a fact.
    openings = {_first_word(first), _first_word(second)}
    return openings == {"the", "my"} or any(
        contradiction(ours, theirs)
        or (ours.subject != theirs.subject and ours.slots == theirs.slots)
        or {ours.relation, theirs.relation} == {"reside", "work"}
        for ours in parse(first)
        for theirs in parse(second)
        if ours.relation and theirs.relation
    )


def _first_word(text: str) -> str:
    return _USER_POSSESSIVE.sub("my", wording(text)).partition(" ")[0]
