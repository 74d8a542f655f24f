"""Message history for pydantic-ai. Needs the extra `pydantic-ai`."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import orjson
from pydantic_ai import AgentRunResult
from pydantic_ai.messages import BaseToolReturnPart, ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse

from flow_memory.adapters import pydantic_ai_compaction as compaction
from flow_memory.adapters.history import History
from flow_memory.adapters.pydantic_ai_runs import memory_prompt, memory_tools
from flow_memory.aliases import Name
from flow_memory.errors import InvalidInput

__all__ = ["MessageHistory", "memory_prompt", "memory_tools"]


Saved = AgentRunResult[Any] | Sequence[ModelMessage]


class MessageHistory(History):
    """Keeps pydantic-ai's messages in a thread. Pass `load()` as a run's `message_history`, and `save` its result."""

    _STORAGE_KEY = "pydantic-ai"

    async def load(self) -> list[ModelMessage]:
        """Return the messages that fit the limits, oldest first, to pass as `message_history`."""
        return await self._load_async()

    async def save(self, messages: Saved, *, idempotency_key: Name | None = None) -> None:
        """Add a run's new messages and its compaction, atomically. Pass the run's result, or a list of messages.

        If this call's `idempotency_key` was saved before, nothing is added. To replace the earlier copy instead, give
        the key to `MessageHistory`.
        """
        await self._save_async(messages, idempotency_key)

    async def summarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """Replace the turns before the newest `keep_last` messages with a summary, and return whether there were any.

        `summarizer` is a function from those messages to text, or a language model.
        """
        return await self._summarize_async(summarizer, keep_last)

    async def clear(self) -> None:
        """Delete the thread, with its summary and its owner."""
        await self._clear_async()

    def load_sync(self) -> list[ModelMessage]:
        """Return the messages that fit the limits, as `load` does, but blocking."""
        return self._load()

    def save_sync(self, messages: Saved, *, idempotency_key: Name | None = None) -> None:
        """Add a run's result or a list of messages, as `save` does, but blocking."""
        self._save(messages, idempotency_key)

    def summarize_sync(self, summarizer: Any, keep_last: int = 10) -> bool:
        """Summarise the older turns and return whether there were any, as `summarize` does, but blocking."""
        return self._summarize(summarizer, keep_last)

    def clear_sync(self) -> None:
        """Delete the thread, as `clear` does, but blocking."""
        self._clear()

    def _serialize(self, given: Any) -> list[Any]:
        if getattr(given, "compactions", None):
            return compaction.items_of(given, self._items)
        items = self._items(given.new_messages() if hasattr(given, "new_messages") else given)
        if compaction.is_missing(items):
            self._warn("the run compacted its history, but new_messages() lacks that. Pass the result itself to save.")
        return items

    def _reviser(self, items: list[Any]) -> Callable[[list[Any]], list[Any]] | None:
        def with_warning(stored: list[Any]) -> list[Any]:
            if not earlier_runs.isdisjoint(item.get("run_id") for item in stored):
                self._warn("messages that it has already are added again. Save the result, not its all_messages().")
            return items

        earlier_runs = {item["run_id"] for item in items} - {items[-1]["run_id"], None}
        return compaction.unless_erased(items) or (with_warning if earlier_runs else None)

    def _items(self, given: Any) -> list[Any]:
        given = given if isinstance(given, list) else [given]
        if not all(isinstance(message, ModelRequest | ModelResponse) for message in given):
            raise InvalidInput("save takes a run's result, or pydantic-ai's messages such as its new_messages().")
        # pydantic would lose the types of the values in its untyped fields, so those are tagged first.
        exact = [_map_untyped(message, lambda value: self._tagged(value, self._for_pydantic)) for message in given]
        return list(map(self._without_facts, ModelMessagesTypeAdapter.dump_python(exact, mode="json")))

    def _without_facts(self, item: Any) -> Any:
        """A stored copy of the instructions would keep deleted facts. Without it, the agent sends the current ones."""

        def has_facts(part: Any) -> bool:
            if part["part_kind"] == "instruction-baseline":
                return any(self._holds_facts(block.get("content") or "") for block in part["instructions"])
            return part["part_kind"] == "instruction-delta" and self._holds_facts(part["content"] or "")

        def emptied(part: Any) -> Any:
            # A system prompt with on_change="append" must keep its place, or the agent would never send it again.
            return part | {"content": ""} if part.get("context_id") and self._holds_facts(part["content"]) else part

        cleared = {"instructions": None} if self._holds_facts(item.get("instructions") or "") else {}
        return item | cleared | {"parts": [emptied(part) for part in item["parts"] if not has_facts(part)]}

    def _warn_of_facts(self, first: Any) -> None:
        super()._warn_of_facts(first | {"parts": [part for part in first["parts"] if not part.get("context_id")]})

    def _for_model(self, items: list[Any]) -> list[ModelMessage]:
        # Release 0.2 stored the facts of on_change="append".
        return self._deserialize(list(map(self._without_facts, compaction.applied(items))))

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
