"""Whether two values in the same place of two like statements can both hold."""

from itertools import pairwise

from flow_memory.facts.judging import knowledge
from flow_memory.facts.judging.knowledge import HAVING, MANY_VALUED, ONE_VALUED, ONE_VALUED_WITH
from flow_memory.facts.judging.phrases import (
    alike,
    is_literal,
    is_named,
    is_quantity,
    kinds_of,
    other_name,
    other_quantity,
    rivals,
    shape_of,
)
from flow_memory.facts.judging.statements import Statement, Terms, is_attribute
from flow_memory.facts.judging.words import quantity, stems


def excludes(new: Statement, old: Statement, key: str) -> bool:
    """Whether the new value under this preposition ends the old one."""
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
        # "Prefers replies in German" gives a value, and "Prefers tabs in Go" a setting.
        chosen = (
            relation in ("prefer", "want")
            and not kinds_of(new.value)
            and kinds_of(now) & {"daytime", "tongue", "format", "contact"}
        )
        return (bool(chosen) or new.changed) and (rivals(now, was) or "replacing" in new.marks)
    if _side_by_side(new, old, now):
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
        return comparable and _is_value(new, now) and _is_value(old, was)
    if relation in ("use", "prefer") and not key and ("for" in new.slots or "as" in new.slots):
        return alike(new, old, now, was)
    return "replacing" in new.marks


def _side_by_side(new: Statement, old: Statement, now: Terms) -> bool:
    if new.changed or new.relation in ONE_VALUED:
        return False
    if new.subject[-1:] == ("name",):
        return not knowledge.SEVERAL.isdisjoint(new.subject) and knowledge.SINGLING.isdisjoint(new.subject)
    loose = (new.relation not in ("be", "prefer") and len(new.slots) == 1) or old.relation == "like"
    return loose and bool(kinds_of(now) & knowledge.SIDE_BY_SIDE)


def _is_measure(new: Statement, old: Statement, key: str) -> bool:
    """Whether a number that differs is a new reading of one thing, and not the name or the time of another."""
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


def _is_value(statement: Statement, phrase: Terms) -> bool:
    """Whether the phrase says which one the subject is, and not what it is like: "The car is red"."""
    head = statement.subject[-1]
    if head in knowledge.PEOPLE and knowledge.SINGLING.isdisjoint(statement.subject):
        return (
            is_named(statement, phrase)
            and "indefinite" not in statement.marks
            and phrase[-1] not in knowledge.QUALITIES
        )
    abstract = stems("name nickname username pronouns role title job status priority branch shell theme tone level")
    tools = stems("linter formatter terminal runner major diet")
    singled = not stems("favorite preferred default").isdisjoint(statement.subject)
    quality = phrase[-1] in knowledge.QUALITIES and head not in ("status", "tone", "level", "languag")
    literal = is_named(statement, phrase) or is_literal(phrase) or bool(kinds_of(phrase))
    return not quality and (singled or literal or head in abstract or head in tools or "label" in statement.marks)
