"""A thread of a framework's own items, on which the adapters build."""

from collections.abc import Callable, Sequence
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments, values
from flow_memory.codec.exact import restored, tagged
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking, follow
from flow_memory.engine.prompts import SUMMARY_HEADING, holds_facts, warn_of_facts
from flow_memory.engine.runtime import runtime
from flow_memory.threads import summaries
from flow_memory.threads.exchanges import TokenCounter, read_message
from flow_memory.threads.log import FIRST_PAGE, IN_ONE_SCRIPT, Addition, Log, Tail
from flow_memory.threads.messages import refuse_oversized
from flow_memory.threads.window import Budget, Window, has_result_without_call, newest_turns


class ItemHistory(Bound):
    """A subclass turns its framework's objects into items and back, and offers these calls under its own names."""

    _STORAGE_KEY: str
    _has_ids = False
    _holds_facts, _restored = staticmethod(holds_facts), staticmethod(restored)

    def __init__(
        self,
        memory: Bound,
        thread_id: Name,
        storage_key: Name | None,
        max_messages: int,
        ttl: Duration | None,
        budget: tuple[int, TokenCounter | None],
        user_id: Name | None,
    ) -> None:
        Bound.__init__(self, memory._settings, memory._backend)
        self.thread_id = arguments.name(self._settings, thread_id, "thread_id")
        storage_key = self._STORAGE_KEY if storage_key is None else storage_key
        self._log = Log(self._settings, storage_key, self.thread_id, max_messages or 0, ttl, user_id)
        self._budget = Budget(*budget)

    def _warn(self, problem: str) -> None:
        runtime().warn(f"Thread {self.thread_id!r}: {problem}")

    def _items(self, given: Sequence[Any]) -> list[Any]:
        """As JSON."""
        refuse_oversized(self._settings, given, self.thread_id)
        return [self._exact(item) for item in given]

    def _given_out(self, items: list[Any]) -> list[Any]:
        return list(restored(items))

    def _summary_item(self, text: str) -> Any:
        return {"role": "user", "content": text}

    def _lead(self, first: Any) -> Any:
        """What stays of the first item when the rest of its turn is cut, or None."""
        return first if read_message(first).is_system else None

    def _after_lead(self, first: Any) -> Any:
        """The rest of that item, or None."""
        return None

    def _drop_stored(self, addition: Addition, items: list[Any]) -> Plan[None]:
        """For a framework whose items have ids: takes those out of the addition that the thread has had."""
        yield from ()

    def _exact(self, value: Any, other: Callable[[Any], Any] | None = None) -> Any:
        return tagged(value, self._settings.max_depth, other or self._as_json, keeps_types=True)

    def _as_json(self, value: Any) -> Any:
        """Frameworks only log a failure to save, so one odd value must not cost the whole turn."""
        from pydantic_core import to_jsonable_python

        def as_repr(odd: Any) -> str:
            self._warn(f"a {type(odd).__name__} cannot be stored, so its repr is.")
            return repr(odd)

        try:
            return self._exact(to_jsonable_python(value, bytes_mode="base64", fallback=as_repr))
        except ValueError:
            return self._exact(as_repr(value))

    def _saving(self, given: Sequence[Any], idempotency_key: Name | None = None) -> Plan[None]:
        if not (items := self._items(given)):
            return
        encoded = self._log.encode(items)
        self._check_prompt(items[0])
        is_plain = not (self._log.max_messages or self._has_ids or idempotency_key is not None)
        if is_plain and (yield from self._log.push(encoded)):
            return

        def adjust(addition: Addition) -> Plan[None]:
            yield from self._drop_stored(addition, items)
            if self._log.max_messages:
                if not any(read_message(item).role for item in items):
                    return self._note_batch(addition)
                addition.least_room = yield from self._turn_in_progress([each.json for each in addition.items])

        yield from self._log.add(encoded, self._lead, idempotency_key, 0, adjust)

    def _note_batch(self, addition: Addition) -> None:
        """Encrypted items do not show which belong together, so they are given out as they were added."""
        batches = [*addition.options.get("batches", ()), len(addition.items)]
        while len(batches) > 1 and sum(batches) > addition.options["max_messages"]:
            del batches[0]
        addition.options["batches"], addition.least_room = batches, len(addition.items)

    def _turn_in_progress(self, new: list[bytes]) -> Plan[int]:
        """Its number of items once these are added; 0 if the thread has no user's message."""

        def last_turn(items: list[bytes]) -> int:
            starts = (
                count for count, json in enumerate(reversed(items), 1) if read_message(values.decode(json)).starts_turn
            )
            return next(starts, 0)

        if count := last_turn(new):
            return count
        tail, _ = yield from self._log.window(lambda tail: Window([], False, bool(last_turn(tail.newest))))
        return last_turn(tail.newest + new)

    def _check_prompt(self, first: Any) -> None:
        if (lead := self._lead(first)) is not None:
            warn_of_facts(self.thread_id, read_message(lead).texts or [""])

    def _loading(self, newest: int = 0) -> Plan[list[Any]]:
        """What the limits leave, or the newest so many of that."""
        if not (self._log.max_messages or self._budget.tokens):
            return (yield from self._stored(newest))
        _, window = yield from self._log.window(self._window, (yield from self._log.tail(FIRST_PAGE)))
        if window.over_budget:
            self._warn(
                f"the newest turn does not fit max_token_estimate={self._budget.tokens}, "
                "so the model is not given all of it. It is still stored."
            )
        return self._given_out(window.messages[-newest:])

    def _stored(self, newest: int = 0) -> Plan[list[Any]]:
        """Whatever the limits."""
        stored, summary = yield from self._log.newest((newest or IN_ONE_SCRIPT - 1) + 1)
        if newest:
            summary = summary if len(stored) <= newest else None
        elif len(stored) == IN_ONE_SCRIPT:
            tail = yield from self._log.whole()
            stored, summary = tail.newest, tail.summary
        return self._given_out(self._with_summary(values.decode_list(stored), summary)[-newest:])

    def _with_summary(self, items: list[Any], summary: str | None) -> list[Any]:
        if items:
            self._check_prompt(items[0])
        if summary:
            items.insert(
                bool(items and self._lead(items[0]) is not None), self._summary_item(SUMMARY_HEADING + summary)
            )
        return items

    def _window(self, tail: Tail) -> Window:
        items, cap = values.decode_list(tail.newest), self._log.max_messages
        if not tail.length:
            return newest_turns(self._with_summary([], tail.summary), [], self._budget, None, True)
        if cap and tail.length >= cap and (batches := tail.options.get("batches")) and not read_message(items[-1]).role:
            return newest_turns([], items, self._budget, sum(batches), tail.is_whole)
        # A list that was trimmed can be under its limit again, after a pop or once the limit is raised.
        if tail.is_whole and (not cap or len(items) < cap):
            readings = list(map(read_message, everything := self._with_summary(list(items), tail.summary)))
            if not has_result_without_call(readings) and self._budget.cost(readings) <= self._budget.tokens:
                return Window(everything, False, True)
        first = values.decode(tail.head[0])
        lead = [] if (kept := self._lead(first)) is None else [kept]
        most = cap - len(lead) if cap else None
        if tail.is_whole and lead:
            del items[0]
            # A limit keeps the first item when its turn is long gone, so its rest counts only in the first turn.
            if (rest := self._after_lead(first)) is not None and not any(
                read_message(each).starts_turn for each in items
            ):
                items.insert(0, rest)
        return newest_turns(self._with_summary(lead, tail.summary), items, self._budget, most, tail.is_whole)

    def _summarizing(self, summarizer: Any, keep_last: int) -> Plan[bool]:
        form = summaries.Form(
            self._lead, self._after_lead, lambda text, _: self._summary_item(text), self._given_out, True
        )
        return (yield from summaries.summarize(self._settings, self._log, form, summarizer, keep_last))[1]

    def _conversation(self, user_id: str) -> tuple[str, list[Any]]:
        return follow(self._backend, self._log.conversation(user_id))

    def _clearing(self) -> Plan[None]:
        yield from self._log.clear()

    def _popping(self) -> Plan[Any]:
        item = yield from self._log.pop()
        return None if item is None else self._given_out([item])[0]

    _save, _save_async = blocking(_saving), awaitable(_saving)
    _load, _load_async = blocking(_loading), awaitable(_loading)
    _summarize, _summarize_async = blocking(_summarizing), awaitable(_summarizing)
    _clear, _clear_async = blocking(_clearing), awaitable(_clearing)
    _stored_async, _pop_async = awaitable(_stored), awaitable(_popping)
