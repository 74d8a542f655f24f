"""The base class of the adapters that keep a list of messages."""

from flow_memory.aliases import Duration, Name
from flow_memory.errors import InvalidInput
from flow_memory.memory import AsyncMemory, Memory, default_memory
from flow_memory.threads.turns import TurnHistory
from flow_memory.threads.window import Budget, TokenCounter


def checked_memory(given: object) -> Memory | AsyncMemory:
    """Return an adapter's argument `memory`, or for None the default."""
    if not isinstance(given, Memory | AsyncMemory | None):
        raise InvalidInput(f"memory is a {type(given).__name__}. Pass a Memory, such as Memory(url), or leave it out.")
    return given or default_memory()


class History(TurnHistory):
    """Keeps a framework's history in a thread. Each adapter gives it the framework's methods."""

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
        idempotency_key: Name | None = None,
    ) -> None:
        """Open the history in the thread `thread_id`, which `user_id` owns. Without a limit, all is kept and loaded.

        With `max_token_estimate` or `max_messages`, the newest whole turns that fit are loaded. `max_messages` also
        deletes the older ones. `count_tokens`, `storage_key` and `ttl` are as in `Memory.thread`.

        `idempotency_key` names one turn. If an earlier attempt saved that turn, this one does not load it, and replaces
        it.
        """
        budget = Budget(max_token_estimate, count_tokens)
        super().__init__(checked_memory(memory), thread_id, storage_key, max_messages, ttl, budget, user_id)
        self._name_turn(idempotency_key)
