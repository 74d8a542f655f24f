"""Work that is done once: an item is claimed, worked on, and then recorded in a list."""

import logging
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.concurrency import uninterrupted
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, follow, follow_async
from flow_memory.errors import Conflict, InvalidInput, WrongKind
from flow_memory.store.scopes import Scoped

logger = logging.getLogger("flow_memory")


class _Claim:
    _lease: Lease | None = None

    def __init__(self, store: Scoped, key: Name, item: Any, lease: Duration, ttl: Duration | None) -> None:
        settings = store._settings
        self._store = store
        self._name = arguments.name(settings, key, "key")
        self._item = values.encode_item(settings, item, f"The item for key {self._name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for key {self._name!r}")
        self._ttl_ms = arguments.ttl_ms(ttl, self._name)
        self._entered = False

    def _take(self) -> Plan[bool]:
        if self._entered:
            raise InvalidInput(f"This claim on key {self._name!r} has been used. Call once() again.")
        self._entered = True
        store = self._store
        lease = Lease(
            store._backend, store._namespace, self._lease_ms, f"~claim:{self._name}:{self._item.digest.hex()}"
        )
        try:
            yield from lease.acquire([commands.expect_unlisted(stored_key(self._name), self._item)])
        except Conflict:
            return False
        self._lease = lease
        return True

    def _finish(self, failed: bool) -> Plan[None]:
        if self._lease is None:
            return
        if failed:
            yield from self._lease.abandon()
            return
        limit = self._store._settings.max_items
        record = commands.push(stored_key(self._name), [self._item], limit, self._ttl_ms, unique=True)
        try:
            held = yield from self._lease.release(record)
        except (InvalidInput, WrongKind):
            yield from self._lease.abandon()
            raise
        if not held:
            logger.warning("A claim on key %r lapsed during the work, so another may have done it too.", self._name)


class Once(_Claim):
    """`with` gives True to the one holder that should do the work."""

    def __enter__(self) -> bool:
        return follow(self._store._backend, self._take())

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        follow(self._store._backend, self._finish(error_type is not None))


class AsyncOnce(_Claim):
    """The same for `async with`."""

    async def __aenter__(self) -> bool:
        return await follow_async(self._store._backend, self._take())

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await uninterrupted(follow_async(self._store._backend, self._finish(error_type is not None)))
