"""How a thread is stored: a list of items, and beside it the thread's own limit and ttl."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import KEEP_EXPIRY, NO_EXPIRY, Command, Namespace, path_of
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, list_namespaces, retry_on_conflict, run
from flow_memory.settings import Settings

KIND = "thread"
DEFAULT_STORAGE_KEY = "agent-memory"
DEFAULT_MAX_MESSAGES = 50
_ITEMS, _OPTIONS = "messages", "options"


def thread_ids(self: Bound, storage_key: Name = DEFAULT_STORAGE_KEY) -> Plan[list[str]]:
    """The sorted ids of the threads under a storage key."""
    namespaces = yield from list_namespaces(self, KIND, arguments.name(self._settings, storage_key, "storage_key"))
    return [namespace.names[1] for namespace in namespaces]


def thread_path(project: str, storage_key: str, thread_id: str) -> str:
    """One text that names the thread and no other."""
    return path_of(project, storage_key, thread_id)


class Log:
    """The plans for one thread. It takes any JSON for an item."""

    def __init__(
        self,
        settings: Settings,
        storage_key: Name,
        thread_id: Name | None,
        max_messages: int | None,
        ttl: Duration | None,
    ) -> None:
        self._settings = settings
        self.storage_key = arguments.name(settings, storage_key, "storage_key")
        self.thread_id = arguments.name(settings, uuid4() if thread_id in (None, "") else thread_id, "thread_id")
        self.max_messages = None if max_messages is None else arguments.count(max_messages, "max_messages", least=0)
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, f"ttl for thread {self.thread_id!r}")
        self._namespace = Namespace(settings.project, KIND, (self.storage_key, self.thread_id))

    def read(self, newest: int = 0) -> Plan[list[Any]]:
        """All the items, or that many of the newest."""
        return self.between(-newest, -1)

    def between(self, first: int, last: int) -> Plan[list[Any]]:
        (items,) = yield from run(self._namespace, commands.range_(_ITEMS, first, last))
        return values.decode_list(items)

    def stat(self) -> Plan[Any]:
        return (yield from run(self._namespace, commands.stat(_ITEMS)))[0]

    def push(self, items: Sequence[Any]) -> Plan[None]:
        """Add in one round trip, and trim nothing."""
        if items:
            renewal = [commands.expire(_OPTIONS, self._ttl_ms)] if self._ttl_ms else []
            push = commands.push(_ITEMS, self._encode(items), self._settings.max_items, self._ttl_ms or KEEP_EXPIRY)
            yield from run(self._namespace, push, *renewal)

    def add(
        self, items: Sequence[Any], stays_first: Callable[[Any], object], idempotency_key: Name | None
    ) -> Plan[tuple[list[Any], bool]]:
        """Add and trim in one step. Gives the items after it, and whether they changed."""
        if not items:
            return (yield from self.read()), False
        encoded = self._encode(items)
        return (yield from retry_on_conflict(lambda: self._add(encoded, stays_first, idempotency_key)))

    def _add(
        self, items: list[values.Item], stays_first: Callable[[Any], object], idempotency_key: Name | None
    ) -> Plan[tuple[list[Any], bool]]:
        looks = commands.read(_OPTIONS), commands.range_(_ITEMS, 0, 0), commands.stat(_ITEMS)
        stored, first, stat = yield from run(self._namespace, *looks)
        old = values.decode_entry(stored) if stored else None
        # Items without options came from `push`, which has no limit.
        options = old or {
            "life": secrets.token_hex(8),
            "max_messages": 0 if first else DEFAULT_MAX_MESSAGES,
            "ttl_ms": None,
        }
        given = {"max_messages": self.max_messages, "ttl_ms": self._ttl_ms}
        options = options | {name: value for name, value in given.items() if value is not None}

        # A cleared thread starts a new life, in which the old receipts do not count.
        receipt = arguments.receipt_id(self._settings, "add", options["life"], idempotency_key)
        if receipt and old:
            repeated, current = yield from run(self._namespace, commands.read_receipt(receipt), commands.range_(_ITEMS))
            if repeated:
                return values.decode_list(current), False

        steps: list[Command] = [commands.expect(_OPTIONS, values.stored_contents(stored) if stored else None)]
        if not first:
            steps.append(commands.expect(_ITEMS, values.stored_contents((stat[0], [], [])) if stat else None))
        if receipt:
            steps.append(commands.write_receipt(receipt, b"1"))
        if options != old or options["ttl_ms"]:
            left = max(stat[2], NO_EXPIRY) if stat else NO_EXPIRY
            contents = values.encode(self._settings, options, "The thread's options")
            steps.append(commands.set_(_OPTIONS, contents, options["ttl_ms"] or left))
        head = values.stored_item(first[0]) if first else items[0]
        pinned = head if stays_first(values.decode(head.json)) else None
        limit, ttl_ms = self._settings.max_items, options["ttl_ms"] or KEEP_EXPIRY
        steps.append(commands.push(_ITEMS, items, limit, ttl_ms, cap=options["max_messages"], pinned=pinned))
        *_, after = yield from run(self._namespace, *steps, commands.range_(_ITEMS))
        only_head_fits = bool(stat and stat[1] == 1 and after == first)
        return values.decode_list(after), not only_head_fits

    def pop(self) -> Plan[Any]:
        """Take off the newest item; None if there is none."""
        (item,) = yield from run(self._namespace, commands.pop(_ITEMS, "last"))
        return values.decode(item) if item else None

    def clear(self, idempotency_key: Name | None = None) -> Plan[tuple[list[Any], bool]]:
        """Delete the thread. Gives the items after it (a repeat may find some), and whether they changed."""
        receipt = arguments.receipt_id(self._settings, "clear", "", idempotency_key)

        def attempt() -> Plan[tuple[list[Any], bool]]:
            if receipt and (yield from run(self._namespace, commands.read_receipt(receipt)))[0]:
                return (yield from self.read()), False
            receipts = [commands.write_receipt(receipt, b"1")] if receipt else []
            deletions = commands.delete(_OPTIONS), commands.delete(_ITEMS)
            *_, deleted = yield from run(self._namespace, *receipts, *deletions)
            return [], deleted == b"1"

        return (yield from retry_on_conflict(attempt))

    def _encode(self, items: Sequence[Any]) -> list[values.Item]:
        what = f"A message for thread {self.thread_id!r}"
        values.refuse_oversized(self._settings, items, f"What is added to thread {self.thread_id!r}")
        encoded = [values.encode_item(self._settings, item, what) for item in items]
        size = sum([len(item.json) for item in encoded])
        values.check_call(self._settings, len(encoded), size, f"What is added to thread {self.thread_id!r}")
        return encoded
