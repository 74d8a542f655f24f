"""Lists, exports and erases threads, and reads one a page at a time, whether it holds messages or checkpoints."""

from collections.abc import Callable, Iterable
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

from flow_memory.aliases import Name
from flow_memory.backends.interface import Clear, Command, ListOwned, Namespace
from flow_memory.codec import arguments, values
from flow_memory.codec.times import time_of
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute, follow, list_namespaces
from flow_memory.engine.speech import speech_of
from flow_memory.errors import Conflict, InvalidInput, NotFound
from flow_memory.threads import keys
from flow_memory.threads.erasure import mark_erased
from flow_memory.threads.graph_state import exported_state, last_step_time, timed_messages
from flow_memory.threads.keys import DEFAULT_STORAGE_KEY, MESSAGES, OPTIONS, checked_user, thread_namespace
from flow_memory.threads.summaries import summary_time

_OPENING_ITEMS = 10
_LINE_CHARACTERS = 200


def namespaces(memory: Bound, storage_key: Name | None, user_id: Name | None) -> Plan[list[Namespace]]:
    """List threads, sorted: the project's, or those of a storage key, of an owner or of both."""
    start = [] if storage_key is None else [arguments.name(memory._settings, storage_key, "storage_key")]
    if (user_id := checked_user(memory._settings, user_id)) is None:
        return (yield from list_namespaces(memory, keys.KIND, *start))
    owned = yield ListOwned(
        memory._settings.project, values.item_of(user_id).digest, memory._settings.trust_owner_index
    )
    return sorted((each for each in owned if not start or each.names[0] == start[0]), key=lambda each: each.names)


def erase(namespace: Namespace, user_id: str) -> Plan[bool]:
    """Erase the thread if it is still the user's, and return whether it was."""
    (stored,) = yield from execute(namespace, commands.read(OPTIONS))
    options = values.decode_entry(stored) if stored else {}
    if options.get("owner") != user_id:
        return False
    yield from mark_erased(namespace, options)
    yield Clear(namespace)
    return True


def thread_ids(self: Bound, storage_key: Name = DEFAULT_STORAGE_KEY, *, user_id: Name | None = None) -> Plan[list[str]]:
    """Return the sorted ids of the threads under a storage key, or with `user_id` of those that the user owns.

    On Redis it scans the server's keys, unless it is given a user and `FLOW_MEMORY_TRUST_OWNER_INDEX` is set.
    """
    storage_key = arguments.name(self._settings, storage_key, "storage_key")
    return [namespace.names[1] for namespace in (yield from namespaces(self, storage_key, user_id))]


def storage_keys(self: Bound) -> Plan[list[str]]:
    """Return the sorted storage keys that have a thread. On Redis it scans the server's keys."""
    return sorted({namespace.names[0] for namespace in (yield from namespaces(self, None, None))})


def list_threads(memory: Bound, storage_key: str | None = None, user_id: str | None = None) -> list[tuple[str, str]]:
    """List the storage key and id of each thread, sorted."""
    found = follow(memory._backend, namespaces(memory, storage_key, user_id))
    return [(each.names[0], each.names[1]) for each in found]


def exported(namespace: Namespace) -> Plan[dict[str, Any]]:
    """Read all that a thread holds, as JSON data."""
    stored, items = yield from execute(namespace, commands.read(OPTIONS), commands.range_(MESSAGES))
    options = values.decode_entry(stored) if stored else {}
    names = {"storage_key": namespace.names[0], "thread_id": namespace.names[1], "owner": options.get("owner")}
    if options.get("has_checkpoints"):
        times = [at for _, at in (yield from timed_messages(namespace))]
        state = yield from exported_state(namespace)
        return names | state | {"times": _as_text(times if len(times) == len(state["messages"]) else [])}
    contents = {"messages": values.decode_list(items), "times": _as_text(map(time_of, items))}
    return names | {"summary": options.get("summary")} | contents


def _as_text(times: Iterable[datetime | None]) -> list[str | None]:
    return [at.isoformat() if at else None for at in times]


class Extent(NamedTuple):
    length: int
    ms_left: int | None
    owner: str | None
    summary: str | None


class ThreadBrowser:
    """One thread, for the Memory Manager and the command line. With `user_id`, only that user's thread is found."""

    def __init__(self, memory: Bound, storage_key: str, thread_id: str, user_id: str | None = None) -> None:
        self._backend, self._user_id = memory._backend, user_id
        self._namespace = thread_namespace(memory._settings, storage_key, thread_id)
        self.names = (storage_key, thread_id)

    def _read(self, *reads: Command) -> tuple[dict[str, Any], list[Any]]:
        stored, *replies = follow(self._backend, execute(self._namespace, commands.read(OPTIONS), *reads))
        options = values.decode_entry(stored) if stored else {}
        return (options, replies) if self._user_id in (None, options.get("owner")) else ({}, [None] * len(reads))

    def extent(self) -> Extent | None:
        """Return the thread's length, time to live, owner and summary, or None if there is no such thread."""
        options, (options_stat, stat) = self._read(commands.stat(OPTIONS), commands.stat(MESSAGES))
        if options.get("has_checkpoints"):
            stat = (None, len(follow(self._backend, timed_messages(self._namespace, or_state=True))), options_stat[2])
        if not stat:
            return None
        return Extent(stat[1], None if stat[2] < 0 else stat[2], options.get("owner"), options.get("summary"))

    def items(self, first: int = 0, last: int = -1) -> list[Any]:
        return [item for item, _ in self.timed_items(first, last)]

    def timed_items(self, first: int = 0, last: int = -1) -> list[tuple[Any, datetime | None]]:
        """Return a range of items, each with its time. A graph that has no messages gives its state."""
        options, (items,) = self._read(commands.range_(MESSAGES, first, last))
        if options.get("has_checkpoints"):
            return follow(self._backend, timed_messages(self._namespace, or_state=True))[first : last + 1 or None]
        return [(values.decode(json), time_of(json)) for json in items or []]

    def last_time(self) -> datetime | None:
        """Return the time of the newest message, or of a graph's last step. None if that has no time."""
        options, (items,) = self._read(commands.range_(MESSAGES, -1, -1))
        if options.get("has_checkpoints"):
            return follow(self._backend, last_step_time(self._namespace))
        return time_of(items[0]) if items else summary_time(options)

    def first_line(self) -> str:
        """Return the start of the user's first message, or else of the assistant's or of the summary, as one line."""
        try:
            speeches = [each for each in map(speech_of, self.items(0, _OPENING_ITEMS - 1)) if each.text]
        except InvalidInput:  # a graph's thread can be listed without the extra that reads it
            return ""
        first = min(speeches, key=lambda each: each.role != "user").text if speeches else self._read()[0].get("summary")
        line = " ".join((first or "").split(maxsplit=_LINE_CHARACTERS))
        return line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS)

    def number_of(self, is_wanted: Callable[[str], bool]) -> int | None:
        """Return the position, from 1, of the last item whose spoken text is wanted."""
        said = enumerate(map(speech_of, self.items()), 1)
        return max((number for number, speech in said if is_wanted(speech.text)), default=None)

    def _version_and_checks(self) -> tuple[str, list[Command]]:
        """Return a hash of the thread, and the commands that raise `Conflict` if it changes."""
        watched = (OPTIONS, MESSAGES, keys.LATEST)
        if not any(found := self._read(*map(commands.read, watched))[1]):
            raise NotFound("There is no such thread. It may have expired, or been cleared.")
        expected = [
            commands.expect(key, values.stored_contents(each) if each else None)
            for key, each in zip(watched, found, strict=True)
        ]
        return sha256(repr(expected).encode()).hexdigest()[:32], expected

    def version(self) -> str:
        return self._version_and_checks()[0]

    def delete(self, seen: str | None) -> None:
        """Delete the thread. Raise `Conflict` if `seen` is given and is not its current `version()`."""
        version, expected = self._version_and_checks()
        if seen not in (None, version):
            raise Conflict("This thread has changed meanwhile.")
        follow(self._backend, mark_erased(self._namespace, self._read()[0]))
        follow(self._backend, execute(self._namespace, *expected, *map(commands.delete, keys.ALL_KEYS)))
