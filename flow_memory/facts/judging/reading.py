"""Reads short English sentences as statements."""

from itertools import pairwise

from flow_memory.facts.judging import grammar
from flow_memory.facts.judging.grammar import ADVERBS, AUXILIARIES, DETERMINERS, NEGATIONS, PREPOSITIONS, VERBS
from flow_memory.facts.judging.knowledge import ATTRIBUTES, KINDS, PEOPLE, THINGS, UNITS
from flow_memory.facts.judging.statements import Statement, Terms, is_attribute, terms_of
from flow_memory.facts.judging.verbs import find_verb, read_verb
from flow_memory.facts.judging.words import LONGEST, quantity, split_words, stem, stems

_MARKER_STARTS = {phrase[0] for phrase in grammar.MARKERS}
_TRAVEL = stems("commute take ride cycle bike walk drive")
_NOUN_RELATIONS = {stem("employer"): "employer", stem("salary"): "salary", stem("occupation"): "job"}


def read(text: str, *, about_user: bool = True) -> list[Statement]:
    """A statement for each clause. In an agent's own facts, "I" and "the user" are not the same."""
    if len(text) > LONGEST:
        return []
    given = split_words(text)
    words = [word.lower() for word in given]
    names = {stem(word.lower()) for word in given[1:] if word != word.lower() and word != "I"}
    if text.islower():
        names = {stem(word) for before, word in pairwise(words) if before in ("in", "at", "to", "for")}
    elif len(given) > 1 and given[0].istitle() and _may_be_name(words[0]):
        names.add(stem(words[0]))
    # A capital keeps a word from being read as grammar: New York, vitamin A, The Who.
    shouted = text.isupper() or text.istitle()
    for place, word in enumerate(given):
        opens_name = place == 0 and word == "New" and len(given) > 1 and given[1].istitle()
        if (opens_name or (place and word.istitle() and not shouted)) and _is_grammar(words[place]):
            words[place] += "\N{WORD JOINER}"
            names.add(words[place])
    statements = [_statement(clause, frozenset(names), about_user) for clause in _clauses(words)]
    for first, second in pairwise(statements):
        if not second.subject or (second.subject in (("she",), ("he",)) and PEOPLE.isdisjoint(first.terms)):
            second.subject = first.subject
    return statements


def _is_grammar(word: str) -> bool:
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


def _statement(words: list[str], names: frozenset[str], about_user: bool) -> Statement:
    statement = Statement(names=names)
    if any(pair in (("not", "only"), ("not", "always"), ("not", "just")) for pair in pairwise(words)):
        statement.marks.add("unsure")
    words = _without_markers(_without_former(words, statement), statement)
    place = find_verb(words)
    if place is None:
        # "No longer vegetarian", "Allergic to nuts": a fragment about the user.
        bare = [word for word in words if word not in NEGATIONS]
        if not bare or not (len(bare) == 1 or bare[1] in PREPOSITIONS) or not bare[0].isascii():
            return statement
        words, place = ["is", *words], 0
    statement.negated ^= sum(word in NEGATIONS for word in words[:place]) % 2 == 1
    statement.subject = _subject(words[:place], about_user)
    rest = read_verb(words[place:], statement)
    _fill_slots(rest, statement)
    _turn_round(statement, rest, about_user)
    return statement


def _without_former(words: list[str], statement: Statement) -> list[str]:
    for place, pair in enumerate(pairwise(words)):
        if pair in (("instead", "of"), ("rather", "than"), (",", "not")):
            end = next((at for at in range(place + 2, len(words)) if words[at] in PREPOSITIONS), len(words))
            statement.former = terms_of(words[place + 2 : end])
            statement.marks.add("replacing")
            return words[:place] + words[end:]
    if "from" in words and "to" in words[(start := words.index("from")) :]:
        end = words.index("to", start)
        if any(stem(word) in grammar.CHANGING for word in words[:start]):
            statement.former = terms_of(words[start + 1 : end])
            return words[:start] + words[end:]
    return words


def _without_markers(words: list[str], statement: Statement) -> list[str]:
    kept: list[str] = []
    place = 0
    while place < len(words):
        sizes = (3, 2, 1) if words[place] in _MARKER_STARTS else ()
        phrase = next((each for size in sizes if (each := tuple(words[place : place + size])) in grammar.MARKERS), ())
        if phrase:
            statement.marks.add(grammar.MARKERS[phrase])
            statement.negated ^= grammar.MARKERS[phrase] == "ceased"
        elif words[place] not in ADVERBS and (kept or words[place] not in (",", ":")):
            kept.append(words[place])
        place += len(phrase) or 1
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
    for place, word in enumerate(words):
        if word in ("and", "or"):
            statement.marks.add("list")
        if word in PREPOSITIONS and place + 1 < len(words):
            key = word if word not in slots else f"{word} {place}"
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
    # When and why a change came about is no part of the new state.
    if len(slots) > 1:
        slots.pop("since", None)
        slots.pop("because", None)
    if statement.changed and "" in slots and all(quantity(term) == "#date" for term in slots.get("in", ("",))):
        del slots["in"]


def _turn_round(statement: Statement, rest: list[str], about_user: bool) -> None:
    """Puts the ways to give an attribute's value into one form: "the editor is Vim"."""
    subject, slots, value = statement.subject, statement.slots, statement.value
    if statement.relation == "replac" and statement.changed:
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
    elif statement.relation == "manager":
        statement.subject, statement.relation = (*subject, stem("manager")), "be"
    elif statement.relation in ("use", "change") and slots.get("as", ("",))[-1] in ATTRIBUTES:
        statement.subject, statement.relation = subject + slots.pop("as"), "be"
    elif statement.relation == "be" and subject and list(slots) == [""]:
        definite = rest[0] in ("the", "my", "user") or "'s" in rest or statement.verb in ("take", "step")
        if definite and is_attribute(value) and not is_attribute(subject):
            statement.subject, statement.slots = _subject(rest, about_user), {"": subject}
        elif subject[-1] == "age":
            statement.subject = subject[:-1]
        elif subject[-1] in _NOUN_RELATIONS:
            statement.subject, statement.relation = subject[:-1], _NOUN_RELATIONS[subject[-1]]
    if statement.subject[-2:] in (("email", "address"), ("phone", "number")):
        statement.subject = statement.subject[:-1]
