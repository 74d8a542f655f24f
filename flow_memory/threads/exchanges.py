"""What the context window needs to know of a message, and which messages go together."""

from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

from flow_memory.codec import arguments
from flow_memory.codec.shapes import shape_of

TokenCounter = Callable[[str], int | Sized]
"""From a message's text to the number of its tokens, or to the tokens."""

MEDIA_TOKENS = 1000


@dataclass(slots=True)
class Reading:
    role: str
    texts: list[str] = field(default_factory=list)
    media: int = 0
    calls: list[str | None] = field(default_factory=list)
    """Their ids. Some providers give parallel calls the same one, and some give none."""
    results: list[str | None] = field(default_factory=list)
    is_piece: bool = False
    needs_next: bool = False
    """The Responses API refuses a reasoning item without the item that follows it, and that item without it."""

    @property
    def is_system(self) -> bool:
        return self.role == "system"

    @property
    def starts_turn(self) -> bool:
        """An item that cannot be read, such as an encrypted one, is a turn by itself."""
        return self.role in ("user", "") and not self.results

    def tokens(self, count_tokens: TokenCounter | None) -> int:
        text = "".join(self.texts)
        counted = count_tokens(text) if count_tokens else -(-len(text) // 3)
        tokens = len(counted) if isinstance(counted, Sized) else counted
        return arguments.count(tokens, "What count_tokens returns", least=0) + self.media * MEDIA_TOKENS


def read_message(message: Any) -> Reading:
    shape = shape_of(message)
    reading = Reading(shape.role, is_piece=shape.is_piece)
    for part in shape.parts:
        if part.kind in ("call", "result"):
            (reading.calls if part.kind == "call" else reading.results).append(part.call_id)
        for each in (part, *part.inner):
            reading.texts.append(each.text)
            reading.media += each.kind == "media"
    reading.needs_next = shape.is_piece and message.get("type") == "reasoning"
    return reading


def answered(waiting: Sequence[str | None], results: Sequence[str | None]) -> list[str | None] | None:
    """The calls that are left; None if a result has no call. Where an id is missing, they pair by order."""
    left = list(waiting)
    for result in sorted(results, key=lambda each: each is None):
        if result in left:
            left.remove(result)
        elif left and (result is None or None in left):
            left.remove(left[0] if result is None else None)
        else:
            return None
    return left


def exchanges(readings: Sequence[Reading], oldest: int = 0) -> list[list[int]]:
    """The places of messages that go together: a lone message, or calls and the results right after them.

    A call that lacks a result, and a result that lacks its call, are in none.
    """
    groups: list[list[int]] = []
    group: list[int] = []
    waiting: list[str | None] = []
    for place in range(oldest, len(readings)):
        reading, last = readings[place], readings[group[-1]] if group else None
        if reading.results:
            if (left := answered(waiting, reading.results)) is None:
                continue
            waiting = left
        elif not (
            last
            and last.is_piece
            and reading.role == "assistant"
            and (last.needs_next or (waiting and reading.is_piece))
        ):
            # What follows a reasoning item in the same answer goes with it.
            before = groups[-1] if groups and groups[-1][-1] == place - 1 else []
            goes_on = reading.is_piece and before and readings[before[0]].needs_next and readings[before[-1]].is_piece
            group, waiting = groups.pop() if goes_on and reading.calls else [], []
        group.append(place)
        waiting += reading.calls
        if not waiting and not reading.needs_next:
            groups.append(group)
            group = []
    return groups
