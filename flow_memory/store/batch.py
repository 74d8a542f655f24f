"""Several writes in one round trip, all or nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from flow_memory.aliases import Name
from flow_memory.backends.interface import HISTORY, Command, Namespace
from flow_memory.codec import values
from flow_memory.codec.arguments import users_key
from flow_memory.engine import commands
from flow_memory.engine.methods import described
from flow_memory.engine.plans import Plan, execute, follow, follow_async, retry_on_conflict
from flow_memory.engine.runtime import runtime
from flow_memory.errors import Conflict, InvalidInput, LimitExceeded
from flow_memory.settings import Settings
from flow_memory.store import actions, events
from flow_memory.store.actions import Action
from flow_memory.store.retries.work import Work, owner_of_write
from flow_memory.store.scopes import Scoped
from flow_memory.store.watermark import DEFAULT_HISTORY, Advance
from flow_memory.store.writes import write

P = ParamSpec("P")
T = TypeVar("T")
Collected = Sequence[tuple[Action[Any] | Advance, Work | None]]
"""A batch's writes, each with the unit of work in which it was collected."""


def advance(self: Scoped, key: Name, value: T, *, history: int = DEFAULT_HISTORY) -> Plan[T]:
    """Store a number, text, date or datetime if it is greater than the key's, and return the greater of the two.

    `history` keeps that many values, for `revert`. To sync rows, use `cursor`, which also finds late ones.
    """
    (standing,) = yield from _send(self, [(Advance(self._settings, key, value, history), owner_of_write(self))])
    result: T = standing
    return result


def _send(store: Scoped, owned: Collected, *, dry_run: bool = False) -> Plan[list[Any]]:
    """Apply the writes and give their results. Watermarks are read first, and it starts again if one then moves."""
    queue = [each for each, _ in owned]
    marks = list(dict.fromkeys(each.command.key for each in queue if isinstance(each, Advance)))

    def attempt() -> Plan[list[Any]]:
        reads = [(commands.read(key), commands.stat(key), commands.range_(HISTORY + key, -1)) for key in marks]
        found = (yield from execute(store._namespace, *chain.from_iterable(reads))) if marks else []
        stored = {key: found[3 * at : 3 * at + 3] for at, key in enumerate(marks)}
        sent, standings, warnings = _settle_watermarks(queue, {key: old for key, (old, _, _) in stored.items()})
        moves = [each for at, each in enumerate(queue) if at in sent and isinstance(each, Advance)]
        moved = {each.command.key: each for each in reversed(moves)}
        first = [commands.expect(key, old and values.stored_contents(old)) for key, (old, _, _) in stored.items()]
        first += [command for key, each in moved.items() for command in each.history_writes(*stored[key])]
        if dry_run:
            with suppress(Conflict):  # the last command always raises it, which rolls the others back
                yield from execute(store._namespace, *sent.values(), commands.expect_items("~never", {"": b"0"}))
            return []
        owners = [*[owned[0][1]] * len(first), *(owned[at][1] for at in sent)]
        replies = (yield from write(store, *first, *sent.values(), owners=owners))[len(first) :] if sent else []
        for warning in dict.fromkeys(warnings):
            runtime().warn(warning)
        for advanced in moved.values():
            yield from events.announce(store, events.ADVANCED, advanced.name)
        by_place = dict(zip(sent, replies, strict=True))
        return [
            each.decode(by_place[at]) if isinstance(each, Action) else standings[at] for at, each in enumerate(queue)
        ]

    return (yield from retry_on_conflict(attempt))


def _settle_watermarks(
    queue: Sequence[Action[Any] | Advance], entries: dict[str, Any]
) -> tuple[dict[int, Command], dict[int, Any], list[str]]:
    """The commands to send and where each watermark will stand, both by position in the batch, and any warnings."""
    stored = {key: entry and values.decode_entry(entry) for key, entry in entries.items()}
    sent: dict[int, Command] = {}
    standings: dict[int, Any] = {}
    warnings: list[str] = []
    for at, each in enumerate(queue):
        key = each.command.key
        if isinstance(each, Action):
            sent[at] = each.command
            stored.pop(key, None)
        elif key not in stored:
            raise InvalidInput(f"The batch writes key {key!r} before it advances it. Make that write by itself first.")
        else:
            moves, standings[at] = each.over(stored[key])
            if warning := each.order_warning(stored[key]):
                warnings.append(warning)
            if moves:
                sent[at], stored[key] = each.command, values.decode(each.contents.items[0].json)
    return sent, standings, warnings


def _queued(
    action: Callable[Concatenate[Settings, P], Action[Any]],
) -> Callable[Concatenate["Writes", P], None]:
    def method(self: "Writes", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._add(action(self._store._settings, *args, **kwargs))

    return described(method, action, None)


class Writes:
    """Collects writes to one scope."""

    results: list[Any]
    """What each write returned, once they have been sent."""
    _refusal: LimitExceeded | None = None
    _is_joined = False  # a pickle of release 0.2 has none

    def __init__(self, store: Scoped, connection: Any = None) -> None:
        self._store, self._is_joined = store._joined(connection), connection is not None
        self._queue: list[tuple[Action[Any] | Advance, Work | None]] | None = None
        self.results = []

    put = _queued(actions.put)
    append = _queued(actions.append)
    remove = _queued(actions.remove)
    add_to_list = _queued(actions.add_to_list)
    remove_from_list = _queued(actions.remove_from_list)
    pop_from_list = _queued(actions.pop_from_list)
    add_to_dictionary = _queued(actions.add_to_dictionary)
    remove_from_dictionary = _queued(actions.remove_from_dictionary)
    increment = _queued(actions.increment)
    expire = _queued(actions.expire)

    def advance(self, key: Name, value: Any, *, history: int = DEFAULT_HISTORY) -> None:
        """Move a watermark forward only. Its result is where it then stands."""
        self._add(Advance(self._store._settings, key, value, history))

    def _add(self, action: Action[Any] | Advance) -> None:
        if self._queue is None:
            raise InvalidInput("This batch is not open. Add its writes inside its `with`.")
        self._items += action.items if isinstance(action, Action) else 1
        self._size += commands.size(action.command)
        try:
            values.check_call(self._store._settings, self._items, self._size, "The batch")
        except LimitExceeded as error:
            self._refusal = error
            raise
        self._queue.append((action, owner_of_write(self._store)))

    def _open(self) -> Self:
        if self._queue is not None:
            raise InvalidInput("This batch is already open. Call store.batch() for another.")
        self._queue, self.results = [], []
        self._items = self._size = 0
        self._refusal = None
        return self

    def _enter(self) -> Plan[Self]:
        if self._is_joined:  # refuse an unfit connection before the caller has written any rows
            yield from execute(self._store._namespace, commands.clock())
        return self._open()

    def _close(self, failed: bool) -> Plan[None]:
        queue, self._queue = self._queue, None
        if self._refusal and not failed:  # the caller caught it, but a batch is all or nothing
            raise self._refusal
        if queue and not failed:
            self.results = yield from _send(self._store, queue)


class Batch(Writes):
    """Collects writes, and sends them when its `with` ends without an exception."""

    def __enter__(self) -> Self:
        return follow(self._store._backend, self._enter())

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        follow(self._store._backend, self._close(error_type is not None))


class AsyncBatch(Writes):
    """A `Batch` for `async with`. The writes are only collected, so they are not awaited."""

    async def __aenter__(self) -> Self:
        return await follow_async(self._store._backend, self._enter())

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await follow_async(self._store._backend, self._close(error_type is not None))


class Postponed:
    """Batches that wait for a transaction to commit. Those of one scope are sent together, all or nothing."""

    def __init__(self) -> None:
        self._queues: defaultdict[tuple[str, Namespace], list[tuple[Writes, Collected]]] = defaultdict(list)

    @contextmanager
    def collect(self, store: Scoped) -> Iterator[Writes]:
        writes = Writes(store)._open()
        try:
            yield writes
        finally:
            queue, writes._queue = writes._queue, None
        if writes._refusal:
            raise writes._refusal
        if queue:
            self._queues[store._backend.location, store._namespace].append((writes, queue))

    def keys(self, writes: Writes) -> list[str]:
        """The keys that one of the waiting batches writes."""
        batches = self._queues.get((writes._store._backend.location, writes._store._namespace), [])
        stored = (action.command.key for each, queue in batches if each is writes for action, _ in queue)
        return list(dict.fromkeys(filter(None, map(users_key, stored))))

    def dry_run(self) -> None:
        """Raise the error that `send` would raise now, and store nothing."""
        for batches in self._queues.values():
            store = batches[0][0]._store
            follow(store._backend, _send(store, [each for _, queue in batches for each in queue], dry_run=True))

    def send(self) -> None:
        while self._queues:
            batches = self._queues.pop(next(iter(self._queues)))
            store = batches[0][0]._store
            results = iter(follow(store._backend, _send(store, [each for _, queue in batches for each in queue])))
            for writes, queue in batches:
                writes.results = list(islice(results, len(queue)))
