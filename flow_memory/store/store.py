"""One scope's store, blocking and async."""

from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from flow_memory.aliases import Duration, Name
from flow_memory.backends.command_table import COMMANDS
from flow_memory.backends.interface import Execute
from flow_memory.backends.refusals import damaged_value, keys_of
from flow_memory.codec.values import DamagedValue
from flow_memory.engine.plans import Plan, awaitable, blocking
from flow_memory.settings import Settings
from flow_memory.store import actions, versions, waits
from flow_memory.store.actions import Action
from flow_memory.store.batch import AsyncBatch, Batch, advance
from flow_memory.store.copy import copy_to
from flow_memory.store.cursor import AsyncCursor, Cursor
from flow_memory.store.dead_letters import requeue
from flow_memory.store.holds import holds
from flow_memory.store.keys import get_many, list_keys
from flow_memory.store.lock import AsyncLock, Lock
from flow_memory.store.once import AsyncOnce, Once, unseen
from flow_memory.store.queue import AsyncTake, Take
from flow_memory.store.recovery import release
from flow_memory.store.scopes import Scoped
from flow_memory.store.update import update
from flow_memory.store.writes import clear, write

P = ParamSpec("P")
T = TypeVar("T")
AnyOnce = TypeVar("AnyOnce", Once, AsyncOnce)
AnyLock = TypeVar("AnyLock", Lock, AsyncLock)
AnyTake = TypeVar("AnyTake", Take, AsyncTake)
AnyCursor = TypeVar("AnyCursor", Cursor, AsyncCursor)


def _plan(action: Callable[Concatenate[Settings, P], Action[T]]) -> Callable[Concatenate[Scoped, P], Plan[T]]:
    """The plan that sends an action's one command and decodes its reply."""

    @wraps(action)
    def plan(self: Scoped, /, *args: P.args, **kwargs: P.kwargs) -> Plan[T]:
        command, decode, _ = action(self._settings, *args, **kwargs)
        is_write = COMMANDS[command.op].effect
        (reply,) = (yield from write(self, command)) if is_write else (yield Execute(self._namespace, (command,)))
        try:
            return decode(reply)
        except DamagedValue:
            raise damaged_value(self._backend.location, keys_of(Execute(self._namespace, [command]))) from None

    return plan


class _WithCalls(Scoped, Generic[AnyOnce, AnyLock, AnyTake, AnyCursor]):
    """The calls that are used in `with`, or on an async store in `async with`."""

    _once: type[AnyOnce]
    _lock: type[AnyLock]
    _take: type[AnyTake]
    _cursor: type[AnyCursor]

    def once(
        self,
        key: Name,
        item: Any,
        *,
        lease: Duration = 600,
        ttl: Duration | None = None,
        remember_for: Duration | None = None,
        max_length: int | None = None,
        max_attempts: int | None = None,
        dead_letter: Name | None = None,
    ) -> AnyOnce:
        """Do some work once for `item`. In a `with`, it gives True if this caller should do that work now.

        It gives False if the item is in the list `key`, or another caller is at work on it. The item is added to the
        list when the block ends cleanly, the tasks that it submitted succeed, and any Prefect transaction around it
        commits. After a failure the item is free again, and after a kill within `lease` seconds.

        `remember_for` forgets an item that many seconds after it was done, and `max_length` keeps only the newest
        items. `ttl` is the whole list's expiry. After `max_attempts` failures or kills, the item goes to the list
        `dead_letter`, and is skipped while it is there.
        """
        return self._once(self, key, item, lease, ttl, remember_for, max_length, max_attempts, dead_letter)

    def lock(self, name: Name, *, timeout: Duration | None = 60, lease: Duration = 60) -> AnyLock:
        """Hold a lock for the length of a `with`. It gives a fencing token, a number that grows with each holder.

        Raises `TimedOut` if another still holds the lock after `timeout` seconds. A killed holder's lock is free within
        `lease` seconds. A live holder keeps it for as long as the block takes.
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
        """Work on the first item of the list `key`. In a `with`, it gives a `Job`, or None after `timeout` seconds.

        The job is finished when the block succeeds, as for `once`, so catch exceptions outside the `with`. After a
        failure the job returns to the head of the list, and after a kill within `lease` seconds. After `max_attempts`
        of those, it goes to the list `dead_letter`.
        """
        return self._take(self, key, timeout, lease, max_attempts, dead_letter)

    def cursor(
        self,
        key: Name,
        *,
        start: float | Decimal | date,
        lookback: float | Decimal | timedelta | None = None,
        connection: Any = None,
    ) -> AnyCursor:
        """Sync changed rows. In a `with`, it gives a cursor: fetch the rows from its `since` on, and load its `unseen`.

        When the block succeeds, as for `once`, the watermark `key` moves to the greatest time among those rows. `start`
        is where the first sync begins: a number, date or datetime. `lookback` is how far behind the watermark a row may
        appear.

        With a psycopg or SQLAlchemy `connection` to the store's PostgreSQL, the watermark is written in its open
        transaction, which you commit. The `with` then raises `Conflict` if another cursor has moved the key meanwhile.
        """
        return self._cursor(self, key, start, lookback, connection)


class Store(_WithCalls[Once, Lock, Take, Cursor]):
    """The keys of one scope, from `Memory.scope`. Every action is atomic; a refused write changes nothing."""

    _once, _lock, _take, _cursor = Once, Lock, Take, Cursor
    put = blocking(_plan(actions.put))
    get = blocking(_plan(actions.get))
    append = blocking(_plan(actions.append))
    remove = blocking(_plan(actions.remove))
    add_to_list = blocking(_plan(actions.add_to_list))
    remove_from_list = blocking(_plan(actions.remove_from_list))
    pop_from_list = blocking(_plan(actions.pop_from_list))
    add_to_dictionary = blocking(_plan(actions.add_to_dictionary))
    get_from_dictionary = blocking(_plan(actions.get_from_dictionary))
    remove_from_dictionary = blocking(_plan(actions.remove_from_dictionary))
    increment = blocking(_plan(actions.increment))
    exists = blocking(_plan(actions.exists))
    expire = blocking(_plan(actions.expire))
    info = blocking(_plan(actions.info))
    keys = blocking(list_keys)
    clear = blocking(clear)
    update = blocking(update)
    advance = blocking(advance)
    unseen = blocking(unseen)
    get_many = blocking(get_many)
    get_or_set = blocking(waits.get_or_set)
    wait_for_key = blocking(waits.wait_for_key)
    revert = blocking(versions.revert)
    history = blocking(versions.history)
    holds = blocking(holds)
    release = blocking(release)
    requeue = blocking(requeue)
    copy_to = blocking(copy_to)

    def batch(self, *, connection: Any = None) -> Batch:
        """Collect writes in a `with`, and send them together, all or nothing.

        With a psycopg or SQLAlchemy `connection` to the store's PostgreSQL, they are written in its open transaction,
        which you commit. Other writes to this scope wait until you have.
        """
        return Batch(self, connection)


class AsyncStore(_WithCalls[AsyncOnce, AsyncLock, AsyncTake, AsyncCursor]):
    """The calls of `Store`, awaited. From `AsyncMemory.scope`."""

    _once, _lock, _take, _cursor = AsyncOnce, AsyncLock, AsyncTake, AsyncCursor
    put = awaitable(_plan(actions.put))
    get = awaitable(_plan(actions.get))
    append = awaitable(_plan(actions.append))
    remove = awaitable(_plan(actions.remove))
    add_to_list = awaitable(_plan(actions.add_to_list))
    remove_from_list = awaitable(_plan(actions.remove_from_list))
    pop_from_list = awaitable(_plan(actions.pop_from_list))
    add_to_dictionary = awaitable(_plan(actions.add_to_dictionary))
    get_from_dictionary = awaitable(_plan(actions.get_from_dictionary))
    remove_from_dictionary = awaitable(_plan(actions.remove_from_dictionary))
    increment = awaitable(_plan(actions.increment))
    exists = awaitable(_plan(actions.exists))
    expire = awaitable(_plan(actions.expire))
    info = awaitable(_plan(actions.info))
    keys = awaitable(list_keys)
    clear = awaitable(clear)
    update = awaitable(update)
    advance = awaitable(advance)
    unseen = awaitable(unseen)
    get_many = awaitable(get_many)
    get_or_set = awaitable(waits.get_or_set)
    wait_for_key = awaitable(waits.wait_for_key)
    revert = awaitable(versions.revert)
    history = awaitable(versions.history)
    holds = awaitable(holds)
    release = awaitable(release)
    requeue = awaitable(requeue)
    copy_to = awaitable(copy_to)

    def batch(self, *, connection: Any = None) -> AsyncBatch:
        """As `Store.batch`, for `async with`."""
        return AsyncBatch(self, connection)
