"""Leases: what a process holds in the store for as long as it lives, and the one thread that renews them all."""

import logging
import math
import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from flow_memory.backends.interface import VALUE, Backend, Command, Namespace, Run
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, run
from flow_memory.errors import Conflict, FlowMemoryError, StoreUnavailable

logger = logging.getLogger("flow_memory")

_RENEWED_AT_ONCE = 1000


class Lease:
    """Runs out `ms` after its holder has stopped renewing it.

    With a `key`, one holder at a time has it. Without, it is the lease on all of the namespace.
    """

    def __init__(self, backend: Backend, namespace: Namespace, ms: int, key: str = "") -> None:
        self.backend, self.namespace, self.key = backend, namespace, key
        self._ms = ms
        self._token = values.Contents(VALUE, [values.stored_item(b'"%b"' % secrets.token_hex(8).encode())])
        self.interval = min(ms, namespace.lease_ms or ms, 10_800_000) / 3000
        """Seconds between renewals."""

    def acquire(self, before: Sequence[Command] = (), after: Sequence[Command] = ()) -> Plan[list[Any]]:
        """Take the key, in one request with other commands, and give the replies to those `after`.

        Raises `Conflict` if another holds it. After any other error, too, it is not held.
        """
        _renewer.start()
        taking = commands.expect(self.key, None), commands.set_(self.key, self._token, self._ms)
        try:
            replies = yield from run(self.namespace, *before, *taking, *after)
        except (FlowMemoryError, GeneratorExit):  # refused, or the store cannot be asked to free it either
            raise
        except BaseException:
            yield from self.abandon()
            raise
        self.hold()
        return replies[len(before) + len(taking) :]

    def hold(self) -> None:
        """Renew it from now on."""
        _renewer.add(self)

    def stop(self) -> None:
        """Let it run out."""
        _renewer.discard(self)

    def renewal(self) -> Command:
        return commands.expire(self.key, self._ms, self._token) if self.key else commands.renew()

    def removal(self) -> Command:
        """Frees the key, and replies b"1" if this holder still had it."""
        return commands.delete(self.key, self._token)

    def release(self, *others: Command) -> Plan[bool]:
        """Free the key, in one request with other commands. Tells whether it was held to the end."""
        self.stop()
        *_, held = yield from run(self.namespace, *others, self.removal())
        return bool(held == b"1")

    def abandon(self) -> Plan[None]:
        """Free the key after a failure. That matters more than an error here, and the lease runs out anyway."""
        with suppress(Conflict, StoreUnavailable):
            yield from self.release()


class _Renewer:
    """A thread of its own, so that work which blocks an event loop does not lose its lease."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child has no such thread, and holds none of its parent's leases."""
        self._changed = threading.Condition()
        self._due: dict[Lease, float] = {}
        self._wake_at = math.inf
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Comes before anything is claimed, so that a failure here strands nothing."""
        with self._changed:
            if self._thread is None:
                thread = threading.Thread(target=self._serve, name="flow-memory-leases", daemon=True)
                try:
                    thread.start()
                except RuntimeError as error:
                    raise FlowMemoryError(
                        f"The thread that renews leases cannot start ({error}), so nothing was claimed. "
                        "Run fewer threads, or raise the process's limit."
                    ) from None
                self._thread = thread

    def add(self, lease: Lease) -> None:
        self.start()
        with self._changed:
            due = self._due[lease] = monotonic() + lease.interval
            if due < self._wake_at:
                self._wake_at = due
                self._changed.notify()

    def discard(self, lease: Lease) -> None:
        with self._changed:
            self._due.pop(lease, None)

    def _serve(self) -> None:
        while True:
            self._renew(*self._next_round())

    def _next_round(self) -> tuple[list[Lease], float]:
        """Waits until a lease is due. Those that nearly are come along, so that many share a request."""
        with self._changed:
            while (now := monotonic()) < self._wake_at:
                self._changed.wait(min(self._wake_at - now, 3600))
            due = [lease for lease, at in self._due.items() if at - lease.interval / 4 <= now]
            # A store that hangs must not cost the leases in other stores.
            return due, max(min((lease.interval for lease in self._due), default=0), 0.25)

    def _renew(self, due: list[Lease], timeout: float) -> None:
        groups: defaultdict[tuple[Backend, Namespace, int, bool], list[Lease]] = defaultdict(list)
        for lease in due:
            groups[lease.backend, lease.namespace, lease.namespace.lease_ms, bool(lease.key)].append(lease)
        failing: set[Backend] = set()
        for (backend, namespace, _, keyed), leases in groups.items():
            size = _RENEWED_AT_ONCE if keyed else 1
            for some in (leases[start : start + size] for start in range(0, len(leases), size)):
                began = monotonic()
                replies: list[bytes | None] = [None] * len(some)
                try:
                    if backend not in failing:
                        replies = backend.perform(Run(namespace, [each.renewal() for each in some], True, timeout))
                except Exception as error:  # nothing may end this thread
                    failing.add(backend)
                    logger.warning("A lease was not renewed, and will be tried again. %s", error)
                self._plan_next(some, replies, began)
        with self._changed:
            self._wake_at = min(self._due.values(), default=math.inf)

    def _plan_next(self, leases: list[Lease], replies: list[bytes | None], began: float) -> None:
        with self._changed:
            for lease, reply in zip(leases, replies, strict=True):
                if reply == b"0":  # it has run out, which its holder learns when it ends
                    self._due.pop(lease, None)
                elif lease in self._due:
                    self._due[lease] = began + lease.interval if reply else monotonic() + min(lease.interval / 2, 5)


_renewer = _Renewer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renewer.reset)
