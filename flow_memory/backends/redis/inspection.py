"""The requests that go to every master: listing the namespaces, reading many of them, and describing the servers."""

from contextlib import suppress
from time import monotonic
from typing import Any

import redis

from flow_memory.backends.interface import Namespace, ReadEach
from flow_memory.backends.redis import keys
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.scripts import arguments, script_for
from flow_memory.backends.redis.topology import Exchanges, Topology


def list_namespaces(topology: Topology, start: tuple[str, ...], timeout: float) -> Exchanges[list[Namespace]]:
    """Each page of the SCAN gets the whole time-out, so that a store of any size can be listed."""
    found: set[Namespace | None] = set()
    pattern = keys.index_pattern(start)
    # A cluster can move a namespace to a server that has been searched already. The second pass finds it.
    for _ in range(2 if topology.is_cluster else 1):
        for endpoint in (yield from topology.masters(monotonic() + timeout)):
            cursor = b""
            while cursor != b"0":
                scan = pack_command(("SCAN", cursor or b"0", "MATCH", pattern, "COUNT", 5000))
                ((cursor, names),) = yield Send(endpoint, [scan], monotonic() + timeout)
                found.update(map(keys.indexed_namespace, names))
    return sorted(filter(None, found), key=lambda namespace: namespace.path)


def read_each(topology: Topology, request: ReadEach, deadline: float) -> Exchanges[list[Any]]:
    """Send each server one pipeline of scripts. The first carries the source, so the others find it loaded."""
    script = script_for(frozenset(command.op for command in request.commands))
    argv = (0, b"", 0, b"", *arguments(request.commands))  # a read has no lease, sender or stamp
    prefixes, replies = list(map(keys.prefix, request.namespaces)), dict[str, Any]()
    for endpoint, asked in (yield from by_master(topology, prefixes, deadline)).items():
        calls = [pack_command(("EVAL", script.source, 1, asked[0], *argv))]
        calls += [pack_command(("EVALSHA", script.sha, 1, prefix, *argv)) for prefix in asked[1:]]
        replies.update(zip(asked, (yield Send(endpoint, calls, deadline)), strict=True))
    return [replies[prefix] for prefix in prefixes]


def by_master(topology: Topology, prefixes: list[str], deadline: float) -> Exchanges[dict[Any, list[str]]]:
    """Group namespaces' prefixes by the server that holds them."""
    groups: dict[Any, list[str]] = {}
    for prefix in prefixes:
        groups.setdefault((yield from topology.master_for(prefix, deadline)), []).append(prefix)
    return groups


def describe_servers(topology: Topology, deadline: float) -> Exchanges[list[dict[str, str]]]:
    """Return each master's INFO and persistence settings. A restricted user or a hosted Redis may be refused either."""
    servers = []
    for host, port in (yield from topology.masters(deadline)):
        fields: dict[str, str] = {}
        with suppress(redis.ResponseError):
            (info,) = yield Send((host, port), [pack_command(("INFO",))], deadline)
            fields.update(line.split(":", 1) for line in info.decode(errors="replace").splitlines() if ":" in line)
        with suppress(redis.ResponseError):
            (config,) = yield Send((host, port), [pack_command(("CONFIG", "GET", "save", "appendfsync"))], deadline)
            fields.update(zip(map(bytes.decode, config[::2]), map(bytes.decode, config[1::2]), strict=True))
        name = "Valkey" if "valkey_version" in fields else "Redis"
        product = f"{name} {fields.get(f'{name.lower()}_version', '')}".strip()
        used = f", using {fields['used_memory_human']}" if "used_memory_human" in fields else ""
        servers.append({**fields, "description": f"{product} at {f'{host}:{port}' if port else host}{used}"})
    return servers
