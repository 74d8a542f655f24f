"""A `BaseChatMessageHistory` for LangChain. Needs the extra `langchain`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, HumanMessage, message_to_dict, messages_from_dict

from flow_memory.adapters.history import History
from flow_memory.threads.identified import SUMMARY_ID, IdentifiedHistory

__all__ = ["FlowMemoryChatMessageHistory"]


class FlowMemoryChatMessageHistory(History, IdentifiedHistory, BaseChatMessageHistory):
    """LangChain's messages in a thread. Those of one call are added atomically, but for any whose id is stored."""

    _STORAGE_KEY = "langchain"

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        return self._load()

    async def aget_messages(self) -> list[BaseMessage]:
        return await self._load_async()

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        self._save(messages)

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        await self._save_async(messages)

    def summarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """As `Thread.summarize`, by whole turns. Says whether anything was folded."""
        return self._summarize(summarizer, keep_last)

    async def asummarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        return await self._summarize_async(summarizer, keep_last)

    def clear(self) -> None:
        self._clear()

    async def aclear(self) -> None:
        await self._clear_async()

    def _items(self, given: Sequence[BaseMessage]) -> list[Any]:
        return super()._items([message_to_dict(message) for message in given])

    def _given_out(self, items: list[Any]) -> list[BaseMessage]:
        items = super()._given_out(items)
        # A cached answer has a usage that LangChain's own validation refuses.
        usages = [item["data"].pop("usage_metadata", None) for item in items]
        return [
            message if usage is None else message.model_copy(update={"usage_metadata": usage})
            for message, usage in zip(messages_from_dict(items), usages, strict=True)
        ]

    def _summary_item(self, text: str) -> Any:
        return message_to_dict(HumanMessage(text, id=SUMMARY_ID))
