"""A lock that is held for as long as its holder lives."""

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import ERASED
from flow_memory.codec import arguments
from flow_memory.concurrency import uninterrupted
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, follow, follow_async, poll
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, StoreUnavailable, TimedOut
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

# All of a scope's locks share one counter of fencing tokens, so that a lock per customer leaves no key per customer.
_FENCE = "~fence"


class _Locking:
    def __init__(self, store: Scoped, name: Name, timeout: Duration | None, lease: Duration) -> None:
        self._store = store
        self._name = arguments.name(store._settings, name, "name")
        self._timeout = arguments.timeout(timeout, f"lock {self._name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for lock {self._name!r}")
        self._held: Lease | None = None

    def _acquire(self) -> Plan[int]:
        store = self._store
        lease = Lease(store._backend, store._namespace, self._lease_ms, f"~lock:{self._name}")

        def attempt() -> Plan[int | None]:
            if not (yield from lease.is_free()):
                return None
            try:
                (fence,) = yield from lease.acquire(after=[commands.increment(_FENCE)], stamp=stamp(store))
            except Conflict:
                return None
            return None if fence == ERASED else int(fence)

        if (fence := (yield from poll(attempt, self._timeout))) is None:
            raise TimedOut(f"The lock {self._name!r} stayed taken for {self._timeout:g} s. Wait longer with timeout=.")
        self._held = lease
        return fence

    def _release(self) -> Plan[None]:
        assert self._held is not None
        try:
            if (yield from self._held.release()) != [b"1"]:
                runtime().warn(f"The lock {self._name!r} lapsed while it was held, so another may have held it too.")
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
