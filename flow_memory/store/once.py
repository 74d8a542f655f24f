"""Work that is done once: an item is claimed, worked on, and then recorded in a list.

With `remember_for`, a dictionary beside the list holds each item's deadline, by digest and in the order of recording.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import DEADLINES, KEEP_EXPIRY, Command
from flow_memory.backends.refusals import refusal
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, WrongKind
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import key_info, stamp
from flow_memory.store.unit import AsyncUnit, BlockingUnit, UnitOfWork
from flow_memory.store.writes import write

T = TypeVar("T")

_PAGE = 1000
_FORGOTTEN_AT_ONCE = 100


def unseen(self: Scoped, key: Name, items: Iterable[T]) -> Plan[list[T]]:
    """Those of `items` that are not in the list, in order. Nothing is claimed."""
    name = arguments.name(self._settings, key, "key")
    given, stored = arguments.several(items, f"items for key {name!r}"), stored_key(name)
    found = []
    for start in range(0, len(given), _PAGE):
        page = given[start : start + _PAGE]
        encoded = [values.encode_item(self._settings, item, f"An item for key {name!r}") for item in page]
        listed, deadlines, now = yield from execute(self._namespace, *_look_up(stored, encoded))
        for item, is_listed, deadline in zip(page, listed, deadlines, strict=True):
            if not is_listed or (deadline and int(deadline) <= now):
                found.append(item)
    return found


def _look_up(key: str, items: list[values.Item]) -> tuple[Command, ...]:
    digests = [item.digest.hex() for item in items]
    return commands.contains(key, items), commands.get_items(DEADLINES + key, digests), commands.clock()


class _Claim(UnitOfWork[bool]):
    _remember_ms = _cap = 0

    def __init__(
        self,
        store: Scoped,
        key: Name,
        item: Any,
        lease: Duration,
        ttl: Duration | None,
        remember_for: Duration | None,
        max_length: int | None,
    ) -> None:
        name = arguments.name(store._settings, key, "key")
        super().__init__(store, name)
        self._item = values.encode_item(store._settings, item, f"The item for key {name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for key {name!r}")
        self._ttl_ms = arguments.ttl_ms(ttl, name)
        if remember_for is not None:
            self._remember_ms = arguments.milliseconds(remember_for, f"remember_for for key {name!r}")
        if max_length is not None:
            self._cap = arguments.count(max_length, f"max_length for key {name!r}", least=1)

    @property
    def _key(self) -> str:
        return stored_key(self._name)

    def _item_id(self) -> str:
        return f"{self._store._namespace.path}:{self._name}:{self._item.digest.hex()}"

    def _begin(self) -> Plan[bool]:
        store, journal = self._store, self._journal
        self._lease = Lease(
            store._backend, store._namespace, self._lease_ms, f"~claim:{self._name}:{self._item.digest.hex()}"
        )
        was_finished = journal is not None and (yield from journal.skip(self._item_id()))
        is_mine = yield from self._claim()
        if is_mine and was_finished:  # an earlier attempt did it, but it was not recorded, or has been forgotten
            yield from self._succeed()
        elif not is_mine:
            runtime().skipped()
        return is_mine and not was_finished

    def _claim(self) -> Plan[bool]:
        store, key = self._store, self._key
        is_listed, length = yield from retry_on_conflict(self._look)
        if is_listed:
            return False
        limit = store._settings.max_items
        if length >= limit and not 0 < self._cap <= limit:
            raise refusal("items", Command("push", key), str(limit))
        try:
            yield from self._lease.acquire([commands.expect_unlisted(key, self._item)], stamp=stamp(store))
        except Conflict:
            yield from self._warn_of_own_claim()
            return False
        return True

    def _warn_of_own_claim(self) -> Plan[None]:
        """Warn if the claim was left by a killed attempt of this same run."""
        origin = self._store._flow()
        if origin and (began := origin.retried_at()):
            claim = key_info((yield from execute(self._store._namespace, commands.stat(self._lease.key)))[0])
            if claim and claim.written_at and claim.written_at < began and claim.flow_run_id == origin.run_id():
                runtime().warn(
                    f"An item of key {self._name!r} is skipped although it is not done: an earlier attempt of this "
                    "run still has it claimed. A run after that claim's lease has ended will do it."
                )

    def _look(self) -> Plan[tuple[bool, int]]:
        """Tell whether the item is in the list, and give its length. First remove items past `remember_for`."""
        namespace, key = self._store._namespace, self._key
        oldest = commands.scan(DEADLINES + key, 0, 1)
        (listed,), (own,), now, stat, (_, first, _) = yield from execute(
            namespace, *_look_up(key, [self._item]), commands.stat(key), oldest
        )
        length = stat[1] if stat else 0
        if own and int(own) <= now:
            length -= yield from self._forget({self._item.digest.hex(): own})
            listed = False
        if first and int(first[0]) <= now:
            ((_, deadlines, digests),) = yield from execute(
                namespace, commands.scan(DEADLINES + key, 0, _FORGOTTEN_AT_ONCE)
            )
            due = {name.decode(): json for name, json in zip(digests, deadlines, strict=True) if int(json) <= now}
            with suppress(Conflict):  # another caller is removing them
                length -= yield from self._forget(due)
        return bool(listed), length

    def _forget(self, due: dict[str, bytes]) -> Plan[int]:
        if not due:
            return 0
        deadlines = DEADLINES + self._key
        check = commands.expect_items(deadlines, due)
        removals = [commands.remove_item(self._key, values.Item(b"", bytes.fromhex(digest))) for digest in due]
        tidying = commands.delete_items(deadlines, due), commands.delete_if_empty(deadlines)
        replies = yield from execute(self._store._namespace, check, *removals, *tidying)
        return replies[1 : len(due) + 1].count(b"1")

    def _succeed(self) -> Plan[None]:
        key, digest = self._key, self._item.digest.hex()
        # The list's limit was checked before the work. Applying it again could leave finished work unrecorded.
        record = [commands.push(key, [self._item], commands.NO_LIMIT, self._ttl_ms, unique=True, cap=self._cap)]
        record.append(commands.delete_items(DEADLINES + key, [digest]))
        try:
            if self._remember_ms:
                (now,) = yield from execute(self._store._namespace, commands.clock())
                deadline = {digest: values.item_of(now + self._remember_ms)}
                record += (
                    commands.set_items(DEADLINES + key, deadline, commands.NO_LIMIT),
                    commands.expire(key, KEEP_EXPIRY),
                )
            *_, held = yield from self._lease.release(*record, send=partial(write, self._store))
        except WrongKind:
            yield from self._lease.abandon()
            raise
        if held != b"1":
            runtime().warn(f"A claim on key {self._name!r} lapsed during the work, so another may have done it too.")

    def _fail(self) -> Plan[None]:
        return self._lease.abandon()


class Once(_Claim, BlockingUnit[bool]):
    """`with` gives True to the one holder that should do the work."""


class AsyncOnce(_Claim, AsyncUnit[bool]):
    """A `Once` for `async with`."""
