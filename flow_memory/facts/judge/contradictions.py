"""The rules that decide whether a new statement makes an old one untrue."""

from enum import IntEnum

from flow_memory.facts.judge import knowledge, phrases
from flow_memory.facts.judge.grammar import quantity, stems
from flow_memory.facts.judge.knowledge import HAVING, KINDS, MANY_VALUED, ONE_VALUED, ONE_VALUED_WITH
from flow_memory.facts.judge.phrases import alike, is_named, kinds_of, narrows, other_name, other_quantity, rivals
from flow_memory.facts.judge.statement import Statement, Terms, is_attribute

_WANTING = {"like", "prefer", "want"}
_USING = {"use", "be", "prefer", "change", "drive", "drink", "have", "employer", "school", "reside"}
_PARTNERS = stems("girlfriend boyfriend partner wife husband")
_HOUSING = stems("be live host run store keep")
_NO_PLACES = knowledge.GATHERINGS | knowledge.SETTINGS | knowledge.THINGS
_COMPARING = ("over", "to", "than")


class Contradiction(IntEnum):
    NONE = 0
    IMPLIED = 1
    """The statements conflict, but have different structures, or the old one has more detail."""
    DIRECT = 2
    """The statements match in everything except the point on which they conflict."""


def contradiction(new: Statement, old: Statement) -> Contradiction:
    if not new.relation or not old.relation or not new.marks.isdisjoint(("unsure", "adding", "past")):
        return Contradiction.NONE
    # A past event stays true, and retiring a list ("cats and dogs") would lose the members that still hold.
    if "past" in old.marks or "unsure" in old.marks or old.ends or ("list" in old.marks and new.terms != old.terms):
        return Contradiction.NONE
    if new.former:
        return _names_former(new, old)
    if new.subject == old.subject:
        return _same_subject_contradiction(new, old)
    return Contradiction.IMPLIED if _handed_over(new, old) or _ends_attribute(new, old) else Contradiction.NONE


def _same_subject_contradiction(new: Statement, old: Statement) -> Contradiction:
    if new.ends:
        return _ends_state(new, old)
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
    is_denied = covered and (denial.slots or denial.changed or denial is old)
    return Contradiction.IMPLIED if is_denied else Contradiction.NONE


def _ends_state(new: Statement, old: Statement) -> Contradiction:
    if old.negated or not new.value or list(new.slots) != [""] or "from" in old.slots:
        return Contradiction.NONE
    fits = old.relation in new.ends or (new.verb == "quit" and old.relation in ("drink", "eat", "play"))
    phrase = old.value or next(iter(old.slots.values()), ())
    held = phrase[:-1] if phrase[-1:] and phrase[-1] in stems("subscription membership account") else phrase
    if not fits or not (narrows(phrase, new.value) or held == new.value):
        return Contradiction.NONE
    return Contradiction.DIRECT if old.relation in ONE_VALUED else Contradiction.IMPLIED


def _ends_attribute(new: Statement, old: Statement) -> bool:
    """Detect the end of a relationship: "Broke up with Kim" contradicts "Girlfriend is Kim"."""
    partner = old.subject[:-1] == new.subject and not _PARTNERS.isdisjoint(old.subject[-1:])
    return "spouse" in new.ends and partner and new.value == old.value and not old.negated


def _handed_over(new: Statement, old: Statement) -> bool:
    """Detect a role that passed to another person: "Kim now leads the team" contradicts "Ada leads the team"."""
    same = new.relation == old.relation and new.slots == old.slots and not new.negated and not old.negated
    people = bool(new.subject and old.subject) and {new.subject[-1]} <= new.names and {old.subject[-1]} <= old.names
    definite = bool(new.value) and "indefinite" not in new.marks and not any(map(quantity, new.value))
    return same and people and definite and new.changed and new.relation in knowledge.IN_CHARGE


def _names_former(new: Statement, old: Statement) -> Contradiction:
    """Handle "Uses pnpm instead of npm". Any context, such as "for the docs", must be in the old fact too."""
    context = new.terms - set(new.value)
    same = new.subject == old.subject and new.negated == old.negated and context <= old.terms
    held = _same_relation(new, old) or (new.relation == "change" and old.relation in _USING)
    return Contradiction.DIRECT if same and held and narrows(old.value, new.former) else Contradiction.NONE


def _less_preferred(statement: Statement) -> Terms:
    found = (statement.slots[key] for key in _COMPARING if key in statement.slots)
    return next(found, ()) if statement.relation in _WANTING and statement.value else ()


def _reversed(new: Statement, old: Statement) -> bool:
    """Detect a reversed preference: "Prefers spaces over tabs" contradicts "Prefers tabs over spaces"."""
    contexts = [{key: each.slots[key] for key in each.slots.keys() - {"", *_COMPARING}} for each in (new, old)]
    lesser, old_lesser = _less_preferred(new), _less_preferred(old)
    if contexts[0] != contexts[1] or not _same_relation(new, old):
        return False
    if lesser:
        return lesser == old.value and (old_lesser == new.value or (old.relation == "prefer" and not old_lesser))
    return new.relation == "prefer" and bool(new.value) and old_lesser == new.value


def _changed_to(new: Statement, old: Statement) -> bool:
    """Compare two statements of which one reports a change ("Moved to Lisbon") without naming what changed."""
    key, was = next(iter(old.slots.items()), ("", ()))
    now = next(iter(new.slots.values()), ())
    if not now or not was or now == was:
        return False
    if _is_residence(new) and _is_residence(old):
        lasting = new.slots.keys() <= {"", "with"} or new.slots.get("for") in (("work",), ("job",))
        return lasting and other_name(new, old, now, was)
    if any(old.slots.get(each) != new.slots[each] for each in list(new.slots)[1:]):
        return False
    if old.personal and key and old.relation not in ("be", "change") and not phrases.is_quantity(was):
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
            return other_name(new, old, now, was) or (
                phrases.is_literal(now) and phrases.is_literal(was) and now != was
            )
    return is_attribute(new.subject) and {old.relation, new.relation} <= {"be", "change"} and alike(new, old, now, was)


def _is_residence(statement: Statement) -> bool:
    moved = statement.relation == "change" and statement.verb == "move" and is_named(statement, statement.value)
    elsewhere = any(term in KINDS or term in _NO_PLACES for term in statement.value)
    return statement.relation == "reside" or (moved and not elsewhere)


def _other_value(new: Statement, old: Statement) -> Contradiction:
    """Compare two statements that have the same subject and relation, and so can differ only in their values."""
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
    if not phrases.excludes(new, old, key):
        return Contradiction.NONE
    if len(old.slots) == len(new.slots):
        return Contradiction.DIRECT
    # The old statement has more context, which usually saves it: "Uses Go" allows "Uses Python for scripts".
    context_is_irrelevant = new.relation in ONE_VALUED or old.slots.keys() - new.slots.keys() == {"per"}
    return Contradiction.IMPLIED if context_is_irrelevant else Contradiction.NONE


def _other_state(new: Statement, old: Statement) -> bool:
    """Compare two statements with different structures, such as "Works remotely" and "Works from the office"."""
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
