"""Message history for pydantic-ai. Needs the extra `pydantic-ai`."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import orjson
from pydantic_ai.messages import BaseToolReturnPart, ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse

from flow_memory.adapters.history import History
from flow_memory.adapters.pydantic_ai_runs import memory_prompt, memory_tools
from flow_memory.aliases import Name
from flow_memory.errors import InvalidInput

__all__ = ["MessageHistory", "memory_prompt", "memory_tools"]


class MessageHistory(History):
    """Pass `load()` to the agent as `message_history`, and `save` the result's `new_messages()`."""

    _STORAGE_KEY = "pydantic-ai"

    async def load(self) -> list[ModelMessage]:
        """Return the history, oldest first."""
        return await self._load_async()

    async def save(self, messages: Sequence[ModelMessage], *, idempotency_key: Name | None = None) -> None:
        """Add the messages together, atomically."""
        await self._save_async(messages, idempotency_key)

    async def summarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """Summarise the older turns, as `Thread.summarize` does. Return whether any were replaced."""
        return await self._summarize_async(summarizer, keep_last)

    async def clear(self) -> None:
        """Delete the whole history."""
        await self._clear_async()

    def load_sync(self) -> list[ModelMessage]:
        return self._load()

    def save_sync(self, messages: Sequence[ModelMessage], *, idempotency_key: Name | None = None) -> None:
        self._save(messages, idempotency_key)

    def summarize_sync(self, summarizer: Any, keep_last: int = 10) -> bool:
        return self._summarize(summarizer, keep_last)

    def clear_sync(self) -> None:
        self._clear()

    def _serialize(self, given: Sequence[ModelMessage]) -> list[Any]:
        if not all(isinstance(message, ModelRequest | ModelResponse) for message in given):
            raise InvalidInput("save takes pydantic-ai's messages, such as a result's new_messages().")
        # pydantic would lose the types of the values in its untyped fields, so those are tagged first.
        exact = [_map_untyped(message, lambda value: self._tagged(value, self._for_pydantic)) for message in given]
        items: list[Any] = ModelMessagesTypeAdapter.dump_python(exact, mode="json")
        for item in items:
            # The agent rebuilds its instructions for each call, and a stored copy would keep deleted facts.
            if self._holds_facts(item.get("instructions") or ""):
                item["instructions"] = None
        return items

    def _for_pydantic(self, value: Any) -> Any:
        return value if type(value).__module__.startswith("pydantic_ai.") else self._as_json(value)

    def _deserialize(self, items: list[Any]) -> list[ModelMessage]:
        messages = ModelMessagesTypeAdapter.validate_json(orjson.dumps(items))
        return [_map_untyped(message, self._restored) for message in messages]

    def _summary_item(self, text: str, others: Sequence[Any] = ()) -> Any:
        return {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": text}]}

    def _system_part(self, first: Any) -> Any:
        """The first request holds both prompts. Keep the system's: given a history, pydantic-ai adds none."""
        return _with_parts(first, of_system=True)

    def _non_system_part(self, first: Any) -> Any:
        return _with_parts(first, of_system=False)


def _with_parts(item: Any, *, of_system: bool) -> Any:
    parts = [part for part in item["parts"] if (part["part_kind"] == "system-prompt") == of_system]
    return {**item, "parts": parts} if parts else None


def _map_untyped(message: Any, change: Callable[[Any], Any]) -> Any:
    """Copy a message and its parts, applying `change` to each field that can hold any type."""
    changed = copy(message)
    content = ["content"] if isinstance(message, BaseToolReturnPart) else []
    for name in ("args", "metadata", "provider_details", *content):
        value = getattr(message, name, None)
        if value is not None and not (name == "args" and isinstance(value, str)):
            setattr(changed, name, change(value))
    if hasattr(message, "parts"):
        changed.parts = [_map_untyped(part, change) for part in message.parts]
    return changed
