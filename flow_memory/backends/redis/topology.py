"""Finds the server that holds a namespace: the only one, Sentinel's master, or one of a cluster's masters."""

from bisect import bisect_right
from collections.abc import Generator
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

import redis
from redis.crc import key_slot

from flow_memory.backends.redis.address import Address, Endpoint
from flow_memory.backends.redis.connections import Send, pack_command
from flow_memory.backends.redis.failures import IN_A_CLUSTER, Failure, classify, classify_sentinel_error

T = TypeVar("T")
Exchanges = Generator[Send, list[Any], T]
"""A generator that yields what to send, is given the replies, and returns a T."""
_Ranges = list[tuple[int, Endpoint]]
"""The first slot of each range of slots, with its master."""

_SLOTS = 16_384
# Seconds until Sentinel is asked for the master again: after it has answered, and after it has not.
_RECHECK_AFTER_ANSWER, _RECHECK_AFTER_FAILURE = 1, 5


class Topology:
    """A map from slots to masters, learned when first needed and again after any failure."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address = address
        self.is_cluster = address.topology == "cluster"
        self._try_timeout = timeout / 4  # so that if one server hangs, there is time to ask another
        self._confirm_at = 0.0
        self._seeds = list(address.endpoints)  # the servers to ask for the map, in order
        self.forget()

    def forget(self) -> None:
        self._ranges: _Ranges = [] if self._address.topology else [(0, self._address.endpoints[0])]

    def master_for(self, prefix: str, deadline: float) -> Exchanges[Endpoint]:
        if self._address.service and self._ranges and monotonic() > self._confirm_at:
            # After a failover the old master accepts writes until Sentinel reaches it, and then loses them.
            self._confirm_at = monotonic() + _RECHECK_AFTER_FAILURE
            with suppress(Failure):
                yield from self._discover(deadline)
        ranges = self._ranges or (yield from self._discover(deadline))
        if len(ranges) == 1:
            return ranges[0][1]
        return ranges[bisect_right(ranges, key_slot(prefix.encode()), key=lambda each: each[0]) - 1][1]

    def masters(self, deadline: float) -> Exchanges[list[Endpoint]]:
        """Look up all the masters afresh, since one that was added lately would be missed without any error."""
        if self._address.topology:
            return list(dict.fromkeys(endpoint for _, endpoint in (yield from self._discover(deadline))))
        # If the URL names one server of a cluster, its share of the keys must not be taken for all of them.
        with suppress(redis.ResponseError):
            (slots,) = yield Send(self._address.endpoints[0], [pack_command(("CLUSTER", "SLOTS"))], deadline)
            if len({tuple(master[:2]) for _, _, master, *_ in slots}) > 1:
                raise Failure(IN_A_CLUSTER)
        return self._address.endpoints

    def _discover(self, deadline: float) -> Exchanges[_Ranges]:
        seeds, by_sentinel = self._seeds, bool(self._address.service)
        ask = self._ask_sentinel if by_sentinel else self._ask_cluster
        try:
            ranges = yield from ask(seeds[0], min(deadline, monotonic() + self._try_timeout))
        except redis.RedisError as error:
            self._seeds = seeds[1:] + seeds[:1]
            failure = (classify_sentinel_error if by_sentinel else classify)(error, self._address)
            failure.in_doubt = False  # the request itself has not been sent
            raise failure from None
        self._ranges, self._confirm_at = ranges, monotonic() + _RECHECK_AFTER_ANSWER
        return ranges

    def _ask_sentinel(self, sentinel: Endpoint, deadline: float) -> Exchanges[_Ranges]:
        packed = pack_command(("SENTINEL", "get-master-addr-by-name", self._address.service))
        (master,) = yield Send(sentinel, [packed], deadline, to_sentinel=True)
        if not master:
            raise Failure(
                f"Sentinel knows no service {self._address.service!r}. Correct its name in the URL.", retryable=True
            )
        return [(0, (master[0].decode(), int(master[1])))]

    def _ask_cluster(self, member: Endpoint, deadline: float) -> Exchanges[_Ranges]:
        (slots,) = yield Send(member, [pack_command(("CLUSTER", "SLOTS"))], deadline)
        if sum(last - first + 1 for first, last, *_ in slots) < _SLOTS:
            raise Failure("the cluster does not serve every slot. Run redis-cli --cluster check.", retryable=True)
        ranges = sorted(
            (first, (master[0].decode() if master[0] else member[0], master[1])) for first, _, master, *_ in slots
        )
        self._seeds = list(dict.fromkeys([member, *(endpoint for _, endpoint in ranges), *self._address.endpoints]))
        return ranges
