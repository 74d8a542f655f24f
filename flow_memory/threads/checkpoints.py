"""Stores LangGraph's checkpoints in a thread. Their values are bytes, made by the graph's own serialiser.

A step writes one checkpoint and the channels that changed. It reads nothing, so its cost does not grow with the thread.
"""

import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import Command, Namespace, names_in, path_of
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking, execute, list_namespaces, retry_on_conflict
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.errors import Conflict, LimitExceeded, NotAllowed, WrongKind
from flow_memory.threads import keys
from flow_memory.threads.erasure import was_erased
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, MESSAGES, OPTIONS, WRITES
from flow_memory.threads.log import Log, without_none
from flow_memory.threads.messages import message_limits

Typed = tuple[str, bytes]
"""A serialised value: the name of its encoding, and its bytes."""

_FIRST_WRITES = 4
_CACHE_SIZE = 1000


@dataclass
class Run:
    """What one run of a graph, with its subgraphs, has seen of its thread."""

    life: str | None = None
    owner: str | None = None

    def note(self, options: Mapping[str, Any]) -> None:
        self.life, self.owner = options.get("life"), options.get("owner")


class Address(NamedTuple):
    """Which graph's checkpoints a call is about, and which user makes it."""

    thread_id: str
    space: str
    """LangGraph's `checkpoint_ns`: empty for the main graph, and otherwise the name of a subgraph."""
    user_id: str | None
    run: Run | None = None


class Channel(NamedTuple):
    version: Any
    """None if the channel has no version, in which case its value is stored with every checkpoint."""
    serialised: Callable[[], Typed]
    is_new: bool


class Checkpoint(NamedTuple):
    address: Address
    id: str
    parent: str | None
    body: Typed
    channels: dict[str, Typed]
    writes: list[dict[str, Any]]
    """One entry for each `add_writes`, in order: its `task`, `path`, and `writes` of [index, channel, value]."""


class _Known(NamedTuple):
    """A thread's cached options and latest checkpoint. A write checks them, and reads them again if they are stale."""

    options: dict[str, Any]
    latest: bytes | None


class Checkpoints(Bound):
    def __init__(self, memory: Bound, storage_key: Name, ttl: Duration | None = None) -> None:
        super().__init__(memory._settings, memory._backend)
        self._storage_key = arguments.name(self._settings, storage_key, "storage_key")
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, "ttl")
        self._known: dict[tuple[str, str], _Known] = {}

    def address(self, thread_id: Any, space: str, *user_ids: Any) -> Address:
        users = {keys.checked_user(self._settings, each) for each in user_ids} - {None}
        if len(users) > 1:
            raise NotAllowed("The saver, the config and the context name different users. Give them one user_id.")
        keys.require_user(self._settings, user_id := next(iter(users), None))
        return Address(arguments.name(self._settings, thread_id, "thread_id"), space, user_id)

    def _namespace(self, thread_id: str) -> Namespace:
        return keys.thread_namespace(self._settings, self._storage_key, thread_id)

    def _refresh(self, address: Address) -> Plan[_Known]:
        reads = commands.read(OPTIONS), commands.get_items(LATEST, [address.space]), commands.stat(MESSAGES)
        stored, (latest,), messages = yield from execute(self._namespace(address.thread_id), *reads)
        options = values.decode_entry(stored) if stored else {}
        keys.check_owner(options, address.user_id, address.thread_id)
        keys.require_owner(self._settings, options, False, address.thread_id)
        if address.run and not address.run.life:
            address.run.note(options)
        if messages:
            raise WrongKind(f"Thread {address.thread_id!r} holds messages, not checkpoints. Use another storage_key.")
        return self._cache(address, _Known(options, latest))

    def _cache(self, address: Address, known: _Known) -> _Known:
        if len(self._known) > _CACHE_SIZE:
            self._known.clear()
        self._known[address[:2]] = known
        return known

    def _write(self, address: Address, steps: Callable[[_Known], tuple[list[Command], bytes | None]]) -> Plan[None]:
        """Send the commands from `steps`, which also returns the new latest checkpoint if it stores one."""
        cached, run = self._known.get(address[:2]), address.run or Run()
        if cached and address.user_id not in (None, cached.options.get("owner")):
            cached = None

        def attempt() -> Plan[None]:
            nonlocal cached
            known, cached = cached or (yield from self._refresh(address)), None
            owner = address.user_id
            if run.life and run.life != known.options.get("life"):
                if (yield from was_erased(self._namespace(address.thread_id), run.life)):
                    raise NotAllowed(f"Thread {address.thread_id!r} was erased during this run, so it stores no more.")
                owner = owner or run.owner  # the thread expired or was deleted, and the run stores it again
                keys.check_owner(known.options, owner, address.thread_id)
            new = {"life": secrets.token_hex(8), "max_messages": 0, "ttl_ms": None, "has_checkpoints": True}
            options: dict[str, Any] = (known.options or new) | without_none(ttl_ms=self._ttl_ms, owner=owner)
            writes, latest = steps(known)
            sent = [_expect_options(known, "life", "ttl_ms", "owner"), *writes]
            if options != known.options:
                sent.append(commands.set_(OPTIONS, values.encode(self._settings, options, "The thread's owner")))
            if options["ttl_ms"]:
                sent += [commands.expire(key, options["ttl_ms"]) for key in (OPTIONS, *keys.CHECKPOINT_KEYS)]
            yield from execute(self._namespace(address.thread_id), *sent)
            run.note(options)
            self._cache(address, _Known(options, latest or self._known.get(address[:2], known).latest))

        return retry_on_conflict(attempt)

    def _item(self, data: Any, address: Address) -> values.Item:
        item = values.item_of(data)
        if len(item.json) > (most := message_limits(self._settings).max_call_bytes):
            raise LimitExceeded(
                f"A value of thread {address.thread_id!r} is over {most * 3 // 4:,} bytes. "
                "Keep a reference to it in the state, or raise FLOW_MEMORY_MAX_MESSAGE_BYTES."
            )
        return item

    def _put(
        self, address: Address, checkpoint_id: str, parent: str | None, body: Typed, channels: Mapping[str, Channel]
    ) -> Plan[None]:
        name = path_of(address.space, checkpoint_id)

        def steps(known: _Known) -> tuple[list[Command], bytes | None]:
            latest: Any = values.decode(known.latest) if known.latest else {"id": "", "channels": {}}
            stored, new = {}, {}
            for channel, (version, serialised, is_new) in channels.items():
                stored[channel] = latest["channels"].get(channel)
                if is_new or version is None or not stored[channel] or stored[channel][0] != version:
                    stored[channel] = [version, path_of(address.space, checkpoint_id, channel)]
                    new[stored[channel][1]] = self._item(_packed(serialised()), address)
            ids = {"space": address.space, "id": checkpoint_id, "parent": parent}
            record = ids | {"body": _packed(body), "channels": stored}
            sent = [commands.expect_items(LATEST, {address.space: known.latest})]
            sent.append(commands.set_items(CHECKPOINTS, {name: self._item(record, address)}, commands.NO_LIMIT))
            sent += [commands.set_items(CHANNELS, new, commands.NO_LIMIT)] if new else []
            if checkpoint_id < latest["id"]:
                return sent, known.latest
            head = values.item_of({"id": checkpoint_id, "channels": stored})
            return [*sent, commands.set_items(LATEST, {address.space: head}, commands.NO_LIMIT)], head.json

        return self._write(address, steps)

    def _add_writes(
        self, address: Address, checkpoint_id: str, task: str, path: str, writes: Iterable[tuple[int, str, Typed]]
    ) -> Plan[None]:
        data = {"task": task, "path": path, "writes": [[index, name, _packed(value)] for index, name, value in writes]}
        add = commands.add_numbered(WRITES, path_of(address.space, checkpoint_id, ""), self._item(data, address))
        return self._write(address, lambda _: ([add], None))

    def _get(self, address: Address, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        """Read a checkpoint, or the latest if no id is given. Return None if there is none."""
        return retry_on_conflict(lambda: self._read(address, checkpoint_id), seconds=2)

    def _read(self, address: Address, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        known, namespace = (yield from self._refresh(address)), self._namespace(address.thread_id)
        latest = values.decode(known.latest) if known.latest else {"id": None, "channels": {}}
        if not (wanted := checkpoint_id or latest["id"]):
            return None
        # For the latest checkpoint the channels are known already, so they are fetched in the same request.
        likely = [name for _, name in latest["channels"].values()] if wanted == latest["id"] else []
        not_cleared, prefix = _expect_options(known, "life"), path_of(address.space, wanted, "")

        def get_writes(start: int, stop: int) -> Command:
            return commands.get_items(WRITES, [f"{prefix}{number}" for number in range(start, stop)])

        reads = commands.get_items(CHECKPOINTS, [path_of(address.space, wanted)]), commands.get_items(CHANNELS, likely)
        _, (json,), found, calls = yield from execute(namespace, not_cleared, *reads, get_writes(0, _FIRST_WRITES))
        if not json and checkpoint_id:
            return None
        record, channels = values.decode(json or b"null"), dict(zip(likely, found, strict=True))
        while calls[-1]:  # writes are numbered from 0, so read on until a number is missing
            calls += (yield from execute(namespace, not_cleared, get_writes(len(calls), 4 * len(calls))))[1]
            del calls[calls.index(None) + 1 if None in calls else len(calls) :]
        names = {channel: name for channel, (_, name) in record["channels"].items()} if record else {}
        if rest := [name for name in names.values() if name not in channels]:
            _, found = yield from execute(namespace, not_cleared, commands.get_items(CHANNELS, rest))
            channels |= zip(rest, found, strict=True)
        if not record or not all(channels[name] for name in names.values()):
            raise Conflict(f"A checkpoint of thread {address.thread_id!r} was removed while it was read.")
        stored = {channel: unpacked(values.decode(channels[name])) for channel, name in names.items()}
        writes = values.decode_list([*filter(None, calls)])
        return Checkpoint(address, wanted, record["parent"], unpacked(record["body"]), stored, writes)

    def _find(self, candidates: Iterator[tuple[str, Address]], accept: Callable[[Checkpoint], Any]) -> Plan[Any]:
        """Read the next candidates until `accept` returns something for one, and return that, or None at the end."""
        for checkpoint_id, address in candidates:
            if (found := (yield from self._get(address, checkpoint_id))) and (accepted := accept(found)):
                return accepted
        return None

    def _list(self, thread_id: str | None, user_id: str | None) -> Plan[list[tuple[str, Address]]]:
        """List each checkpoint's id and address, newest first: in one thread, or in all that the user may read."""
        found = []
        all_threads = list_namespaces(self, keys.KIND, self._storage_key)
        for namespace in [self._namespace(thread_id)] if thread_id else (yield from all_threads):
            # A listing of all threads skips other users' threads, and those that hold messages.
            with suppress(*([] if thread_id else [NotAllowed, WrongKind])):
                yield from self._refresh(Address(namespace.names[1], "", user_id))
                for name in (yield from scan_names(namespace, CHECKPOINTS)):
                    space, checkpoint_id = names_in(name)
                    found.append((checkpoint_id, Address(namespace.names[1], space, user_id)))
        return sorted(found, key=lambda each: each[0], reverse=True)

    def _delete(self, address: Address) -> Plan[None]:
        yield from Log(self._settings, self._storage_key, address.thread_id, user_id=address.user_id).clear()

    def _prune(self, address: Address, needs_parent: Callable[[Typed], bool]) -> Plan[None]:
        """Delete all but the latest checkpoint of the graph and of each subgraph, and the ancestors that they need."""
        namespace = self._namespace(address.thread_id)

        def attempt() -> Plan[None]:
            yield from self._refresh(address)
            heads = yield from scan(namespace, LATEST)
            names = {}
            for key in (CHECKPOINTS, CHANNELS, WRITES):
                names[key] = yield from scan_names(namespace, key)
            newest = {space: values.decode(head)["id"] for space, head in heads.items()}
            kept, channels = set(), set[str]()
            for space, checkpoint_id in newest.items():
                while checkpoint_id:
                    (json,) = (yield from fetch(namespace, CHECKPOINTS, [path_of(space, checkpoint_id)])).values()
                    if not json:
                        break
                    record = values.decode(json)
                    kept.add((space, checkpoint_id))
                    channels.update(name for _, name in record["channels"].values())
                    checkpoint_id = record["parent"] if needs_parent(unpacked(record["body"])) else None

            def is_old(name: str) -> bool:
                space, checkpoint_id, *_ = names_in(name)
                return (space, checkpoint_id) not in kept and checkpoint_id < newest.get(space, "")

            deletions = []
            for key, found in names.items():
                if old := [name for name in found if is_old(name) and not (key == CHANNELS and name in channels)]:
                    deletions.append(commands.delete_items(key, old))
            if deletions:
                yield from execute(namespace, commands.expect_items(LATEST, heads), *deletions)

        return retry_on_conflict(attempt)

    put, put_async = blocking(_put), awaitable(_put)
    add_writes, add_writes_async = blocking(_add_writes), awaitable(_add_writes)
    get, get_async = blocking(_get), awaitable(_get)
    find, find_async = blocking(_find), awaitable(_find)
    listed, listed_async = blocking(_list), awaitable(_list)
    delete, delete_async = blocking(_delete), awaitable(_delete)
    prune, prune_async = blocking(_prune), awaitable(_prune)


def _expect_options(known: _Known, *names: str) -> Command:
    """Make a command that raises `Conflict` if one of these options differs from what is `known`."""
    expected = {name: values.dumps(known.options[name]) if name in known.options else None for name in names}
    return commands.expect_items(OPTIONS, expected)


def _packed(value: Typed) -> list[str]:
    return [value[0], b64encode(value[1]).decode()]


def unpacked(data: Sequence[str]) -> Typed:
    return data[0], b64decode(data[1])
