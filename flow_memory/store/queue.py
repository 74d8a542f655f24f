"""A list as a work queue, from which no job is lost.

Taking a job moves it, atomically, into a dictionary beside the list, under the key of its lease. The next caller of
`take` puts back the jobs whose lease has ended.
"""

import secrets
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import ATTEMPTS, KEEP_EXPIRY, LIST, Namespace
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, execute, poll, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import PAGE, Transaction, transact
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp
from flow_memory.store.unit import AsyncUnit, BlockingUnit, UnitOfWork

TAKEN = "~taken:"
_OLDEST_CHECKED = 16
_QUEUES_KEPT = 1000
_next_full_check: OrderedDict[tuple[Namespace, str], float] = OrderedDict()


@dataclass(frozen=True)
class Job:
    item: Any
    attempt: int
    """1 the first time that the item is taken."""


class _Taking(UnitOfWork[Job | None]):
    def __init__(
        self,
        store: Scoped,
        key: Name,
        timeout: Duration | None,
        lease: Duration,
        max_attempts: int | None,
        dead_letter: Name | None,
    ) -> None:
        name = arguments.name(store._settings, key, "key")
        super().__init__(store, name)
        self._key = stored_key(name)
        self._taken, self._attempts = TAKEN + self._key, ATTEMPTS + self._key
        self._timeout = arguments.timeout(timeout, f"key {name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for key {name!r}")
        self._rules: dict[str, Any] = {}
        if max_attempts is not None or dead_letter is not None:
            if max_attempts is None or dead_letter is None or str(dead_letter) == name:
                raise InvalidInput(
                    f"A job of key {name!r} that fails max_attempts times goes to the list dead_letter, and is never "
                    "dropped. Pass both, with another key for dead_letter, or neither."
                )
            self._rules = {
                "max_attempts": arguments.count(max_attempts, f"max_attempts for key {name!r}", least=1),
                "dead_letter": stored_key(arguments.name(store._settings, dead_letter, "dead_letter")),
            }

    _item_is_unique = False

    def _item_id(self) -> str:
        return f"{self._store._namespace.path}:{self._taken}:{self._item.digest.hex()}"

    def _begin(self) -> Plan[Job | None]:
        yield from self._new_lease().free_stranded()
        return (yield from poll(self._look, self._timeout))

    def _new_lease(self) -> Lease:
        key = f"~job:{secrets.token_hex(12)}"
        return Lease(self._store._backend, self._store._namespace, self._lease_ms, key, of=self._taken)

    def _look(self) -> Plan[Job | None]:
        yield from self._put_back_abandoned(everywhere=False)
        job = yield from retry_on_conflict(self._take_first)
        # A caller that does not wait gets no second look, so check every taken job before answering "none".
        if job is None and not self._timeout and (yield from self._put_back_abandoned(everywhere=True)):
            job = yield from retry_on_conflict(self._take_first)
        return job

    def _take_first(self) -> Plan[Job | None]:
        store, namespace = self._store, self._store._namespace
        # This read raises `WrongKind` now, and not after the work, if the dead letters' key is not a list.
        dead_letters = [commands.range_(self._rules["dead_letter"], 1, 0)] if self._rules else []
        head, any_failed, *_ = yield from execute(
            namespace, commands.range_(self._key, 0, 0), commands.stat(self._attempts), *dead_letters
        )
        if not head:
            return None
        self._item = item = values.stored_item(head[0])
        self._lease = lease = self._new_lease()
        transaction, digest = Transaction(namespace, commands.NO_LIMIT), item.digest.hex()
        # Failures are counted by the item's digest. Equal jobs share a list of counts, and each takes one from it.
        failures = (yield from transaction.get(self._attempts, digest)) if any_failed else None
        if failures:
            transaction.set(self._attempts, digest, failures[:-1] or None)
            transaction.add(commands.delete_if_empty(self._attempts))
        job = Job(values.decode(item.json), failures[-1] + 1 if failures else 1)
        transaction.set(self._taken, lease.key, {"item": job.item, "attempt": job.attempt, **self._rules})
        checks = [] if any_failed else [commands.expect(self._attempts, None)]
        try:
            removal = commands.splice(self._key, 0, item.json, None)
            yield from lease.acquire([*checks, removal, *transaction.request()], stamp=stamp(store))
        except (FlowMemoryError, GeneratorExit):
            raise
        except BaseException:
            yield from self._fail(began=False)
            raise
        return job

    def _put_back_abandoned(self, *, everywhere: bool) -> Plan[bool]:
        """Put back jobs whose lease has ended, and tell whether there were any.

        To stay cheap with many workers, it checks only the oldest taken jobs, and all of them about once a second.
        """
        namespace, began = self._store._namespace, monotonic()
        everywhere = everywhere or began >= _next_full_check.get((namespace, self._key), 0)
        abandoned: list[str] = []
        cursor = 0
        while True:
            ((cursor, names),) = yield from execute(
                namespace, commands.scan_names(self._taken, cursor, PAGE if everywhere else _OLDEST_CHECKED)
            )
            leases = [name.decode() for name in names]
            alive = (yield from execute(namespace, *map(commands.stat, leases))) if leases else []
            abandoned += [lease for lease, stat in zip(leases, alive, strict=True) if not stat]
            if not (cursor and everywhere):
                break
        if everywhere:
            _next_full_check[namespace, self._key] = monotonic() + max(1, 10 * (monotonic() - began))
            if len(_next_full_check) > _QUEUES_KEPT:
                _next_full_check.popitem(last=False)
        for lease in reversed(abandoned):
            yield from transact(namespace, commands.NO_LIMIT, partial(self._put_back, lease, True))
        return bool(abandoned)

    def _put_back(self, lease: str, began: bool, transaction: Transaction) -> Plan[None]:
        """Move a taken job to the head of its list, or after its last attempt to the dead letters."""
        transaction.stamp = stamp(self._store)
        if not (job := (yield from transaction.get(self._taken, lease))):
            return
        item, failures = values.item_of(job["item"]), job["attempt"] - (not began)
        transaction.set(self._taken, lease, None)
        transaction.add(commands.delete(lease), commands.delete_if_empty(self._taken))
        if failures >= job.get("max_attempts", commands.NO_LIMIT):
            (stat,) = yield from execute(self._store._namespace, commands.stat(job["dead_letter"]))
            if not stat or stat[0] == LIST:
                transaction.add(commands.push(job["dead_letter"], [item], commands.NO_LIMIT))
                return
        if failures:
            others = yield from transaction.get(self._attempts, item.digest.hex())
            transaction.set(self._attempts, item.digest.hex(), [*(others or ()), failures])
        transaction.add(commands.push_first(self._key, item), commands.expire(self._key, KEEP_EXPIRY))

    def _succeed(self) -> Plan[None]:
        ending = commands.delete_items(self._taken, [self._lease.key]), commands.delete_if_empty(self._taken)
        was_mine, *_ = yield from self._lease.release(*ending)
        if was_mine != b"1":
            runtime().warn(f"The lease on a job of key {self._name!r} lapsed during the work, so it may be done again.")

    def _fail(self, began: bool = True) -> Plan[None]:
        self._lease.stop()
        try:
            yield from transact(
                self._store._namespace, commands.NO_LIMIT, partial(self._put_back, self._lease.key, began)
            )
            self._lease.note_freed()
        except FlowMemoryError as error:  # raising it would hide the body's own exception
            self._lease.strand()
            runtime().warn(f"A failed job of key {self._name!r} goes back only when its lease ends. {error}")


class Take(_Taking, BlockingUnit[Job | None]):
    """`with` gives the job, or None if there is none in time."""


class AsyncTake(_Taking, AsyncUnit[Job | None]):
    """A `Take` for `async with`."""
