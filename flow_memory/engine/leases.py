"""Leases: what a process holds in the store for as long as it lives, and the one thread that renews them all."""

import asyncio
import logging
import math
import os
import secrets
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakSet

from flow_memory.backends.interface import VALUE, Backend, Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, follow
from flow_memory.errors import Conflict, FlowMemoryError, StoreUnavailable

logger = logging.getLogger("flow_memory")

# The most seconds between two renewals; a short lease is renewed three times in its length. A key is renewed often,
# however long its lease, so that others can soon tell that its holder has died.
LONGEST_INTERVAL, LONGEST_NAMESPACE_INTERVAL = 10.0, 3600.0
_RENEWED_AT_ONCE = 1000
_STRANDED_KEPT = 10_000
# A lease is stranded when an outage keeps its holder from freeing it. These commands free each one, and are sent before
# this process asks for the same thing again, so that a retry is not refused by its own earlier lease.
_stranded: OrderedDict[tuple[str, Namespace, str], list[Command]] = OrderedDict()


class Timing(NamedTuple):
    lease_ms: int
    interval_ms: int


def read_token(token: str) -> Timing | None:
    """How long a lease is and how often it is renewed, from what its key holds. Release 0.2 stored neither."""
    _, *numbers = token.split(":")
    return Timing(*map(int, numbers)) if numbers else None


class Lease:
    """A key that expires `ms` after its holder stops renewing it, and that one holder has at a time.

    Without a `key`, it is the lease on a whole namespace, as Run scope has.
    """

    def __init__(self, backend: Backend, namespace: Namespace, ms: int, key: str = "", *, of: str = "") -> None:
        """`of` names what is held, where each holder has a key of its own."""
        self.backend, self.namespace, self.key = backend, namespace, key
        self._ms = ms
        self._subject = (backend.location, namespace, of or key)
        self._holdings: Holdings | None = None
        length = min(ms, namespace.lease_ms or ms)
        self.interval = min(length / 3000, LONGEST_INTERVAL if key else LONGEST_NAMESPACE_INTERVAL)
        """Seconds between renewals."""
        self.token = f"{secrets.token_hex(8)}:{length}:{math.ceil(self.interval * 1000)}"
        self._token = values.Contents(VALUE, [values.item_of(self.token)])
        self.extra: tuple[str, values.Contents] | None = None
        """Another key to delete when the lease is freed, if it still has these contents."""
        self.cursor = b""
        """Where the renewal of a namespace continues. It renews one slice of the keys in each request."""
        self.began = 0.0

    def acquire(
        self, before: Sequence[Command] = (), after: Sequence[Command] = (), stamp: bytes = b"", frees: bool = False
    ) -> Plan[list[Any]]:
        """Take the key, in one request with other commands, and give the replies to those `after`.

        Raises `Conflict` if another holds it. Whatever it raises, the caller does not hold the lease.
        """
        _renewer.start()
        yield from self.free_stranded()
        sent = [*before, commands.expect(self.key, None), commands.set_(self.key, self._token, self._ms), *after]
        self._holdings = current_holdings.get()
        try:
            if self._holdings:
                self._holdings.add(self)
            replies: list[Any] = yield Execute(self.namespace, sent, frees, stamp=stamp)
            self.hold()
        except (StoreUnavailable, GeneratorExit):
            self.strand()
            raise
        except FlowMemoryError:
            self.note_freed()
            raise
        except BaseException:
            yield from self.abandon()
            raise
        return replies[len(sent) - len(after) :]

    def free_stranded(self) -> Plan[None]:
        if removals := _stranded.get(self._subject):
            yield from execute(self.namespace, *removals)
            _stranded.pop(self._subject, None)

    def hold(self) -> None:
        """Renew it from now on."""
        _renewer.add(self)

    def stop(self) -> None:
        """Let it run out."""
        _renewer.discard(self)

    def renewal(self) -> Command:
        return commands.expire(self.key, self._ms, self._token) if self.key else commands.renew(self.cursor)

    def renew(self) -> Plan[None]:
        """Renew all of the namespace now."""
        cursor = b""
        while (cursor := (yield from execute(self.namespace, commands.renew(cursor)))[0]) != b"1":
            pass

    def release(self, *others: Command, send: Callable[..., Plan[list[Any]]] | None = None) -> Plan[list[Any]]:
        """Free the key, in one request with other commands. The last reply is b"1" if it was held to the end."""
        self.stop()
        try:
            replies = yield from (send or partial(execute, self.namespace))(*others, *self._removal())
        except BaseException:
            self.strand()
            raise
        self.note_freed()
        return replies

    def _removal(self) -> list[Command]:
        return [*([commands.delete(*self.extra)] if self.extra else []), commands.delete(self.key, self._token)]

    def note_freed(self) -> None:
        if self._holdings:
            self._holdings.discard(self)

    def strand(self) -> None:
        """Stop renewing a key that cannot be freed now. This process frees it before it next asks for it."""
        self.stop()
        _stranded.setdefault(self._subject, []).extend(self._removal())
        if len(_stranded) > _STRANDED_KEPT:
            _stranded.popitem(last=False)

    def abandon(self) -> Plan[None]:
        """Free the key, or let it expire if the store cannot be reached."""
        with suppress(Conflict, StoreUnavailable):
            yield from self.release()


class Holdings:
    """The leases that one attempt of a flow has asked for and not freed. It frees them if it fails."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._leases: dict[Lease, threading.Thread] = {}
        self.tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        """The asyncio tasks that have asked for one."""

    def add(self, lease: Lease) -> None:
        self._leases[lease] = threading.current_thread()
        with suppress(RuntimeError):
            if task := asyncio.current_task():
                self.tasks.add(task)

    def discard(self, lease: Lease) -> None:
        self._leases.pop(lease, None)

    def free(self) -> None:
        """Free the leases, except those that a living thread other than the flow's may still be using."""
        failing: set[Backend] = set()
        for lease, thread in list(self._leases.items()):
            if thread is self._thread or not thread.is_alive():
                if lease.backend in failing:
                    lease.strand()
                    continue
                try:
                    follow(lease.backend, lease.release())
                except StoreUnavailable:
                    failing.add(lease.backend)


current_holdings: ContextVar[Holdings | None] = ContextVar("flow_memory_holdings", default=None)


class _Renewer:
    """Renews leases in a thread of its own, so that work which blocks an event loop does not lose its lease."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child has no such thread, and holds none of its parent's leases."""
        self._changed = threading.Condition()
        self._due: dict[Lease, float] = {}
        self._wake_at = math.inf
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Start the thread. Call it before taking a lease, so that a failure leaves nothing held."""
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
        """Wait until a lease is due. Give it with those that nearly are, which share its request, and a time-out."""
        with self._changed:
            while (now := monotonic()) < self._wake_at:
                self._changed.wait(min(self._wake_at - now, 3600))
            due = [lease for lease, at in self._due.items() if at - lease.interval / 4 <= now]
            # The time-out is short, so that a store that hangs does not let the leases in other stores expire.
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
                        replies = backend.perform(Execute(namespace, [each.renewal() for each in some], True, timeout))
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
                elif lease in self._due and reply is None:
                    self._due[lease] = monotonic() + min(lease.interval / 2, 5)
                elif lease in self._due and reply:
                    lease.began = lease.began if lease.cursor else began
                    lease.cursor = b"" if reply == b"1" else reply
                    self._due[lease] = lease.began + (0 if lease.cursor else lease.interval)


_renewer = _Renewer()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renewer.reset)
