"""Parses short English sentences into statements."""

from collections.abc import Container
from itertools import pairwise

from flow_memory.facts.judge import grammar
from flow_memory.facts.judge.grammar import AUXILIARIES, DETERMINERS, NEGATIONS, PREPOSITIONS, VERBS, quantity, stem
from flow_memory.facts.judge.knowledge import ATTRIBUTES, GATHERINGS, KINDS, PEOPLE, THINGS, UNITS
from flow_memory.facts.judge.statement import Statement, Terms, is_attribute, terms_of

_BE = {"am", "is", "are", "was", "were", "be", "been", "being", ":"}
_IRREGULAR = {"left", "quit", "broke", "became", "rewrote", "rewritten"}
_RELATIONS = {*grammar.RELATIONS, *grammar.ENDINGS}
_MARKER_STARTS = {phrase[0] for phrase in grammar.MARKERS}
_TRAVEL = grammar.stems("commute take ride cycle bike walk drive")
_NOUN_RELATIONS = {stem("employer"): "employer", stem("salary"): "salary", stem("occupation"): "job"}


def parse(text: str, *, about_user: bool = True) -> list[Statement]:
    """Return a statement for each clause. With `about_user`, "I" and "the user" are the same subject."""
    if len(text) > grammar.MAX_PARSED_LENGTH:
        return []
    given = grammar.split_words(text)
    words = [word.lower() for word in given]
    names = {stem(word.lower()) for word in given[1:] if word != word.lower() and word != "I"}
    if text.islower():
        names = {stem(word) for before, word in pairwise(words) if before in ("in", "at", "to", "for")}
    elif len(given) > 1 and given[0].istitle() and _may_be_name(words[0]):
        names.add(stem(words[0]))
    # In "New York" or "vitamin A" the capitalised word is a name. An invisible suffix keeps it out of the word lists.
    all_capitals = text.isupper() or text.istitle()
    for index, word in enumerate(given):
        opens_name = index == 0 and word == "New" and len(given) > 1 and given[1].istitle()
        if (opens_name or (index and word.istitle() and not all_capitals)) and _is_keyword(words[index]):
            words[index] += "\N{WORD JOINER}"
            names.add(words[index])
    statements = [_parse_clause(clause, frozenset(names), about_user) for clause in _clauses(words)]
    for first, second in pairwise(statements):
        if not second.subject or (second.subject in (("she",), ("he",)) and PEOPLE.isdisjoint(first.terms)):
            second.subject = first.subject
    return statements


def _is_keyword(word: str) -> bool:
    return word in ("a", "no") or (word,) in grammar.MARKERS


def _may_be_name(word: str) -> bool:
    return not (word.endswith("s") or word in grammar.FUNCTION_WORDS or stem(word) in VERBS or stem(word) in THINGS)


def _clauses(words: list[str]) -> list[list[str]]:
    clauses: list[list[str]] = [[]]
    for word, following in zip(words, [*words[1:], ""], strict=False):
        verbal = following in AUXILIARIES or following in ("now", "i") or _is_inflected_verb(following)
        if word in (";", "but") or (word in (",", "and") and verbal and len(clauses[-1]) > 1):
            clauses.append([])
        else:
            clauses[-1].append(word)
    return [clause for clause in clauses if clause]


def _is_inflected_verb(word: str) -> bool:
    return stem(word) in VERBS and (word.endswith(("s", "ed")) or word in grammar.PAST)


def _parse_clause(words: list[str], names: frozenset[str], about_user: bool) -> Statement:
    statement = Statement(names=names)
    if any(pair in (("not", "only"), ("not", "always"), ("not", "just")) for pair in pairwise(words)):
        statement.marks.add("unsure")
    words = _take_markers(_take_former_value(words, statement), statement)
    index = _find_verb(words)
    if index is None:
        # Without a verb, read a fragment such as "Allergic to nuts" as if it began with "is".
        bare = [word for word in words if word not in NEGATIONS]
        if not bare or not (len(bare) == 1 or bare[1] in PREPOSITIONS) or not bare[0].isascii():
            return statement
        words, index = ["is", *words], 0
    statement.negated ^= sum(word in NEGATIONS for word in words[:index]) % 2 == 1
    statement.subject = _subject(words[:index], about_user)
    rest = _parse_verb(words[index:], statement)
    _fill_slots(rest, statement)
    _normalize(statement, rest, about_user)
    return statement


def _take_former_value(words: list[str], statement: Statement) -> list[str]:
    for index, pair in enumerate(pairwise(words)):
        if pair in (("instead", "of"), ("rather", "than"), (",", "not")):
            end = next((at for at in range(index + 2, len(words)) if words[at] in PREPOSITIONS), len(words))
            statement.former = terms_of(words[index + 2 : end])
            statement.marks.add("replacing")
            return words[:index] + words[end:]
    if "from" in words and "to" in words[(start := words.index("from")) :]:
        end = words.index("to", start)
        if any(stem(word) in grammar.CHANGE_VERBS for word in words[:start]):
            statement.former = terms_of(words[start + 1 : end])
            return words[:start] + words[end:]
    return words


def _take_markers(words: list[str], statement: Statement) -> list[str]:
    kept: list[str] = []
    index = 0
    while index < len(words):
        sizes = (3, 2, 1) if words[index] in _MARKER_STARTS else ()
        phrase = next((each for size in sizes if (each := tuple(words[index : index + size])) in grammar.MARKERS), ())
        if phrase:
            statement.marks.add(grammar.MARKERS[phrase])
            statement.negated ^= grammar.MARKERS[phrase] == "ceased"
        elif words[index] not in grammar.ADVERBS and (kept or words[index] not in (",", ":")):
            kept.append(words[index])
        index += len(phrase) or 1
    return kept


def _subject(words: list[str], about_user: bool) -> Terms:
    words = [word for word in words if word not in NEGATIONS]
    words = words[1:] if words[:1] == ["the"] else words
    if words in (["i"], ["we"]) or (about_user and (words == ["user"] or words[:2] == ["user", "'s"])):
        words = words[1:]
    return terms_of(words)


def _fill_slots(words: list[str], statement: Statement) -> None:
    key, slots = "", statement.slots
    if words[:1] in (["a"], ["an"]):
        statement.marks.add("indefinite")
    for index, word in enumerate(words):
        if word in ("and", "or"):
            statement.marks.add("list")
        if word in PREPOSITIONS and index + 1 < len(words):
            key = word if word not in slots else f"{word} {index}"
        elif word in ("last", "yesterday") and statement.changed:
            key = "since"
        elif word in ("a", "an") and any(map(quantity, slots.get(key, ()))):
            key = "per"
        elif word in ("once", "twice"):
            slots[key] = (*slots.get(key, ()), "1" if word == "once" else "2", "time")
        elif key == "every" and key not in slots and stem(word) in UNITS:
            slots[key] = ("1", stem(word))
        elif word not in DETERMINERS and word not in (",", ":"):
            slots[key] = (*slots.get(key, ()), stem(word))
    # When and why something changed is not part of the new state, so drop those phrases.
    if len(slots) > 1:
        slots.pop("since", None)
        slots.pop("because", None)
    if statement.changed and "" in slots and all(quantity(term) == "#date" for term in slots.get("in", ("",))):
        del slots["in"]


def _normalize(statement: Statement, rest: list[str], about_user: bool) -> None:
    """Rewrite the ways to give an attribute's value into one form: "Vim is my editor" becomes "editor is Vim"."""
    subject, slots, value = statement.subject, statement.slots, statement.value
    if statement.relation == "replac" and statement.changed:  # "Replaced npm with pnpm"
        passive = "" not in slots
        statement.former = subject if passive else value
        new = slots.get("with") or slots.get("by") or subject
        statement.subject = () if passive or "with" not in slots else subject
        statement.relation, statement.slots = "change", {"": new}
    elif statement.relation in ("be", "job") and "at" in slots and value and "job" in KINDS.get(value[-1], ()):
        statement.relation, statement.slots = "employer", {"": slots.pop("at"), "as": slots.pop(""), **slots}
    elif slots.get("to") == ("work",) and statement.verb in _TRAVEL and slots.keys() <= {"", "to", "by"}:
        means = slots.get("by") or (value if statement.verb in ("take", "ride") else (statement.verb,))
        if means and "travel" in KINDS.get(means[-1], ()):
            statement.relation, statement.slots = "commute", {"": means}
    elif statement.relation == "manager":  # "Reports to Kim"
        statement.subject, statement.relation = (*subject, stem("manager")), "be"
    elif statement.relation in ("use", "change") and slots.get("as", ("",))[-1] in ATTRIBUTES:  # "Uses Vim as editor"
        statement.subject, statement.relation = subject + slots.pop("as"), "be"
    elif statement.relation == "be" and subject and list(slots) == [""]:  # "Vim is my editor", "Employer is Acme"
        definite = rest[0] in ("the", "my", "user") or "'s" in rest or statement.verb in ("take", "step")
        if definite and is_attribute(value) and not is_attribute(subject):
            statement.subject, statement.slots = _subject(rest, about_user), {"": subject}
        elif subject[-1] == "age":
            statement.subject = subject[:-1]
        elif subject[-1] in _NOUN_RELATIONS:
            statement.subject, statement.relation = subject[:-1], _NOUN_RELATIONS[subject[-1]]
    if statement.subject[-2:] in (("email", "address"), ("phone", "number")):
        statement.subject = statement.subject[:-1]


def _find_verb(words: list[str]) -> int | None:
    """Return the index of the first word that can be a verb and does not look like part of the subject."""
    first_auxiliary = next((at for at, word in enumerate(words) if word in AUXILIARIES or word == ":"), None)
    for index, word in enumerate(words[:first_auxiliary]):
        before = words[index - 1] if index else ""
        following = words[index + 1] if index + 1 < len(words) else ""
        if stem(word) not in VERBS or before in DETERMINERS or before in PREPOSITIONS or word.endswith("ing"):
            continue
        if first_auxiliary is not None:
            if stem(word) in grammar.PLAIN_VERBS and word.endswith("s") and index + 1 < first_auxiliary:
                return index
        elif stem(word) in grammar.PLAIN_VERBS or not _agree(word, following):
            return index
    return _guess_verb(words) if first_auxiliary is None else first_auxiliary


def _guess_verb(words: list[str]) -> int | None:
    """Guess the index of an unlisted verb from its ending: -ed, or -s after an English subject."""
    for index, word in enumerate(words):
        if word.endswith("ed") and len(word) > 4:
            return index
    start = words.index("'s") + 2 if "'s" in words else {"user": 1, "the": 2}.get("".join(words[:1]), len(words))
    return next((at for at in range(start, len(words) - 1) if words[at].endswith("s")), None)


def _agree(noun: str, verb: str) -> bool:
    """Tell whether two words can be a subject and its verb: "deploys happen", "build takes"."""
    if stem(verb) not in VERBS or verb.endswith("ing") or noun.endswith("ed") or noun in grammar.PAST:
        return False
    return verb.endswith("ed") or (noun.endswith("s") != verb.endswith("s") and verb not in ("code", "tests"))


def _longest_prefix(words: list[str], table: Container[Terms]) -> Terms:
    head = tuple(stem(word) for word in words[:3])
    return next((head[:size] for size in range(len(head), 0, -1) if head[:size] in table), ())


def _parse_verb(words: list[str], statement: Statement) -> list[str]:
    """Set the statement's verb, relation, tense and negation, and return the words after the verb."""
    marks, auxiliary = statement.marks, ""
    if words[1:3] == ["to", "be"] and not {"called", "addressed"}.isdisjoint(words[3:4]):
        words = words[2:]
    while words:
        word, start_or_stop = words[0], _longest_prefix(words, grammar.START_OR_STOP)
        following = words[len(start_or_stop) :] or [""]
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
        elif (start_or_stop or word in ("got", "left")) and (job := _job_index(words)):
            statement.negated ^= word in ("quit", "left")
            marks.add("changed")
            return _parse_relation(words[job:], statement, "")
        elif start_or_stop and (following[0].endswith("ing") or start_or_stop[-1] == "to"):
            statement.negated ^= grammar.START_OR_STOP[start_or_stop] == "stop"
            marks.add("changed")
            words, auxiliary = words[len(start_or_stop) - 1 :], ""
        else:
            break
        words = words[1:]
    bare = words[1:] if words[:1] in (["a"], ["an"]) else words
    if stem(bare[0] if bare else "") in ("job", "student", "fan") and _longest_prefix(bare, _RELATIONS):
        return _parse_relation(bare, statement, auxiliary)
    participle = bool(words) and (
        words[0].endswith(("ed", "ing"))
        or (stem(words[0]) in VERBS and not words[0].startswith(stem(words[0])) and words[0] not in DETERMINERS)
        or words[0] in ("run", "set", "quit", "become", "cut", "taken", "rewritten")
        or len(_longest_prefix(words, _RELATIONS)) > 1
    )
    # A name or a value can end like a participle without being one: "Beijing", "spring".
    if participle and auxiliary in _BE:
        valued = len(words) == 1 and is_attribute(statement.subject)
        participle = not valued and (stem(words[0]) not in statement.names or stem(words[0]) in VERBS)
    state = bool(words) and stem(words[0]) in KINDS and len(_longest_prefix(words, _RELATIONS)) < 2
    state = state and (
        (auxiliary in _BE and words[0].endswith("ed")) or (len(words) == 1 and bool(auxiliary or participle))
    )
    if state or not words or ((auxiliary in _BE or stem(auxiliary) == "have") and not participle):
        statement.verb = statement.relation = "have" if stem(auxiliary) == "have" and not state else "be"
        return words
    return _parse_relation(words, statement, auxiliary)


def _job_index(words: list[str]) -> int:
    return next((at for at in (1, 2) if words[at : at + 2] in (["job", "at"], ["job", "as"])), 0)


def _parse_relation(words: list[str], statement: Statement, auxiliary: str) -> list[str]:
    verb = statement.verb = stem(words[0])
    done = words[0].endswith("ed") or words[0] in grammar.PAST or words[0] in _IRREGULAR
    done = (done and not words[0].endswith("eed")) or (stem(auxiliary) == "have" and not words[0].endswith("ing"))
    phrase = _longest_prefix(words, _RELATIONS)
    if verb in grammar.CHANGE_VERBS and done and "to" in words[2:] and len(phrase) < 2:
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
