"""What a chat message must look like, and what it costs, in OpenAI's and Anthropic's shapes."""

from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass, field
from typing import Any

import orjson

from flow_memory.codec import arguments
from flow_memory.codec.jsonable import to_jsonable
from flow_memory.codec.values import refuse_oversized
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings

Message = dict[str, Any]
TokenCounter = Callable[[str], int | Sized]
"""From a message's text to the number of its tokens, or to the tokens."""

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
OTHER_PART_TOKENS = 1000
_INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio")
_TEXT_FIELDS = ("text", "thinking", "refusal")


@dataclass(slots=True)
class Reading:
    """What the context window needs to know of a message."""

    role: str
    texts: list[str] = field(default_factory=list)
    other_parts: int = 0
    calls: list[str] = field(default_factory=list)
    """Their ids. Some providers give parallel calls the same one."""
    results: list[str] = field(default_factory=list)

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def starts_turn(self) -> bool:
        return self.role == "user" and not self.results

    def add_data(self, data: object) -> None:
        """Count text as it is, and anything else as its JSON."""
        if data is not None:
            self.texts.append(data if isinstance(data, str) else orjson.dumps(data).decode())

    def add_content(self, content: object) -> None:
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                self.add_data(part)
            elif part.get("type") in ("tool_use", "server_tool_use"):
                self.add_data(part.get("input"))
                if part["type"] == "tool_use":
                    self.calls.append(str(part.get("id")))
            elif part.get("type") == "tool_result":
                self.add_content(part.get("content"))
                self.results.append(str(part.get("tool_use_id")))
            elif texts := [part[name] for name in _TEXT_FIELDS if isinstance(part.get(name), str)]:
                self.texts += texts
            else:
                self.other_parts += 1

    def tokens(self, count_tokens: TokenCounter | None) -> int:
        text = "".join(self.texts)
        counted = count_tokens(text) if count_tokens else -(-len(text) // 3)
        tokens = len(counted) if isinstance(counted, Sized) else counted
        return arguments.count(tokens, "What count_tokens returns", least=0) + self.other_parts * OTHER_PART_TOKENS


def read_message(message: Message) -> Reading:
    reading = Reading(str(message.get("role")))
    reading.add_content(message.get("content"))
    reading.add_data(message.get("refusal"))
    in_content = set(reading.calls)  # some libraries give Anthropic's calls in both shapes
    for call in message.get("tool_calls") or ():
        details = next((call[name] for name in ("function", "custom") if isinstance(call.get(name), dict)), call)
        if (call_id := str(call.get("id"))) not in in_content:
            reading.add_data(details.get("arguments", details.get("input", details.get("args"))))
            reading.calls.append(call_id)
    if isinstance(call := message.get("function_call"), dict):
        reading.add_data(call.get("arguments"))
        reading.calls.append(str(call.get("name")))
    if reading.role in ("tool", "function"):
        reading.results.append(str(message.get("tool_call_id" if reading.role == "tool" else "name")))
    return reading


def checked_messages(settings: Settings, given: object, thread_id: str) -> list[Message]:
    """One message or several, as plain dicts with the role in lower case."""
    refuse_oversized(settings, given, f"What is added to thread {thread_id!r}")
    several: Iterable[object] = given if isinstance(given, list | tuple) else [given]
    return [
        _checked(settings, message, f"Message {number} for thread {thread_id!r}")
        for number, message in enumerate(several, 1)
    ]


def _checked(settings: Settings, given: object, what: str) -> Message:
    message = to_jsonable(given, settings.max_depth - 1, what)
    if not isinstance(message, dict) or "role" not in message:
        raise InvalidInput(f"{what} has no role. Pass a dict such as {{'role': 'user', 'content': 'Hi'}}.")
    message["role"] = arguments.choice(message["role"], f"{what}: its role", ROLES)
    content, calls = message.get("content"), message.get("tool_calls") or []
    may_lack_content = message["role"] == "assistant" and any(map(message.get, _INSTEAD_OF_CONTENT))
    if not isinstance(content, str | list) and not (content is None and may_lack_content):
        raise InvalidInput(f"{what} needs content: text or a list of parts, or None beside an assistant's tool calls.")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InvalidInput(f"{what} has tool_calls that are not a list of dicts. Pass them as the model gave them.")
    return message
