"""A lock that is held for as long as its holder lives."""

from time import monotonic

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import VALUE
from flow_memory.codec import arguments, values
from flow_memory.concurrency import uninterrupted
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Pause, Plan, execute, follow, follow_async, poll, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, StoreUnavailable, TimedOut
from flow_memory.store.holds import LOCK, Hold, RecordedLease, hold_from, hold_reads, holder_of
from flow_memory.store.recovery import recover
from flow_memory.store.scopes import Scoped

# A fence is the store's time in milliseconds, so it needs no key. Release 0.2 counts in this key instead. Where it has
# done so, we keep its count ahead of our fences, in case its workers still run, and let the key expire when unused.
_COUNTER, _COUNTER_MS = "~fence", 30 * 86_400_000


class _Locking:
    def __init__(self, store: Scoped, name: Name, timeout: Duration | None, lease: Duration) -> None:
        self._store = store
        self._name = arguments.name(store._settings, name, "name")
        self._timeout = arguments.timeout(timeout, f"lock {self._name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for lock {self._name!r}")
        self._held: Lease | None = None

    def _acquire(self) -> Plan[int]:
        store = self._store
        lease = RecordedLease(store._backend, store._namespace, self._lease_ms, LOCK + self._name)
        holder: Hold | None = None

        def attempt() -> Plan[int | None]:
            nonlocal holder
            yield from lease.free_stranded()
            counter, *held = yield from execute(store._namespace, commands.read(_COUNTER), *hold_reads(lease.key))
            holder = hold_from(self._name, lease.key, held)
            if holder and not (yield from recover(store, [holder], wait=False)):
                return None
            try:
                now = yield from lease.take(store, {})
            except Conflict:
                return None
            return (yield from self._pass_counter(lease, now)) if now and counter else now

        if (fence := (yield from poll(attempt, self._timeout))) is None:
            by = f" It is held by {holder_of(holder)}." if holder else ""
            raise TimedOut(
                f"The lock {self._name!r} stayed taken for {self._timeout:g} s.{by} Wait longer with timeout=."
            )
        self._held, self._taken_at = lease, monotonic()
        return fence

    def _pass_counter(self, lease: Lease, now: int) -> Plan[int]:
        def attempt() -> Plan[int]:
            (counter,) = yield from execute(self._store._namespace, commands.read(_COUNTER))
            fence: int = max(now, values.decode_entry(counter) + 1) if counter else now
            # All of the scope's locks share the counter, and one that is slow to write must not set it back.
            unchanged = commands.expect(_COUNTER, values.stored_contents(counter) if counter else None)
            raised = commands.set_(_COUNTER, values.Contents(VALUE, [values.item_of(fence)]), _COUNTER_MS)
            yield from execute(self._store._namespace, unchanged, raised)
            return fence

        try:
            return (yield from retry_on_conflict(attempt))
        except BaseException:
            lease.strand()
            raise

    def _release(self) -> Plan[None]:
        assert self._held is not None
        if (left := self._taken_at + 0.001 - monotonic()) > 0:  # the next holder must get a later millisecond
            yield Pause(left)
        try:
            if (yield from self._held.release())[-1] != b"1":
                runtime().warn(
                    f"The lock {self._name!r} lapsed or was released while it was held, "
                    "so another may have held it too."
                )
        except StoreUnavailable as error:  # the work under it is done, and must not look as if it had failed
            runtime().warn(f"The lock {self._name!r} is free only when its lease ends. {error}")


class Lock(_Locking):
    """`with` waits for the lock, and gives a number that is greater for each later holder."""

    def __enter__(self) -> int:
        return follow(self._store._backend, self._acquire())

    def __exit__(self, *_: object) -> None:
        follow(self._store._backend, self._release())


class AsyncLock(_Locking):
    """A `Lock` for `async with`."""

    async def __aenter__(self) -> int:
        return await follow_async(self._store._backend, self._acquire())

    async def __aexit__(self, *_: object) -> None:
        await uninterrupted(follow_async(self._store._backend, self._release()))
