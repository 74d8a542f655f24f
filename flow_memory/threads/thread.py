"""A conversation thread, blocking and async."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flow_memory.aliases import Name
from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.threads.log import Log
from flow_memory.threads.messages import Message, checked_messages, read_message
from flow_memory.threads.window import Budget, context_window


@dataclass(frozen=True)
class ThreadState:
    """A thread right after a call."""

    thread_id: str
    messages: list[Message]
    message_count: int
    context_window: list[Message]
    """The newest messages that fit, ready for a chat API."""
    updated: bool = False
    """Whether this call changed the messages."""
    over_budget: bool = False
    """Whether the token budget left the newest message out of the window."""
    error: str | None = None


class _Thread(Bound):
    def __init__(self, memory: Bound, log: Log, budget: Budget, start_on: str | None) -> None:
        super().__init__(memory._settings, memory._backend)
        self._log = log
        self._budget = budget
        self._start_on_user = start_on is not None and bool(arguments.choice(start_on, "start_on", ("user",)))

    @property
    def thread_id(self) -> str:
        return self._log.thread_id

    def _state(self, messages: list[Message], updated: bool) -> ThreadState:
        window, over_budget = context_window(messages, self._budget, self._log.max_messages, self._start_on_user)
        return ThreadState(self.thread_id, messages, len(messages), window, updated, over_budget)

    def _add(
        self, message: Mapping[str, Any] | Sequence[Mapping[str, Any]], *, idempotency_key: Name | None = None
    ) -> Plan[ThreadState]:
        """Add one message or several, and drop the oldest beyond `max_messages`, in one atomic step."""
        messages = checked_messages(self._settings, message, self.thread_id)
        # A tokenizer that fails should do so before anything is stored.
        self._budget.cost([read_message(each) for each in messages])
        added = yield from self._log.add(messages, lambda head: read_message(head).is_system, idempotency_key)
        return self._state(*added)

    def _retrieve(self) -> Plan[ThreadState]:
        """The thread as it is; empty if it does not exist. Nothing is deleted, whatever the limits."""
        return self._state((yield from self._log.read()), False)

    def _clear(self, *, idempotency_key: Name | None = None) -> Plan[ThreadState]:
        """Delete the thread, with its stored `max_messages` and `ttl`."""
        return self._state(*(yield from self._log.clear(idempotency_key)))


class Thread(_Thread):
    """One conversation, from `Memory.thread`."""

    add = blocking(_Thread._add)
    retrieve = blocking(_Thread._retrieve)
    clear = blocking(_Thread._clear)


class AsyncThread(_Thread):
    """The calls of `Thread`, awaited. From `AsyncMemory.thread`."""

    add = awaitable(_Thread._add)
    retrieve = awaitable(_Thread._retrieve)
    clear = awaitable(_Thread._clear)
