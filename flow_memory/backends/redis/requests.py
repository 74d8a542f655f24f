"""Turns a request into exchanges with Redis, and resends them until the deadline. Does no I/O itself."""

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
    Clear,
    Command,
    Execute,
    Inspect,
    ListNamespaces,
    Request,
)
from flow_memory.backends.redis import keys
from flow_memory.backends.redis.address import Address
from flow_memory.backends.redis.connections import Send, Sender, pack_command
from flow_memory.backends.redis.failures import Failure, read_error
from flow_memory.backends.redis.inspection import describe_servers, list_namespaces
from flow_memory.backends.redis.scripts import Script, arguments, script_for
from flow_memory.backends.redis.topology import Asking, Topology
from flow_memory.databases.errors import newer_format
from flow_memory.errors import FlowMemoryError, StoreUnavailable
from flow_memory.settings import MIB, Settings

T = TypeVar("T")
logger = logging.getLogger("flow_memory")

# A large request gets time beyond the time-out, so that it is not resent for being large. This is several times what
# it takes on a slow machine, and ends well before its receipt does.
_SECONDS_A_PART, _SECONDS_A_BYTE, _LONGEST_ALLOWANCE = 30e-6, 0.25e-6, 100
_MANY_PARTS = 10_000


@dataclass
class Reconnect:
    """Drop the idle connections, which are likely to be broken too, and pause."""

    pause: float


Dialogue = Generator[Send | Reconnect, Any, T]


class Requests:
    """Belongs to one process: a child that shared its senders would have its writes taken for resends."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self._address = address
        self._timeout = settings.timeout
        self._replicas = settings.wait_for_replicas
        self._topology = Topology(address, settings.timeout)
        self._senders: list[Sender] = []

    def dialogue(self, request: Request) -> Dialogue[Any]:
        if isinstance(request, ListNamespaces):
            return self._survey(request, list_namespaces, request.start, self._timeout, self._address.topology)
        if isinstance(request, Inspect):
            return self._survey(request, describe_servers)
        if isinstance(request, Clear):
            return self._run(request, [Command("clear", request.spared)])
        return self._run(request, request.commands)

    def _run(self, request: Execute | Clear, commands: Sequence[Command]) -> Dialogue[Any]:
        try:
            sender = self._senders.pop()
        except IndexError:
            sender = Sender()
        sender.has_sent = False
        deadline = monotonic() + (
            min(self._timeout, request.timeout) if isinstance(request, Execute) else self._timeout
        )
        try:
            while True:
                replies = yield from self._call(request, commands, sender, deadline)
                if type(replies[0]) is not int or commands[0].op not in ("read", "range"):
                    return replies
                if reply := (yield from self._read_long_list(request, commands[0], replies[0], deadline)):
                    return [reply]
        except CancelledError:
            if sender.has_sent and writes(request):
                yield from self._settle(request, sender)
            raise
        finally:
            # The next write takes an abandoned call's sender, so Redis refuses that call if it comes late.
            self._senders.append(sender)

    def _call(
        self, request: Execute | Clear, commands: Sequence[Command], sender: Sender, deadline: float
    ) -> Dialogue[Any]:
        namespace, _, frees, _, stamp, reads = (
            request if isinstance(request, Execute) else Execute(request.namespace, ())
        )
        prefix = keys.prefix(namespace)
        script = script_for(frozenset([command.op for command in commands]), frees)
        sender.number += 1
        call = (b"1", prefix, namespace.lease_ms, sender.name, sender.number, stamp, *arguments(commands))
        is_large = len(call) > _MANY_PARTS
        # A server that lacks the script would have to be sent all of a large request again.
        packed = pack_command((b"EVAL", script.source, *call) if is_large else (b"EVALSHA", script.sha, *call))
        parts = len(call) + reads
        allowance = 0.0
        if parts > _MANY_PARTS or len(packed) > MIB:
            allowance = min(parts * _SECONDS_A_PART + len(packed) * _SECONDS_A_BYTE, _LONGEST_ALLOWANCE)
        sending = (prefix, script, call, packed, sender, allowance)
        return self._persist(request, deadline + allowance, script.writes, self._evaluate, *sending)

    def _read_long_list(
        self, request: Execute | Clear, command: Command, length: int, deadline: float
    ) -> Dialogue[Any]:
        """One command is atomic too. None if the list has been emptied or replaced since the script saw it."""
        prefix, allowance = keys.prefix(request.namespace), min(length * _SECONDS_A_PART, _LONGEST_ALLOWANCE)
        question = pack_command(("LRANGE", keys.data_key(prefix, command.key), *(command.args or (0, -1))))

        def ask(deadline: float) -> Asking[Any]:
            node = yield from self._topology.node_for(prefix, deadline)
            try:
                (items,) = yield Send(node, [question], deadline, allowance=allowance)
            except redis.ResponseError as error:
                if "WRONGTYPE" not in str(error):
                    raise
                return None
            return [LIST, items, []] if items and command.op == "read" else items

        return self._persist(request, deadline + allowance, False, ask)

    def _settle(self, request: Execute | Clear, sender: Sender) -> Dialogue[None]:
        """A cancelled write may still be on its way. Once a later request of its sender is in, it cannot land."""
        try:
            yield from self._call(request, [Command("barrier", "")], sender, monotonic() + self._timeout)
        except StoreUnavailable as error:
            logger.warning("A write was cancelled, and it may yet be applied. %s", error)

    def _evaluate(
        self,
        deadline: float,
        prefix: str,
        script: Script,
        call: tuple[Any, ...],
        packed: bytes,
        sender: Sender,
        allowance: float,
    ) -> Asking[Any]:
        node = yield from self._topology.node_for(prefix, deadline)
        wait = []
        if self._replicas and script.writes:
            # On the write's own connection, and brief: between waits, a change of master is noticed.
            wait.append(pack_command(("WAIT", self._replicas, int(self._timeout * 125) + 1)))
        try:
            replies = yield Send(node, [packed, *wait], deadline, False, sender, allowance)
        except redis.exceptions.NoScriptError:
            replies = yield Send(
                node, [pack_command((b"EVAL", script.source, *call)), *wait], deadline, False, sender, allowance
            )
        if wait and replies[1] < self._replicas:
            raise Failure(
                f"only {replies[1]} of the {self._replicas} replicas that FLOW_MEMORY_WAIT_FOR_REPLICAS "
                "asks for confirmed the write. Bring a replica back.",
                may_pass=True,
                in_doubt=True,
            )
        return replies[0]

    def _survey(self, request: Request, survey: Callable[..., Asking[T]], *args: Any) -> Dialogue[T]:
        """Ask every master. After a failure it starts again, since the masters may be others by then."""
        return self._persist(request, monotonic() + self._timeout, False, survey, self._topology, *args)

    def _persist(
        self, request: Request, deadline: float, is_write: bool, attempt: Callable[..., Asking[T]], *args: Any
    ) -> Dialogue[T]:
        """Repeat an attempt until it succeeds, fails for good, or the time is up."""
        tries = 0
        unsure = False
        cause = ""
        while True:
            try:
                return (yield from attempt(deadline, *args))
            except redis.RedisError as error:
                if str(error).startswith("REFUSED "):
                    raise self._refusal(request, str(error)) from None
                failure = read_error(error, self._address, first_try=not tries)
                unsure |= is_write and failure.in_doubt
                # The deadline cuts the last try short, which says less than the failure before it.
                if not (cause and failure.may_pass and monotonic() + 0.01 >= deadline):
                    cause = str(failure)
                pause = min(0.002 * 2 ** min(tries, 8), 0.25) * random.uniform(0.5, 1) if tries else 0
                if not failure.may_pass or monotonic() + pause + 0.01 >= deadline:
                    if unsure:
                        cause += " The write may have been applied; with idempotency_key= it is safe to repeat."
                    raise refusals.unavailable(self._address.location, cause, refusals.keys_of(request)) from None
            self._topology.forget()
            tries += 1
            yield Reconnect(pause)

    def _refusal(self, request: Request, text: str) -> FlowMemoryError:
        _, reason, number, detail, *_ = *text.split(" "), ""
        if reason == "format":
            return newer_format(self._address.location, detail, FORMAT_VERSION)
        assert isinstance(request, Execute)
        return refusals.refusal(reason, request.commands[int(number)], detail)
