"""Reads and writes the namespace that holds one user's facts, limited to the partitions that the caller may see."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from flow_memory.backends.interface import ERASED, Command, Namespace
from flow_memory.codec import arguments, values
from flow_memory.engine import commands, transactions
from flow_memory.engine.plans import Bound, Plan, execute, follow
from flow_memory.engine.transactions import PAGE, Transaction, as_item
from flow_memory.errors import InvalidInput, Option
from flow_memory.facts import layout
from flow_memory.facts.layout import AGENT_KIND, AGENTS, GONE, IDS, USER_KIND, WRITES, Partition, partition_of
from flow_memory.settings import Settings

T = TypeVar("T")
Work = Callable[[Transaction], Plan[T]]

CHANGES_KEPT = 500
_MAX_CHANGED_IDS = 200


class AgentNeeded(InvalidInput):
    """The call needs an `agent_id`, and none was given."""


def facts_namespace(settings: Settings, user_id: str | None, agent_id: str | None) -> Namespace:
    if user_id is None:
        return Namespace(settings.project, AGENT_KIND, (agent_id or "",))
    return Namespace(settings.project, USER_KIND, (user_id,))


def set_items_work(key: str, items: Mapping[str, Any]) -> Work[None]:
    """Return work for a transaction that sets items of one dictionary without reading them."""

    def work(transaction: Transaction) -> Plan[None]:
        for name, value in items.items():
            transaction.set(key, name, value)
        yield from ()

    return work


def decode_page(items: list[bytes], names: list[bytes]) -> Iterator[tuple[str, Any]]:
    return zip(map(bytes.decode, names), values.decode_list(items), strict=True)


class Repository(Bound):
    def __init__(self, memory: Bound, user_id: str | None, agent_id: str | None) -> None:
        super().__init__(memory._settings, memory._backend)
        self.settings = self._settings
        self.location = self._backend.location
        self.namespace = facts_namespace(self._settings, user_id, agent_id)
        self.user_id, self.agent_id = user_id, agent_id
        self.partitions = [partition_of(None)] if user_id else []  # the user's is first, and the agent's last
        self.partitions += [partition_of(agent_id)] if agent_id else []

    def require_agent(self, what: str) -> str:
        if self.agent_id is None:
            raise AgentNeeded(f"{what} is about one agent, and the caller is the user.", Option("agent_id"))
        return self.agent_id

    def partition(self, owner: str | None) -> Partition:
        """Return the partition of `"user"` or `"self"`. None means the user's, or the agent's if there is no user."""
        if owner is None:
            return self.partitions[0]
        if arguments.choice(owner, "owner", ("user", "self")) == "self":
            return partition_of(self.require_agent("owner='self'"))
        if self.user_id is None:
            raise InvalidInput("This agent works for no user. Pass user_id=, or keep the fact with owner='self'.")
        return self.partitions[0]

    def execute(self, *sent: Command) -> list[Any]:
        return follow(self._backend, execute(self.namespace, *sent))

    def fetch(self, key: str, names: Iterable[str]) -> dict[str, bytes | None]:
        return follow(self._backend, transactions.fetch(self.namespace, key, names))

    def scan(self, key: str) -> Iterator[tuple[str, Any]]:
        """Yield a dictionary's names and values, fetching a page at a time."""
        cursor = 0
        while True:
            ((cursor, items, names),) = self.execute(commands.scan(key, cursor, PAGE))
            yield from decode_page(items, names)
            if not cursor:
                return

    def transact(self, work: Work[T], *, dry_run: bool = False) -> tuple[T, int]:
        """Return the work's result, and the user's count of writes after this one (0 if nothing was written)."""

        def with_bookkeeping(transaction: Transaction) -> Plan[T]:
            result = yield from work(transaction)
            if transaction.changes:
                self._add_bookkeeping(transaction)
            return result

        plan = transactions.transact(self.namespace, self._settings.max_items, with_bookkeeping, dry_run=dry_run)
        result, replies = follow(self._backend, plan)
        return result, int(replies[-1]) if replies and replies[-1] != ERASED else 0

    def _add_bookkeeping(self, transaction: Transaction) -> None:
        """Add to the transaction: the changed ids for other processes' caches, the agent's id, and the write count."""
        # A deletion also writes markers under IDS and GONE. Ignore those in deciding whether it only frees space.
        written = [items for key, items in transaction.changes.items() if key != IDS and not key.startswith(GONE)]
        transaction.frees = all(value is None for items in written for value in items.values())
        for key, items in transaction.changes.items():
            if changes := layout.changes_key(key):
                change = as_item([secrets.token_hex(8), list(items) if len(items) <= _MAX_CHANGED_IDS else None])
                transaction.add(commands.push(changes, [change], CHANGES_KEPT, cap=CHANGES_KEPT))
        if self.agent_id is not None:
            transaction.set(AGENTS, self.agent_id, True)
        transaction.add(commands.increment(WRITES))
