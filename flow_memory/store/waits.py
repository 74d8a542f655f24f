"""Reads that wait for another caller to write the value."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import NO_EXPIRY
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.conversion import converter, entry_reader
from flow_memory.engine import commands
from flow_memory.engine.leases import Lease
from flow_memory.engine.plans import Plan, Resolve, execute, poll
from flow_memory.errors import Conflict, TimedOut
from flow_memory.store.holds import FILL, Hold, hold_from, hold_reads, holder_of
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp
from flow_memory.store.writes import write


def wait_for_key(
    self: Scoped,
    key: Name,
    *,
    timeout: Duration | None,
    until: Callable[[Any], object] | None = None,
    return_as: Any = None,
) -> Plan[Any]:
    """Wait until the key exists and `until(value)` is true, and return the value.

    Raises `TimedOut` after `timeout` seconds; None waits for ever. `return_as` is as for `get`.
    """
    name = arguments.name(self._settings, key, "key")
    stored, convert = stored_key(name), entry_reader(return_as, name)
    seconds = arguments.timeout(timeout, f"key {name!r}")
    if until is not None:
        arguments.function(until, f"until for key {name!r}")
    seen, read_again_at = None, 0.0

    def look() -> Plan[tuple[Any] | None]:
        """Read the value only when its stamp has changed, or once a second, since release 0.1 writes no stamps."""
        nonlocal seen, read_again_at
        (stat,) = yield from execute(self._namespace, commands.stat(stored))
        if not stat or (seen == (stat[1], stat[3]) and monotonic() < read_again_at):
            return None
        (reply,) = yield from execute(self._namespace, commands.read(stored))
        seen, read_again_at = (stat[1], stat[3]), monotonic() + 1
        value = convert(reply) if reply else None
        return (value,) if reply and (until is None or (yield Resolve(until(value)))) else None

    if found := (yield from poll(look, seconds)):
        return found[0]
    state = "did not meet until=" if seen else "was not written"
    raise TimedOut(f"Key {name!r} {state} within {seconds:g} s. Check the scope and the writer, or wait longer.")


def get_or_set(
    self: Scoped,
    key: Name,
    fn: Callable[[], Any],
    *,
    ttl: Duration | None = None,
    timeout: Duration | None = 60,
    return_as: Any = None,
) -> Plan[Any]:
    """Return the key's value. If it is missing, one caller stores `fn()` while the others wait for it.

    If `fn` raises or its caller is killed, a waiting one takes over. Raises `TimedOut` after waiting for `timeout`
    seconds. `ttl` is as for `put`, and `return_as` as for `get`.
    """
    name = arguments.name(self._settings, key, "key")
    arguments.function(fn, f"fn for key {name!r}")
    stored, ttl_ms, convert = stored_key(name), arguments.ttl_ms(ttl, name, NO_EXPIRY), entry_reader(return_as, name)
    seconds = arguments.timeout(timeout, f"key {name!r}")
    # The lease is shorter than the timeout, so that a waiting caller can take over from one that was killed.
    lease = Lease(self._backend, self._namespace, int(min(max(seconds / 3, 2), 20) * 1000), FILL + name)
    holder: Hold | None = None

    def look() -> Plan[tuple[Any] | None]:
        nonlocal holder
        yield from lease.free_stranded()
        reply, *held = yield from execute(self._namespace, commands.read(stored), *hold_reads(lease.key))
        if reply:
            return (convert(reply),)
        if holder := hold_from(name, lease.key, held):
            return None
        try:
            yield from lease.acquire([commands.expect(stored, None)], stamp=stamp(self))
        except Conflict:
            return None
        try:
            contents = values.encode(self._settings, (yield Resolve(fn())), f"What fn returned for key {name!r}")
            value = converter(return_as, name)(values.contents_json(contents))
            (written,) = yield from write(self, commands.set_(stored, contents, ttl_ms, if_absent=True))
        except GeneratorExit:
            lease.strand()
            raise
        except BaseException:
            yield from lease.abandon()
            raise
        yield from lease.abandon()
        return (value,) if written == b"1" else (yield from look())

    if found := (yield from poll(look, seconds)):
        return found[0]
    by = f" It is being made by {holder_of(holder)}." if holder else ""
    raise TimedOut(
        f"Another caller took more than {seconds:g} s to make the value of key {name!r}.{by} Wait longer with timeout=."
    )
