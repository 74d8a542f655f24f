"""How a thread is stored: a list of items, and beside it the thread's limit, ttl, owner and summary."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from uuid import uuid4

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import KEEP_EXPIRY, LIST, NO_EXPIRY, Command
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.errors import Conflict, WrongKind
from flow_memory.settings import Settings
from flow_memory.threads.keys import ALL_KEYS, IDS, MESSAGES, OPTIONS, checked_user, permit, thread_namespace
from flow_memory.threads.messages import message_limits
from flow_memory.threads.window import Window

DEFAULT_MAX_MESSAGES = 50
FIRST_PAGE = 32
IN_ONE_SCRIPT = 1000


class Tail(NamedTuple):
    """A thread's newest items, at one instant."""

    options: dict[str, Any]
    length: int
    ms_left: int
    head: list[bytes]
    """The first item, if there is one."""
    newest: list[bytes]
    has_list: bool
    """A list that was popped empty is still there."""

    @property
    def is_whole(self) -> bool:
        return len(self.newest) == self.length

    @property
    def summary(self) -> str | None:
        return self.options.get("summary")


@dataclass
class Addition:
    """An add that is about to be sent, which a framework's rules can change."""

    before: Tail
    options: dict[str, Any]
    items: list[values.Item]
    least_room: int = 0
    """So many of the newest items stay, whatever the limit."""
    steps: list[Command] = field(default_factory=list)

    @property
    def ttl_ms(self) -> int:
        """For a key that must expire with the items."""
        return int(self.options["ttl_ms"] or max(self.before.ms_left, NO_EXPIRY))


class Log:
    """The plans for one thread. It takes any JSON for an item."""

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
        self._namespace = thread_namespace(
            settings, storage_key, uuid4() if thread_id is None or thread_id == "" else thread_id
        )
        self.storage_key, self.thread_id = self._namespace.names
        self.user_id = checked_user(settings, user_id)
        self.max_messages = None if max_messages is None else arguments.count(max_messages, "max_messages", least=0)
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, f"ttl for thread {self.thread_id!r}")

    def execute(self, *sent: Command) -> Plan[list[Any]]:
        return execute(self._namespace, *sent)

    def _options(self, stored: Any) -> dict[str, Any]:
        options: dict[str, Any] = values.decode_entry(stored) if stored else {}
        permit(options, self.user_id, self.thread_id)
        if options.get("has_checkpoints"):
            raise WrongKind(
                f"Thread {self.thread_id!r} holds LangGraph's checkpoints. Read it with the graph's get_state."
            )
        return options

    def _looks(self, count: int) -> list[Command]:
        newest = [commands.range_(MESSAGES, -count, -1)] if count else []
        return [commands.read(OPTIONS), commands.stat(MESSAGES), commands.range_(MESSAGES, 0, 0), *newest]

    def _tail(self, replies: Sequence[Any]) -> Tail:
        stored, stat, head, *newest = replies
        length, ms_left = stat[1:3] if stat else (0, -1)
        return Tail(self._options(stored), length, ms_left, head, newest[0] if newest else [], bool(stat))

    def tail(self, count: int) -> Plan[Tail]:
        return self._tail((yield from self.execute(*self._looks(count))))

    def newest(self, count: int) -> Plan[tuple[list[bytes], str | None]]:
        """So many items and the summary, by fewer commands."""
        stored, items = yield from self.execute(commands.read(OPTIONS), commands.range_(MESSAGES, -count, -1))
        return items, self._options(stored).get("summary")

    def whole(self, known: Tail | None = None) -> Plan[Tail]:
        """A long list is read by itself, which Redis does without a copy."""
        tail = known or (yield from self.tail(IN_ONE_SCRIPT))
        while not tail.is_whole:
            (items,) = yield from self.execute(commands.range_(MESSAGES))
            before, tail = tail, (yield from self.tail(0))
            if all(before.options.get(name) == tail.options.get(name) for name in ("life", "summary", "owner")):
                return tail._replace(length=len(items), head=items[:1], newest=items)
        return tail

    def conversation(self, user_id: str) -> Plan[tuple[str, list[Any]]]:
        """The thread's name and its items, for facts about this user to be learnt from."""
        tail = yield from self.whole()
        permit(tail.options, user_id, self.thread_id)
        return self._namespace.path, values.decode_list(tail.newest)

    def window(self, choose: Callable[[Tail], Window], known: Tail | None = None) -> Plan[tuple[Tail, Window]]:
        """Reads ever more of the newest items, until older ones would not change the choice."""
        tail = known or (yield from self.tail(FIRST_PAGE))
        while not ((window := choose(tail)).is_full or tail.is_whole):
            count = 4 * max(len(tail.newest), 1)
            tail = yield from (self.whole(tail) if count > tail.length > IN_ONE_SCRIPT else self.tail(count))
        return tail, window

    def push(self, items: Sequence[values.Item]) -> Plan[bool]:
        """Add in one round trip, trimming nothing. Says whether it did: only if the owner and ttl are as stored."""
        given = {"owner": self.user_id, "ttl_ms": self._ttl_ms}
        expected = {name: values.dumps(value) for name, value in given.items() if value is not None}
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
        stays_first: Callable[[Any], object],
        idempotency_key: Name | None,
        count: int,
        adjust: Callable[[Addition], Plan[None]] | None = None,
    ) -> Plan[tuple[Tail, bool]]:
        """Add and trim in one step. Gives `count` of the newest items after it, and whether the items changed."""

        def attempt() -> Plan[tuple[Tail, bool]]:
            before = yield from self.tail(0)
            given = {"max_messages": self.max_messages, "ttl_ms": self._ttl_ms, "owner": self.user_id}
            options: dict[str, Any] = self._begun(before) | {
                name: value for name, value in given.items() if value is not None
            }
            # A cleared thread starts a new life, in which the old receipts do not count.
            receipt = arguments.receipt_id(self._settings, "add", options["life"], idempotency_key)
            if receipt and before.options and (yield from self.execute(commands.read_receipt(receipt)))[0]:
                return (yield from self.tail(count)), False
            addition = Addition(
                before, options, items, steps=[commands.write_receipt(receipt, b"1")] if receipt else []
            )
            if adjust:
                yield from adjust(addition)
            if options["max_messages"]:
                # This tells a summary how many were trimmed, and makes adds that measure their turn take turns.
                options["added"] = options.get("added", 0) + len(addition.items)
            steps, looks = self._adding(addition, stays_first), self._looks(count)
            after = self._tail((yield from self.execute(*steps, *looks))[len(steps) :])
            return after, not (before.length == after.length == 1 and before.head == after.head)

        return (yield from retry_on_conflict(attempt)) if items else ((yield from self.tail(count)), False)

    def _begun(self, tail: Tail) -> dict[str, Any]:
        """Items without options came from `push`, which has no limit."""
        limit = 0 if tail.length else DEFAULT_MAX_MESSAGES
        return tail.options or {"life": secrets.token_hex(8), "max_messages": limit, "ttl_ms": None}

    def _unchanged(self, options: dict[str, Any]) -> Command:
        return commands.expect(OPTIONS, self._contents(options) if options else None)

    def _contents(self, options: dict[str, Any]) -> values.Contents:
        return values.encode(message_limits(self._settings), options, f"The summary of thread {self.thread_id!r}")

    def _adding(self, addition: Addition, stays_first: Callable[[Any], object]) -> list[Command]:
        before, options = addition.before, addition.options
        steps = [self._unchanged(before.options)]
        if not before.length:
            steps.append(commands.expect(MESSAGES, values.Contents(LIST, []) if before.has_list else None))
        steps += addition.steps
        if options != before.options:
            steps.append(commands.set_(OPTIONS, self._contents(options), addition.ttl_ms))
        if options["ttl_ms"]:
            steps += [commands.expire(key, options["ttl_ms"]) for key in (OPTIONS, IDS, MESSAGES)]
        if addition.items:
            head = values.stored_item(before.head[0]) if before.head else addition.items[0]
            pinned = head if stays_first(values.decode(head.json)) else None
            cap = options["max_messages"] and max(options["max_messages"], addition.least_room + bool(pinned))
            limit, ttl_ms = self._settings.max_items, options["ttl_ms"] or KEEP_EXPIRY
            steps.append(commands.push(MESSAGES, addition.items, limit, ttl_ms, cap=cap, pinned=pinned))
        return steps

    def with_life(self, tail: Tail) -> Plan[Tail]:
        """Gives a thread of pushed items its options, by which a later clear can be told. May raise `Conflict`."""
        if tail.options:
            return tail
        options = self._begun(tail)
        yield from self._replace(tail, commands.set_(OPTIONS, self._contents(options), max(tail.ms_left, NO_EXPIRY)))
        return tail._replace(options=options)

    def rewrite(self, tail: Tail, items: list[bytes], summary: str, form: Any) -> Plan[Tail]:
        """In place of the whole thread as it was read, or else `Conflict`."""
        options = (
            tail.options
            | {"summary": summary, "summary_form": form}
            | ({} if self.user_id is None else {"owner": self.user_id})
        )
        contents = values.Contents(LIST, list(map(values.stored_item, items)))
        yield from self._replace(
            tail,
            commands.set_(OPTIONS, self._contents(options), KEEP_EXPIRY),
            commands.set_(MESSAGES, contents, KEEP_EXPIRY),
        )
        return Tail(options, len(items), tail.ms_left, items[:1], items, True)

    def _replace(self, tail: Tail, *writes: Command) -> Plan[None]:
        unchanged = commands.expect(MESSAGES, values.stored_contents((LIST, tail.newest, [])))
        yield from self.execute(self._unchanged(tail.options), unchanged, *writes)

    def pop(self) -> Plan[Any]:
        """Take off the newest item; None if there is none."""

        def attempt() -> Plan[Any]:
            *_, item = yield from self.execute(*(yield from self._permitted()), commands.pop(MESSAGES, "last"))
            return values.decode(item) if item else None

        return retry_on_conflict(attempt)

    def clear(self, idempotency_key: Name | None = None) -> Plan[bool | None]:
        """Delete the thread. Says whether it existed, or gives None for a repeat."""
        receipt = arguments.receipt_id(self._settings, "clear", "", idempotency_key)

        def attempt() -> Plan[bool | None]:
            steps = yield from self._permitted()
            if receipt:
                if (yield from self.execute(commands.read_receipt(receipt)))[0]:
                    return None
                steps.append(commands.write_receipt(receipt, b"1"))
            return b"1" in (yield from self.execute(*steps, *map(commands.delete, ALL_KEYS)))[len(steps) :]

        return retry_on_conflict(attempt)

    def _permitted(self) -> Plan[list[Command]]:
        """Checks the owner, and gives what keeps that true for the write."""
        if self.user_id is None:
            return []
        ((owner,),) = yield from self.execute(commands.get_items(OPTIONS, ["owner"]))
        permit({"owner": values.decode(owner)} if owner else {}, self.user_id, self.thread_id)
        return [commands.expect_items(OPTIONS, {"owner": owner})]

    def encode(self, items: Sequence[Any]) -> list[values.Item]:
        limits = message_limits(self._settings)
        encoded = [values.encode_item(limits, item, f"A message for thread {self.thread_id!r}") for item in items]
        size = sum([len(item.json) for item in encoded])
        values.check_call(limits, len(encoded), size, f"What is added to thread {self.thread_id!r}")
        return encoded
