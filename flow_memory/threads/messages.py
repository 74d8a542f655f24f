"""Checks the shape and size of the messages that are added to a thread."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from flow_memory.codec import arguments
from flow_memory.codec.exact import TAG, tagged
from flow_memory.codec.jsonable import to_jsonable
from flow_memory.codec.times import checked_past
from flow_memory.codec.values import room_after
from flow_memory.errors import InvalidInput, LimitExceeded
from flow_memory.settings import Settings

Message = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_INSTEAD_OF_CONTENT = ("tool_calls", "function_call", "refusal", "audio", "reasoning_content", "reasoning", "thinking")
# How the `type` ends for the items of OpenAI's Responses API that have no role.
_NO_ROLE = ("reasoning", "item_reference", "compaction", "_call", "_output", "_request", "_response", "_list_tools")


@lru_cache(maxsize=16)
def message_limits(settings: Settings) -> Settings:
    """Return the settings with higher size limits, since a message can hold a photo and a call several of them."""
    most = max(settings.max_message_bytes, settings.max_value_bytes)
    return replace(settings, max_value_bytes=most, max_call_bytes=max(4 * most, settings.max_call_bytes))


def refuse_oversized(settings: Settings, messages: Iterable[Any], thread_id: str) -> None:
    """Raise `LimitExceeded` for messages that are too large, before memory is spent on copying or encoding them."""
    limits = message_limits(settings)
    room = limits.max_call_bytes
    for message in messages:
        size = limits.max_value_bytes - room_after(message, limits.max_value_bytes, settings.max_depth)
        if size > limits.max_value_bytes or (room := room - size) < 0:
            raise LimitExceeded(
                f"Thread {thread_id!r} takes at most {limits.max_value_bytes:,} bytes in a message, and "
                f"{limits.max_call_bytes:,} in a call. Store a reference, or raise FLOW_MEMORY_MAX_MESSAGE_BYTES."
            )


def checked_messages(settings: Settings, given: object, thread_id: str) -> list[Message]:
    """Check one message or several, and return them as JSON data with each role in lower case."""
    several: Iterable[object] = given if isinstance(given, list | tuple) else [given]
    refuse_oversized(settings, several, thread_id)
    return [
        _checked(settings, message, f"Message {number} for thread {thread_id!r}")
        for number, message in enumerate(several, 1)
    ]


def checked_times(at: object, count: int) -> list[datetime | None]:
    """Return the time of each of `count` messages, or nothing if no time is given."""
    if not isinstance(at, list | tuple):
        return [] if at is None else [checked_past(at, "at")] * count
    if len(at) != count:
        raise InvalidInput(f"at has {len(at)} times for {count} messages. Pass one time, or one for each message.")
    return [checked_past(each, "at") for each in at]


def _checked(settings: Settings, given: object, what: str) -> Message:
    depth = settings.max_depth - 1
    message = to_jsonable(tagged(given, depth, partial(_as_sent, depth, what), keeps_types=False), depth, what)
    if isinstance(message, dict) and "role" not in message and str(message.get("type")).endswith(_NO_ROLE):
        return message
    if not isinstance(message, dict) or "role" not in message:
        raise InvalidInput(f"{what} has no role. Pass a dict such as {{'role': 'user', 'content': 'Hi'}}.")
    message["role"] = arguments.choice(message["role"], f"{what}: its role", ROLES)
    content, calls = message.get("content", message.get("parts")), message.get("tool_calls") or []
    may_lack_content = message["role"] == "assistant" and any(map(message.get, _INSTEAD_OF_CONTENT))
    is_tagged = isinstance(content, dict) and TAG in content
    if not (isinstance(content, str | list) or is_tagged or (content is None and may_lack_content)):
        raise InvalidInput(f"{what} needs content: text or a list of parts, or None beside an assistant's tool calls.")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise InvalidInput(f"{what} has tool_calls that are not a list of dicts. Pass them as the model gave them.")
    return message


def _as_sent(depth: int, what: str, value: Any) -> Any:
    """Convert an SDK's object to the dict that the SDK would send, which lacks the fields that were never set."""
    if not hasattr(value, "model_fields_set"):
        return value
    if hasattr(value, "to_dict"):  # OpenAI and Anthropic: this uses the API's field names, not Python's
        data = value.to_dict(exclude_unset=True, warnings=False)
        return tagged(_without_unset(value, data), depth, lambda same: same, keeps_types=False)
    return _without_unset(value, to_jsonable(value, depth, what))


def _without_unset(source: Any, data: Any) -> Any:
    if isinstance(source, list | tuple) and isinstance(data, list):
        return list(map(_without_unset, source, data))
    if not (hasattr(source, "model_fields_set") and isinstance(data, dict)):
        return data
    unsent = {name for name in type(source).model_fields.keys() - source.model_fields_set if data.get(name) is None}
    unsent.update(getattr(source, "__api_exclude__", ()))
    return {name: _without_unset(getattr(source, name, None), data[name]) for name in data if name not in unsent}
