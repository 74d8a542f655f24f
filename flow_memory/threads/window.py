"""Chooses the newest messages that fit and that a chat API accepts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from flow_memory.codec import arguments
from flow_memory.errors import InvalidInput
from flow_memory.threads.messages import Message, Reading, TokenCounter, read_message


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


def context_window(
    messages: list[Message], budget: Budget, max_messages: int | None, start_on_user: bool
) -> tuple[list[Message], bool]:
    """The window, and whether the budget left out the newest message."""
    readings = [read_message(message) for message in messages]
    lead = 1 if readings and readings[0].is_system else 0
    oldest = max(lead, len(messages) - max_messages + lead) if max_messages else lead
    groups = _exchanges(readings, oldest)
    fitting = budget.fitting([[readings[place] for place in group] for group in groups], readings[:lead])
    if fitting is None:
        return [], True

    def places(chosen: list[list[int]]) -> list[int]:
        starts = (at for at, group in enumerate(chosen) if not start_on_user or readings[group[0]].starts_turn)
        return [place for group in chosen[next(starts, len(chosen)) :] for place in group]

    kept = places(groups[len(groups) - fitting :])
    return messages[:lead] + [messages[place] for place in kept], not kept and bool(places(groups))


def _exchanges(readings: list[Reading], oldest: int) -> list[list[int]]:
    """The places of messages that go together: a lone message, or a call and the results right after it.

    A call that lacks a result, and a result that lacks its call, are in none.
    """
    groups: list[list[int]] = []
    group: list[int] = []
    unanswered: Counter[str] = Counter()
    for place in range(oldest, len(readings)):
        reading = readings[place]
        if not reading.results:
            group, unanswered = [place], Counter(reading.calls)
        elif (results := Counter(reading.results)) <= unanswered:
            group.append(place)
            unanswered = unanswered - results + Counter(reading.calls)
        else:
            continue
        if not unanswered:
            groups.append(group)
    return groups
