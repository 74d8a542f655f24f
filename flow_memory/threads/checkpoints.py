"""Stores LangGraph's checkpoints in a thread. Their values are bytes, made by the graph's own serialiser.

A step writes one checkpoint, and the new pieces of the channels that changed. It reads nothing.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import Command, names_in, path_of
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking, execute, list_namespaces, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.engine.transactions import scan_names
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded, NotAllowed, WrongKind
from flow_memory.threads import graph_times, keys
from flow_memory.threads.checkpoint_pruning import prune
from flow_memory.threads.erasure import was_erased
from flow_memory.threads.graph_cache import GraphCache, Known, cache_of
from flow_memory.threads.keys import CHANNELS, CHECKPOINTS, LATEST, MESSAGES, OPTIONS, WRITES
from flow_memory.threads.log import Log, without_none
from flow_memory.threads.messages import message_limits
from flow_memory.threads.pieces import Pieces, Seen, Stored, Typed, joined, pieces_of, read_pieces, whole

_FIRST_WRITES = 4
_NEW_OPTIONS: dict[str, Any] = {"max_messages": 0, "ttl_ms": None, "has_checkpoints": True}


@dataclass
class Run:
    """What one run of a graph, with its subgraphs, has seen of its thread."""

    life: str | None = None
    owner: str | None = None
    seen: dict[str, Seen] = field(default_factory=dict)
    """For each channel, the last value in pieces that was read or stored. Those pieces need not be sent again."""
    times: tuple[str | None, graph_times.Times, bytes] = (None, [], b"")
    """The id of the main graph's checkpoint that was last read or stored, its messages' times, and those messages."""

    def note(self, options: Mapping[str, Any]) -> None:
        self.life, self.owner = options.get("life"), options.get("owner")

    def note_value(self, channel: str, value: Seen) -> None:
        if value.pieces:
            self.seen[channel] = value


class Address(NamedTuple):
    """Which graph's checkpoints a call is about, and which user makes it."""

    thread_id: str
    space: str
    """LangGraph's `checkpoint_ns`: empty for the main graph, and otherwise the name of a subgraph."""
    user_id: str | None
    cache: GraphCache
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
    """One entry for each `add_writes`, in order: its `task`, `path`, and `writes` of (index, channel, value)."""


class Checkpoints(Bound):
    def __init__(self, memory: Bound, storage_key: Name, ttl: Duration | None = None) -> None:
        super().__init__(memory._settings, memory._backend)
        self._storage_key = arguments.name(self._settings, storage_key, "storage_key")
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, "ttl")
        self._limits = message_limits(self._settings)
        self._warnings: set[str] = set()

    def address(self, thread_id: Any, space: str, *user_ids: Any) -> Address:
        users = {keys.checked_user(self._settings, each) for each in user_ids} - {None}
        if len(users) > 1:
            raise NotAllowed("The saver, the config and the context name different users. Give them one user_id.")
        keys.require_user(self._settings, user_id := next(iter(users), None))
        thread_id = arguments.name(self._settings, thread_id, "thread_id")
        return Address(thread_id, space, user_id, cache_of(self, self._storage_key, thread_id))

    def user_in_context(self, given: Any) -> str | None:
        """Return the user that a run's context names. The field is the application's own, so it may hold anything."""
        try:
            return None if isinstance(given, str) and not given else keys.checked_user(self._settings, given)
        except (InvalidInput, LimitExceeded) as error:
            self.warn_once(
                "owner",
                f"The graph's context gives its thread no owner: {error} Or put a user_id in the config's "
                "`configurable`. A thread with no owner is open to every user, and forget_user does not erase it.",
            )
            return None

    def warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warnings:
            self._warnings.add(topic)
            runtime().warn(message)

    def _refresh(self, address: Address) -> Plan[Known]:
        return self._checked(address, (yield from execute(address.cache.namespace, *_reads_of(address))))

    def _checked(self, address: Address, replies: Sequence[Any]) -> Known:
        """Check the replies to `_reads_of` against the caller, and cache them."""
        stored, (latest,), messages = replies
        options = values.decode_entry(stored) if stored else {}
        keys.check_owner(options, address.user_id, address.thread_id)
        keys.require_owner(self._settings, options, False, address.thread_id)
        if address.run and not address.run.life:
            address.run.note(options)
        if messages:
            raise WrongKind(f"Thread {address.thread_id!r} holds messages, not checkpoints. Use another storage_key.")
        return address.cache.note(address.space, Known(options, latest))

    def _write(
        self, address: Address, steps: Callable[[Known, Pieces], tuple[list[Command], bytes | None]]
    ) -> Plan[None]:
        """Send the commands from `steps`, which also returns the new latest checkpoint if it stores one."""
        cached, run = address.cache.known.get(address.space), address.run or Run()
        expected = without_none(owner=address.user_id, life=run.life)
        if cached and not expected.items() <= cached.options.items():
            cached = None  # only the store may refuse a write

        def attempt() -> Plan[None]:
            nonlocal cached
            known, cached = cached or (yield from self._refresh(address)), None
            owner = address.user_id
            if run.life and run.life != known.options.get("life"):
                if (yield from was_erased(address.cache.namespace, run.life)):
                    raise NotAllowed(f"Thread {address.thread_id!r} was erased during this run, so it stores no more.")
                owner = owner or run.owner  # the thread expired or was deleted, and the run stores it again
                keys.check_owner(known.options, owner, address.thread_id)
            options: dict[str, Any] = known.options or {"life": keys.random_hex(8)} | _NEW_OPTIONS
            options = options | without_none(ttl_ms=self._ttl_ms, owner=owner)
            writes, latest = steps(known, pieces := Pieces(address.cache.cuts))
            sent = [
                _expect_options(known, "life", "ttl_ms", "owner"),
                *pieces.writes(run.seen.copy().values()),
                *writes,
            ]
            if options != known.options:
                sent.append(commands.set_(OPTIONS, values.encode(self._settings, options, "The thread's owner")))
            if options["ttl_ms"]:
                sent += [commands.expire(key, options["ttl_ms"]) for key in (OPTIONS, *keys.CHECKPOINT_KEYS)]
            try:
                yield from execute(address.cache.namespace, *sent)
            except Conflict:
                run.seen.clear()  # a value may have been pruned, or lost in a restore
                raise
            run.note(options)
            if latest:
                address.cache.note(address.space, Known(options, latest), pieces.cuts)
            elif options != known.options:
                newest = address.cache.known.get(address.space, known).latest  # a put may have stored one meanwhile
                address.cache.note(address.space, Known(options, newest))

        return retry_on_conflict(attempt)

    def _within_limit(self, address: Address, *parts: Typed) -> None:
        most = self._limits.max_call_bytes * 3 // 4  # base64 adds a third
        if sum(len(data) for _, data in parts) > most:
            raise LimitExceeded(
                f"A value of thread {address.thread_id!r} is over {most:,} bytes. "
                "Keep a reference to it in the state, or raise FLOW_MEMORY_MAX_MESSAGE_BYTES."
            )

    def _put(
        self, address: Address, checkpoint_id: str, parent: str | None, body: Typed, channels: Mapping[str, Channel]
    ) -> Plan[None]:
        self._within_limit(address, body)
        name, now, run = path_of(address.space, checkpoint_id), _now(), address.run or Run()
        has_times = not address.space and graph_times.CHANNEL in channels
        address = address._replace(run=run)
        times, messages = (yield from self._times_at(address, parent)) if has_times else ([], b"")
        seen: dict[str, Seen] = {}

        def stored_value(channel: str, pieces: Pieces) -> Stored:
            nonlocal times, messages
            self._within_limit(address, value := channels[channel].serialised())
            stored = pieces.stored(channel, value)
            if not has_times or channel != graph_times.CHANNEL:
                return stored
            times, messages = graph_times.carried_over(times, messages, value, now), value[1]
            return pieces.with_times(stored, graph_times.serialised(times)) if times else stored

        def steps(known: Known, pieces: Pieces) -> tuple[list[Command], bytes | None]:
            latest: Any = values.decode(known.latest) if known.latest else {"id": "", "channels": {}}
            stored, new = {}, {}
            seen.clear()
            for channel, (version, _, is_new) in channels.items():
                stored[channel] = latest["channels"].get(channel)
                if is_new or version is None or not stored[channel] or stored[channel][0] != version:
                    path, value = path_of(address.space, checkpoint_id, channel), stored_value(channel, pieces)
                    stored[channel], new[path] = [version, path], values.item_of(value)
                    seen[channel] = Seen(path, new[path].json, pieces_of(value, pieces.contents))
            ids = {"space": address.space, "id": checkpoint_id, "parent": parent}
            record = values.item_of(ids | {"body": whole(body), "channels": stored})
            sent = [commands.expect_items(LATEST, {address.space: known.latest})]
            sent.append(commands.set_items(CHECKPOINTS, {name: record}, commands.NO_LIMIT))
            sent += [commands.set_items(CHANNELS, new, commands.NO_LIMIT)] if new else []
            if checkpoint_id < latest["id"]:
                return sent, known.latest
            head = values.item_of({"id": checkpoint_id, "channels": stored, "at": now})
            return [*sent, commands.set_items(LATEST, {address.space: head}, commands.NO_LIMIT)], head.json

        yield from self._write(address, steps)
        for channel, value in seen.items():
            run.note_value(channel, value)
        if not address.space:
            run.times = checkpoint_id, times, messages

    def _times_at(self, address: Address, checkpoint_id: str | None) -> Plan[tuple[graph_times.Times, bytes]]:
        """Return a checkpoint's times and messages, or the latest's if it is gone. A run has them already."""
        assert address.run
        if address.run.times[0] != checkpoint_id and not (yield from self._get(address, checkpoint_id)):
            yield from self._get(address, None)
        return address.run.times[1:]

    def _add_writes(
        self, address: Address, checkpoint_id: str, task: str, path: str, writes: Sequence[tuple[int, str, Typed]]
    ) -> Plan[None]:
        self._within_limit(address, *(value for _, _, value in writes))

        def steps(known: Known, pieces: Pieces) -> tuple[list[Command], None]:
            stored = [[index, name, pieces.stored(name, value)] for index, name, value in writes]
            call = values.item_of({"task": task, "path": path, "writes": stored, "at": _now()})
            return [commands.add_numbered(WRITES, path_of(address.space, checkpoint_id, ""), call)], None

        return self._write(address, steps)

    def _get(self, address: Address, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        """Read a checkpoint, or the latest if no id is given. Return None if there is none."""
        return retry_on_conflict(lambda: self._read(address, checkpoint_id), seconds=2)

    def _read(self, address: Address, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        namespace = address.cache.namespace
        # Ask for what the cache says is the latest checkpoint. If that is out of date, the reply tells what is.
        known = address.cache.known.get(address.space)
        for _ in range(2):
            wanted, likely = _wanted(known, checkpoint_id)
            reads = _reads_of(address) + _checkpoint_reads(address.space, wanted, likely)
            *replies, (json,), found, calls = yield from execute(namespace, *reads)
            known = self._checked(address, replies)
            if _wanted(known, checkpoint_id) == (wanted, likely):
                break
        assert known
        if not json:
            if known.latest and not checkpoint_id:
                raise Conflict(f"The latest checkpoint of thread {address.thread_id!r} is missing.")
            return None
        record, channels = values.decode(json), dict(zip(likely, found, strict=True))
        not_cleared = _expect_options(known, "life")
        while calls[-1]:  # writes are numbered from 0, so read on until a number is missing
            more = _get_writes(address.space, wanted, len(calls), 4 * len(calls))
            calls += (yield from execute(namespace, not_cleared, more))[1]
            del calls[calls.index(None) + 1 if None in calls else len(calls) :]
        names = {channel: name for channel, (_, name) in record["channels"].items()}
        if rest := [name for name in names.values() if name not in channels]:
            _, found = yield from execute(namespace, not_cleared, commands.get_items(CHANNELS, rest))
            channels |= zip(rest, found, strict=True)
        if not all(channels[name] for name in names.values()):
            raise Conflict(f"A checkpoint of thread {address.thread_id!r} was removed while it was read.")
        stored = {channel: values.decode(channels[name]) for channel, name in names.items()}
        writes = values.decode_list([*filter(None, calls)])
        written = [value for call in writes for _, _, value in call["writes"]]
        pieces = yield from read_pieces(namespace, [*stored.values(), *written], address.cache.pieces())
        state = {channel: joined(value, pieces) for channel, value in stored.items()}
        if run := address.run:
            for channel, name in names.items():
                run.note_value(channel, Seen(name, channels[name], pieces_of(stored[channel], pieces)))
            if not address.space:
                times = graph_times.stored_times(stored.get(graph_times.CHANNEL), pieces)
                run.times = wanted, times, state[graph_times.CHANNEL][1] if times else b""
        for call in writes:
            call["writes"] = [(index, channel, joined(value, pieces)) for index, channel, value in call["writes"]]
        return Checkpoint(address, wanted, record["parent"], joined(record["body"], {}), state, writes)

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
        for each in [thread_id] if thread_id else [namespace.names[1] for namespace in (yield from all_threads)]:
            # A listing of all threads skips other users' threads, and those that hold messages.
            with suppress(*([] if thread_id else [NotAllowed, WrongKind])):
                yield from self._refresh(address := self.address(each, "", user_id))
                for name in (yield from scan_names(address.cache.namespace, CHECKPOINTS)):
                    space, checkpoint_id = names_in(name)
                    found.append((checkpoint_id, address._replace(space=space)))
        return sorted(found, key=lambda each: each[0], reverse=True)

    def _delete(self, address: Address) -> Plan[None]:
        yield from Log(self._settings, self._storage_key, address.thread_id, user_id=address.user_id).clear()
        address.cache.clear()

    def _prune(self, address: Address, needs_parent: Callable[[Typed], bool]) -> Plan[None]:
        def attempt() -> Plan[None]:
            yield from self._refresh(address)
            yield from prune(address.cache.namespace, needs_parent)
            address.cache.clear()

        return retry_on_conflict(attempt)

    put, put_async = blocking(_put), awaitable(_put)
    add_writes, add_writes_async = blocking(_add_writes), awaitable(_add_writes)
    get, get_async = blocking(_get), awaitable(_get)
    find, find_async = blocking(_find), awaitable(_find)
    listed, listed_async = blocking(_list), awaitable(_list)
    delete, delete_async = blocking(_delete), awaitable(_delete)
    prune, prune_async = blocking(_prune), awaitable(_prune)


def _expect_options(known: Known, *names: str) -> Command:
    """Make a command that raises `Conflict` if one of these options differs from what is `known`."""
    expected = {name: values.dumps(known.options[name]) if name in known.options else None for name in names}
    return commands.expect_items(OPTIONS, expected)


def _reads_of(address: Address) -> list[Command]:
    """Make the commands that read what is `Known`, and whether the thread holds messages instead."""
    return [commands.read(OPTIONS), commands.get_items(LATEST, [address.space]), commands.stat(MESSAGES)]


def _wanted(known: Known | None, checkpoint_id: str | None) -> tuple[str, list[str]]:
    """Return the id of the checkpoint to read, and the names of its channels' values if they are known."""
    if checkpoint_id or not (known and known.latest):
        return checkpoint_id or "", []
    latest = values.decode(known.latest)
    return latest["id"], [name for _, name in latest["channels"].values()]


def _checkpoint_reads(space: str, checkpoint_id: str, channels: list[str]) -> list[Command]:
    record = commands.get_items(CHECKPOINTS, [path_of(space, checkpoint_id)])
    return [record, commands.get_items(CHANNELS, channels), _get_writes(space, checkpoint_id, 0, _FIRST_WRITES)]


def _get_writes(space: str, checkpoint_id: str, start: int, stop: int) -> Command:
    prefix = path_of(space, checkpoint_id, "")
    return commands.get_items(WRITES, [f"{prefix}{number}" for number in range(start, stop)])


def _now() -> int:
    return time.time_ns() // 1_000_000
