"""Chooses the context window: the newest messages that fit the limits and that a chat API accepts."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from flow_memory.codec import arguments
from flow_memory.codec.shapes import shape_of
from flow_memory.errors import InvalidInput

TokenCounter = Callable[[str], int | Sized]
"""A function from a message's text to its number of tokens, or to the tokens themselves."""

_MEDIA_TOKENS = 1000
_LOOK_BACK = 4
"""How many messages before a cut are read, to see whether the cut would split an exchange."""


@dataclass(slots=True)
class MessageInfo:
    role: str
    texts: list[str] = field(default_factory=list)
    media: int = 0
    calls: list[str | None] = field(default_factory=list)
    """The ids of its tool calls. Some providers give parallel calls the same id, and some give none."""
    results: list[str | None] = field(default_factory=list)
    is_fragment: bool = False
    needs_next: bool = False
    """True for a reasoning item, which OpenAI's Responses API accepts only together with the next item."""

    @property
    def is_system(self) -> bool:
        return self.role == "system"

    @property
    def starts_turn(self) -> bool:
        """A user's message starts a turn. So does an item with no readable role, such as an encrypted one."""
        return self.role in ("user", "") and not self.results

    def tokens(self, count_tokens: TokenCounter | None) -> int:
        text = "".join(self.texts)
        counted = count_tokens(text) if count_tokens else -(-len(text) // 3)
        tokens = len(counted) if isinstance(counted, Sized) else counted
        return arguments.count(tokens, "What count_tokens returns", least=0) + self.media * _MEDIA_TOKENS


def message_info(message: Any) -> MessageInfo:
    shape = shape_of(message)
    info = MessageInfo(shape.role, is_fragment=shape.is_fragment)
    for part in shape.parts:
        if part.kind in ("call", "result"):
            (info.calls if part.kind == "call" else info.results).append(part.call_id)
        for each in (part, *part.inner):
            info.texts.append(each.text)
            info.media += each.kind == "media"
    info.needs_next = shape.is_fragment and message.get("type") == "reasoning"
    return info


def unanswered_calls(waiting: Sequence[str | None], results: Sequence[str | None]) -> list[str | None] | None:
    """Return the calls that still lack a result, or None if a result has no call. Missing ids pair by order."""
    left = list(waiting)
    for result in sorted(results, key=lambda each: each is None):
        if result in left:
            left.remove(result)
        elif left and (result is None or None in left):
            left.remove(left[0] if result is None else None)
        else:
            return None
    return left


def _exchanges(infos: Sequence[MessageInfo]) -> list[list[int]]:
    """Group the indexes of messages that are kept or dropped together: one message, or tool calls and their results.

    A call without its result, and a result without its call, are left out, since chat APIs refuse them.
    """
    groups: list[list[int]] = []
    group: list[int] = []
    waiting: list[str | None] = []
    for index, info in enumerate(infos):
        last = infos[group[-1]] if group else None
        is_same_answer = last and last.is_fragment and (last.needs_next or (waiting and info.is_fragment))
        if info.results:
            if (left := unanswered_calls(waiting, info.results)) is None:
                continue
            waiting = left
        elif not (is_same_answer and info.role == "assistant"):
            # Start a new group, unless this call belongs to the answer that a reasoning item began just before.
            before = groups[-1] if groups and groups[-1][-1] == index - 1 else []
            goes_on = info.is_fragment and before and infos[before[0]].needs_next and infos[before[-1]].is_fragment
            group, waiting = groups.pop() if goes_on and info.calls else [], []
        group.append(index)
        waiting += info.calls
        if not waiting and not info.needs_next:
            groups.append(group)
            group = []
    return groups


@dataclass(frozen=True)
class Budget:
    """A limit on tokens (0 for none), and the function that counts them."""

    tokens: int = 0
    count_tokens: TokenCounter | None = None

    def __post_init__(self) -> None:
        arguments.count(self.tokens, "max_token_estimate", least=0)
        if self.count_tokens is not None and not callable(self.count_tokens):
            raise InvalidInput("count_tokens must be a function from text to a number of tokens.")

    def cost(self, infos: Sequence[MessageInfo]) -> int:
        return sum(info.tokens(self.count_tokens) for info in infos) if self.tokens else 0

    def fitting(self, groups: Sequence[Sequence[MessageInfo]], prefix: Sequence[MessageInfo]) -> int | None:
        """Count the newest groups that fit after `prefix`. Return None if `prefix` alone is over the budget."""
        room = (self.tokens or inf) - self.cost(prefix)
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
    is_final: bool
    """Whether the window would be the same if older messages were read too."""


def context_window(
    prefix: list[Any], messages: list[Any], budget: Budget, max_count: int | None, start_on_user: bool
) -> Window:
    """Return `prefix` (the system message and summary), then at most `max_count` of the newest messages."""
    oldest = 0 if max_count is None else len(messages) - max_count
    messages = messages[max(oldest - _LOOK_BACK, 0) :]
    infos, is_capped = list(map(message_info, messages)), oldest >= _LOOK_BACK
    groups = [group for group in _exchanges(infos) if group[0] >= min(oldest, _LOOK_BACK)]
    fitting = budget.fitting([[infos[index] for index in group] for group in groups], list(map(message_info, prefix)))
    if fitting is None:
        return Window([], True, True)
    chosen = groups[len(groups) - fitting :]
    starts = (at for at, group in enumerate(chosen) if not start_on_user or infos[group[0]].starts_turn)
    kept = [messages[index] for group in chosen[next(starts, len(chosen)) :] for index in group]
    # The oldest group may lack messages that were not read, so the window is final only if the cut is past it.
    return Window(prefix + kept, fitting < len(groups) and not kept, is_capped or fitting < len(groups) - 1)


def newest_turns(prefix: list[Any], items: list[Any], budget: Budget, max_count: int | None, is_whole: bool) -> Window:
    """Return `prefix`, then the newest whole turns. A turn lasts from one user's message to the next.

    The newest turn may exceed `max_count`; only the budget cuts it. `is_whole` says that `items` is the whole thread.
    """
    infos, prefix_infos = list(map(message_info, items)), list(map(message_info, prefix))
    starts = [index for index, info in enumerate(infos) if info.starts_turn]
    if not starts:
        return context_window(prefix, items, budget, max_count, False) if is_whole else Window([], False, False)
    oldest = 0 if max_count is None else min(len(items) - max_count, starts[-1])
    bounds = [*(start for start in starts if start >= oldest), len(items)]
    fitting = budget.fitting([infos[start:end] for start, end in pairwise(bounds)], prefix_infos)
    if fitting:
        is_final = fitting < len(bounds) - 1 or (max_count is not None and len(items) >= max_count)
        return Window(prefix + items[bounds[-1 - fitting] :], False, is_final)
    question, *rest = items[starts[-1] :]
    shortened = context_window([*prefix, question], rest, budget, None, False).messages
    return Window(shortened or ([] if fitting is None else prefix), True, True)


def has_result_without_call(infos: Sequence[MessageInfo]) -> bool:
    calls: list[str | None] = []
    for info in infos:
        if (left := unanswered_calls(calls, info.results)) is None:
            return True
        calls = left + info.calls
    return False
