"""How a thread is stored: a list of items, and beside it the thread's limit, ttl, owner and summary."""

import secrets
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import time_ns
from typing import Any, NamedTuple
from uuid import uuid4

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import KEEP_EXPIRY, LIST, NO_EXPIRY, Command, Execute
from flow_memory.codec import arguments, values
from flow_memory.codec.times import with_time, without_time
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, retry_on_conflict
from flow_memory.errors import Conflict, StoreUnavailable, WrongKind
from flow_memory.settings import Settings
from flow_memory.threads import keys
from flow_memory.threads.keys import (
    ALL_KEYS,
    IDS,
    MESSAGES,
    OPTIONS,
    VECTORS,
    check_owner,
    checked_user,
    thread_namespace,
)
from flow_memory.threads.messages import message_limits
from flow_memory.threads.vectors import drop_vectors
from flow_memory.threads.window import Window

DEFAULT_MAX_MESSAGES = 50
FIRST_PAGE = 32
MAX_PAGE = 1000
_OLDEST_READ = 8


class Tail(NamedTuple):
    """A thread's options and newest items, read at one instant."""

    options: dict[str, Any]
    length: int
    ms_left: int
    head: list[bytes]
    """The thread's first item, or nothing if it is empty."""
    newest: list[bytes]
    has_list: bool
    """Whether the key of the list exists. It still does after its last item was popped."""

    @property
    def is_whole(self) -> bool:
        return len(self.newest) == self.length

    @property
    def summary(self) -> str | None:
        return self.options.get("summary")


@dataclass
class Addition:
    """An add that has not been sent yet. An adapter can change it first."""

    before: Tail
    options: dict[str, Any]
    items: list[values.Item]
    steps: list[Command]
    min_kept: int = 0
    """This many of the newest items are kept, even if that exceeds `max_messages`."""
    removed: int = 0
    """How many stored items `Log.edit` removes first."""

    @property
    def length(self) -> int:
        """The number of items that the new ones follow."""
        return self.before.length - self.removed

    @property
    def ttl_ms(self) -> int:
        """The ttl for a key that must expire together with the items."""
        return int(self.options["ttl_ms"] or max(self.before.ms_left, NO_EXPIRY))


class Log:
    """Reads and writes one thread, whose items can be any JSON."""

    user_id: str | None = None  # a pickle of release 0.1 has none

    def __init__(
        self,
        settings: Settings,
        storage_key: Name,
        thread_id: Name | None,
        max_messages: int | None = None,
        ttl: Duration | None = None,
        user_id: Name | None = None,
    ) -> None:
        self._settings = settings
        thread_id = uuid4() if thread_id is None or thread_id == "" else thread_id
        self._namespace = thread_namespace(settings, storage_key, thread_id)
        self.storage_key, self.thread_id = self._namespace.names
        self.user_id = checked_user(settings, user_id)
        self.max_messages = None if max_messages is None else arguments.count(max_messages, "max_messages", least=0)
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, f"ttl for thread {self.thread_id!r}")

    def execute(self, *sent: Command) -> Plan[list[Any]]:
        """Send the commands with a stamp, by which a search notices that the items have changed."""
        keys.require_user(self._settings, self.user_id)
        replies: list[Any] = yield Execute(self._namespace, sent, stamp=b"[%d,null,null]" % (time_ns() // 1000))
        return replies

    def _permitted_options(self, stored: Any, has_messages: bool) -> dict[str, Any]:
        options: dict[str, Any] = values.decode_entry(stored) if stored else {}
        check_owner(options, self.user_id, self.thread_id)
        keys.require_owner(self._settings, options, has_messages, self.thread_id)
        return options

    def _checked_options(self, stored: Any, has_messages: bool) -> dict[str, Any]:
        options = self._permitted_options(stored, has_messages)
        if options.get("has_checkpoints"):
            raise WrongKind(f"Thread {self.thread_id!r} holds LangGraph's checkpoints. Use the graph's get_state.")
        return options

    def _tail_reads(self, count: int, oldest: int = 1) -> list[Command]:
        newest = [commands.range_(MESSAGES, -count, -1)] if count else []
        return [commands.read(OPTIONS), commands.stat(MESSAGES), commands.range_(MESSAGES, 0, oldest - 1), *newest]

    def _tail(self, replies: Sequence[Any]) -> Tail:
        stored, stat, head, *newest = replies
        length, ms_left = stat[1:3] if stat else (0, -1)
        options = self._checked_options(stored, length > 0)
        return Tail(options, length, ms_left, head[:1], newest[0] if newest else [], bool(stat))

    def tail(self, count: int) -> Plan[Tail]:
        return self._tail((yield from self.execute(*self._tail_reads(count))))

    def newest(self, count: int) -> Plan[tuple[list[bytes], str | None]]:
        """Read the newest `count` items and the summary, with fewer commands than `tail` needs."""
        stored, items = yield from self.execute(commands.read(OPTIONS), commands.range_(MESSAGES, -count, -1))
        return items, self._checked_options(stored, bool(items)).get("summary")

    def whole(self, known: Tail | None = None) -> Plan[Tail]:
        """Read every item. A long list is read in a request of its own, which spares Redis a copy in Lua."""
        tail = known or (yield from self.tail(MAX_PAGE))
        while not tail.is_whole:
            (items,) = yield from self.execute(commands.range_(MESSAGES))
            before, tail = tail, (yield from self.tail(0))
            if all(before.options.get(name) == tail.options.get(name) for name in ("life", "summary", "owner")):
                return tail._replace(length=len(items), head=items[:1], newest=items)
        return tail

    def window(self, choose: Callable[[Tail], Window], known: Tail | None = None) -> Plan[tuple[Tail, Window]]:
        """Read more and more of the newest items, until older ones could not change the window that is chosen."""
        tail = known or (yield from self.tail(FIRST_PAGE))
        while not ((window := choose(tail)).is_final or tail.is_whole):
            count = 4 * max(len(tail.newest), 1)
            tail = yield from (self.whole(tail) if count > tail.length > MAX_PAGE else self.tail(count))
        return tail, window

    def push(self, items: Sequence[values.Item]) -> Plan[bool]:
        """Append in one round trip, without trimming. If the stored owner or ttl differs, return False instead."""
        given = without_none(owner=self.user_id, ttl_ms=self._ttl_ms)
        expected = {name: values.dumps(value) for name, value in given.items()}
        check = [commands.expect_items(OPTIONS, expected)] if expected else []
        renewal = [commands.expire(key, self._ttl_ms) for key in (OPTIONS, IDS)] if self._ttl_ms else []
        push = commands.push(MESSAGES, items, self._settings.max_items, self._ttl_ms or KEEP_EXPIRY)
        try:
            yield from self.execute(*check, push, *renewal)
        except Conflict:
            return False
        return True

    def add(
        self,
        items: list[values.Item],
        is_pinned: Callable[[Any], object],
        idempotency_key: Name | None,
        count: int,
        adjust: Callable[[Addition], Plan[None]] | None = None,
    ) -> Plan[tuple[Tail, bool]]:
        """Append and trim atomically. Return the newest `count` items afterwards, and whether the thread changed."""
        # At its limit a thread drops as many items as it gains, and their vectors are named for them.
        oldest = 1 if self.max_messages == 0 else 1 + min(len(items), _OLDEST_READ)

        def attempt() -> Plan[tuple[Tail, bool]]:
            replies = yield from self.execute(*self._tail_reads(0, oldest))
            before = self._tail(replies)
            given = without_none(max_messages=self.max_messages, ttl_ms=self._ttl_ms, owner=self.user_id)
            options = (before.options or _new_options(before)) | given
            # `life` is a random id that a clear discards, so idempotency keys from before a clear do not match.
            receipt = arguments.receipt_id(self._settings, "add", options["life"], idempotency_key)
            if receipt and before.options and (yield from self.execute(commands.read_receipt(receipt)))[0]:
                return (yield from self.tail(count)), False
            addition = Addition(before, options, items, [commands.write_receipt(receipt, b"1")] if receipt else [])
            if adjust:
                yield from adjust(addition)
            if options["max_messages"]:
                # A summary uses this counter to tell how many items were trimmed while it was being written.
                # Changing it also makes a concurrent add retry, and so measure the current turn again.
                options["added"] = options.get("added", 0) + len(addition.items) - addition.removed
            (steps, trimmed), reads = self._add_commands(addition, is_pinned), self._tail_reads(count)
            steps += yield from self._drop_vectors(trimmed, replies[-1])
            after = self._tail((yield from self.execute(*steps, *reads))[len(steps) :])
            is_same = before.length == after.length == 1 and without_time(before.head[0]) == without_time(after.head[0])
            return after, not is_same

        return (yield from retry_on_conflict(attempt)) if items else ((yield from self.tail(count)), False)

    def _drop_vectors(self, trimmed: range, oldest: list[bytes]) -> Plan[list[Command]]:
        """Return the commands that delete the vectors of the items at these indexes. `oldest` were read already."""
        if len(trimmed) > MAX_PAGE:  # the next search computes those that are still needed
            return [commands.delete(VECTORS)]
        if trimmed and trimmed.stop > len(oldest):
            (oldest,) = yield from self.execute(commands.range_(MESSAGES, 0, trimmed.stop - 1))
        return drop_vectors(oldest[trimmed.start : trimmed.stop]) if trimmed else []

    def edit(self, addition: Addition, stored: Mapping[int, bytes], changes: Mapping[int, bytes | None]) -> None:
        """Make an add first replace the `stored` items at these indexes, or remove those that are mapped to None."""
        for index, json in sorted(changes.items(), reverse=True):
            addition.steps.append(
                commands.splice(MESSAGES, index, stored[index], values.stored_item(json) if json else None)
            )
        addition.steps += drop_vectors(stored[index] for index in changes)
        removed = sorted(index for index, json in changes.items() if json is None)
        addition.removed += len(removed)
        _renumber(addition.options, removed)

    def _expect_options(self, options: dict[str, Any]) -> Command:
        return commands.expect(OPTIONS, self._encode_options(options) if options else None)

    def _encode_options(self, options: dict[str, Any]) -> values.Contents:
        return values.encode(message_limits(self._settings), options, f"The summary of thread {self.thread_id!r}")

    def _add_commands(self, addition: Addition, is_pinned: Callable[[Any], object]) -> tuple[list[Command], range]:
        """Return the commands of an add, and the indexes in `addition.before` among which are the trimmed items."""
        before, options, trimmed = addition.before, addition.options, range(0)
        steps = [self._expect_options(before.options)]
        if not before.length:
            steps.append(commands.expect(MESSAGES, values.Contents(LIST, []) if before.has_list else None))
        steps += addition.steps
        if addition.items:
            head = values.stored_item(before.head[0]) if before.head else addition.items[0]
            pinned = head if is_pinned(values.decode(head.json)) else None
            cap = options["max_messages"] and max(options["max_messages"], addition.min_kept + bool(pinned))
            limit, ttl_ms = self._settings.max_items, options["ttl_ms"] or KEEP_EXPIRY
            steps.append(commands.push(MESSAGES, addition.items, limit, ttl_ms, cap=cap, pinned=pinned))
            if cap and (excess := addition.length + len(addition.items) - cap) > 0:
                _renumber(options, range(bool(pinned), bool(pinned) + excess))
                trimmed = range(bool(pinned), min(bool(pinned) + excess + addition.removed, before.length))
        if options != before.options:
            steps.append(commands.set_(OPTIONS, self._encode_options(options), addition.ttl_ms))
        if options["ttl_ms"]:
            steps += [commands.expire(key, options["ttl_ms"]) for key in (OPTIONS, IDS, MESSAGES)]
        return steps, trimmed

    def whole_with_options(self) -> Plan[Tail]:
        """Read every item, and store options if there are none, so that a later clear shows as a change of `life`."""
        tail = yield from self.whole()
        if tail.options or not tail.length:
            return tail
        options, ttl_ms = _new_options(tail), max(tail.ms_left, NO_EXPIRY)
        yield from self._replace(tail, commands.set_(OPTIONS, self._encode_options(options), ttl_ms))
        return tail._replace(options=options)

    def rewrite(self, tail: Tail, items: list[bytes], summary: dict[str, Any]) -> Plan[Tail]:
        """Replace all items, and store the summary's options. Raise `Conflict` if the thread is no longer `tail`."""
        options = tail.options | summary | without_none(owner=self.user_id)
        _renumber(options, range(tail.length - len(items)))
        set_items = commands.set_(MESSAGES, values.Contents(LIST, list(map(values.stored_item, items))), KEEP_EXPIRY)
        set_options = commands.set_(OPTIONS, self._encode_options(options), KEEP_EXPIRY)
        removed = {*tail.newest, (tail.summary or "").encode()} - set(items)
        yield from self._replace(tail, set_options, set_items, *drop_vectors(removed))
        return Tail(options, len(items), tail.ms_left, items[:1], items, True)

    def _replace(self, tail: Tail, *writes: Command) -> Plan[None]:
        unchanged = commands.expect(MESSAGES, values.stored_contents((LIST, tail.newest, [])))
        yield from self.execute(self._expect_options(tail.options), unchanged, *writes)

    def pop(self) -> Plan[Any]:
        """Remove and return the newest item, or None if there is none."""

        def attempt() -> Plan[Any]:
            *_, item = yield from self.execute(*(yield from self._owner_guard()), commands.pop(MESSAGES, "last"))
            return item

        if not (item := (yield from retry_on_conflict(attempt))):
            return None
        with suppress(StoreUnavailable):  # the caller must get the item, and the next search deletes the vector too
            yield from self.execute(*drop_vectors([item]))
        return values.decode(item)

    def clear(self, idempotency_key: Name | None = None) -> Plan[bool | None]:
        """Delete the thread. Return whether it existed, or None if this idempotency key was already used."""
        receipt = arguments.receipt_id(self._settings, "clear", "", idempotency_key)

        def attempt() -> Plan[bool | None]:
            steps = yield from self._owner_guard()
            if receipt:
                if (yield from self.execute(commands.read_receipt(receipt)))[0]:
                    return None
                steps.append(commands.write_receipt(receipt, b"1"))
            return b"1" in (yield from self.execute(*steps, *map(commands.delete, ALL_KEYS)))[len(steps) :]

        return retry_on_conflict(attempt)

    def _owner_guard(self) -> Plan[list[Command]]:
        """Check the owner, and return the commands that make a write fail if the owner changes meanwhile."""
        if self.user_id is None:
            return []
        stored, stat = yield from self.execute(commands.read(OPTIONS), commands.stat(MESSAGES))
        owner = self._permitted_options(stored, bool(stat and stat[1])).get("owner")
        return [commands.expect_items(OPTIONS, {"owner": values.dumps(owner) if owner else None})]

    def encode(self, items: Sequence[Any], times: Sequence[datetime | None] = ()) -> list[values.Item]:
        """Encode items to be added, each with its time, which by default is now."""
        limits = message_limits(self._settings)
        encoded = [values.encode_item(limits, item, f"A message for thread {self.thread_id!r}") for item in items]
        size = sum([len(item.json) for item in encoded])
        values.check_call(limits, len(encoded), size, f"What is added to thread {self.thread_id!r}")
        times = times or [datetime.now(UTC)] * len(encoded)
        return [values.Item(with_time(json, at), digest) for (json, digest), at in zip(encoded, times, strict=True)]


def _new_options(tail: Tail) -> dict[str, Any]:
    """A thread that has items but no options was written by `push`, which has no limit, so it gets none."""
    return {"life": secrets.token_hex(8), "max_messages": 0 if tail.length else DEFAULT_MAX_MESSAGES, "ttl_ms": None}


def _renumber(options: dict[str, Any], removed: Sequence[int]) -> None:
    """Keep the indexes in `turns` true once the items at these sorted indexes are removed. See `TurnHistory`."""
    if removed and "turns" in options:
        kept = (mark for mark in options["turns"] if mark[1] not in removed)
        options["turns"] = [[turn, index - bisect_left(removed, index), digest] for turn, index, digest in kept]


def without_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
