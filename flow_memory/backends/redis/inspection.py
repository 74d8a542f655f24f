"""Asks every master what it holds, or about itself."""

from contextlib import suppress
from time import monotonic

import redis

from flow_memory.backends.interface import Namespace
from flow_memory.backends.redis import keys
from flow_memory.backends.redis.address import Node
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.topology import Asking, Topology


def list_namespaces(
    _: float, topology: Topology, start: tuple[str, ...], timeout: float, kind: str
) -> Asking[list[Namespace]]:
    """Each page gets the whole time-out, so a large store can be listed."""
    found: set[Namespace | None] = set()
    pattern = keys.index_pattern(start)
    # A namespace that moves to a node already searched is missed by that pass, but not by the next.
    for _ in range(2 if kind == "cluster" else 1):
        for node in (yield from topology.masters(monotonic() + timeout)):
            cursor = b""
            while cursor != b"0":
                question = pack_command(("SCAN", cursor or b"0", "MATCH", pattern, "COUNT", 5000))
                ((cursor, names),) = yield Send(node, [question], monotonic() + timeout)
                found.update(map(keys.indexed_namespace, names))
    return sorted(filter(None, found), key=lambda namespace: namespace.path)


def describe_servers(deadline: float, topology: Topology) -> Asking[list[dict[str, str]]]:
    servers = []
    for node in (yield from topology.masters(deadline)):
        servers.append((yield from _describe(deadline, node)))
    return servers


def _describe(deadline: float, node: Node) -> Asking[dict[str, str]]:
    """The fields of INFO, and the settings for persistence. A restricted user or a hosted Redis may refuse either."""
    fields: dict[str, str] = {}
    with suppress(redis.ResponseError):
        (info,) = yield Send(node, [pack_command(("INFO",))], deadline)
        fields.update(line.split(":", 1) for line in info.decode(errors="replace").splitlines() if ":" in line)
    with suppress(redis.ResponseError):
        (config,) = yield Send(node, [pack_command(("CONFIG", "GET", "save", "appendfsync"))], deadline)
        fields.update((name.decode(), value.decode()) for name, value in zip(config[::2], config[1::2], strict=True))
    product = (
        f"Valkey {fields['valkey_version']}"
        if "valkey_version" in fields
        else f"Redis {fields.get('redis_version', '')}"
    )
    place = f"{node[0]}:{node[1]}" if node[1] else node[0]
    used = f", using {fields['used_memory_human']}" if "used_memory_human" in fields else ""
    return {**fields, "description": f"{product.strip()} at {place}{used}"}
