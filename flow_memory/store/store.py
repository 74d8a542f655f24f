"""One scope's store, blocking and async."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.interface import Run
from flow_memory.backends.refusals import damaged_value, keys_of
from flow_memory.codec.values import DamagedValue
from flow_memory.engine.methods import described, result_of
from flow_memory.engine.plans import awaitable, blocking
from flow_memory.settings import Settings
from flow_memory.store import actions, listing, updating
from flow_memory.store.actions import Action
from flow_memory.store.batch import AsyncBatch, Batch
from flow_memory.store.once import AsyncOnce, Once
from flow_memory.store.scopes import Scoped

P = ParamSpec("P")
T = TypeVar("T")


def _sent(action: Callable[Concatenate[Settings, P], Action[T]]) -> Callable[Concatenate[Scoped, P], T]:
    def method(self: Scoped, /, *args: P.args, **kwargs: P.kwargs) -> T:
        command, decode, _ = action(self._settings, *args, **kwargs)
        try:
            return decode(self._backend.perform(Run(self._namespace, (command,)))[0])
        except DamagedValue:
            raise damaged_value(self._backend.location, keys_of(Run(self._namespace, (command,)))) from None

    return described(method, action, result_of(action))


def _awaited(
    action: Callable[Concatenate[Settings, P], Action[T]],
) -> Callable[Concatenate[Scoped, P], Coroutine[Any, Any, T]]:
    async def method(self: Scoped, /, *args: P.args, **kwargs: P.kwargs) -> T:
        command, decode, _ = action(self._settings, *args, **kwargs)
        try:
            return decode((await self._backend.perform_async(Run(self._namespace, (command,))))[0])
        except DamagedValue:
            raise damaged_value(self._backend.location, keys_of(Run(self._namespace, (command,)))) from None

    return described(method, action, result_of(action))


class Store(Scoped):
    """The keys of one scope, from `Memory.scope`. Every action is atomic; a refused write changes nothing."""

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
    keys = blocking(listing.list_keys)
    clear = blocking(listing.clear)
    update = blocking(updating.update)

    def batch(self) -> Batch:
        """Collect writes in a `with` block, and send them in one round trip, all or nothing."""
        return Batch(self)

    def once(self, key: Name, item: Any, *, lease: Duration = 600, ttl: Duration | None = None) -> Once:
        """`with` gives True unless `item` is in the list `key`, or another holder is at work on it.

        A clean exit adds the item to the list. An exception frees it, and so does the end of the
        lease if the holder was killed. `ttl` is the list's.
        """
        return Once(self, key, item, lease, ttl)


class AsyncStore(Scoped):
    """The calls of `Store`, awaited. From `AsyncMemory.scope`."""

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
    keys = awaitable(listing.list_keys)
    clear = awaitable(listing.clear)
    update = awaitable(updating.update)

    def batch(self) -> AsyncBatch:
        """As `Store.batch`, for `async with`."""
        return AsyncBatch(self)

    def once(self, key: Name, item: Any, *, lease: Duration = 600, ttl: Duration | None = None) -> AsyncOnce:
        """As `Store.once`, for `async with`."""
        return AsyncOnce(self, key, item, lease, ttl)
