"""Several writes in one round trip, all or nothing."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self

from flow_memory.backends.interface import Run
from flow_memory.codec import values
from flow_memory.engine.methods import described
from flow_memory.engine.plans import Plan, follow, follow_async
from flow_memory.errors import InvalidInput
from flow_memory.settings import Settings
from flow_memory.store import actions
from flow_memory.store.actions import Action
from flow_memory.store.scopes import Scoped

P = ParamSpec("P")


def _queued(
    action: Callable[Concatenate[Settings, P], Action[Any]],
) -> Callable[Concatenate["_Writes", P], None]:
    def method(self: "_Writes", /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self._queue is None:
            raise InvalidInput("This batch is not open. Add its writes inside `with store.batch() as batch:`.")
        self._queue.append(action(self._store._settings, *args, **kwargs))

    return described(method, action, None)


class _Writes:
    results: list[Any]
    """What each write returned, once the block has ended."""

    def __init__(self, store: Scoped) -> None:
        self._store = store
        self._queue: list[Action[Any]] | None = None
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

    def _open(self) -> Self:
        if self._queue is not None:
            raise InvalidInput("This batch is already open. Call store.batch() for another.")
        self._queue, self.results = [], []
        return self

    def _close(self, failed: bool) -> Plan[None]:
        queue, self._queue = self._queue, None
        if failed or not queue:
            return
        commands = [action.command for action in queue]
        size = sum([len(part) for command in commands for part in command.args if type(part) is bytes])
        values.check_call(self._store._settings, sum([action.items for action in queue]), size, "The batch")
        replies = yield Run(self._store._namespace, commands)
        self.results = [action.decode(reply) for action, reply in zip(queue, replies, strict=True)]


class Batch(_Writes):
    """Collects writes, and sends them when its `with` block ends without an exception."""

    def __enter__(self) -> Self:
        return self._open()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        follow(self._store._backend, self._close(error_type is not None))


class AsyncBatch(_Writes):
    """The same for `async with`. The writes are only collected, so they are not awaited."""

    async def __aenter__(self) -> Self:
        return self._open()

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await follow_async(self._store._backend, self._close(error_type is not None))
