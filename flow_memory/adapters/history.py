"""What the adapters share."""

from flow_memory.aliases import Duration, Name
from flow_memory.memory import AsyncMemory, Memory, default_memory
from flow_memory.threads.exchanges import TokenCounter
from flow_memory.threads.history import ItemHistory


class History(ItemHistory):
    """Keeps and gives back every item, unless it has a limit. Then it gives the newest whole turns."""

    def __init__(
        self,
        thread_id: Name,
        memory: Memory | AsyncMemory | None = None,
        *,
        max_messages: int = 0,
        max_token_estimate: int = 0,
        count_tokens: TokenCounter | None = None,
        storage_key: Name | None = None,
        ttl: Duration | None = None,
        user_id: Name | None = None,
    ) -> None:
        budget = max_token_estimate, count_tokens
        super().__init__(memory or default_memory(), thread_id, storage_key, max_messages, ttl, budget, user_id)
