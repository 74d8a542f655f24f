"""Optimistic transactions on the items of one namespace's dictionaries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from flow_memory.backends.interface import Command, Execute, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute, retry_on_conflict
from flow_memory.errors import Conflict

T = TypeVar("T")

PAGE = 1000


def as_item(data: object) -> values.Item:
    """Encode data whose parts have been checked, without applying the size limit to the whole."""
    return values.item_of(data)


def fetch(namespace: Namespace, key: str, names: Iterable[str]) -> Plan[dict[str, bytes | None]]:
    """The JSON of each named item of a dictionary, read a page at a time."""
    wanted = list(names)
    found: dict[str, bytes | None] = {}
    for start in range(0, len(wanted), PAGE):
        page = wanted[start : start + PAGE]
        (items,) = yield from execute(namespace, commands.get_items(key, page))
        found.update(zip(page, items, strict=True))
    return found


def scan(namespace: Namespace, key: str) -> Plan[dict[str, bytes]]:
    """The JSON of all of a dictionary's items, read a page at a time."""
    found: dict[str, bytes] = {}
    cursor = None
    while cursor != 0:
        ((cursor, items, names),) = yield from execute(namespace, commands.scan(key, cursor or 0, PAGE))
        found.update(zip(map(bytes.decode, names), items, strict=True))
    return found


def scan_names(namespace: Namespace, key: str) -> Plan[list[str]]:
    found: list[str] = []
    cursor = None
    while cursor != 0:
        ((cursor, names),) = yield from execute(namespace, commands.scan_names(key, cursor or 0, PAGE))
        found += map(bytes.decode, names)
    return found


class Transaction:
    """Reads items now, and writes them at the end if all that it read is unchanged.

    It sees its own writes. None stands for a missing item.
    """

    def __init__(self, namespace: Namespace, max_items: int) -> None:
        self._namespace = namespace
        self._max_items = max_items
        self._read: defaultdict[str, dict[str, bytes | None]] = defaultdict(dict)
        self._added: list[Command] = []
        self.changes: dict[str, dict[str, Any]] = {}
        """For each key, the items that were set."""
        self.frees = False
        """Set it if the writes serve to remove data, so that a store that is full accepts them."""
        self.stamp = b""

    def prefetch(self, key: str, names: Iterable[str]) -> Plan[None]:
        """Read many items in few round trips."""
        read = self._read[key]
        read.update((yield from fetch(self._namespace, key, (name for name in names if name not in read))))

    def get(self, key: str, name: str) -> Plan[Any]:
        if name in self.changes.get(key, ()):
            return self.changes[key][name]
        if name not in self._read[key]:
            yield from self.prefetch(key, [name])
        json = self._read[key][name]
        return values.decode(json) if json else None

    def get_many(self, key: str, names: Sequence[str]) -> Plan[dict[str, Any]]:
        """The named items, without those that are missing."""
        yield from self.prefetch(key, names)
        found = {}
        for name in names:
            if (value := (yield from self.get(key, name))) is not None:
                found[name] = value
        return found

    def disregard(self, key: str, name: str) -> None:
        """Let the commit succeed even if this item, which was read, has changed. The next `get` reads it again."""
        self._read[key].pop(name, None)

    def set(self, key: str, name: str, value: Any) -> None:
        self.changes.setdefault(key, {})[name] = value

    def add(self, *others: Command) -> None:
        """Run these too, after the items are written."""
        self._added += others

    def request(self) -> list[Command]:
        """The commands that commit: checks of what was read, the writes, and those from `add`. Call it only once."""
        writes: list[Command] = []
        for key in list(self.changes):
            items = self.changes.pop(key)
            if deleted := [name for name, value in items.items() if value is None]:
                writes.append(commands.delete_items(key, deleted))
            if kept := {name: as_item(items.pop(name)) for name in list(items) if items[name] is not None}:
                writes.append(commands.set_items(key, kept, self._max_items))
        if not writes and not self._added:
            return []
        checks = [commands.expect_items(key, items) for key, items in self._read.items() if items]
        self._read.clear()
        return [*checks, *writes, *self._added]

    def commit(self) -> Plan[list[Any]]:
        """Send the request, and give the replies to the commands from `add`."""
        sent = self.request()
        replies: list[Any] = (yield Execute(self._namespace, sent, self.frees, stamp=self.stamp)) if sent else []
        return replies[len(sent) - len(self._added) :]


def transact(
    namespace: Namespace, max_items: int, work: Callable[[Transaction], Plan[T]], *, dry_run: bool = False
) -> Plan[tuple[T, list[Any]]]:
    """Apply what `work` does, all or nothing, repeating it after another writer came between.

    Gives its result, and the replies to the commands that it added.
    """

    def attempt() -> Plan[tuple[T, list[Any]] | Conflict]:
        transaction = Transaction(namespace, max_items)
        try:
            result = yield from work(transaction)
        except Conflict as refusal:  # raised by `work` itself and not by the commit, so trying again is no use
            return refusal
        return result, [] if dry_run else (yield from transaction.commit())

    outcome = yield from retry_on_conflict(attempt)
    if isinstance(outcome, Conflict):
        raise outcome
    return outcome
