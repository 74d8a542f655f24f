"""A thread of a framework's own items, on which the adapters build."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.threads.log import Log
from flow_memory.threads.messages import Reading, TokenCounter
from flow_memory.threads.window import Budget


class ItemHistory(Bound, ABC):
    """A subclass says how to read its framework's items, and offers these calls under the framework's names."""

    _STORAGE_KEY: str

    def __init__(
        self,
        memory: Bound,
        thread_id: Name,
        storage_key: Name | None,
        max_messages: int,
        ttl: Duration | None,
        max_token_estimate: int,
        count_tokens: TokenCounter | None,
    ) -> None:
        Bound.__init__(self, memory._settings, memory._backend)
        self.thread_id = arguments.name(self._settings, thread_id, "thread_id")
        storage_key = self._STORAGE_KEY if storage_key is None else storage_key
        self._log = Log(self._settings, storage_key, self.thread_id, max_messages or 0, ttl)
        self._budget = Budget(max_token_estimate, count_tokens)

    @abstractmethod
    def _reading(self, item: Any) -> Reading:
        """An item's role, what it costs, and the tool calls that it makes or answers."""

    def _lead(self, first: Any) -> Any:
        """What stays of the first item when the rest of its turn is cut, or None."""
        return first if self._reading(first).is_system else None

    def _saving(self, items: Sequence[Any], idempotency_key: Name | None = None) -> Plan[None]:
        if self._log.max_messages or idempotency_key is not None:
            yield from self._log.add(items, self._lead, idempotency_key)
        else:
            yield from self._log.push(items)

    def _loading(self, newest: int = 0) -> Plan[list[Any]]:
        if not (self._log.max_messages or self._budget.tokens):
            return (yield from self._log.read(newest))
        return self._newest_turns((yield from self._log.read()))[-newest:]

    def _clearing(self) -> Plan[None]:
        yield from self._log.clear()

    def _popping(self) -> Plan[Any]:
        return self._log.pop()

    _save, _save_async = blocking(_saving), awaitable(_saving)
    _load, _load_async = blocking(_loading), awaitable(_loading)
    _clear, _clear_async = blocking(_clearing), awaitable(_clearing)
    _pop_async = awaitable(_popping)

    def _newest_turns(self, items: list[Any]) -> list[Any]:
        """A turn runs from a user's message to the next, so a cut never parts a tool call from its result."""
        readings = [self._reading(item) for item in items]
        cap = self._log.max_messages
        # A list that was trimmed can be under its limit again, after a pop or once the limit is raised.
        uncut = (not cap or len(items) < cap) and not _has_result_without_call(readings)
        if not items or (uncut and self._budget.cost(readings) <= self._budget.tokens):
            return items
        lead = [] if (first := self._lead(items[0])) is None else [first]
        oldest = max(len(lead), len(items) - cap + len(lead)) if cap else len(lead)
        starts = [place for place in range(oldest, len(items)) if readings[place].starts_turn] + [len(items)]
        turns = [readings[start:end] for start, end in pairwise(starts)]
        fitting = self._budget.fitting(turns, [self._reading(item) for item in lead])
        return [] if fitting is None else lead + items[starts[-1 - fitting] :]


def _has_result_without_call(readings: Sequence[Reading]) -> bool:
    calls: set[str] = set()
    for reading in readings:
        if not calls.issuperset(reading.results):
            return True
        calls.update(reading.calls)
    return False
