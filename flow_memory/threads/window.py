"""Chooses the newest messages that fit and that a chat API accepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput
from flow_memory.threads.exchanges import Reading, TokenCounter, answered, exchanges, read_message

_LOOK_BACK = 4
"""So many messages before a cut are read, to see whether the first after it belongs with them."""


@dataclass(frozen=True)
class Budget:
    """A number of tokens, or 0 for no limit, and the way to count them."""

    tokens: int = 0
    count_tokens: TokenCounter | None = None

    def __post_init__(self) -> None:
        arguments.count(self.tokens, "max_token_estimate", least=0)
        if self.count_tokens is not None and not callable(self.count_tokens):
            raise InvalidInput("count_tokens must be a function from text to a number of tokens.")

    def cost(self, readings: Sequence[Reading]) -> int:
        return sum(reading.tokens(self.count_tokens) for reading in readings) if self.tokens else 0

    def fitting(self, groups: Sequence[Sequence[Reading]], lead: Sequence[Reading]) -> int | None:
        """How many of the newest groups fit after `lead`; None if even that does not."""
        room = (self.tokens or inf) - self.cost(lead)
        if room < 0:
            return None
        for taken, group in enumerate(reversed(groups)):
            room -= self.cost(group)
            if room < 0:
                return taken
        return len(groups)


class Window(NamedTuple):
    messages: list[Any]
    over_budget: bool
    """Whether the budget left out some of the newest message or turn."""
    is_full: bool
    """Whether older messages would change nothing."""


def context_window(
    lead: list[Any], messages: list[Any], budget: Budget, most: int | None, start_on_user: bool
) -> Window:
    """`lead` always comes first. At most `most` of the messages follow it."""
    oldest = 0 if most is None else len(messages) - most
    messages = messages[max(oldest - _LOOK_BACK, 0) :]
    readings, is_capped = list(map(read_message, messages)), oldest >= _LOOK_BACK
    groups = [group for group in exchanges(readings) if group[0] >= min(oldest, _LOOK_BACK)]
    fitting = budget.fitting([[readings[place] for place in group] for group in groups], list(map(read_message, lead)))
    if fitting is None:
        return Window([], True, True)
    chosen = groups[len(groups) - fitting :]
    starts = (at for at, group in enumerate(chosen) if not start_on_user or readings[group[0]].starts_turn)
    kept = [messages[place] for group in chosen[next(starts, len(chosen)) :] for place in group]
    is_cut = fitting < len(groups)
    # The oldest exchange may be the end of a longer one, so the budget must stop short of it.
    return Window(lead + kept, is_cut and not kept, is_capped or fitting < len(groups) - 1)


def newest_turns(lead: list[Any], items: list[Any], budget: Budget, most: int | None, is_whole: bool) -> Window:
    """A turn runs from a user's message to the next. The newest may pass `most`, and is cut only by the budget."""
    readings, leading = list(map(read_message, items)), list(map(read_message, lead))
    starts = [place for place, reading in enumerate(readings) if reading.starts_turn]
    if not starts:
        return context_window(lead, items, budget, most, False) if is_whole else Window([], False, False)
    oldest = 0 if most is None else min(len(items) - most, starts[-1])
    bounds = [*(start for start in starts if start >= oldest), len(items)]
    fitting = budget.fitting([readings[start:end] for start, end in pairwise(bounds)], leading)
    if fitting:
        is_full = fitting < len(bounds) - 1 or (most is not None and len(items) >= most)
        return Window(lead + items[bounds[-1 - fitting] :], False, is_full)
    question, *rest = items[starts[-1] :]
    shortened = context_window([*lead, question], rest, budget, None, False).messages
    return Window(shortened or ([] if fitting is None else lead), True, True)


def has_result_without_call(readings: Sequence[Reading]) -> bool:
    calls: list[str | None] = []
    for reading in readings:
        if (left := answered(calls, reading.results)) is None:
            return True
        calls = left + reading.calls
    return False
