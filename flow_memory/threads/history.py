"""A thread that holds an agent framework's own items. The adapters build on it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments, values
from flow_memory.codec.exact import restored, tagged
from flow_memory.codec.times import time_of
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking
from flow_memory.engine.prompts import SUMMARY_HEADING, holds_facts, warn_of_facts
from flow_memory.engine.runtime import runtime
from flow_memory.engine.speech import Speech, speech_of
from flow_memory.threads.keys import MESSAGES
from flow_memory.threads.log import MAX_PAGE, Addition, Log, Tail
from flow_memory.threads.messages import refuse_oversized
from flow_memory.threads.summaries import Summarizable
from flow_memory.threads.window import Budget, Window, has_result_without_call, message_info, newest_turns


class ItemHistory(Summarizable):
    """A subclass converts its framework's objects to JSON items and back, and gives the methods public names."""

    _STORAGE_KEY: str
    _has_ids = False
    _adds_back = False
    """Whether the framework compacts a history by clearing it, and then adding back the items that stay."""
    _cleared: Sequence[bytes] = ()
    _turn, _has_saved = "", False  # see `TurnHistory`
    # For the adapters, which may not import the engine or the codec.
    _holds_facts, _restored = staticmethod(holds_facts), staticmethod(restored)

    def __init__(
        self,
        memory: Bound,
        thread_id: Name,
        storage_key: Name | None,
        max_messages: int,
        ttl: Duration | None,
        budget: Budget,
        user_id: Name | None,
    ) -> None:
        Bound.__init__(self, memory._settings, memory._backend)
        self.thread_id = arguments.name(self._settings, thread_id, "thread_id")
        storage_key = self._STORAGE_KEY if storage_key is None else storage_key
        self._log = Log(self._settings, storage_key, self.thread_id, max_messages or 0, ttl, user_id)
        self._budget = budget

    def _warn(self, problem: str) -> None:
        runtime().warn(f"Thread {self.thread_id!r}: {problem}")

    def _serialize(self, given: Sequence[Any]) -> list[Any]:
        refuse_oversized(self._settings, given, self.thread_id)
        return [self._tagged(item) for item in given]

    def _drop_stored(self, addition: Addition, items: list[Any]) -> Plan[None]:
        """Change the addition so that it leaves one copy of the items that were saved before."""
        yield from ()

    def _reviser(self, items: list[Any]) -> Callable[[list[Any]], list[Any]] | None:
        """If what to save depends on the stored items, return a function that is given those and returns it."""
        return None

    def _without_repeated(self) -> Plan[Tail | None]:
        """Read the thread without the turn that is being repeated. Return None if no turn is."""
        yield from ()
        return None

    def _for_model(self, items: list[Any]) -> list[Any]:
        return self._deserialize(items)

    def _tagged(self, value: Any, other: Callable[[Any], Any] | None = None) -> Any:
        return tagged(value, self._settings.max_depth, other or self._as_json, keeps_types=True)

    def _as_json(self, value: Any) -> Any:
        """Convert any object, at worst to its repr. Frameworks only log a failed save, which would lose the turn."""
        from pydantic_core import to_jsonable_python

        def as_repr(odd: Any) -> str:
            self._warn(f"a {type(odd).__name__} cannot be stored, so its repr is stored instead.")
            return repr(odd)

        try:
            return self._tagged(to_jsonable_python(value, bytes_mode="base64", fallback=as_repr))
        except ValueError:
            return self._tagged(as_repr(value))

    def _plan_save(self, given: Any, idempotency_key: Name | None = None) -> Plan[None]:
        given = arguments.several(given, "What is saved") if isinstance(given, Iterable) else given
        if not (items := self._serialize(given)):
            return
        encoded, self._cleared = self._log.encode(items, _earlier_times(self._cleared, items)), ()
        self._warn_of_facts(items[0])
        revise = self._reviser(items)
        is_plain = not (self._log.max_messages or self._has_ids or self._turn or revise or idempotency_key is not None)
        if is_plain and (yield from self._log.push(encoded)):
            return

        def adjust(addition: Addition) -> Plan[None]:
            if revise:
                addition.items = self._log.encode(revise(values.decode_list((yield from self._log.whole()).newest)))
            yield from self._drop_stored(addition, items)
            if self._log.max_messages:
                if not any(message_info(item).role for item in items):
                    return self._record_batch(addition)
                addition.min_kept = yield from self._turn_in_progress([each.json for each in addition.items])

        yield from self._log.add(encoded, self._system_part, idempotency_key, 0, adjust)
        self._has_saved = True

    def _record_batch(self, addition: Addition) -> None:
        """Record the size of this add. Encrypted items show no turns, so whole adds are loaded instead."""
        batches = [*addition.options.get("batches", ()), len(addition.items)]
        while len(batches) > 1 and sum(batches) > addition.options["max_messages"]:
            del batches[0]
        addition.options["batches"], addition.min_kept = batches, len(addition.items)

    def _turn_in_progress(self, new: list[bytes]) -> Plan[int]:
        """Count the items of the newest turn once `new` is added. Return 0 if no user's message starts one."""

        def last_turn(items: list[bytes]) -> int:
            infos = (message_info(values.decode(json)) for json in reversed(items))
            return next((count for count, info in enumerate(infos, 1) if info.starts_turn), 0)

        if count := last_turn(new):
            return count
        tail, _ = yield from self._log.window(lambda tail: Window([], False, bool(last_turn(tail.newest))))
        return last_turn(tail.newest + new)

    def _warn_of_facts(self, first: Any) -> None:
        if (system := self._system_part(first)) is not None:
            warn_of_facts(self.thread_id, message_info(system).texts or [""])

    def _plan_load(self, newest: int = 0) -> Plan[list[Any]]:
        """Load the items that fit the limits, or only the last `newest` of those."""
        if not (self._log.max_messages or self._budget.tokens):
            return (yield from self._plan_load_stored(newest))
        _, window = yield from self._log.window(self._window, (yield from self._without_repeated()))
        if window.over_budget:
            self._warn(
                f"the newest turn does not fit max_token_estimate={self._budget.tokens}, "
                "so the model is not given all of it. It is still stored."
            )
        return self._for_model(window.messages[-newest:])

    def _plan_load_stored(self, newest: int = 0) -> Plan[list[Any]]:
        """Load all stored items, or only the last `newest`, ignoring the limits."""
        if tail := (yield from self._without_repeated()):
            return self._for_model(self._with_summary(values.decode_list(tail.newest), tail.summary)[-newest:])
        # One item more than is wanted shows whether the start of the thread, and so the summary, is included.
        stored, summary = yield from self._log.newest(newest + 1 if newest else MAX_PAGE)
        if newest:
            summary = summary if len(stored) <= newest else None
        elif len(stored) == MAX_PAGE:
            tail = yield from self._log.whole()
            stored, summary = tail.newest, tail.summary
        return self._for_model(self._with_summary(values.decode_list(stored), summary)[-newest:])

    def _with_summary(self, items: list[Any], summary: str | None) -> list[Any]:
        if items:
            self._warn_of_facts(items[0])
        if summary:
            has_system = bool(items) and self._system_part(items[0]) is not None
            items.insert(has_system, self._summary_item(SUMMARY_HEADING + summary))
        return items

    def _window(self, tail: Tail) -> Window:
        items, cap = values.decode_list(tail.newest), self._log.max_messages
        if not tail.length:
            return newest_turns(self._with_summary([], tail.summary), [], self._budget, None, True)
        if cap and tail.length >= cap and (batches := tail.options.get("batches")) and not message_info(items[-1]).role:
            return newest_turns([], items, self._budget, sum(batches), tail.is_whole)
        # Return everything if it fits, unless earlier trimming left a result without its call. A trimmed thread
        # can be under its limit again, after a pop or once the limit is raised.
        if tail.is_whole and (not cap or len(items) < cap):
            infos = list(map(message_info, everything := self._with_summary(list(items), tail.summary)))
            if not has_result_without_call(infos) and self._budget.cost(infos) <= self._budget.tokens:
                return Window(everything, False, True)
        first = values.decode(tail.head[0])
        system = [] if (kept := self._system_part(first)) is None else [kept]
        max_count = cap - len(system) if cap else None
        if tail.is_whole and system:
            del items[0]
            # Trimming keeps the first item after its turn is gone, so show its question only during the first turn.
            rest = self._non_system_part(first)
            if rest is not None and not any(message_info(each).starts_turn for each in items):
                items.insert(0, rest)
        return newest_turns(self._with_summary(system, tail.summary), items, self._budget, max_count, tail.is_whole)

    def _plan_summarize(self, summarizer: Any, keep_last: int) -> Plan[bool]:
        return (yield from self._fold(summarizer, keep_last, whole_turns=True))[1]

    def _plan_clear(self) -> Plan[None]:
        (stored,) = (yield from self._log.execute(commands.range_(MESSAGES))) if self._adds_back else [()]
        yield from self._log.clear()
        self._cleared = stored or self._cleared
        self._turn = ""  # a compaction clears the thread and adds it back, which a repeat must not take for the turn

    def _plan_pop(self) -> Plan[Any]:
        item = yield from self._log.pop()
        return None if item is None else self._deserialize([item])[0]

    _save, _save_async = blocking(_plan_save), awaitable(_plan_save)
    _load, _load_async = blocking(_plan_load), awaitable(_plan_load)
    _summarize, _summarize_async = blocking(_plan_summarize), awaitable(_plan_summarize)
    _clear, _clear_async = blocking(_plan_clear), awaitable(_plan_clear)
    _load_stored_async, _pop_async = awaitable(_plan_load_stored), awaitable(_plan_pop)


def _earlier_times(cleared: Sequence[bytes], items: list[Any]) -> list[datetime | None]:
    """If the items are a compaction of the cleared ones, or those again after it failed, return their first times."""
    if not cleared:
        return []
    earlier = values.decode_list(cleared)
    if not (len(items) > 1 and items == earlier) and not any(item.get("type") == "compaction" for item in items):
        return []
    times: dict[Speech, list[datetime | None]] = {}
    for item, json in zip(earlier, cleared, strict=True):
        times.setdefault(speech_of(item), []).append(time_of(json))
    now = datetime.now(UTC)
    return [same.pop() if (same := times.get(speech_of(item))) else now for item in reversed(items)][::-1]
