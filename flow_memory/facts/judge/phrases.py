"""Compares the values of two statements. Throughout, `now` is a phrase of the new statement and `was` of the old."""

from itertools import groupby, pairwise

from flow_memory.facts.judge import knowledge
from flow_memory.facts.judge.grammar import quantity, stem, stems
from flow_memory.facts.judge.knowledge import HAVING, KINDS, MANY_VALUED, ONE_VALUED, ONE_VALUED_WITH
from flow_memory.facts.judge.statement import Statement, Terms, is_attribute

_AGE = stems("year old")
_HABITS = stems("daily weekly socially often occasionally fluently well lot much")


def narrows(phrase: Terms, general: Terms, *, modifiers: bool = True) -> bool:
    """Tell whether `phrase` is `general` with at most a number or modifiers before it: "green tea" narrows "tea"."""
    phrase = tuple(term for term in phrase if term not in _HABITS or term in general)
    same_head = bool(general) and phrase[-len(general) :] == general
    return same_head and (modifiers or all(map(quantity, phrase[: -len(general)])))


def is_named(statement: Statement, phrase: Terms) -> bool:
    return any(term in statement.names for term in phrase)


def is_literal(phrase: Terms) -> bool:
    """Tell whether the phrase has digits or punctuation, as an address, a path or a version does."""
    return not all(term.replace("-", "").isalpha() for term in phrase)


def kinds_of(phrase: Terms) -> set[str]:
    return {kind for term in phrase for kind in KINDS.get(term, ())}


def is_quantity(phrase: Terms) -> bool:
    return bool(phrase) and quantity(phrase[0]) is not None


def alike(new: Statement, old: Statement, now: Terms, was: Terms) -> bool:
    """Tell whether the phrases can be different values of one thing, and not one value given in more detail."""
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
    """Replace each number, time, date and unit in the phrase by a tag for what it measures."""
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
    """Tell whether the phrases differ only in two members of one kind, or in a word and its opposite."""
    ours, theirs = (
        [term for term in each if not quantity(term) and term != stem("code")] for each in _difference(now, was)
    )  # "code" is ignored so that "VS Code" counts as one term
    if len(ours) != 1 or len(theirs) != 1:
        return False
    shorter, longer = sorted((ours[0], theirs[0]), key=len)
    if len(shorter) > 3 and longer in (f"un{shorter}", f"dis{shorter}", f"non-{shorter}"):
        return True
    kinds = KINDS.get(theirs[0], {})
    return any(kinds.get(kind, member) != member for kind, member in KINDS.get(ours[0], {}).items())


def excludes(new: Statement, old: Statement, key: str) -> bool:
    """Tell whether the new statement's value under the preposition `key` rules out the old statement's."""
    now, was = new.slots[key], old.slots[key]
    relation, first = new.relation, key == next(iter(new.slots))
    if other_quantity(now, was):
        return _is_measure(new, old, key)
    if relation == "have" and "indefinite" in old.marks and first and now[1:] == was and quantity(now[0]):
        return True
    if relation in MANY_VALUED and old.relation in MANY_VALUED:
        return "replacing" in new.marks
    if (new.verb, key) in ONE_VALUED_WITH and (first or relation in ("run", "send")):
        habit = new.personal and new.verb in ("go", "run", "send", "live") and not (new.changed and key == "with")
        if not new.changed and any(kinds_of(phrase) & {"system", "phone", "format"} for phrase in (now, was)):
            return new.verb == "send" and rivals(now, was)
        return not habit and is_named(new, now) == is_named(old, was) and alike(new, old, now, was)
    if not first:
        # "Prefers replies in German" states a choice, whereas in "Prefers tabs in Go" the language is only context.
        is_option = bool(kinds_of(now) & {"daytime", "tongue", "format", "contact"})
        chosen = is_option and relation in ("prefer", "want") and not kinds_of(new.value)
        return (chosen or new.changed) and (rivals(now, was) or "replacing" in new.marks)
    if _can_coexist(new, old, now):
        return False
    if relation == "be" and not key and "job" in kinds_of(now[-1:]) & kinds_of(was[-1:]) and now[-1] != was[-1]:
        return new.changed or (len(now) > 1 and now[:-1] == was[:-1])
    setting = relation in ("be", "follow", "prefer", "work") and now[-1] == was[-1] and now[-1] in knowledge.SETTINGS
    if rivals(now, was) or (setting and alike(new, old, now, was)):
        return not key or relation == "be" or new.changed or not new.personal
    if relation == "employer" and (now[-1] in knowledge.GATHERINGS) != (was[-1] in knowledge.GATHERINGS):
        return False
    if relation in ONE_VALUED and not key:
        return other_name(new, old, now, was) if relation not in ("job", "major") else True
    if relation == "be" and is_attribute(new.subject):
        comparable = key in ("", "at") and is_quantity(now) == is_quantity(was) and alike(new, old, now, was)
        return comparable and _identifies(new, now) and _identifies(old, was)
    if relation in ("use", "prefer") and not key and ("for" in new.slots or "as" in new.slots):
        return alike(new, old, now, was)
    return "replacing" in new.marks


def _can_coexist(new: Statement, old: Statement, now: Terms) -> bool:
    if new.changed or new.relation in ONE_VALUED:
        return False
    if new.subject[-1:] == ("name",):
        return not knowledge.SEVERAL.isdisjoint(new.subject) and knowledge.SINGULAR.isdisjoint(new.subject)
    loose = (new.relation not in ("be", "prefer") and len(new.slots) == 1) or old.relation == "like"
    return loose and bool(kinds_of(now) & knowledge.SIDE_BY_SIDE)


def _is_measure(new: Statement, old: Statement, key: str) -> bool:
    """Tell whether a different number is a new measurement of one thing, and not the id or time of another."""
    now = new.slots[key]
    if new.relation != "be" and any(term in knowledge.NUMBERED and quantity(after) for term, after in pairwise(now)):
        return False
    if new.changed:
        return new.relation != "have" or new.verb == "have"
    if new.relation in MANY_VALUED - HAVING:
        return False
    if "indefinite" in new.marks & old.marks and new.relation in HAVING:
        return key == "of"
    recurring = new.personal and (key == "on" or "#day" in shape_of(now) or (not key and "#time" in shape_of(now)))
    return not recurring or (new.relation == "be" and bool(new.subject))


def _identifies(statement: Statement, phrase: Terms) -> bool:
    """Tell whether the phrase identifies the subject ("The car is a Volvo") rather than describes it ("is red")."""
    head = statement.subject[-1]
    if head in knowledge.PEOPLE and knowledge.SINGULAR.isdisjoint(statement.subject):
        is_definite = "indefinite" not in statement.marks
        return is_definite and is_named(statement, phrase) and phrase[-1] not in knowledge.QUALITIES
    abstract = stems("name nickname username pronouns role title job status priority branch shell theme tone level")
    tools = stems("linter formatter terminal runner major diet")
    singled = not stems("favorite preferred default").isdisjoint(statement.subject)
    quality = phrase[-1] in knowledge.QUALITIES and head not in ("status", "tone", "level", "languag")
    literal = is_named(statement, phrase) or is_literal(phrase) or bool(kinds_of(phrase))
    return not quality and (singled or literal or head in abstract or head in tools or "label" in statement.marks)
