"""A parsed clause of a fact: a subject, a relation and its values."""

from dataclasses import dataclass, field

from flow_memory.facts.judge.grammar import DETERMINERS, PREPOSITIONS, stem
from flow_memory.facts.judge.knowledge import ATTRIBUTES, KINDS, PEOPLE, SINGULAR

Terms = tuple[str, ...]


@dataclass
class Statement:
    """One clause, with every word reduced to its stem."""

    subject: Terms = ()
    """Empty if the subject is the owner of the facts: "Lives in Berlin", "I live in Berlin"."""
    verb: str = ""
    relation: str = ""
    """Empty if the sentence was not understood."""
    slots: dict[str, Terms] = field(default_factory=dict)
    """The phrases after the verb, keyed by their preposition. The direct object has the key ""."""
    former: Terms = ()
    """The old value, where the sentence names it: "instead of npm"."""
    ends: frozenset[str] = frozenset()
    """The relations that a verb such as "sold" puts an end to."""
    negated: bool = False
    marks: set[str] = field(default_factory=set)
    """Flags for the whole clause: those of `grammar.MARKERS`, and "past", "able", "indefinite", "list" and "label"."""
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
        """Tell whether the subject is a person, judging by its last word."""
        last = self.subject[-1] if self.subject else None
        return last is None or last in PEOPLE or (last in self.names and last not in ATTRIBUTES and last not in KINDS)


def terms_of(words: list[str]) -> Terms:
    return tuple(stem(word) for word in words if word not in DETERMINERS and word not in (",", ":"))


def is_attribute(noun: Terms) -> bool:
    """Tell whether the noun phrase names something that has one value at a time, such as "default branch"."""
    head = next((noun[:index] for index, term in enumerate(noun) if term in PREPOSITIONS), noun)
    return bool(head) and (head[-1] in ATTRIBUTES or not SINGULAR.isdisjoint(head[:-1]))
