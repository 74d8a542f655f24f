"""Message history for pydantic-ai. Needs the extra `pydantic-ai`."""

from collections.abc import Sequence
from typing import Any

import orjson
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter

from flow_memory.adapters.history import History
from flow_memory.aliases import Name
from flow_memory.engine.plans import Plan, awaitable, blocking
from flow_memory.threads.messages import Reading

__all__ = ["MessageHistory"]


class MessageHistory(History):
    """Pass `load()` as a run's `message_history`, and `save` its `new_messages()`."""

    _STORAGE_KEY = "pydantic-ai"

    def _load_messages(self) -> Plan[list[ModelMessage]]:
        """The history, oldest first."""
        return ModelMessagesTypeAdapter.validate_json(orjson.dumps((yield from self._load())))

    def _save_messages(self, messages: Sequence[ModelMessage], *, idempotency_key: Name | None = None) -> Plan[None]:
        """Add the messages together, atomically."""
        yield from self._save(ModelMessagesTypeAdapter.dump_python(list(messages), mode="json"), idempotency_key)

    load = awaitable(_load_messages)
    save = awaitable(_save_messages)
    clear = awaitable(History._clear)
    load_sync = blocking(_load_messages)
    save_sync = blocking(_save_messages)
    clear_sync = blocking(History._clear)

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
