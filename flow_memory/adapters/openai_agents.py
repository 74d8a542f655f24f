"""A `Session` for the OpenAI Agents SDK. Needs the extra `openai-agents`."""

from typing import Any

from agents import SessionSettings, TResponseInputItem

from flow_memory.adapters.history import History
from flow_memory.aliases import Name
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.threads.messages import Reading

__all__ = ["FlowMemorySession"]


class FlowMemorySession(History):
    """Pass it as `Runner.run(..., session=)`. The options are those of `History`."""

    _STORAGE_KEY = "openai-agents"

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

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The items, oldest first; with a limit, here or in the session's settings, the latest that many."""
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        if limit is not None and limit <= 0:
            return []
        return await self._load_async(limit or 0)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Add the items together, atomically."""
        await self._save_async(items)

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove and return the latest item; None if there is none."""
        item: TResponseInputItem | None = await self._pop_async()
        return item

    async def clear_session(self) -> None:
        await self._clear_async()

    def _reading(self, item: Any) -> Reading:
        reading = Reading(item.get("role", ""))
        for name in ("content", "summary", "output"):
            reading.add_content(item.get(name))
        for name in ("arguments", "input", "action"):
            reading.add_data(item.get(name))
        if call_id := item.get("call_id"):
            (reading.results if item.get("type", "").endswith("_output") else reading.calls).append(call_id)
        return reading
