"""The errors. A message names the key, the cause and the remedy, never a password or a stored value."""

from collections.abc import Callable
from typing import NamedTuple, Self


class Option(NamedTuple):
    """A remedy that is to set an option: an argument in Python, a flag in a command, and a field on a page."""

    name: str
    value: object = None
    """None if the user has to choose one."""
    purpose: str = ""
    """The end of the sentence, such as "if the table starts there"."""

    def sentence(self, instruction: str) -> str:
        return f"{instruction} {self.purpose}".rstrip() + "."

    def __str__(self) -> str:
        return self.sentence(f"Pass {self.name}={'' if self.value is None else repr(self.value)}")


class ForDeveloper(str):
    """A remedy that takes a change to the program or its settings. The pages do not show it to a signed-in user."""


Remedy = str | Option
"""One sentence. Plain text is advice that anybody can follow, such as a change to their file."""


class Note(str):
    """A note in a report, in Python's wording. Like an error, it keeps its problem and its remedies apart."""

    problem: str
    remedies: tuple[Remedy, ...]

    def __new__(cls, problem: str, *remedies: Remedy) -> Self:
        note = super().__new__(cls, " ".join([problem, *map(str, remedies)]))
        note.problem, note.remedies = problem, remedies
        return note

    @property
    def is_warning(self) -> bool:
        """Whether it asks the user to do something."""
        return bool(self.remedies)


class FlowMemoryError(Exception):
    """Base of every error that Flow Memory raises. Its text is the `problem`, followed by any `remedies`."""

    def __init__(self, problem: object = "", *remedies: Remedy) -> None:
        self.problem, self.remedies = str(problem), remedies
        super().__init__(" ".join(map(str, [problem, *remedies])))

    def at(self, place: str) -> Self:
        """Return the same error with a place before it, such as "contacts.csv, row 7"."""
        return type(self)(f"{place}: {self.problem}", *self.remedies)

    def followed_by(self, *remedies: Remedy) -> Self:
        """Return the same error with more sentences at its end."""
        return type(self)(self.problem, *self.remedies, *remedies)


class InvalidInput(FlowMemoryError, ValueError):
    """An argument or a setting cannot be used. Nothing was stored."""


class LimitExceeded(InvalidInput):
    """A size limit would be passed. Nothing was stored."""


class WrongKind(FlowMemoryError):
    """The key holds another kind of value than the action works on. Nothing was changed."""


class NotFound(FlowMemoryError):
    """The item does not exist, or the caller may not see it."""


class Conflict(FlowMemoryError):
    """Another writer came between a read and the write that depended on it. Nothing was changed."""


class NotAllowed(FlowMemoryError):
    """The caller lacks the permission."""


class ScopeUnavailable(FlowMemoryError):
    """The scope is named by a running flow, and there is none."""


class StoreUnavailable(FlowMemoryError):
    """The store cannot be reached, or cannot do the work now."""


class TimedOut(FlowMemoryError):
    """What was waited for did not come in time."""


def worded(message: FlowMemoryError | str, word: Callable[[Remedy], str]) -> str:
    """Return an error or a note with each remedy as `word` puts it. An empty text leaves that remedy out."""
    if not isinstance(message, FlowMemoryError | Note):
        return message
    return " ".join([message.problem, *filter(None, map(word, message.remedies))])


def describe(error: FlowMemoryError) -> str:
    """As a model is told of it."""
    return f"{type(error).__name__}: {error}"
