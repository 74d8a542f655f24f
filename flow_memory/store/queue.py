"""A list as a work queue, from which no job is lost.

Taking a job moves it, atomically, into a dictionary beside the list, under the key of its lease. The next caller of
`take` puts back the jobs whose holder has died.
"""

import secrets
from collections import OrderedDict
from dataclasses import dataclass
from time import monotonic
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import ATTEMPTS, ROLES, Namespace
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, execute, poll, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import Transaction, scan_names
from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.store import recovery
from flow_memory.store.dead_letters import QUEUE, checked_rules, role_writes
from flow_memory.store.holds import JOB, TAKEN, hold_from, read_holds
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp
from flow_memory.store.unit import AsyncUnit, BlockingUnit, UnitOfWork

_OLDEST_CHECKED = 16
_QUEUES_KEPT = 1000
_next_full_check: OrderedDict[tuple[Namespace, str], float] = OrderedDict()


@dataclass(frozen=True)
class Job:
    """An item that `take` has given to this worker."""

    __slots__ = ("__dict__", "__weakref__", "_unit")  # so that `vars(job)` has only the two fields

    item: Any
    attempt: int
    """1 the first time that the item is taken."""

    def put_back(self) -> None:
        """Return the job to the head of its queue when the `with` ends, and do not count this attempt."""
        if not (unit := getattr(self, "_unit", None)):
            raise InvalidInput(
                "This job is finished, or is a copy in another process, so it cannot be put back. "
                "Call put_back() in the body of its take."
            )
        unit._is_put_back = True

    def __getstate__(self) -> dict[str, Any]:
        return {"item": self.item, "attempt": self.attempt}


class _Taking(UnitOfWork[Job | None]):
    _lease: Lease
    _item_is_unique = False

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
        self._rules = checked_rules(store._settings, name, max_attempts, dead_letter)

    def _item_id(self) -> str:
        return f"{self._store._namespace.path}:{self._taken}:{self._item.digest.hex()}"

    def _begin(self) -> Plan[Job | None]:
        yield from self._new_lease().free_stranded()
        job = yield from poll(self._look, self._timeout)
        # Before answering "none", check every job that is out, and wait for those whose flow run has ended.
        while job is None and (yield from self._recover(last_look=True)):
            job = yield from retry_on_conflict(self._take_first)
        return job

    def _new_lease(self) -> Lease:
        key = JOB + secrets.token_hex(12)
        return Lease(self._store._backend, self._store._namespace, self._lease_ms, key, of=self._taken)

    def _look(self) -> Plan[Job | None]:
        yield from self._recover(last_look=False)
        return (yield from retry_on_conflict(self._take_first))

    def _take_first(self) -> Plan[Job | None]:
        store, namespace, key = self._store, self._store._namespace, self._key
        reads = commands.range_(key, 0, 0), commands.stat(key), commands.stat(self._attempts)
        # This read raises `WrongKind` now, and not after the work, if the dead letters' key is not a list.
        dead_letters = [commands.range_(self._rules["dead_letter"], 1, 0)] if self._rules else []
        head, queue, any_failed, (is_known,), *_ = yield from execute(
            namespace, *reads, commands.get_items(ROLES + key, [QUEUE]), *dead_letters
        )
        if not head:
            return None
        self._item = item = values.stored_item(head[0])
        self._lease = lease = self._new_lease()
        transaction, digest, stamped = Transaction(namespace, commands.NO_LIMIT), item.digest.hex(), stamp(store)
        # Failures are counted by the item's digest. Equal jobs share a list of counts, and each takes one from it.
        failures = (yield from transaction.get(self._attempts, digest)) if any_failed else None
        if failures:
            transaction.set(self._attempts, digest, failures[:-1] or None)
            transaction.add(commands.delete_if_empty(self._attempts))
        if not is_known:
            transaction.add(*role_writes(key, QUEUE))
        self._job = job = Job(values.decode(item.json), failures[-1] + 1 if failures else 1)
        object.__setattr__(job, "_unit", self)
        record = {"item": job.item, "attempt": job.attempt, "stamp": values.decode(stamped), **self._rules}
        if queue[2] > 0 and not namespace.lease_ms:
            record["queue_ttl_ms"] = queue[2]
        transaction.set(self._taken, lease.key, record)
        checks = [] if any_failed else [commands.expect(self._attempts, None)]
        try:
            removal = commands.splice(key, 0, item.json, None)
            # A store that is full must accept this, or its queues could not be drained.
            yield from lease.acquire([*checks, removal, *transaction.request()], stamp=stamped, frees=True)
        except (FlowMemoryError, GeneratorExit):
            raise
        except BaseException:
            self._is_put_back = True
            yield from self._fail()
            raise
        return job

    def _recover(self, *, last_look: bool) -> Plan[bool]:
        """Put back the jobs of dead holders, and tell whether there were any.

        To stay cheap with many workers, it checks only the oldest taken jobs, and all of them about once a second.
        """
        namespace, began = self._store._namespace, monotonic()
        if checks_all := last_look or began >= _next_full_check.get((namespace, self._key), 0):
            leases = yield from scan_names(namespace, self._taken)
        else:
            ((_, names),) = yield from execute(namespace, commands.scan_names(self._taken, 0, _OLDEST_CHECKED))
            leases = [name.decode() for name in names]
        out = yield from read_holds(self._store, ((self._name, lease, {}) for lease in leases))
        if checks_all:
            _next_full_check[namespace, self._key] = monotonic() + max(1, 10 * (monotonic() - began))
            if len(_next_full_check) > _QUEUES_KEPT:
                _next_full_check.popitem(last=False)
        return (yield from recovery.recover(self._store, out, wait=last_look))

    def _succeed(self) -> Plan[None]:
        object.__delattr__(self._job, "_unit")
        ending = commands.delete_items(self._taken, [self._lease.key]), commands.delete_if_empty(self._taken)
        was_mine, *_ = yield from self._lease.release(*ending)
        if was_mine != b"1":
            runtime().warn(
                f"The lease on a job of key {self._name!r} lapsed or was released during the work, "
                "so it may be done again."
            )

    def _fail(self) -> Plan[None]:
        object.__delattr__(self._job, "_unit")
        self._lease.stop()
        try:
            hold = hold_from(self._name, self._lease.key, [None] * 3, {})
            assert hold is not None
            yield from recovery.free(self._store, hold, counted=not self._is_put_back)
            self._lease.note_freed()
        except FlowMemoryError as error:  # raising it would hide the body's own exception
            self._lease.strand()
            runtime().warn(f"A failed job of key {self._name!r} goes back only when its lease ends. {error}")


class Take(_Taking, BlockingUnit[Job | None]):
    """`with` gives the job, or None if there is none in time."""


class AsyncTake(_Taking, AsyncUnit[Job | None]):
    """A `Take` for `async with`."""
