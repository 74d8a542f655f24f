"""Finds the server that holds a namespace: the only one, Sentinel's master, or a cluster's node."""

from bisect import bisect_right
from collections.abc import Generator
from typing import Any, TypeVar

import redis
from redis.crc import key_slot

from flow_memory.backends.redis.address import Address, Node
from flow_memory.backends.redis.connections import Send, pack_command

T = TypeVar("T")
Asking = Generator[Send, list[Any], T]

_SLOTS = 16_384


class Topology:
    """A map from slots to masters, learned when first needed and again after any failure."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._informants = list(address.nodes)
        self._ranges: list[tuple[int, Node]] = []
        self.forget()

    def forget(self) -> None:
        self._ranges = [] if self._address.topology else [(0, self._address.nodes[0])]

    def node_for(self, prefix: str, deadline: float) -> Asking[Node]:
        ranges = self._ranges or (yield from self._discover(deadline))
        if len(ranges) == 1:
            return ranges[0][1]
        return ranges[bisect_right(ranges, key_slot(prefix.encode()), key=lambda each: each[0]) - 1][1]

    def masters(self, deadline: float) -> Asking[list[Node]]:
        """Looked up afresh: a node added since would otherwise be missed without an error."""
        self.forget()
        ranges = self._ranges or (yield from self._discover(deadline))
        return list(dict.fromkeys(node for _, node in ranges))

    def _discover(self, deadline: float) -> Asking[list[tuple[int, Node]]]:
        informants = self._informants
        ask = self._ask_sentinel if self._address.service else self._ask_cluster
        try:
            ranges = yield from ask(informants[0], deadline)
        except redis.RedisError:
            self._informants = informants[1:] + informants[:1]
            raise
        self._ranges = ranges
        return ranges

    def _ask_sentinel(self, sentinel: Node, deadline: float) -> Asking[list[tuple[int, Node]]]:
        question = pack_command(("SENTINEL", "get-master-addr-by-name", self._address.service))
        (master,) = yield Send(sentinel, [question], deadline, to_sentinel=True)
        if not master:
            raise redis.ConnectionError(f"Sentinel knows no service {self._address.service!r}")
        return [(0, (master[0].decode(), int(master[1])))]

    def _ask_cluster(self, member: Node, deadline: float) -> Asking[list[tuple[int, Node]]]:
        (slots,) = yield Send(member, [pack_command(("CLUSTER", "SLOTS"))], deadline)
        if sum(last - first + 1 for first, last, *_ in slots) < _SLOTS:
            raise redis.ConnectionError("the cluster does not serve every slot")
        ranges = sorted(
            (first, (master[0].decode() if master[0] else member[0], master[1])) for first, _, master, *_ in slots
        )
        self._informants = list(dict.fromkeys([member, *(node for _, node in ranges), *self._address.nodes]))
        return ranges
