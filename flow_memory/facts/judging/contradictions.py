"""Whether one statement makes another untrue."""

from enum import IntEnum

from flow_memory.facts.judging import knowledge
from flow_memory.facts.judging.exclusion import excludes
from flow_memory.facts.judging.knowledge import HAVING, KINDS, MANY_VALUED, ONE_VALUED, ONE_VALUED_WITH
from flow_memory.facts.judging.phrases import (
    alike,
    is_literal,
    is_named,
    is_quantity,
    kinds_of,
    narrows,
    other_name,
    other_quantity,
    rivals,
)
from flow_memory.facts.judging.statements import Statement, Terms, is_attribute
from flow_memory.facts.judging.words import quantity, stems

_WANTING = {"like", "prefer", "want"}
_USING = {"use", "be", "prefer", "change", "drive", "drink", "have", "employer", "school", "reside"}
_PARTNERS = stems("girlfriend boyfriend partner wife husband")
_HOUSING = stems("be live host run store keep")
_NO_PLACES = knowledge.GATHERINGS | knowledge.SETTINGS | knowledge.THINGS
_COMPARING = ("over", "to", "than")


class Contradiction(IntEnum):
    NONE = 0
    IMPLIED = 1
    """The statements are built differently, or the old one says more."""
    DIRECT = 2
    """The statements differ in the one point."""


def contradiction(new: Statement, old: Statement) -> Contradiction:
    if not new.relation or not old.relation or not new.marks.isdisjoint(("unsure", "adding", "past")):
        return Contradiction.NONE
    # What happened stays true, and a list would take its other members with it.
    if "past" in old.marks or "unsure" in old.marks or old.ends or ("list" in old.marks and new.terms != old.terms):
        return Contradiction.NONE
    if new.former:
        return _names_former(new, old)
    if new.subject == old.subject:
        return _same_subject_contradiction(new, old)
    return Contradiction.IMPLIED if _handed_over(new, old) or _ends_attribute(new, old) else Contradiction.NONE


def _same_subject_contradiction(new: Statement, old: Statement) -> Contradiction:
    if new.ends:
        return _ended(new, old)
    if new.negated != old.negated:
        return _denied(new, old)
    if new.negated:
        return Contradiction.NONE
    if _reversed(new, old):
        return Contradiction.DIRECT
    if new.relation == "change" or old.relation == "change":
        return Contradiction.IMPLIED if _changed_to(new, old) else Contradiction.NONE
    if _same_relation(new, old):
        return _other_value(new, old)
    return Contradiction.IMPLIED if _other_state(new, old) else Contradiction.NONE


def _same_relation(new: Statement, old: Statement) -> bool:
    both = {new.relation, old.relation}
    return len(both) == 1 or both <= _WANTING or both <= HAVING


def _denied(new: Statement, old: Statement) -> Contradiction:
    denial, claim = (new, old) if new.negated else (old, new)
    # One may like a thing without wanting it, and be able to do it without doing it.
    weaker = claim.relation == "like" != denial.relation or "able" in claim.marks - denial.marks
    if (weaker and new.negated) or not _same_relation(new, old):
        return Contradiction.NONE
    if new.slots == old.slots:
        return Contradiction.DIRECT
    # "Drinks no tea" denies "Drinks tea at noon", but "Drinks no tea at noon" leaves "Drinks tea" standing.
    covered = all(
        narrows(claim.slots.get(key, ()), phrase, modifiers=new.changed) for key, phrase in denial.slots.items()
    )
    return (
        Contradiction.IMPLIED if covered and (denial.slots or denial.changed or denial is old) else Contradiction.NONE
    )


def _ended(new: Statement, old: Statement) -> Contradiction:
    if old.negated or not new.value or list(new.slots) != [""] or "from" in old.slots:
        return Contradiction.NONE
    fits = old.relation in new.ends or (new.verb == "quit" and old.relation in ("drink", "eat", "play"))
    phrase = old.value or next(iter(old.slots.values()), ())
    held = phrase[:-1] if phrase[-1:] and phrase[-1] in stems("subscription membership account") else phrase
    if not fits or not (narrows(phrase, new.value) or held == new.value):
        return Contradiction.NONE
    return Contradiction.DIRECT if old.relation in ONE_VALUED else Contradiction.IMPLIED


def _ends_attribute(new: Statement, old: Statement) -> bool:
    """As "Broke up with Kim" does to "Girlfriend is Kim"."""
    partner = old.subject[:-1] == new.subject and not _PARTNERS.isdisjoint(old.subject[-1:])
    return "spouse" in new.ends and partner and new.value == old.value and not old.negated


def _handed_over(new: Statement, old: Statement) -> bool:
    """As in "Kim now leads the team"."""
    same = new.relation == old.relation and new.slots == old.slots and not new.negated and not old.negated
    people = bool(new.subject and old.subject) and {new.subject[-1]} <= new.names and {old.subject[-1]} <= old.names
    definite = bool(new.value) and "indefinite" not in new.marks and not any(map(quantity, new.value))
    return same and people and definite and new.changed and new.relation in knowledge.IN_CHARGE


def _names_former(new: Statement, old: Statement) -> Contradiction:
    """As in "Uses pnpm instead of npm". A setting, such as "for the docs", must be the old fact's too."""
    setting = new.terms - set(new.value)
    same = new.subject == old.subject and new.negated == old.negated and setting <= old.terms
    held = _same_relation(new, old) or (new.relation == "change" and old.relation in _USING)
    return Contradiction.DIRECT if same and held and narrows(old.value, new.former) else Contradiction.NONE


def _compared(statement: Statement) -> Terms:
    found = (statement.slots[key] for key in _COMPARING if key in statement.slots)
    return next(found, ()) if statement.relation in _WANTING and statement.value else ()


def _reversed(new: Statement, old: Statement) -> bool:
    """What was the lesser of two is now preferred."""
    settings = [{key: each.slots[key] for key in each.slots.keys() - {"", *_COMPARING}} for each in (new, old)]
    lesser = _compared(new)
    if settings[0] != settings[1] or not _same_relation(new, old):
        return False
    if lesser:
        return lesser == old.value and (
            _compared(old) == new.value or (old.relation == "prefer" and not _compared(old))
        )
    return new.relation == "prefer" and bool(new.value) and _compared(old) == new.value


def _changed_to(new: Statement, old: Statement) -> bool:
    """One of the two says only that something became a value, and not what."""
    key, was = next(iter(old.slots.items()), ("", ()))
    now = next(iter(new.slots.values()), ())
    if not now or not was or now == was:
        return False
    if _residence(new) and _residence(old):
        lasting = new.slots.keys() <= {"", "with"} or new.slots.get("for") in (("work",), ("job",))
        return lasting and other_name(new, old, now, was)
    if any(old.slots.get(each) != new.slots[each] for each in list(new.slots)[1:]):
        return False
    if old.personal and key and old.relation not in ("be", "change") and not is_quantity(was):
        return False
    if other_quantity(now, was) or rivals(now, was):
        return len(old.slots) == len(new.slots) or not old.personal or not rivals(now, was)
    if now[-1] == was[-1] and now[-1] in knowledge.SETTINGS:
        return True
    if new.verb == "transfer" and old.relation == "school":
        return other_name(new, old, now, was)
    if new.subject and not new.personal:
        # An app that moved to something of an unknown kind may still be hosted where it was.
        if bool(kinds_of(now)) != bool(kinds_of(was)) and new.subject[-1] in knowledge.THINGS:
            return False
        placed = (old.verb, key) in ONE_VALUED_WITH or old.relation in ("reside", "change")
        if placed or (old.relation == "be" and key in ("in", "on", "at")):
            return other_name(new, old, now, was) or (is_literal(now) and is_literal(was) and now != was)
    return is_attribute(new.subject) and {old.relation, new.relation} <= {"be", "change"} and alike(new, old, now, was)


def _residence(statement: Statement) -> bool:
    moved = statement.relation == "change" and statement.verb == "move" and is_named(statement, statement.value)
    elsewhere = any(term in KINDS or term in _NO_PLACES for term in statement.value)
    return statement.relation == "reside" or (moved and not elsewhere)


def _other_value(new: Statement, old: Statement) -> Contradiction:
    """The same subject and relation."""
    differing = [key for key in new.slots if new.slots[key] != old.slots.get(key)]
    if new.relation == "employer" and "" in differing:
        differing = [key for key in differing if key != "as" and not (key == "in" and is_named(new, new.slots[key]))]
    # A day with its hour, or a range, is one value.
    if differing in (["on", "at"], ["from", "to"], ["", "to"]) and all(
        other_quantity(new.slots[key], old.slots.get(key, ())) for key in differing
    ):
        differing = ["on" if "on" in differing else "to"]
    if len(differing) != 1 or "list" in new.marks:
        return Contradiction.NONE
    key = differing[0]
    if key not in old.slots:
        return Contradiction.IMPLIED if _other_state(new, old) else Contradiction.NONE
    if not excludes(new, old, key):
        return Contradiction.NONE
    if len(old.slots) == len(new.slots):
        return Contradiction.DIRECT
    # "Uses Go" says nothing against "Uses Python for scripts".
    return (
        Contradiction.IMPLIED
        if new.relation in ONE_VALUED or old.slots.keys() - new.slots.keys() == {"per"}
        else Contradiction.NONE
    )


def _other_state(new: Statement, old: Statement) -> bool:
    """Differently built, as are "Works remotely" and "Works from the office"."""
    both = {new.relation, old.relation}
    now, was = (next(iter(each.slots.values()), ()) for each in (new, old))
    if len(new.slots) > 1 or len(old.slots) > 1:
        return False
    if both == {"be", "job"}:
        jobs = all("job" in KINDS.get(term, ()) for term in (*now[-1:], *was[-1:]))
        return bool(now and was) and jobs and now != was
    if both == {"be", "eat"} and now and was:
        return any(food[-1] in knowledge.DIETS.get(diet[-1], ()) for diet, food in ((now, was), (was, now)))
    if both == {"be", "employer"} and old.relation == "employer" and new.changed and list(new.slots) == ["at"]:
        return other_name(new, old, now, was)
    reworded = len(both) == 1 or (both <= _HOUSING and not new.personal and new.slots.keys() == old.slots.keys())
    if both <= {"work", "employer"} or (reworded and new.changed and not both & MANY_VALUED):
        return rivals(now, was)
    return False
