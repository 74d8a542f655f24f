"""Finds one owner's threads in Redis.

Each write of this release updates an index, but those of release 0.2 do not, and Redis cannot tell whether such a
worker is still running. So the server's keys are scanned, unless the operator has said that none is.
"""

from contextlib import suppress
from time import monotonic
from typing import Any

import redis

from flow_memory.backends.interface import OWNED_KIND, OWNER_ITEM, ListOwned, Namespace
from flow_memory.backends.redis import keys
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.inspection import by_master, list_namespaces
from flow_memory.backends.redis.scripts import owner_lookup_script
from flow_memory.backends.redis.topology import Exchanges, Topology

_AT_ONCE = 1000


def list_owned(topology: Topology, request: ListOwned, timeout: float) -> Exchanges[list[Namespace]]:
    index = keys.prefix(Namespace(request.project, keys.OWNERS_KIND))
    complete = index + keys.OWNERS_COMPLETE

    def send(*command: Any) -> Exchanges[Any]:
        endpoint = yield from topology.master_for(index, monotonic() + timeout)
        return (yield Send(endpoint, [pack_command(command)], monotonic() + timeout))[0]

    def look_up(*to_index: str) -> Exchanges[list[Namespace]]:
        found = yield from send("EVAL", owner_lookup_script(), 1, index, request.owner, *to_index)
        return [keys.namespace_of(prefix.decode()) for prefix in found]

    trusts_index = request.trusts_index and not topology.is_cluster
    if trusts_index and (yield from send("EXISTS", complete)):
        return (yield from look_up())
    threads = yield from list_namespaces(topology, (request.project, OWNED_KIND), timeout)
    by_prefix = {keys.prefix(each): each for each in threads}
    prefixes = list(by_prefix)
    pages = [prefixes[at : at + _AT_ONCE] for at in range(0, len(prefixes), _AT_ONCE)]
    if trusts_index:
        for page in pages:
            yield from look_up(*page)
        yield from send("SET", complete, 1)
        return (yield from look_up())
    if not topology.is_cluster:
        with suppress(redis.ResponseError):  # a server that refuses writes can still be scanned
            yield from send("DEL", complete)  # an older worker may be back
            yield from look_up()  # drops the threads that one has deleted
    found = []
    for page in pages:
        found += yield from _owned_among(topology, page, request.owner, monotonic() + timeout)
    return [by_prefix[prefix] for prefix in found]


def _owned_among(topology: Topology, prefixes: list[str], owner: bytes, deadline: float) -> Exchanges[list[str]]:
    """Read the threads' owners, in one round trip for each server."""
    found = []
    for endpoint, asked in (yield from by_master(topology, prefixes, deadline)).items():
        reads = [pack_command(("HGET", prefix + keys.OWNER_DIGESTS, OWNER_ITEM)) for prefix in asked]
        owners = yield Send(endpoint, reads, deadline)
        found += [prefix for prefix, each in zip(asked, owners, strict=True) if each == owner]
    return found
