"""The namespace of one user's facts, and edits to it that are checked item by item."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import orjson

from flow_memory.backends.interface import Backend, Command, Namespace, Run
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, follow, retry_on_conflict
from flow_memory.errors import Conflict
from flow_memory.facts.layout import AGENT_KIND, AGENTS, IDS, USER_KIND, WRITES, Partition
from flow_memory.settings import Settings

T = TypeVar("T")

PAGE = 1000
CHANGES_KEPT = 500
_IDS_IN_A_CHANGE = 200


def as_item(data: object) -> values.Item:
    """The caller's parts were checked on the way in. The limit is not applied again to what holds them."""
    return values.stored_item(orjson.dumps(data))


def facts_namespace(settings: Settings, user_id: str | None, agent_id: str | None) -> Namespace:
    if user_id is None:
        return Namespace(settings.project, AGENT_KIND, (agent_id or "",))
    return Namespace(settings.project, USER_KIND, (user_id,))


class Repository(Bound):
    def __init__(self, settings: Settings, backend: Backend, user_id: str | None, agent_id: str | None) -> None:
        super().__init__(settings, backend)
        self.settings = settings
        self.location = backend.location
        self.namespace = facts_namespace(settings, user_id, agent_id)
        self.agent_id = agent_id

    def run(self, *sent: Command) -> list[Any]:
        replies: list[Any] = self._backend.perform(Run(self.namespace, sent))
        return replies

    def fetch(self, key: str, names: Iterable[str]) -> dict[str, bytes | None]:
        """The JSON of each named item of a dictionary."""
        wanted = list(names)
        pages = (wanted[start : start + PAGE] for start in range(0, len(wanted), PAGE))
        return {
            name: json
            for page in pages
            for name, json in zip(page, self.run(commands.get_items(key, page))[0], strict=True)
        }

    def scan(self, key: str) -> Iterator[tuple[str, Any]]:
        """A dictionary's items, a page at a time."""
        cursor = 0
        while True:
            ((cursor, items, names),) = self.run(commands.scan(key, cursor, PAGE))
            yield from zip(map(bytes.decode, names), values.decode_list(items), strict=True)
            if not cursor:
                return

    def edit(self, work: Callable[["Edit"], T], *, dry_run: bool = False) -> tuple[T, int]:
        """Apply what `work` does, all or nothing, repeating it if an item that it read has changed.

        Gives its result, and the number of this write among the user's (0 if nothing was written).
        """

        def attempt() -> Plan[tuple[T, int] | Conflict]:
            edit = Edit(self)
            try:
                result = work(edit)
            except Conflict as refusal:  # its own verdict, which trying again would not change
                return refusal
            sent = [] if dry_run else edit.request()
            return result, int((yield Run(self.namespace, sent, edit.only_removes()))[-1]) if sent else 0

        outcome = follow(self._backend, retry_on_conflict(attempt))
        if isinstance(outcome, Conflict):
            raise outcome
        return outcome


class Edit:
    """Reads and writes items of dictionaries. It sees its own writes. None stands for a missing item."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._read: defaultdict[str, dict[str, bytes | None]] = defaultdict(dict)
        self._written: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._changed: defaultdict[Partition, dict[str, None]] = defaultdict(dict)

    def prefetch(self, key: str, names: Iterable[str]) -> None:
        self._read[key].update(self._repository.fetch(key, (name for name in names if name not in self._read[key])))

    def get(self, key: str, name: str) -> Any:
        if name in self._written[key]:
            return self._written[key][name]
        self.prefetch(key, [name])
        json = self._read[key][name]
        return values.decode(json) if json else None

    def holds(self, key: str, name: str, field: str, value: object) -> bool:
        """Whether an item's field has that value now. If not, the edit does not depend on the item."""
        self._read[key].pop(name, None)
        if (self.get(key, name) or {}).get(field) == value:
            return True
        del self._read[key][name]
        return False

    def set(self, key: str, name: str, value: Any) -> None:
        self._written[key][name] = value

    def set_fact(self, partition: Partition, item_id: str, record: Any) -> None:
        """Write or delete a fact, and tell the processes that hold a copy of the partition."""
        self.set(partition.items, item_id, record)
        self._changed[partition][item_id] = None

    def only_removes(self) -> bool:
        """Apart from noting a deleted item's id and the agent at work."""
        return all(
            value is None
            for key, items in self._written.items()
            if key not in (IDS, AGENTS)
            for value in items.values()
        )

    def request(self) -> list[Command]:
        """The checks, the writes, and last the count of writes. None at all if nothing was written."""
        settings, agent_id = self._repository.settings, self._repository.agent_id
        if not any(self._written.values()):
            return []
        if agent_id is not None:
            self.set(AGENTS, agent_id, True)
        sent = [
            commands.expect_item(key, name, json) for key, items in self._read.items() for name, json in items.items()
        ]
        for key, items in self._written.items():
            if deleted := [name for name, value in items.items() if value is None]:
                sent.append(commands.delete_items(key, deleted))
            if kept := {name: as_item(value) for name, value in items.items() if value is not None}:
                sent.append(commands.set_items(key, kept, settings.max_items))
        for partition, ids in self._changed.items():
            change = as_item([secrets.token_hex(8), list(ids) if len(ids) <= _IDS_IN_A_CHANGE else None])
            sent.append(commands.push(partition.changes, [change], CHANGES_KEPT, cap=CHANGES_KEPT))
        return [*sent, commands.increment(WRITES)]
