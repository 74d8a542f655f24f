"""A conversation thread, blocking and async."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from flow_memory.aliases import Name
from flow_memory.codec import arguments, values
from flow_memory.codec.exact import restored
from flow_memory.codec.times import Moment
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.engine.prompts import SUMMARY_HEADING, warn_of_facts
from flow_memory.threads.log import FIRST_PAGE, Log, Tail
from flow_memory.threads.messages import Message, checked_messages, checked_times
from flow_memory.threads.summaries import Summarizable
from flow_memory.threads.window import Budget, Window, context_window, message_info

_ALL = 2**31 - 1


@dataclass(frozen=True)
class ThreadState:
    """A thread as it is right after a call."""

    thread_id: str
    messages: list[Message] | None
    """Every stored message, with the summary. None if the call had `with_messages=False`."""
    message_count: int
    """The number of stored messages, with the summary."""
    context_window: list[Message]
    """The newest messages that fit, ready for a chat API."""
    updated: bool = False
    """Whether this call changed the messages."""
    over_budget: bool = False
    """Whether the token budget left the newest message out of the window."""
    error: str | None = None
    """The failure's text, if the node failed with `on_error="output"`."""
    summary: str | None = None
    """The text with which `summarize` replaced the older messages."""


class _Thread(Summarizable):
    def __init__(self, memory: Bound, log: Log, budget: Budget, start_on: str | None) -> None:
        super().__init__(memory._settings, memory._backend)
        self._log = log
        self._budget = budget
        self._start_on_user = start_on is not None and bool(arguments.choice(start_on, "start_on", ("user",)))

    @property
    def thread_id(self) -> str:
        """The id that was given, or the one that was made."""
        return self._log.thread_id

    def _summary_item(self, text: str, others: Sequence[Any] = ()) -> Any:
        """Match the provider of the other messages: Gemini has `parts`, and Bedrock's parts have no `type`."""
        for other in (each for each in others if isinstance(each, dict) and each.get("role") not in (None, "system")):
            if "parts" in other:
                return {"role": "user", "parts": [{"text": text}]}
            if isinstance(parts := other.get("content"), list) and parts and isinstance(parts[0], dict):
                return {"role": "user", "content": text if "type" in parts[0] else [{"text": text}]}
        return super()._summary_item(text)

    def _split(self, tail: Tail) -> tuple[list[Any], list[Any]]:
        """Return what always comes first (the system message and the summary), and the other messages."""
        items = values.decode_list(tail.newest)
        prefix = list(filter(self._system_part, items[:1] if tail.is_whole else values.decode_list(tail.head)))
        others = items[len(prefix) :] if tail.is_whole else items
        if tail.summary:
            prefix.append(self._summary_item(SUMMARY_HEADING + tail.summary, [tail.options["summary_form"]]))
        return prefix, others

    def _window(self, tail: Tail) -> Window:
        prefix, messages = self._split(tail)
        most = self._log.max_messages - (len(prefix) - bool(tail.summary)) if self._log.max_messages else None
        return context_window(prefix, messages, self._budget, most, self._start_on_user)

    def _first_page(self, with_messages: bool) -> int:
        """Decide how many items to read at first: all, unless only a window with a limit is wanted."""
        has_limit = self._budget.tokens or self._log.max_messages
        return FIRST_PAGE if not arguments.flag(with_messages, "with_messages") and has_limit else _ALL

    def _state(self, tail: Tail, updated: bool, with_messages: bool) -> Plan[ThreadState]:
        tail, window = yield from self._log.window(self._window, tail)
        messages = restored([each for part in self._split(tail) for each in part]) if with_messages else None
        count = tail.length + bool(tail.summary)
        return ThreadState(
            self.thread_id, messages, count, restored(window.messages), updated, window.over_budget, None, tail.summary
        )

    def _add(
        self,
        message: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        at: Moment | Sequence[Moment | None] | None = None,
        idempotency_key: Name | None = None,
        with_messages: bool = True,
    ) -> Plan[ThreadState]:
        """Add a message or a list of them, and return the thread's state. The same atomic step trims the oldest.

        A repeat of an `idempotency_key` within a day changes nothing. `at` gives the time of imported messages: one for
        all, or a list with one for each, in which None means unknown. With `with_messages=False`, the state has no
        `messages`, and only as much is read as the context window needs.
        """
        messages = checked_messages(self._settings, message, self.thread_id)
        infos = list(map(message_info, messages))
        self._budget.cost(infos)  # a tokenizer that fails should do so before anything is stored
        warn_of_facts(self.thread_id, (text for each in infos if each.is_system for text in each.texts))
        count = self._first_page(with_messages)
        items = self._log.encode(messages, checked_times(at, len(messages)))
        tail, updated = yield from self._log.add(items, self._system_part, idempotency_key, count)
        return (yield from self._state(tail, updated, with_messages))

    def _retrieve(self, *, with_messages: bool = True) -> Plan[ThreadState]:
        """Return the thread's state, which is empty if it does not exist. This deletes nothing, whatever the limits.

        With `with_messages=False`, the state has no `messages`, and only as much is read as the context window needs.
        """
        count = self._first_page(with_messages)
        tail = yield from (self._log.whole() if count == _ALL else self._log.tail(count))
        return (yield from self._state(tail, False, with_messages))

    def _summarize(self, summarizer: Any, keep_last: int = 10, *, with_messages: bool = True) -> Plan[ThreadState]:
        """Replace all but the newest `keep_last` messages with one summary, and return the thread's state.

        `summarizer` is a function from those messages to text, or a language model. If it fails, nothing changes. The
        system message stays, and an earlier summary is summarised with the messages.
        """
        with_messages = arguments.flag(with_messages, "with_messages")
        tail, updated = yield from self._fold(summarizer, keep_last, self._start_on_user)
        return (yield from self._state(tail, updated, with_messages))

    def _clear(self, *, idempotency_key: Name | None = None) -> Plan[ThreadState]:
        """Delete the thread, and return its state, in which `updated` says whether there was one.

        Its summary, owner, `max_messages` and `ttl` go too. A repeat of an `idempotency_key` deletes nothing.
        """
        existed = yield from self._log.clear(idempotency_key)
        return (yield from self._retrieve()) if existed is None else ThreadState(self.thread_id, [], 0, [], existed)


class Thread(_Thread):
    """One conversation, from `Memory.thread`."""

    add = blocking(_Thread._add)
    retrieve = blocking(_Thread._retrieve)
    summarize = blocking(_Thread._summarize)
    clear = blocking(_Thread._clear)


class AsyncThread(_Thread):
    """A conversation from `AsyncMemory.thread`. It has the methods of `Thread`, to be awaited."""

    add = awaitable(_Thread._add)
    retrieve = awaitable(_Thread._retrieve)
    summarize = awaitable(_Thread._summarize)
    clear = awaitable(_Thread._clear)
