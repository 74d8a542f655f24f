"""Turns a request into steps, which the backend carries out, and retries them until the deadline. Does no I/O."""

from __future__ import annotations  # evaluating the annotation of a nested function would slow every request

import logging
import random
from asyncio import CancelledError
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

import redis

from flow_memory.backends import refusals
from flow_memory.backends.command_table import writes
from flow_memory.backends.interface import (
    FORMAT_VERSION,
    LIST,
    OWNED_KIND,
    Clear,
    Command,
    Execute,
    Inspect,
    ListNamespaces,
    ListOwned,
    ReadEach,
    Request,
)
from flow_memory.backends.redis import keys
from flow_memory.backends.redis.address import Address
from flow_memory.backends.redis.connections import Send, Sender, pack_command
from flow_memory.backends.redis.failures import Failure, classify
from flow_memory.backends.redis.inspection import describe_servers, list_namespaces, read_each
from flow_memory.backends.redis.owners import list_owned
from flow_memory.backends.redis.scripts import arguments, script_for
from flow_memory.backends.redis.topology import Exchanges, Topology
from flow_memory.databases.errors import newer_format
from flow_memory.errors import FlowMemoryError, StoreUnavailable
from flow_memory.settings import MIB, Settings

T = TypeVar("T")
logger = logging.getLogger("flow_memory")

# A large request gets extra time, so that it is not resent merely for being slow. The rates are several times what a
# slow machine needs, and the maximum is well within the life of the request's receipt.
_SECONDS_PER_PART, _SECONDS_PER_BYTE, _MAX_EXTRA_TIME = 30e-6, 0.25e-6, 100
_MANY_PARTS = 10_000


@dataclass
class Reconnect:
    """A step after a failure: drop the idle connections, which are likely to be broken too, and pause."""

    pause: float


Steps = Generator[Send | Reconnect, Any, T]


class Requests:
    """Each process needs its own. If a forked child used these senders, Redis would take its writes for resends."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self._address = address
        self._timeout = settings.timeout
        self._replicas = settings.wait_for_replicas
        self._topology = Topology(address, settings.timeout)
        self._senders: list[Sender] = []

    def steps(self, request: Request) -> Steps[Any]:
        if isinstance(request, Execute):
            return self._execute(request, monotonic() + min(self._timeout, request.timeout))
        deadline = monotonic() + self._timeout
        if isinstance(request, ListNamespaces):
            return self._retry(request, deadline, lambda: list_namespaces(self._topology, request.start, self._timeout))
        if isinstance(request, ListOwned):
            return self._retry(request, deadline, lambda: list_owned(self._topology, request, self._timeout))
        if isinstance(request, ReadEach):
            return self._retry(request, deadline, lambda: read_each(self._topology, request, deadline))
        if isinstance(request, Inspect):
            return self._retry(request, deadline, lambda: describe_servers(self._topology, deadline))
        return self._execute(request, deadline)

    def _execute(self, request: Execute | Clear, deadline: float) -> Steps[Any]:
        commands = request.commands if isinstance(request, Execute) else [Command("clear", request.spared)]
        try:
            sender = self._senders.pop()
        except IndexError:
            sender = Sender()
        sender.has_sent = False
        try:
            while True:
                replies = yield from self._call_script(request, commands, sender, deadline)
                # For a long list, these two commands reply with its length, and leave the reading to LRANGE.
                if type(replies[0]) is not int or commands[0].op not in ("read", "range"):
                    return replies
                if reply := (yield from self._read_long_list(request, commands[0], replies[0], deadline)):
                    return [reply]
        except CancelledError:
            if sender.has_sent and writes(request):
                # The write may still be on its way. Redis refuses it once it has seen a later number from its sender.
                try:
                    yield from self._call_script(request, [Command("barrier", "")], sender, monotonic() + self._timeout)
                except StoreUnavailable as error:
                    logger.warning("A write was cancelled, and it may yet be applied. %s", error)
            raise
        finally:
            # The next write reuses this sender, so if this call was given up and arrives late, Redis refuses it.
            self._senders.append(sender)

    def _call_script(
        self, request: Execute | Clear, commands: Sequence[Command], sender: Sender, deadline: float
    ) -> Steps[Any]:
        namespace, _, frees, _, stamp, reads = (
            request if isinstance(request, Execute) else Execute(request.namespace, ())
        )
        prefix = keys.prefix(namespace)
        script = script_for(frozenset([command.op for command in commands]), frees, namespace.kind == OWNED_KIND)
        sender.number += 1
        call = (b"1", prefix, namespace.lease_ms, sender.name, sender.number, stamp, *arguments(commands))
        # A large request carries the script's source. A server that lacked it would need the whole request again.
        is_large = len(call) > _MANY_PARTS
        packed = pack_command((b"EVAL", script.source, *call) if is_large else (b"EVALSHA", script.sha, *call))
        parts, extra_time = len(call) + reads, 0.0
        if parts > _MANY_PARTS or len(packed) > MIB:
            extra_time = min(parts * _SECONDS_PER_PART + len(packed) * _SECONDS_PER_BYTE, _MAX_EXTRA_TIME)
        deadline += extra_time
        wait = []
        if self._replicas and script.writes:
            # WAIT must share the write's connection. It gets an eighth of the time-out, so that a retry can notice a
            # change of master.
            wait.append(pack_command(("WAIT", self._replicas, int(self._timeout * 125) + 1)))

        def attempt() -> Exchanges[Any]:
            endpoint = yield from self._topology.master_for(prefix, deadline)
            try:
                replies = yield Send(endpoint, [packed, *wait], deadline, False, sender, extra_time)
            except redis.exceptions.NoScriptError:
                with_source = pack_command((b"EVAL", script.source, *call))
                replies = yield Send(endpoint, [with_source, *wait], deadline, False, sender, extra_time)
            if wait and replies[1] < self._replicas:
                raise Failure(
                    f"only {replies[1]} of the {self._replicas} replicas that FLOW_MEMORY_WAIT_FOR_REPLICAS "
                    "asks for confirmed the write. Bring a replica back.",
                    retryable=True,
                    in_doubt=True,
                )
            return replies[0]

        return self._retry(request, deadline, attempt, script.writes)

    def _read_long_list(self, request: Execute | Clear, command: Command, length: int, deadline: float) -> Steps[Any]:
        """Read with one LRANGE, which is atomic too. The result is false if the list has been emptied or replaced."""
        prefix, extra_time = keys.prefix(request.namespace), min(length * _SECONDS_PER_PART, _MAX_EXTRA_TIME)
        packed = pack_command(("LRANGE", keys.data_key(prefix, command.key), *(command.args or (0, -1))))
        deadline += extra_time

        def attempt() -> Exchanges[Any]:
            endpoint = yield from self._topology.master_for(prefix, deadline)
            try:
                (items,) = yield Send(endpoint, [packed], deadline, extra_time=extra_time)
            except redis.ResponseError as error:
                if "WRONGTYPE" not in str(error):
                    raise
                return None
            return [LIST, items, []] if items and command.op == "read" else items

        return self._retry(request, deadline, attempt)

    def _retry(
        self, request: Request, deadline: float, attempt: Callable[[], Exchanges[T]], is_write: bool = False
    ) -> Steps[T]:
        """Repeat an attempt until it succeeds, fails for good, or the time is up."""
        tries, in_doubt, cause = 0, False, ""
        while True:
            try:
                return (yield from attempt())
            except redis.RedisError as error:
                if str(error).startswith("REFUSED "):
                    raise self._refusal(request, str(error)) from None
                failure = classify(error, self._address, first_try=not tries)
                in_doubt |= is_write and failure.in_doubt
                # If the deadline cut the last try short, the failure before it tells the user more.
                if not (cause and failure.retryable and monotonic() + 0.01 >= deadline):
                    cause = str(failure)
                pause = min(0.002 * 2 ** min(tries, 8), 0.25) * random.uniform(0.5, 1) if tries else 0
                if not failure.retryable or monotonic() + pause + 0.01 >= deadline:
                    if in_doubt:
                        cause += " The write may have been applied; with idempotency_key= it is safe to repeat."
                    raise refusals.unavailable(self._address.location, cause, refusals.keys_of(request)) from None
            self._topology.forget()
            tries += 1
            yield Reconnect(pause)

    def _refusal(self, request: Request, text: str) -> FlowMemoryError:
        """Make the error for a script's reply "REFUSED <reason> <command's number> <detail>"."""
        _, reason, number, detail, *_ = *text.split(" "), ""
        if reason == "format":
            return newer_format(self._address.location, detail, FORMAT_VERSION)
        assert isinstance(request, Execute | ReadEach)
        return refusals.refusal(reason, request.commands[int(number)], detail)
