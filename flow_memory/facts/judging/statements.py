"""A fact as the rules see it: a subject, a relation and its values."""

from dataclasses import dataclass, field

from flow_memory.facts.judging.grammar import DETERMINERS, PREPOSITIONS
from flow_memory.facts.judging.knowledge import ATTRIBUTES, KINDS, PEOPLE, SINGLING
from flow_memory.facts.judging.words import stem

Terms = tuple[str, ...]


@dataclass
class Statement:
    """All words are stems."""

    subject: Terms = ()
    """Empty for the one whose facts these are."""
    verb: str = ""
    relation: str = ""
    """Empty if the sentence was not understood."""
    slots: dict[str, Terms] = field(default_factory=dict)
    """The phrases after the verb by their preposition, which is "" for the object."""
    former: Terms = ()
    """The old value, where the sentence names it: "instead of npm"."""
    ends: frozenset[str] = frozenset()
    """The relations that a verb such as "sold" puts an end to."""
    negated: bool = False
    marks: set[str] = field(default_factory=set)
    """Meanings from `grammar.MARKERS`, and "past", "able", "indefinite", "list" and "label"."""
    names: frozenset[str] = frozenset()

    @property
    def value(self) -> Terms:
        return self.slots.get("", ())

    @property
    def terms(self) -> set[str]:
        return {term for phrase in self.slots.values() for term in phrase}

    @property
    def changed(self) -> bool:
        return not self.marks.isdisjoint(("changed", "replacing", "ceased"))

    @property
    def personal(self) -> bool:
        """Whether the subject is a person, as far as its last word shows."""
        last = self.subject[-1] if self.subject else None
        return last is None or last in PEOPLE or (last in self.names and last not in ATTRIBUTES and last not in KINDS)


def terms_of(words: list[str]) -> Terms:
    return tuple(stem(word) for word in words if word not in DETERMINERS and word not in (",", ":"))


def is_attribute(noun: Terms) -> bool:
    """Whether the noun phrase has one value at a time."""
    head = next((noun[:place] for place, term in enumerate(noun) if term in PREPOSITIONS), noun)
    return bool(head) and (head[-1] in ATTRIBUTES or not SINGLING.isdisjoint(head[:-1]))
