"""Finds a sentence's verb, and reads its relation, tense and negation."""

from collections.abc import Container

from flow_memory.facts.judging import grammar
from flow_memory.facts.judging.grammar import AUXILIARIES, DETERMINERS, NEGATIONS, PREPOSITIONS, VERBS
from flow_memory.facts.judging.knowledge import (
    GATHERINGS,
    KINDS,
)
from flow_memory.facts.judging.statements import Statement, Terms, is_attribute, terms_of
from flow_memory.facts.judging.words import stem

_BE = {"am", "is", "are", "was", "were", "be", "been", "being", ":"}
_IRREGULAR = {"left", "quit", "broke", "became", "rewrote", "rewritten"}
_RELATIONS = {*grammar.RELATIONS, *grammar.ENDINGS}


def find_verb(words: list[str]) -> int | None:
    """Of the words that can be verbs, the first that does not look like part of the subject."""
    first_auxiliary = next((at for at, word in enumerate(words) if word in AUXILIARIES or word == ":"), None)
    for place, word in enumerate(words[:first_auxiliary]):
        before = words[place - 1] if place else ""
        following = words[place + 1] if place + 1 < len(words) else ""
        if stem(word) not in VERBS or before in DETERMINERS or before in PREPOSITIONS or word.endswith("ing"):
            continue
        if first_auxiliary is not None:
            if stem(word) in grammar.PLAIN_VERBS and word.endswith("s") and place + 1 < first_auxiliary:
                return place
        elif stem(word) in grammar.PLAIN_VERBS or not _agree(word, following):
            return place
    if first_auxiliary is not None:
        return first_auxiliary
    return _unknown_verb_place(words)


def _unknown_verb_place(words: list[str]) -> int | None:
    """Goes by the ending, where something shows that the sentence is English."""
    for place, word in enumerate(words):
        if word.endswith("ed") and len(word) > 4:
            return place
    start = words.index("'s") + 2 if "'s" in words else {"user": 1, "the": 2}.get("".join(words[:1]), len(words))
    return next((at for at in range(start, len(words) - 1) if words[at].endswith("s")), None)


def _agree(noun: str, verb: str) -> bool:
    """Whether two words can be a subject and its verb: "deploys happen", "build takes"."""
    if stem(verb) not in VERBS or verb.endswith("ing") or noun.endswith("ed") or noun in grammar.PAST:
        return False
    return verb.endswith("ed") or (noun.endswith("s") != verb.endswith("s") and verb not in ("code", "tests"))


def _match(words: list[str], table: Container[Terms]) -> Terms:
    head = tuple(stem(word) for word in words[:3])
    return next((head[:size] for size in range(len(head), 0, -1) if head[:size] in table), ())


def read_verb(words: list[str], statement: Statement) -> list[str]:
    """Reads the verb with its auxiliaries, and gives the words that follow."""
    marks, auxiliary = statement.marks, ""
    if words[1:3] == ["to", "be"] and not {"called", "addressed"}.isdisjoint(words[3:4]):
        words = words[2:]
    while words:
        word, helper = words[0], _match(words, grammar.STOPPING)
        following = words[len(helper) :] or [""]
        if word in NEGATIONS:
            statement.negated = not statement.negated
        elif word in AUXILIARIES or word == ":":
            marks.update(["past"] * (word in grammar.PAST) + ["label"] * (word == ":"))
            if word == "can":
                marks.add("able")
            elif word == "would" or (word == "should" and statement.personal):
                marks.update(["unsure"] * {"rather", "prefer", "like"}.isdisjoint(words[1:2]))
            auxiliary = word
        elif words[:2] == ["used", "to"] and not auxiliary:
            statement.negated, words = not statement.negated, words[1:]
        elif (helper or word in ("got", "left")) and (job := _job_place(words)):
            statement.negated ^= word in ("quit", "left")
            marks.add("changed")
            return _relation(words[job:], statement, "")
        elif helper and (following[0].endswith("ing") or helper[-1] == "to"):
            statement.negated ^= grammar.STOPPING[helper] == "stop"
            marks.add("changed")
            words, auxiliary = words[len(helper) - 1 :], ""
        else:
            break
        words = words[1:]
    bare = words[1:] if words[:1] in (["a"], ["an"]) else words
    if stem(bare[0] if bare else "") in ("job", "student", "fan") and _match(bare, _RELATIONS):
        return _relation(bare, statement, auxiliary)
    participle = bool(words) and (
        words[0].endswith(("ed", "ing"))
        or (stem(words[0]) in VERBS and not words[0].startswith(stem(words[0])) and words[0] not in DETERMINERS)
        or words[0] in ("run", "set", "quit", "become", "cut", "taken", "rewritten")
        or len(_match(words, _RELATIONS)) > 1
    )
    # "Beijing" and "spring" only look like participles.
    if participle and auxiliary in _BE:
        valued = len(words) == 1 and is_attribute(statement.subject)
        participle = not valued and (stem(words[0]) not in statement.names or stem(words[0]) in VERBS)
    state = bool(words) and stem(words[0]) in KINDS and len(_match(words, _RELATIONS)) < 2
    state = state and (
        (auxiliary in _BE and words[0].endswith("ed")) or (len(words) == 1 and bool(auxiliary or participle))
    )
    if state or not words or ((auxiliary in _BE or stem(auxiliary) == "have") and not participle):
        statement.verb = statement.relation = "have" if stem(auxiliary) == "have" and not state else "be"
        return words
    return _relation(words, statement, auxiliary)


def _job_place(words: list[str]) -> int:
    return next((at for at in (1, 2) if words[at : at + 2] in (["job", "at"], ["job", "as"])), 0)


def _relation(words: list[str], statement: Statement, auxiliary: str) -> list[str]:
    verb = statement.verb = stem(words[0])
    done = words[0].endswith("ed") or words[0] in grammar.PAST or words[0] in _IRREGULAR
    done = (done and not words[0].endswith("eed")) or (stem(auxiliary) == "have" and not words[0].endswith("ing"))
    phrase = _match(words, _RELATIONS)
    if verb in grammar.CHANGING and done and "to" in words[2:] and len(phrase) < 2:
        # "Changed the editor to Zed" is about the editor.
        end = words.index("to")
        statement.subject += tuple(term for term in terms_of(words[1:end]) if term != "back")
        words, phrase = [words[0], *words[end:]], (verb, "to")
    relation = "called" if words[0] == "called" and auxiliary in _BE else grammar.RELATIONS.get(phrase, verb)
    if verb in ("turn", "switch") and done and len(words) > 2 and (state := {"on", "off"} & {words[1], words[-1]}):
        statement.subject = terms_of([word for word in words[1:] if word not in state])
        statement.relation = "be"
        statement.marks.add("changed")
        return list(state)
    if phrase in grammar.ENDINGS and done:
        statement.ends, relation = grammar.ENDINGS[phrase], "end"
    elif verb == "join" and ("the" in words or not GATHERINGS.isdisjoint(map(stem, words))):
        relation = verb
    elif relation == "dislike" or (verb == "stand" and statement.negated):
        statement.negated ^= relation == "dislike"
        relation = "like"
    if done and (relation in ("change", "become", "end", "replac") or verb in grammar.BEGINNINGS):
        statement.marks.discard("past")
        statement.marks.add("unsure" if statement.negated else "changed")
    elif done and auxiliary not in _BE:
        statement.marks.add("past")
    statement.relation = {"become": "be", "acquire": "have"}.get(relation, relation)
    if relation == "acquire" and len(words) == 2 and stem(words[1]) in KINDS:
        statement.relation = "be"
    return words[len(phrase) or 1 :]
