"""A `BaseChatMessageHistory` for LangChain. Needs the extra `langchain`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, message_to_dict, messages_from_dict

from flow_memory.adapters.history import History
from flow_memory.threads.messages import Reading

__all__ = ["FlowMemoryChatMessageHistory"]

_ROLES = {"human": "user", "HumanMessageChunk": "user", "system": "system", "SystemMessageChunk": "system"}


class FlowMemoryChatMessageHistory(History, BaseChatMessageHistory):
    """LangChain's messages in a thread. Those of one call are added together, atomically."""

    _STORAGE_KEY = "langchain"

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return messages_from_dict(self._load())

    async def aget_messages(self) -> list[BaseMessage]:
        return messages_from_dict(await self._load_async())

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._save([message_to_dict(message) for message in messages])

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        await self._save_async([message_to_dict(message) for message in messages])

    def clear(self) -> None:
        self._clear()

    async def aclear(self) -> None:
        await self._clear_async()

    def _reading(self, item: Any) -> Reading:
        data = item["data"]
        reading = Reading(_ROLES.get(item["type"]) or data.get("role", ""))
        reading.add_content(data["content"])
        for call in data.get("tool_calls", ()):
            if call["id"] not in reading.calls:  # Anthropic's calls are in the content as well
                reading.add_data(call["args"])
        reading.calls += [call["id"] for kind in ("tool_calls", "invalid_tool_calls") for call in data.get(kind, ())]
        if "tool_call_id" in data:
            reading.results.append(data["tool_call_id"])
        return reading
