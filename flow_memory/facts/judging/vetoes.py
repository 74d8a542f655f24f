"""Signs that two English statements hold side by side, however alike they are."""

from flow_memory.facts.judging.knowledge import MANY_VALUED
from flow_memory.facts.judging.statements import Statement
from flow_memory.facts.judging.words import quantity

# The rules misread longer statements too often for their finding no contradiction to count.
_BRIEF = 6


def vetoed(new: Statement, old: Statement) -> bool:
    alike = new.relation == old.relation
    doubt_or_addition = not new.marks.isdisjoint(("unsure", "adding"))
    part_of_list = "list" in old.marks and not old.terms <= new.terms
    many_values = {new.relation, old.relation} <= MANY_VALUED and new.negated == old.negated
    # To leave a thing changes neither liking it nor coming from it.
    lasting = bool(new.ends or new.former) and (old.relation == "like" or "from" in old.slots) and not alike
    if doubt_or_addition or part_of_list or many_values or lasting or _event(new, old) or _another_subject(new, old):
        return True
    if new.changed:
        return False
    # The rules have found that the denial covers something else.
    if alike and new.negated != old.negated:
        return True
    brief = max(len(each.subject) + len(each.terms) for each in (new, old)) <= _BRIEF
    return brief and not _another_name(new, old)


def _event(new: Statement, old: Statement) -> bool:
    """What happened stays true, but two accounts of one event can disagree."""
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
    """Whether both say the same of someone or something that is named, but for another name."""
    named = new.subject == old.subject and not new.names.isdisjoint(new.subject[1:])
    swapped = not new.names.isdisjoint(new.terms - old.terms) and not old.names.isdisjoint(old.terms - new.terms)
    return named and swapped and new.relation == old.relation and new.slots.keys() == old.slots.keys()
