"""Which facts say the same thing."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import combinations

from flow_memory.facts.items import wording
from flow_memory.facts.judging.contradictions import contradiction
from flow_memory.facts.judging.grammar import AUXILIARIES, FUNCTION_WORDS, PAST, PLAIN_VERBS, VERBS
from flow_memory.facts.judging.reading import read
from flow_memory.facts.judging.words import LONGEST, quantity, spelt_out, split_words, stem
from flow_memory.settings import Settings

_PAIRS_A_CALL = 20
_MOST_CALLS = 5
# A word that more facts than this share does not make two of them worth comparing.
_RARE = 12

_USERS = re.compile(r"^(?:the )?user['’]s")
_PRESENT = {"am": "be", "is": "be", "are": "be", "has": "have", "does": "do"}
_SAME_VERBS = {"prefer": ["like"], "enjoy": ["like"], "dislik": ["not", "like"], "resid": ["live"], "requir": ["need"]}
_SAME_OPENINGS: dict[tuple[str, ...], list[str]] = {
    ("be", "based", "in"): ["live", "in"],
    ("be", "employed", "at"): ["work", "at"],
}


def duplicate_groups(
    settings: Settings, facts: Mapping[str, str], *, ask_model: bool, about_user: bool = True
) -> list[list[str]]:
    """Groups of ids that say the same thing, each in the order given."""
    by_meaning: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for id_, text in facts.items():
        by_meaning[_meaning(text, about_user)].append(id_)
    groups = {group[0]: group for group in by_meaning.values()}
    if ask_model and settings.judge_model:
        places = {id_: place for place, id_ in enumerate(facts)}
        for first, second in _judged_same(settings, {id_: facts[id_] for id_ in groups}):
            groups[first] = sorted(groups[first] + groups.pop(second), key=places.__getitem__)
    return [group for group in groups.values() if len(group) > 1]


def _meaning(text: str, about_user: bool) -> tuple[str, ...]:
    """The words in their order, with only the subject and its verb put into one form."""
    words = spelt_out(wording(text)).split()
    # Only before "user" does "the" say nothing: "The manager" need not be "My manager".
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
        # Not to prefer a thing is less than not to like it.
        opening, rest = ["not", "like" if rest[1] == "enjoy" else stem(rest[1])], rest[2:]
    elif same := _SAME_OPENINGS.get((*opening, *rest[:2])):
        opening, rest = same, rest[2:]
    elif not (opening == ["prefer"] and "to" in rest[1:]):
        opening = _SAME_VERBS.get(opening[0], opening)
    return ("", *opening, *rest)


def _judged_same(settings: Settings, facts: Mapping[str, str]) -> list[tuple[str, str]]:
    """No fact is in two pairs, since a chain of near matches can end far from where it began."""
    pairs, taken, found = _unclear_pairs(facts), set[str](), []
    for start in range(0, len(pairs), _PAIRS_A_CALL):
        batch = pairs[start : start + _PAIRS_A_CALL]
        from flow_memory.facts.judging import asking  # slow to import

        places = asking.same(settings, [(facts[first], facts[second]) for first, second in batch])
        if places is None:
            return []
        for place in sorted(places):
            if taken.isdisjoint(batch[place]):
                taken.update(batch[place])
                found.append(batch[place])
    return found


def _unclear_pairs(facts: Mapping[str, str]) -> list[tuple[str, str]]:
    """The pairs with the most words in common, but for those that the rules know to differ."""
    terms = {
        id_: {stem(word) for word in split_words(text.casefold()) if word not in FUNCTION_WORDS}
        for id_, text in facts.items()
        if len(text) <= LONGEST
    }
    holders = defaultdict(list)
    for id_, each in terms.items():
        for term in sorted(each):
            holders[term].append(id_)
    pairs = (pair for ids in holders.values() if len(ids) <= _RARE for pair in combinations(ids, 2))
    shares = {(a, b): len(terms[a] & terms[b]) / len(terms[a] | terms[b]) for a, b in pairs}
    most = _PAIRS_A_CALL * _MOST_CALLS
    return [
        (first, second)
        for first, second in heapq.nlargest(10 * most, shares, key=shares.__getitem__)
        if shares[first, second] >= 1 / 3
        and not any(map(quantity, terms[first] ^ terms[second]))
        and not _known_to_differ(facts[first], facts[second])
    ][:most]


def _known_to_differ(first: str, second: str) -> bool:
    # The rules read "the manager" and "my manager" as one subject, which is too loose for a merge.
    openings = {_opening(first), _opening(second)}
    return openings == {"the", "my"} or any(
        contradiction(ours, theirs)
        or (ours.subject != theirs.subject and ours.slots == theirs.slots)
        or {ours.relation, theirs.relation} == {"reside", "work"}
        for ours in read(first)
        for theirs in read(second)
        if ours.relation and theirs.relation
    )


def _opening(text: str) -> str:
    return _USERS.sub("my", wording(text)).partition(" ")[0]
