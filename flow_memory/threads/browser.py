"""Lists threads, and reads one a page at a time, whatever its items are."""

from hashlib import sha256
from typing import Any, NamedTuple

from flow_memory.aliases import Name
from flow_memory.backends.interface import Command, Namespace
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute, follow, list_namespaces
from flow_memory.errors import Conflict, NotFound
from flow_memory.threads.keys import (
    ALL_KEYS,
    DEFAULT_STORAGE_KEY,
    KIND,
    LATEST,
    MESSAGES,
    OPTIONS,
    checked_user,
    thread_namespace,
)


def namespaces(memory: Bound, storage_key: Name | None, user_id: Name | None) -> Plan[list[Namespace]]:
    """Each thread is asked for its owner, so there is no index that could fall behind."""
    start = [] if storage_key is None else [arguments.name(memory._settings, storage_key, "storage_key")]
    user_id = checked_user(memory._settings, user_id)
    found = []
    for namespace in (yield from list_namespaces(memory, KIND, *start)):
        if user_id is None or (yield from owner_of(namespace)) == user_id:
            found.append(namespace)
    return found


def owner_of(namespace: Namespace) -> Plan[str | None]:
    ((owner,),) = yield from execute(namespace, commands.get_items(OPTIONS, ["owner"]))
    return str(values.decode(owner)) if owner else None


def thread_ids(self: Bound, storage_key: Name = DEFAULT_STORAGE_KEY, *, user_id: Name | None = None) -> Plan[list[str]]:
    """The sorted ids of the threads under a storage key, or of those among them that a user owns."""
    storage_key = arguments.name(self._settings, storage_key, "storage_key")
    return [namespace.names[1] for namespace in (yield from namespaces(self, storage_key, user_id))]


def storage_keys(self: Bound) -> Plan[list[str]]:
    """The sorted storage keys that have a thread."""
    return sorted({namespace.names[0] for namespace in (yield from namespaces(self, None, None))})


def list_threads(memory: Bound, storage_key: str | None = None, user_id: str | None = None) -> list[tuple[str, str]]:
    """The storage key and id of each thread, sorted."""
    return [
        (each.names[0], each.names[1]) for each in follow(memory._backend, namespaces(memory, storage_key, user_id))
    ]


def exported(namespace: Namespace) -> Plan[dict[str, Any]]:
    """All that a thread holds, as JSON."""
    stored, items = yield from execute(namespace, commands.read(OPTIONS), commands.range_(MESSAGES))
    options = values.decode_entry(stored) if stored else {}
    names = {"storage_key": namespace.names[0], "thread_id": namespace.names[1], "owner": options.get("owner")}
    if options.get("has_checkpoints"):
        from flow_memory.threads.graph_state import everything

        return names | (yield from everything(namespace))
    return names | {"summary": options.get("summary"), "messages": values.decode_list(items)}


class Extent(NamedTuple):
    length: int
    ms_left: int | None
    owner: str | None
    summary: str | None


class ThreadBrowser:
    """With a `user_id`, a thread that is not that user's does not exist."""

    def __init__(self, memory: Bound, storage_key: str, thread_id: str, user_id: str | None = None) -> None:
        self._backend, self._user_id = memory._backend, user_id
        self._namespace = thread_namespace(memory._settings, storage_key, thread_id)
        self.names = (storage_key, thread_id)

    def _read(self, *looks: Command) -> tuple[dict[str, Any], list[Any]]:
        stored, *replies = follow(self._backend, execute(self._namespace, commands.read(OPTIONS), *looks))
        options = values.decode_entry(stored) if stored else {}
        return (options, replies) if self._user_id in (None, options.get("owner")) else ({}, [None] * len(looks))

    def extent(self) -> Extent | None:
        """None if there is no such thread."""
        options, (of_options, stat) = self._read(commands.stat(OPTIONS), commands.stat(MESSAGES))
        if options.get("has_checkpoints"):
            stat = (None, len(self._of_graph()), of_options[2])
        if not stat:
            return None
        return Extent(stat[1], None if stat[2] < 0 else stat[2], options.get("owner"), options.get("summary"))

    def items(self, first: int = 0, last: int = -1) -> list[Any]:
        options, (items,) = self._read(commands.range_(MESSAGES, first, last))
        if options.get("has_checkpoints"):
            return self._of_graph()[first : last + 1 or None]
        return values.decode_list(items or [])

    def _of_graph(self) -> list[Any]:
        from flow_memory.threads.graph_state import latest_messages

        return follow(self._backend, latest_messages(self._namespace))

    def _as_it_is(self) -> tuple[str, list[Command]]:
        """A digest of the thread, and what expects it to be so."""
        keys = (OPTIONS, MESSAGES, LATEST)
        if not any(found := self._read(*map(commands.read, keys))[1]):
            raise NotFound("There is no such thread. It may have expired, or been cleared.")
        expected = [
            commands.expect(key, values.stored_contents(each) if each else None)
            for key, each in zip(keys, found, strict=True)
        ]
        return sha256(repr(expected).encode()).hexdigest()[:32], expected

    def version(self) -> str:
        return self._as_it_is()[0]

    def delete(self, seen: str | None) -> None:
        """Raises `Conflict` if it has changed since its version was `seen`."""
        version, expected = self._as_it_is()
        if seen not in (None, version):
            raise Conflict("This thread has changed meanwhile.")
        follow(self._backend, execute(self._namespace, *expected, *map(commands.delete, ALL_KEYS)))
