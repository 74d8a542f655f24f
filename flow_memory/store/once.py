"""Work that is done once: an item is claimed, worked on, and then recorded in a list.

With `remember_for`, a dictionary beside the list holds each item's deadline, by digest and in the order of recording.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import DEADLINES, FAILURES, KEEP_EXPIRY, Command
from flow_memory.backends.refusals import refusal
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.engine.runtime import Origin, runtime
from flow_memory.errors import Conflict, FlowMemoryError, WrongKind
from flow_memory.store import recovery
from flow_memory.store.dead_letters import checked_rules, note_source
from flow_memory.store.holds import CLAIM, Hold, RecordedLease, hold_from, hold_reads, holder_of, read_hold
from flow_memory.store.scopes import Scoped
from flow_memory.store.unit import AsyncUnit, BlockingUnit, UnitOfWork
from flow_memory.store.writes import write

T = TypeVar("T")

_PAGE = 1000
_FORGOTTEN_AT_ONCE = 100
_SPARE_DEADLINES = 16


def unseen(self: Scoped, key: Name, items: Iterable[T]) -> Plan[list[T]]:
    """Return those of `items` that are not in the list, in order. Nothing is claimed."""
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


def _item_with(digest: str) -> values.Item:
    """An item for a command that needs only its digest, which is given in hex."""
    return values.Item(b"", bytes.fromhex(digest))


def _is_of_this_attempt(hold: Hold, origin: Origin) -> bool:
    run_id = origin.run_id()
    return hold.flow_run_id == run_id and not (hold.since and origin.ends_of([(run_id, hold.since)])[0])


class _Claim(UnitOfWork[bool]):
    _lease: RecordedLease
    _remember_ms = _cap = 0
    _rules: Mapping[str, Any] = {}

    def __init__(
        self,
        store: Scoped,
        key: Name,
        item: Any,
        lease: Duration,
        ttl: Duration | None,
        remember_for: Duration | None,
        max_length: int | None,
        max_attempts: int | None,
        dead_letter: Name | None,
    ) -> None:
        name = arguments.name(store._settings, key, "key")
        super().__init__(store, name)
        self._item = values.encode_item(store._settings, item, f"The item for key {name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for key {name!r}")
        self._ttl_ms = arguments.ttl_ms(ttl, name)
        self._rules = checked_rules(store._settings, name, max_attempts, dead_letter)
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
        claim = f"{CLAIM}{self._name}:{self._item.digest.hex()}"
        self._lease = RecordedLease(store._backend, store._namespace, self._lease_ms, claim)
        yield from self._lease.free_stranded()
        was_finished = journal is not None and (yield from journal.skip(self._item_id()))
        is_mine = yield from retry_on_conflict(self._claim, math.inf)
        if is_mine and was_finished:  # an earlier attempt did it, but it was not recorded, or has been forgotten
            yield from self._succeed()
        elif not is_mine:
            runtime().skipped()
        return is_mine and not was_finished

    def _claim(self) -> Plan[bool]:
        """Raises `Conflict` if the item's state changed meanwhile, so that it is looked at again."""
        store, key, item = self._store, self._key, self._item
        lists = [key, self._rules["dead_letter"]] if self._rules else [key]
        reads = commands.stat(key), commands.stat(DEADLINES + key), commands.scan(DEADLINES + key, 0, 1)
        (is_done,), (deadline,), now, stat, deadlines, (_, oldest, _), (is_dead,), *held = yield from execute(
            store._namespace,
            *_look_up(key, [item]),
            *reads,
            commands.contains(lists[-1], [item]),
            *hold_reads(self._lease.key),
        )
        length = stat[1] if stat else 0
        if deadline and int(deadline) <= now:
            length -= yield from self._forget({item.digest.hex(): deadline})
            is_done = False
        has_spare = self._cap and deadlines and deadlines[1] > length + _SPARE_DEADLINES
        if has_spare or (oldest and int(oldest[0]) <= now):
            length -= yield from self._forget_oldest(now)
        if is_done:
            return False
        if self._rules and is_dead:
            yield from note_source(store, lists[-1], self._name)
            return False

        if hold := hold_from(self._name, self._lease.key, held):
            if (yield from recovery.recover(store, [hold], wait=True)):
                raise Conflict
            if (origin := store._flow()) and not _is_of_this_attempt(hold, origin):
                runtime().skipped_held(self._name, holder_of(replace(hold, since=None)))
            return False
        limit = store._settings.max_items
        if length >= limit and not 0 < self._cap <= limit:
            raise refusal("items", Command("push", key), str(limit))
        details = {"item": values.decode(item.json), **self._rules}
        if not (yield from self._lease.take(store, details, *(commands.expect_unlisted(each, item) for each in lists))):
            raise Conflict
        return True

    def _forget_oldest(self, now: int) -> Plan[int]:
        """Forget some items that are past `remember_for`, and the deadlines of those that `max_length` has dropped."""
        namespace, key = self._store._namespace, self._key
        ((_, deadlines, names),) = yield from execute(namespace, commands.scan(DEADLINES + key, 0, _FORGOTTEN_AT_ONCE))
        (listed,) = yield from execute(namespace, commands.contains(key, map(_item_with, map(bytes.decode, names))))
        rows = zip(names, deadlines, listed, strict=True)
        due = {name.decode(): json for name, json, is_listed in rows if int(json) <= now or not is_listed}
        with suppress(Conflict):  # another caller is removing them
            return (yield from self._forget(due))
        return 0

    def _forget(self, due: dict[str, bytes]) -> Plan[int]:
        if not due:
            return 0
        deadlines = DEADLINES + self._key
        check = commands.expect_items(deadlines, due)
        removals = [commands.remove_item(self._key, _item_with(digest)) for digest in due]
        tidying = commands.delete_items(deadlines, due), commands.delete_if_empty(deadlines)
        replies = yield from execute(self._store._namespace, check, *removals, *tidying)
        return replies[1 : len(due) + 1].count(b"1")

    def _succeed(self) -> Plan[None]:
        key, digest = self._key, self._item.digest.hex()
        # The list's limit was checked before the work. Applying it again could leave finished work unrecorded.
        record = [commands.push(key, [self._item], commands.NO_LIMIT, self._ttl_ms, unique=True, cap=self._cap)]
        record.append(commands.delete_items(DEADLINES + key, [digest]))
        if self._rules:
            record += commands.delete_items(FAILURES + key, [digest]), commands.delete_if_empty(FAILURES + key)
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
            runtime().warn(
                f"A claim on key {self._name!r} lapsed or was released during the work, "
                "so another may have done it too."
            )

    def _fail(self) -> Plan[None]:
        if self._rules:
            self._lease.stop()
            try:
                hold = yield from read_hold(self._store, self._name, self._lease.key)
                if hold and hold.id == self._lease.hold_id:
                    yield from recovery.free(self._store, hold, counted=True)
            except FlowMemoryError as error:  # raising it would hide the body's own exception
                runtime().warn(f"A failed attempt at an item of key {self._name!r} was not counted. {error}")
        yield from self._lease.abandon()


class Once(_Claim, BlockingUnit[bool]):
    """`with` gives True to the one holder that should do the work."""


class AsyncOnce(_Claim, AsyncUnit[bool]):
    """A `Once` for `async with`."""
