"""Work that is done once: an item is claimed, worked on, and then recorded in a list."""

import asyncio
import logging
import secrets
from contextlib import suppress
from typing import Any

from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import Duration, Name, stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, follow, follow_async, run
from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, WrongKind
from flow_memory.store.heartbeat import Heartbeat
from flow_memory.store.scopes import Scoped

logger = logging.getLogger("flow_memory")


class _Claim:
    def __init__(self, store: Scoped, key: Name, item: Any, lease: Duration, ttl: Duration | None) -> None:
        settings = store._settings
        self._store = store
        self._name = arguments.name(settings, key, "key")
        self._item = values.encode_item(settings, item, f"The item for key {self._name!r}")
        self._lease_ms = arguments.milliseconds(lease, f"lease for key {self._name!r}")
        self._ttl_ms = arguments.ttl_ms(ttl, self._name)
        self._claim_key = f"~claim:{self._name}:{self._item.digest.hex()}"
        self._token = values.encode(settings, secrets.token_hex(8), "The claim")
        self._heartbeat: Heartbeat | None = None
        self._entered = False

    def _enter(self) -> None:
        if self._entered:
            raise InvalidInput(f"This claim on key {self._name!r} has been used. Call once() again.")
        self._entered = True

    def _take(self) -> Plan[bool]:
        namespace = self._store._namespace
        try:
            yield from run(
                namespace,
                commands.expect_unlisted(stored_key(self._name), self._item),
                commands.expect(self._claim_key, None),
                commands.set_(self._claim_key, self._token, self._lease_ms),
            )
        except Conflict:
            return False
        lease_ms = min(self._lease_ms, namespace.lease_ms or self._lease_ms)
        self._heartbeat = Heartbeat(lease_ms, lambda: follow(self._store._backend, self._renew()))
        return True

    def _renew(self) -> Plan[bool]:
        still_mine = commands.expect(self._claim_key, self._token)
        try:
            yield from run(self._store._namespace, still_mine, commands.expire(self._claim_key, self._lease_ms))
        except Conflict:
            return False
        return True

    def _stop_renewing(self) -> None:
        if self._heartbeat:
            self._heartbeat.stop()

    def _free(self) -> Plan[None]:
        # The caller's own exception matters more than this one, and the lease frees the item anyway.
        with suppress(FlowMemoryError):
            yield from run(self._store._namespace, commands.delete(self._claim_key, self._token))

    def _finish(self, failed: bool) -> Plan[None]:
        if self._heartbeat is None:
            return
        self._stop_renewing()
        if failed:
            yield from self._free()
            return
        limit = self._store._settings.max_items
        record = commands.push(stored_key(self._name), [self._item], limit, self._ttl_ms, unique=True)
        try:
            _, held = yield from run(self._store._namespace, record, commands.delete(self._claim_key, self._token))
        except (InvalidInput, WrongKind):
            yield from self._free()
            raise
        if held != b"1":
            logger.warning("A claim on key %r lapsed during the work, so another may have done it too.", self._name)


class Once(_Claim):
    """`with` gives True to the one holder that should do the work."""

    def __enter__(self) -> bool:
        self._enter()
        return follow(self._store._backend, self._take())

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        follow(self._store._backend, self._finish(error_type is not None))


class AsyncOnce(_Claim):
    """The same for `async with`."""

    async def __aenter__(self) -> bool:
        self._enter()
        # Never abandoned midway: a claim that nobody knows of would block the item for a whole lease.
        taking = asyncio.ensure_future(follow_async(self._store._backend, self._take()))
        try:
            return await asyncio.shield(taking)
        except asyncio.CancelledError:
            taking.add_done_callback(lambda _: self._stop_renewing())
            with suppress(FlowMemoryError):
                await taking
            await follow_async(self._store._backend, self._finish(failed=True))
            raise

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await asyncio.shield(follow_async(self._store._backend, self._finish(error_type is not None)))
