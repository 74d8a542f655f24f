"""Lays out a thread's items for people to read, with each tool call shown together with its result."""

from dataclasses import dataclass, field
from typing import Any

from flow_memory.codec.shapes import Part, shape_of


@dataclass
class Line:
    kind: str
    """One of the kinds of `Part`. It is "result" only for a result whose call is missing."""
    text: str
    name: str
    result: str | None = None
    result_number: int = 0
    failed: bool = False


@dataclass
class Turn:
    number: int
    """The position of its item in the thread. One item can hold the turns of several speakers."""
    role: str
    lines: list[Line] = field(default_factory=list)


def turns(items: list[Any], first_number: int = 1) -> list[Turn]:
    found: list[Turn] = []
    waiting: list[tuple[str | None, Line]] = []
    for number, shape in enumerate(map(shape_of, items), first_number):
        if shape.role == "user" and not any(part.kind == "result" for part in shape.parts):
            waiting = []
        if not shape.parts:
            found.append(Turn(number, shape.role or "item"))
        for part in shape.parts:
            line = Line(part.kind, part.text, part.name)
            if part.kind == "result":
                call = _pop_call(waiting, part)
                answered = call or line
                answered.result = "\n".join(each.text or f"[{each.name}]" for each in part.inner)
                answered.result_number, answered.failed = number, part.failed
                if call:
                    continue
            waiting += [(part.call_id, line)] if part.kind == "call" else []
            is_prompt = part.kind == "text" and part.name == "system"
            role = "tool" if part.kind == "result" else "system" if is_prompt else shape.role or "item"
            if not found or (found[-1].number, found[-1].role) != (number, role):
                found.append(Turn(number, role))
            found[-1].lines.append(line)
    return found


def _pop_call(waiting: list[tuple[str | None, Line]], result: Part) -> Line | None:
    """Take the call that a result answers: by id or, if one is missing, that tool's oldest call, or the oldest."""
    same = [at for at, (call_id, _) in enumerate(waiting) if call_id is not None and call_id == result.call_id]
    by_order = [at for at, (call_id, _) in enumerate(waiting) if None in (call_id, result.call_id)]
    matches = same or [at for at in by_order if waiting[at][1].name == result.name] or by_order
    return waiting.pop(matches[0])[1] if matches else None
