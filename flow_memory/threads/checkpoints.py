"""A thread of a graph's checkpoints, whose values are bytes that the graph's own serialiser made.

A step writes one checkpoint and the channels that changed, and reads nothing, however many checkpoints there are.
"""

import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import Command, Namespace, names_in, path_of
from flow_memory.codec import arguments, values
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, awaitable, blocking, execute, list_namespaces, retry_on_conflict
from flow_memory.engine.transactions import fetch, scan, scan_names
from flow_memory.errors import Conflict, LimitExceeded, NotAllowed, WrongKind
from flow_memory.threads.keys import (
    CHANNELS,
    CHECKPOINTS,
    KIND,
    LATEST,
    MESSAGES,
    OF_CHECKPOINTS,
    OPTIONS,
    WRITES,
    checked_user,
    permit,
    thread_namespace,
)
from flow_memory.threads.log import Log
from flow_memory.threads.messages import message_limits

Typed = tuple[str, bytes]
"""A serialised value: the name of its encoding, and its bytes."""

_FIRST_WRITES = 4
_REMEMBERED = 1000


class Place(NamedTuple):
    thread_id: str
    space: str
    """Empty for the graph itself, and otherwise names a subgraph."""
    user_id: str | None


class Channel(NamedTuple):
    version: Any
    """None if the value must be stored even though the last checkpoint has one."""
    serialised: Callable[[], Typed]
    is_new: bool


class Checkpoint(NamedTuple):
    id: str
    parent: str | None
    body: Typed
    channels: dict[str, Typed]
    writes: list[dict[str, Any]]
    """For each call that stored some, in order: its `task`, its `path`, and its `writes` of [index, channel, value]."""


class _Known(NamedTuple):
    """What a thread was last seen to hold. A write expects it, and looks again if that is wrong."""

    options: dict[str, Any]
    latest: bytes | None


class Checkpoints(Bound):
    def __init__(self, memory: Bound, storage_key: Name, ttl: Duration | None = None) -> None:
        super().__init__(memory._settings, memory._backend)
        self._storage_key = arguments.name(self._settings, storage_key, "storage_key")
        self._ttl_ms = None if ttl is None else arguments.milliseconds(ttl, "ttl")
        self._known: dict[tuple[str, str], _Known] = {}

    def place(self, thread_id: Any, space: str, *user_ids: Any) -> Place:
        users = {checked_user(self._settings, each) for each in user_ids} - {None}
        if len(users) > 1:
            raise NotAllowed("This saver is for one user, and the config names another.")
        return Place(arguments.name(self._settings, thread_id, "thread_id"), space, users.pop() if users else None)

    def _namespace(self, thread_id: str) -> Namespace:
        return thread_namespace(self._settings, self._storage_key, thread_id)

    def _look(self, place: Place) -> Plan[_Known]:
        looks = commands.read(OPTIONS), commands.get_items(LATEST, [place.space]), commands.stat(MESSAGES)
        stored, (latest,), messages = yield from execute(self._namespace(place.thread_id), *looks)
        options = values.decode_entry(stored) if stored else {}
        permit(options, place.user_id, place.thread_id)
        if messages:
            raise WrongKind(f"Thread {place.thread_id!r} holds messages, not checkpoints. Use another storage_key.")
        return self._remember(place, _Known(options, latest))

    def _remember(self, place: Place, known: _Known) -> _Known:
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        self._known[place[:2]] = known
        return known

    def _write(self, place: Place, steps: Callable[[_Known], tuple[list[Command], bytes | None]]) -> Plan[None]:
        """`steps` also gives the new latest checkpoint, if it stores one."""
        guess = self._known.get(place[:2])
        if guess and place.user_id not in (None, guess.options.get("owner")):
            guess = None

        def attempt() -> Plan[None]:
            nonlocal guess
            known, guess = guess or (yield from self._look(place)), None
            options = known.options or {
                "life": secrets.token_hex(8),
                "max_messages": 0,
                "ttl_ms": None,
                "has_checkpoints": True,
            }
            given = {"ttl_ms": self._ttl_ms, "owner": place.user_id}
            options = options | {name: value for name, value in given.items() if value is not None}
            seen = {
                name: values.dumps(known.options[name]) if name in known.options else None for name in ("life", *given)
            }
            writes, latest = steps(known)
            sent = [commands.expect_items(OPTIONS, seen), *writes]
            if options != known.options:
                sent.append(commands.set_(OPTIONS, values.encode(self._settings, options, "The thread's owner")))
            if options["ttl_ms"]:
                sent += [commands.expire(key, options["ttl_ms"]) for key in (OPTIONS, *OF_CHECKPOINTS)]
            yield from execute(self._namespace(place.thread_id), *sent)
            self._remember(place, _Known(options, latest or self._known.get(place[:2], known).latest))

        return retry_on_conflict(attempt)

    def _item(self, data: Any, place: Place) -> values.Item:
        item = values.item_of(data)
        if len(item.json) > (most := message_limits(self._settings).max_call_bytes):
            raise LimitExceeded(
                f"A value of thread {place.thread_id!r} is over {most * 3 // 4:,} bytes. "
                "Keep a reference to it in the state, or raise FLOW_MEMORY_MAX_MESSAGE_BYTES."
            )
        return item

    def _putting(
        self, place: Place, checkpoint_id: str, parent: str | None, body: Typed, channels: Mapping[str, Channel]
    ) -> Plan[None]:
        name = path_of(place.space, checkpoint_id)

        def steps(known: _Known) -> tuple[list[Command], bytes | None]:
            latest: Any = values.decode(known.latest) if known.latest else {"id": "", "channels": {}}
            stored, new = {}, {}
            for channel, (version, serialised, is_new) in channels.items():
                stored[channel] = latest["channels"].get(channel)
                if is_new or version is None or not stored[channel] or stored[channel][0] != version:
                    stored[channel] = [version, path_of(place.space, checkpoint_id, channel)]
                    new[stored[channel][1]] = self._item(packed(serialised()), place)
            record = {
                "space": place.space,
                "id": checkpoint_id,
                "parent": parent,
                "body": packed(body),
                "channels": stored,
            }
            sent = [commands.expect_items(LATEST, {place.space: known.latest})]
            sent.append(commands.set_items(CHECKPOINTS, {name: self._item(record, place)}, commands.NO_LIMIT))
            sent += [commands.set_items(CHANNELS, new, commands.NO_LIMIT)] if new else []
            if checkpoint_id < latest["id"]:
                return sent, known.latest
            head = values.item_of({"id": checkpoint_id, "channels": stored})
            return [*sent, commands.set_items(LATEST, {place.space: head}, commands.NO_LIMIT)], head.json

        return self._write(place, steps)

    def _adding_writes(
        self, place: Place, checkpoint_id: str, task: str, path: str, writes: Iterable[tuple[int, str, Typed]]
    ) -> Plan[None]:
        data = {
            "task": task,
            "path": path,
            "writes": [[index, channel, packed(value)] for index, channel, value in writes],
        }
        add = commands.add_numbered(WRITES, path_of(place.space, checkpoint_id, ""), self._item(data, place))
        return self._write(place, lambda _: ([add], None))

    def _getting(self, place: Place, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        """The latest, if no id is given."""
        return retry_on_conflict(lambda: self._read(place, checkpoint_id), seconds=2)

    def _read(self, place: Place, checkpoint_id: str | None) -> Plan[Checkpoint | None]:
        known, namespace = (yield from self._look(place)), self._namespace(place.thread_id)
        latest = values.decode(known.latest) if known.latest else {"id": None, "channels": {}}
        if not (wanted := checkpoint_id or latest["id"]):
            return None
        likely = [name for _, name in latest["channels"].values()] if wanted == latest["id"] else []
        same_life = commands.expect_items(
            OPTIONS, {"life": values.dumps(known.options["life"]) if known.options else None}
        )
        _, (json,), found, calls = yield from execute(
            namespace,
            same_life,
            commands.get_items(CHECKPOINTS, [path_of(place.space, wanted)]),
            commands.get_items(CHANNELS, likely),
            commands.get_items(WRITES, _numbered(place.space, wanted, 0, _FIRST_WRITES)),
        )
        if not json and checkpoint_id:
            return None
        record, channels = values.decode(json or b"null"), dict(zip(likely, found, strict=True))
        while calls[-1]:
            calls += (
                yield from execute(
                    namespace,
                    same_life,
                    commands.get_items(WRITES, _numbered(place.space, wanted, len(calls), 4 * len(calls))),
                )
            )[1]
            del calls[calls.index(None) + 1 if None in calls else len(calls) :]
        names = {channel: name for channel, (_, name) in record["channels"].items()} if record else {}
        if rest := [name for name in names.values() if name not in channels]:
            channels |= zip(
                rest, (yield from execute(namespace, same_life, commands.get_items(CHANNELS, rest)))[1], strict=True
            )
        if not record or not all(channels[name] for name in names.values()):
            raise Conflict(f"A checkpoint of thread {place.thread_id!r} was removed while it was read.")
        stored = {channel: unpacked(values.decode(channels[name])) for channel, name in names.items()}
        return Checkpoint(
            wanted, record["parent"], unpacked(record["body"]), stored, values.decode_list([*filter(None, calls)])
        )

    def _listing(self, thread_id: str | None, user_id: str | None) -> Plan[list[tuple[str, Place]]]:
        """The id and place of each checkpoint, newest first: of one thread, or of all that the user may read."""
        found = []
        spaces = (
            [self._namespace(thread_id)] if thread_id else (yield from list_namespaces(self, KIND, self._storage_key))
        )
        for namespace in spaces:
            with suppress(*([] if thread_id else [NotAllowed, WrongKind])):
                yield from self._look(Place(namespace.names[1], "", user_id))
                for name in (yield from scan_names(namespace, CHECKPOINTS)):
                    space, checkpoint_id = names_in(name)
                    found.append((checkpoint_id, Place(namespace.names[1], space, user_id)))
        return sorted(found, key=lambda each: each[0], reverse=True)

    def _deleting(self, place: Place) -> Plan[None]:
        yield from Log(self._settings, self._storage_key, place.thread_id, user_id=place.user_id).clear()

    def _pruning(self, place: Place, needs_parent: Callable[[Typed], bool]) -> Plan[None]:
        """Keeps the latest checkpoint of the graph and of each subgraph, and the ancestors that those need."""
        namespace = self._namespace(place.thread_id)

        def attempt() -> Plan[None]:
            yield from self._look(place)
            heads = yield from scan(namespace, LATEST)
            names = {}
            for key in (CHECKPOINTS, CHANNELS, WRITES):
                names[key] = yield from scan_names(namespace, key)
            kept, channels = set(), set[str]()
            for space, head in heads.items():
                checkpoint_id = values.decode(head)["id"]
                while checkpoint_id and (
                    json := (yield from fetch(namespace, CHECKPOINTS, [name := path_of(space, checkpoint_id)]))[name]
                ):
                    record = values.decode(json)
                    kept.add((space, checkpoint_id))
                    channels.update(name for _, name in record["channels"].values())
                    checkpoint_id = record["parent"] if needs_parent(unpacked(record["body"])) else None
            newest = {space: values.decode(head)["id"] for space, head in heads.items()}

            def is_old(name: str) -> bool:
                space, checkpoint_id, *_ = names_in(name)
                return (space, checkpoint_id) not in kept and checkpoint_id < newest.get(space, "")

            doomed = {
                key: [name for name in found if is_old(name) and not (key == CHANNELS and name in channels)]
                for key, found in names.items()
            }
            deletions = [commands.delete_items(key, found) for key, found in doomed.items() if found]
            if deletions:
                yield from execute(namespace, commands.expect_items(LATEST, heads), *deletions)

        return retry_on_conflict(attempt)

    put, put_async = blocking(_putting), awaitable(_putting)
    add_writes, add_writes_async = blocking(_adding_writes), awaitable(_adding_writes)
    get, get_async = blocking(_getting), awaitable(_getting)
    listed, listed_async = blocking(_listing), awaitable(_listing)
    delete, delete_async = blocking(_deleting), awaitable(_deleting)
    prune, prune_async = blocking(_pruning), awaitable(_pruning)


def _numbered(space: str, checkpoint_id: str, start: int, stop: int) -> list[str]:
    prefix = path_of(space, checkpoint_id, "")
    return [f"{prefix}{number}" for number in range(start, stop)]


def packed(value: Typed) -> list[str]:
    return [value[0], b64encode(value[1]).decode()]


def unpacked(data: Sequence[str]) -> Typed:
    return data[0], b64decode(data[1])
