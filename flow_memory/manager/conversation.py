"""A thread's items as turns to read, in the shapes of OpenAI, Anthropic, LangChain and pydantic-ai.

A thread can hold any JSON. What is not recognised is shown as JSON.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flow_memory.manager.display import pretty

_ROLES = {"human": "user", "ai": "assistant", "function": "tool", "developer": "system"}
_ROLES_OF_PARTS = {"system-prompt": "system", "user-prompt": "user", "tool-return": "tool", "retry-prompt": "tool"}
_CALLS = ("tool_use", "server_tool_use", "tool-call", "tool_call", "function_call", "function", "custom")
_RESULTS = ("tool_result", "tool-return", "retry-prompt", "function_call_output")


@dataclass(frozen=True)
class Part:
    text: str
    label: str | None = None
    """None for words that were said."""


@dataclass(frozen=True)
class Turn:
    role: str
    parts: list[Part]


def turns(item: Any) -> list[Turn]:
    if not isinstance(item, dict):
        return [Turn("item", list(_parts(item)))]
    kind = str(item.get("type", ""))
    if "role" in item:
        return [_message(str(item["role"]), item)]
    if kind and isinstance(data := item.get("data"), dict) and "content" in data:
        return [_message(str(data.get("role") or kind.removesuffix("MessageChunk")), data)]
    if item.get("kind") in ("request", "response") and isinstance(parts := item.get("parts"), list) and parts:
        kinds = [str(part.get("part_kind")) if isinstance(part, dict) else "" for part in parts]
        return [
            Turn(_ROLES_OF_PARTS.get(its_kind, "assistant"), list(_parts(part)))
            for its_kind, part in zip(kinds, parts, strict=True)
        ]
    role = "tool" if kind.endswith("_output") else "assistant" if kind.endswith(("_call", "reasoning")) else "item"
    return [Turn(role, list(_parts(item)))]


def _message(role: str, message: dict[str, Any]) -> Turn:
    role = _ROLES.get(role.lower(), role.lower())
    parts = [*_parts(message.get("content")), *_parts(message.get("refusal"))]
    if role == "tool":
        parts = [Part(part.text, part.label or "Result") for part in parts]
    listed = message.get("tool_calls")
    for call in [*(listed if isinstance(listed, list) else []), message.get("function_call")]:
        if isinstance(call, dict):
            parts.append(_call(call))
    return Turn(role, parts)


def _parts(content: Any) -> Iterator[Part]:
    if isinstance(content, list):
        for each in content:
            yield from _parts(each)
    elif isinstance(content, dict):
        yield from _typed_part(content)
    elif content not in (None, ""):
        yield Part(_text(content))


def _typed_part(part: dict[str, Any]) -> Iterator[Part]:
    kind = str(part.get("type") or part.get("part_kind") or part.get("kind") or "data")
    if kind in _CALLS:
        yield _call(part)
    elif kind in _RESULTS:
        yield Part(_text(part.get("content", part.get("output"))), "Result")
    elif kind == "thinking":
        yield Part(_text(part.get("thinking", part.get("content"))), "Thinking")
    elif isinstance(words := part.get("text", part.get("refusal")), str):
        yield Part(words)
    elif kind in ("system-prompt", "user-prompt", "text"):
        yield from _parts(part.get("content"))
    else:
        yield Part(pretty(part), kind.replace("_", " ").capitalize())


def _call(call: dict[str, Any]) -> Part:
    details = next((call[name] for name in ("function", "custom") if isinstance(call.get(name), dict)), call)
    given = details.get("arguments", details.get("input", details.get("args")))
    return Part(_text(given), f"Calls {details.get('name') or details.get('tool_name') or 'a tool'}")


def _text(data: Any) -> str:
    return data if isinstance(data, str) else pretty(data)
