"""Message history for pydantic-ai. Needs the extra `pydantic-ai`."""

from collections.abc import Sequence
from typing import Any

import orjson
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from flow_memory.adapters.history import History
from flow_memory.aliases import Name
from flow_memory.threads.messages import Reading

__all__ = ["MessageHistory"]


class MessageHistory(History):
    """Pass `load()` as a run's `message_history`, and `save` its `new_messages()`."""

    _STORAGE_KEY = "pydantic-ai"

    async def load(self) -> list[ModelMessage]:
        """The history, oldest first."""
        return _messages(await self._load_async())

    async def save(self, messages: Sequence[ModelMessage], *, idempotency_key: Name | None = None) -> None:
        """Add the messages together, atomically."""
        await self._save_async(_items(messages), idempotency_key)

    async def clear(self) -> None:
        """Delete the whole history."""
        await self._clear_async()

    def load_sync(self) -> list[ModelMessage]:
        return _messages(self._load())

    def save_sync(self, messages: Sequence[ModelMessage], *, idempotency_key: Name | None = None) -> None:
        self._save(_items(messages), idempotency_key)

    def clear_sync(self) -> None:
        self._clear()

    def _reading(self, item: Any) -> Reading:
        kinds = {part["part_kind"] for part in item["parts"]}
        reading = Reading("user" if "user-prompt" in kinds else item["kind"])
        for part in item["parts"]:
            if part["part_kind"] in ("user-prompt", "file"):
                reading.add_content(part["content"])
            else:
                reading.add_data(part.get("content", part.get("args")))
            if part.get("tool_name"):
                (reading.results if item["kind"] == "request" else reading.calls).append(part["tool_call_id"])
        return reading

    def _lead(self, first: Any) -> Any:
        """The system prompt shares the first request with the user's, and is not made again for a history."""
        parts = [part for part in first["parts"] if part["part_kind"] == "system-prompt"]
        return {**first, "parts": parts} if parts else None


def _messages(items: list[Any]) -> list[ModelMessage]:
    return ModelMessagesTypeAdapter.validate_json(orjson.dumps(items))


def _items(messages: Sequence[ModelMessage]) -> Any:
    return ModelMessagesTypeAdapter.dump_python(list(messages), mode="json")
