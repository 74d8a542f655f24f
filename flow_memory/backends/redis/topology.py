"""Finds the server that holds a namespace: the only one, Sentinel's master, or a cluster's node."""

from bisect import bisect_right
from collections.abc import Generator
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import redis
from redis.crc import key_slot

from flow_memory.backends.redis.address import Address, Node
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.failures import IN_A_CLUSTER, Failure, read_error, read_sentinel_error

T = TypeVar("T")
Asking = Generator[Send, list[Any], T]

_SLOTS = 16_384
_TRUST_SENTINEL_FOR = 1
_SPARE_SILENT_SENTINEL_FOR = 5


class Topology:
    """A map from slots to masters, learned when first needed and again after any failure."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        # Short, so that a call outlasts informants that hang.
        self._patience = timeout / 4
        self._confirm_at = 0.0
        self._informants = list(address.nodes)
        self._ranges: list[tuple[int, Node]] = []
        self.forget()

    def forget(self) -> None:
        self._ranges = [] if self._address.topology else [(0, self._address.nodes[0])]

    def node_for(self, prefix: str, deadline: float) -> Asking[Node]:
        if self._address.service and self._ranges and monotonic() > self._confirm_at:
            yield from self._confirm_master(deadline)
        ranges = self._ranges or (yield from self._discover(deadline))
        if len(ranges) == 1:
            return ranges[0][1]
        return ranges[bisect_right(ranges, key_slot(prefix.encode()), key=lambda each: each[0]) - 1][1]

    def masters(self, deadline: float) -> Asking[list[Node]]:
        """Looked up afresh: a node added since would otherwise be missed without an error."""
        if not self._address.topology:
            yield from self._refuse_part_of_cluster(deadline)
            return self._address.nodes
        return list(dict.fromkeys(node for _, node in (yield from self._discover(deadline))))

    def _refuse_part_of_cluster(self, deadline: float) -> Asking[None]:
        """One node's share of the keys would pass for all of them."""
        try:
            (slots,) = yield Send(self._address.nodes[0], [pack_command(("CLUSTER", "SLOTS"))], deadline)
        except redis.ResponseError:
            return
        if len({tuple(master[:2]) for _, _, master, *_ in slots}) > 1:
            raise Failure(IN_A_CLUSTER)

    def _confirm_master(self, deadline: float) -> Asking[None]:
        """A deposed master gives no error until Sentinel reaches it, and then drops what it has taken meanwhile."""
        self._confirm_at = monotonic() + _SPARE_SILENT_SENTINEL_FOR
        with suppress(Failure):
            yield from self._discover(deadline)

    def _discover(self, deadline: float) -> Asking[list[tuple[int, Node]]]:
        informants, by_sentinel = self._informants, bool(self._address.service)
        ask = self._ask_sentinel if by_sentinel else self._ask_cluster
        try:
            ranges = yield from ask(informants[0], min(deadline, monotonic() + self._patience))
        except redis.RedisError as error:
            self._informants = informants[1:] + informants[:1]
            failure = (read_sentinel_error if by_sentinel else read_error)(error, self._address)
            failure.in_doubt = False
            raise failure from None
        self._ranges, self._confirm_at = ranges, monotonic() + _TRUST_SENTINEL_FOR
        return ranges

    def _ask_sentinel(self, sentinel: Node, deadline: float) -> Asking[list[tuple[int, Node]]]:
        question = pack_command(("SENTINEL", "get-master-addr-by-name", self._address.service))
        (master,) = yield Send(sentinel, [question], deadline, to_sentinel=True)
        if not master:
            raise Failure(
                f"Sentinel knows no service {self._address.service!r}. Correct its name in the URL.", may_pass=True
            )
        return [(0, (master[0].decode(), int(master[1])))]

    def _ask_cluster(self, member: Node, deadline: float) -> Asking[list[tuple[int, Node]]]:
        (slots,) = yield Send(member, [pack_command(("CLUSTER", "SLOTS"))], deadline)
        if sum(last - first + 1 for first, last, *_ in slots) < _SLOTS:
            raise Failure("the cluster does not serve every slot. Run redis-cli --cluster check.", may_pass=True)
        ranges = sorted(
            (first, (master[0].decode() if master[0] else member[0], master[1])) for first, _, master, *_ in slots
        )
        self._informants = list(dict.fromkeys([member, *(node for _, node in ranges), *self._address.nodes]))
        return ranges
