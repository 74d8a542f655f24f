"""One scope's store, blocking and async."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Command, Execute
from flow_memory.backends.refusals import damaged_value, keys_of
from flow_memory.codec.values import DamagedValue
from flow_memory.engine.methods import described, result_of
from flow_memory.engine.plans import awaitable, blocking, follow, follow_async
from flow_memory.settings import Settings
from flow_memory.store import actions, reading, updating, versions, writing
from flow_memory.store import keys as listing
from flow_memory.store.actions import Action
from flow_memory.store.batch import AsyncBatch, Batch, advance
from flow_memory.store.lock import AsyncLock, Lock
from flow_memory.store.once import AsyncOnce, Once, unseen
from flow_memory.store.queue import AsyncTake, Take
from flow_memory.store.scopes import Scoped
from flow_memory.store.stamps import stamp

P = ParamSpec("P")
T = TypeVar("T")
AnyOnce = TypeVar("AnyOnce", Once, AsyncOnce)
AnyLock = TypeVar("AnyLock", Lock, AsyncLock)
AnyTake = TypeVar("AnyTake", Take, AsyncTake)


def _lone_request(store: Scoped, command: Command) -> Execute | None:
    """The one request that the command takes, which saves following a plan. None for a write to Run scope."""
    if not COMMANDS[command.op].effect:
        return Execute(store._namespace, (command,))
    return None if store._namespace.kind == "run" else Execute(store._namespace, (command,), stamp=stamp(store))


def _sent(action: Callable[Concatenate[Settings, P], Action[T]]) -> Callable[Concatenate[Scoped, P], T]:
    def method(self: Scoped, /, *args: P.args, **kwargs: P.kwargs) -> T:
        command, decode, _ = action(self._settings, *args, **kwargs)
        backend, request = self._backend, _lone_request(self, command)
        try:
            return decode((backend.perform(request) if request else follow(backend, writing.write(self, command)))[0])
        except DamagedValue:
            raise damaged_value(backend.location, keys_of(request)) from None

    return described(method, action, result_of(action))


def _awaited(
    action: Callable[Concatenate[Settings, P], Action[T]],
) -> Callable[Concatenate[Scoped, P], Coroutine[Any, Any, T]]:
    async def method(self: Scoped, /, *args: P.args, **kwargs: P.kwargs) -> T:
        command, decode, _ = action(self._settings, *args, **kwargs)
        backend, request = self._backend, _lone_request(self, command)
        replies = backend.perform_async(request) if request else follow_async(backend, writing.write(self, command))
        try:
            return decode((await replies)[0])
        except DamagedValue:
            raise damaged_value(backend.location, keys_of(request)) from None

    return described(method, action, result_of(action))


class _Blocks(Scoped, Generic[AnyOnce, AnyLock, AnyTake]):
    """The calls that are used in `with`, or on an async store in `async with`."""

    _once: type[AnyOnce]
    _lock: type[AnyLock]
    _take: type[AnyTake]

    def once(
        self,
        key: Name,
        item: Any,
        *,
        lease: Duration = 600,
        ttl: Duration | None = None,
        remember_for: Duration | None = None,
        max_length: int | None = None,
    ) -> AnyOnce:
        """`with` gives True unless `item` is in the list `key`, or another holder is at work on it.

        A clean exit adds the item to the list, once the tasks submitted in the block have succeeded and a Prefect
        transaction around it has committed. A failure frees it, and so does the end of the lease if the holder was
        killed. `remember_for` forgets the item that long after, and `max_length` all but the newest.
        `ttl` is the list's.
        """
        return self._once(self, key, item, lease, ttl, remember_for, max_length)

    def lock(self, name: Name, *, timeout: Duration | None = 60, lease: Duration = 60) -> AnyLock:
        """`with` waits until no other holds the lock, and gives a number that grows with each holder.

        It is held until the block ends, or for `lease` after its holder was killed. Raises `TimedOut` after `timeout`.
        """
        return self._lock(self, name, timeout, lease)

    def take(
        self,
        key: Name,
        *,
        timeout: Duration | None = 0,
        lease: Duration = 600,
        max_attempts: int | None = None,
        dead_letter: Name | None = None,
    ) -> AnyTake:
        """`with` gives the list's first item as a `Job`, or None if there is none within `timeout`.

        Success, as for `once`, ends the job. After a failure or a kill it returns to the head of the list, or after
        `max_attempts` goes to the list `dead_letter`.
        """
        return self._take(self, key, timeout, lease, max_attempts, dead_letter)


class Store(_Blocks[Once, Lock, Take]):
    """The keys of one scope, from `Memory.scope`. Every action is atomic; a refused write changes nothing."""

    _once, _lock, _take = Once, Lock, Take
    put = _sent(actions.put)
    get = _sent(actions.get)
    append = _sent(actions.append)
    remove = _sent(actions.remove)
    add_to_list = _sent(actions.add_to_list)
    remove_from_list = _sent(actions.remove_from_list)
    pop_from_list = _sent(actions.pop_from_list)
    add_to_dictionary = _sent(actions.add_to_dictionary)
    get_from_dictionary = _sent(actions.get_from_dictionary)
    remove_from_dictionary = _sent(actions.remove_from_dictionary)
    increment = _sent(actions.increment)
    exists = _sent(actions.exists)
    expire = _sent(actions.expire)
    info = _sent(actions.info)
    keys = blocking(listing.list_keys)
    clear = blocking(writing.clear)
    update = blocking(updating.update)
    advance = blocking(advance)
    unseen = blocking(unseen)
    get_many = blocking(reading.get_many)
    get_or_set = blocking(reading.get_or_set)
    wait_for_key = blocking(reading.wait_for_key)
    revert = blocking(versions.revert)
    history = blocking(versions.history)

    def batch(self) -> Batch:
        """Collect writes in a `with` block, and send them together, all or nothing."""
        return Batch(self)


class AsyncStore(_Blocks[AsyncOnce, AsyncLock, AsyncTake]):
    """The calls of `Store`, awaited. From `AsyncMemory.scope`."""

    _once, _lock, _take = AsyncOnce, AsyncLock, AsyncTake
    put = _awaited(actions.put)
    get = _awaited(actions.get)
    append = _awaited(actions.append)
    remove = _awaited(actions.remove)
    add_to_list = _awaited(actions.add_to_list)
    remove_from_list = _awaited(actions.remove_from_list)
    pop_from_list = _awaited(actions.pop_from_list)
    add_to_dictionary = _awaited(actions.add_to_dictionary)
    get_from_dictionary = _awaited(actions.get_from_dictionary)
    remove_from_dictionary = _awaited(actions.remove_from_dictionary)
    increment = _awaited(actions.increment)
    exists = _awaited(actions.exists)
    expire = _awaited(actions.expire)
    info = _awaited(actions.info)
    keys = awaitable(listing.list_keys)
    clear = awaitable(writing.clear)
    update = awaitable(updating.update)
    advance = awaitable(advance)
    unseen = awaitable(unseen)
    get_many = awaitable(reading.get_many)
    get_or_set = awaitable(reading.get_or_set)
    wait_for_key = awaitable(reading.wait_for_key)
    revert = awaitable(versions.revert)
    history = awaitable(versions.history)

    def batch(self) -> AsyncBatch:
        """As `Store.batch`, for `async with`."""
        return AsyncBatch(self)
