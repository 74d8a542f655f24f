"""A `BaseChatMessageHistory` for LangChain. Needs the extra `langchain`."""

from collections.abc import Sequence
from typing import Any

from langchain_core.chat_history import BaseChatMessageHistory
from langchain_core.messages import BaseMessage, HumanMessage, message_to_dict, messages_from_dict

from flow_memory.adapters.history import History
from flow_memory.adapters.langchain_runs import memory_prompt, memory_tools
from flow_memory.threads.langchain_history import SUMMARY_ID, LangChainHistory

__all__ = ["FlowMemoryChatMessageHistory", "memory_prompt", "memory_tools"]


class FlowMemoryChatMessageHistory(History, LangChainHistory, BaseChatMessageHistory):
    """Keeps LangChain's messages in a thread. It takes no `idempotency_key`, since it stores each message's id once."""

    _STORAGE_KEY = "langchain"

    @property
    def messages(self) -> list[BaseMessage]:  # type: ignore[override]
        """The messages that fit the limits, oldest first."""
        return self._load()

    async def aget_messages(self) -> list[BaseMessage]:
        """Return the messages that fit the limits, oldest first."""
        return await self._load_async()

    def add_messages(self, messages: Sequence[BaseMessage]) -> None:
        """Add the messages atomically, skipping any whose id the thread has had before."""
        self._save(messages)

    async def aadd_messages(self, messages: Sequence[BaseMessage]) -> None:
        """As `add_messages`."""
        await self._save_async(messages)

    def summarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """Replace the turns before the newest `keep_last` messages with a summary, and return whether there were any.

        `summarizer` is a function from those messages to text, or a language model.
        """
        return self._summarize(summarizer, keep_last)

    async def asummarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """As `summarize`."""
        return await self._summarize_async(summarizer, keep_last)

    def clear(self) -> None:
        """Delete the thread, with its summary and its owner."""
        self._clear()

    async def aclear(self) -> None:
        """As `clear`."""
        await self._clear_async()

    def _serialize(self, given: Sequence[BaseMessage]) -> list[Any]:
        return super()._serialize([message_to_dict(message) for message in given])

    def _deserialize(self, items: list[Any]) -> list[BaseMessage]:
        items = super()._deserialize(items)
        # LangChain's validation refuses the usage_metadata of a cached answer, so it is put back afterwards.
        usages = [item["data"].pop("usage_metadata", None) for item in items]
        return [
            message if usage is None else message.model_copy(update={"usage_metadata": usage})
            for message, usage in zip(messages_from_dict(items), usages, strict=True)
        ]

    def _summary_item(self, text: str, others: Sequence[Any] = ()) -> Any:
        return message_to_dict(HumanMessage(text, id=SUMMARY_ID))
