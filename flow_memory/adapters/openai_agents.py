"""A `Session` for the OpenAI Agents SDK. Needs the extra `openai-agents`."""

from typing import Any

from agents import SessionSettings, TResponseInputItem

from flow_memory.adapters.history import History
from flow_memory.adapters.openai_agents_runs import memory_prompt, memory_tools
from flow_memory.aliases import Name
from flow_memory.memory import AsyncMemory, Memory

__all__ = ["FlowMemorySession", "memory_prompt", "memory_tools"]


class FlowMemorySession(History):
    """Keeps the Agents SDK's items in a thread. Pass it to the runner as `session=`.

    It takes `user_id`, `count_tokens`, `storage_key` and `ttl`, as `Memory.thread` does. With `max_token_estimate` or
    `max_messages`, the newest whole turns that fit are loaded, and `max_messages` also deletes the older ones.
    `idempotency_key` names one turn, so that a retry replaces the copy that an earlier attempt saved.
    """

    _STORAGE_KEY = "openai-agents"
    _adds_back = True

    def __init__(
        self,
        session_id: Name,
        memory: Memory | AsyncMemory | None = None,
        *,
        session_settings: SessionSettings | None = None,
        **options: Any,
    ) -> None:
        super().__init__(session_id, memory, **options)
        self.session_id = self.thread_id
        self.session_settings: SessionSettings | None = SessionSettings().resolve(session_settings)
        if self._budget.tokens and self.session_settings and self.session_settings.limit is not None:
            self._warn("a limit in session_settings makes the runner ignore max_token_estimate. Give only one.")

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the items that fit the limits, oldest first. With `limit`, return the last `limit` stored items."""
        if limit is not None:
            return await self._load_stored_async(min(limit, 2**31)) if limit > 0 else []
        self._is_new_run = True
        limit = self.session_settings.limit if self.session_settings else None
        return await self._load_async(limit or 0) if limit is None or limit > 0 else []

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add the items together, atomically."""
        await self._save_async(items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the latest item; None if there is none."""
        item: TResponseInputItem | None = await self._pop_async()
        return item

    async def clear_session(self) -> None:
        """Delete the thread, with its summary and its owner."""
        await self._clear_async()

    async def summarize(self, summarizer: Any, keep_last: int = 10) -> bool:
        """Replace the turns before the newest `keep_last` messages with a summary, and return whether there were any.

        `summarizer` is a function from those messages to text, or a language model.
        """
        return await self._summarize_async(summarizer, keep_last)

    async def _read_compaction_items(self, limit: int | None) -> tuple[list[TResponseInputItem], bool]:
        """The SDK's compaction calls this. Without it, it would read only the window, yet replace every item."""
        items = await self._load_stored_async(limit or 0)
        return items, limit is not None and len(items) < limit
