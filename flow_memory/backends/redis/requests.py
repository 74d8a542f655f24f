"""Turns a request into exchanges with Redis, and resends them until the deadline. Does no I/O itself."""

import random
import secrets
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, TypeVar

import redis

from flow_memory.backends import refusals
from flow_memory.backends.interface import Clear, Command, Inspect, ListNamespaces, Namespace, Request, Run
from flow_memory.backends.redis import failures, keys
from flow_memory.backends.redis.address import Address, Node
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.inspection import describe_server
from flow_memory.backends.redis.scripts import Script, arguments, script_for
from flow_memory.backends.redis.topology import Asking, Topology
from flow_memory.errors import FlowMemoryError
from flow_memory.settings import Settings

T = TypeVar("T")


@dataclass
class Reconnect:
    """Drop the idle connections, which are likely to be broken too, and pause."""

    pause: float


Dialogue = Generator[Send | Reconnect, Any, T]


@dataclass(slots=True)
class _Sender:
    """Numbers its requests and has one under way at a time, so Redis keeps one receipt for it."""

    name: str = field(default_factory=lambda: f"sender-{secrets.token_hex(12)}")
    number: int = 0


class _NotReplicated(redis.TimeoutError):
    pass


class Requests:
    """Belongs to one process: a child that shared its senders would have its writes taken for resends."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self._address = address
        self._timeout = settings.timeout
        self._replicas = settings.wait_for_replicas
        self._topology = Topology(address)
        self._senders: list[_Sender] = []

    def dialogue(self, request: Request) -> Dialogue[Any]:
        if isinstance(request, ListNamespaces):
            return self._list(request)
        if isinstance(request, Inspect):
            return self._inspect(request)
        if isinstance(request, Clear):
            return self._run(request, [Command("announce_clear", "")], [Command("clear", "")])
        return self._run(request, request.commands)

    def _run(self, request: Run | Clear, *rounds: Any) -> Dialogue[Any]:
        try:
            sender = self._senders.pop()
        except IndexError:
            sender = _Sender()
        namespace = request.namespace
        prefix = keys.prefix(namespace)
        deadline = monotonic() + self._timeout
        try:
            for commands in rounds:
                script = script_for(frozenset([command.op for command in commands]))
                sender.number += 1
                call = (1, prefix, namespace.lease_ms, sender.name, sender.number, *arguments(commands))
                replies = yield from self._persist(
                    request, deadline, script.writes, self._evaluate, prefix, script, call
                )
        finally:
            self._senders.append(sender)
        return replies

    def _evaluate(self, deadline: float, prefix: str, script: Script, call: tuple[Any, ...]) -> Asking[Any]:
        node = yield from self._topology.node_for(prefix, deadline)
        wait = []
        if self._replicas and script.writes:
            wait.append(pack_command(("WAIT", self._replicas, int(self._timeout * 125) + 1)))
        try:
            replies = yield Send(node, [pack_command((b"EVALSHA", script.sha, *call)), *wait], deadline)
        except redis.exceptions.NoScriptError:
            replies = yield Send(node, [pack_command((b"EVAL", script.source, *call)), *wait], deadline)
        if wait and replies[1] < self._replicas:
            raise _NotReplicated(
                f"only {replies[1]} of the {self._replicas} replicas that FLOW_MEMORY_WAIT_FOR_REPLICAS "
                "asks for confirmed the write"
            )
        return replies[0]

    def _list(self, request: ListNamespaces) -> Dialogue[list[Namespace]]:
        found: set[Namespace | None] = set()
        pattern = keys.index_pattern(request.start)
        for node in (yield from self._persist(request, monotonic() + self._timeout, False, self._topology.masters)):
            cursor = b""
            while cursor != b"0":
                question = ("SCAN", cursor or b"0", "MATCH", pattern, "COUNT", 5000)
                deadline = monotonic() + self._timeout
                cursor, names = yield from self._persist(request, deadline, False, self._ask, node, question)
                found.update(map(keys.indexed_namespace, names))
        return sorted(filter(None, found), key=lambda namespace: namespace.path)

    def _inspect(self, request: Inspect) -> Dialogue[list[dict[str, str]]]:
        deadline = monotonic() + self._timeout
        servers = []
        for node in (yield from self._persist(request, deadline, False, self._topology.masters)):
            servers.append((yield from self._persist(request, deadline, False, describe_server, node)))
        return servers

    @staticmethod
    def _ask(deadline: float, node: Node, question: tuple[Any, ...]) -> Asking[Any]:
        return (yield Send(node, [pack_command(question)], deadline))[0]

    def _persist(
        self, request: Request, deadline: float, writes: bool, attempt: Callable[..., Asking[T]], *args: Any
    ) -> Dialogue[T]:
        """Repeat an attempt until it succeeds, fails for good, or the time is up."""
        tries = 0
        unsure = False
        while True:
            try:
                return (yield from attempt(deadline, *args))
            except redis.RedisError as error:
                if str(error).startswith("REFUSED "):
                    raise self._refusal(request, str(error)) from None
                # After a failover behind one host name, a new connection reaches the new master.
                passing = failures.may_pass(error, has_failover=bool(self._address.topology) or not tries)
                unsure |= writes and passing and not failures.code_of(error) and "onnecting to" not in str(error)
                pause = min(0.002 * 2 ** min(tries, 8), 0.25) * random.uniform(0.5, 1) if tries else 0
                if not passing or monotonic() + pause + 0.01 >= deadline:
                    cause = f"{error}." if isinstance(error, _NotReplicated) else failures.explain(error)
                    if unsure:
                        cause += " The write may have been applied; with idempotency_key= it is safe to repeat."
                    raise refusals.unavailable(self._address.location, cause, refusals.keys_of(request)) from None
            self._topology.forget()
            tries += 1
            yield Reconnect(pause)

    def _refusal(self, request: Request, text: str) -> FlowMemoryError:
        _, reason, number, detail, *_ = *text.split(" "), ""
        if reason == "format":
            return refusals.newer_format(self._address.location, detail)
        assert isinstance(request, Run)
        return refusals.refusal(reason, request.commands[int(number)], detail)
