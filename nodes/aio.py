"""The nodes for async flows. `current()` and `memory()` are not awaited; the calls on what they give are."""

import inspect
from collections.abc import Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task

from flow_memory.concurrency import store_workers

from . import aio_collections as collections
from . import aio_facts as facts
from . import store, threads
from .context import async_current, async_memory
from .flows import memory_flow
from .node import across_retries, async_node, node
from .transactions import async_memory_transaction

P = ParamSpec("P")
R = TypeVar("R")


def _on_async_store(blocking: Task[P, R]) -> Task[P, Coroutine[Any, Any, R]]:
    """The node for a call that waits, or awaits the caller's function, and so cannot run in a worker thread."""
    fn = blocking.fn
    signature = inspect.signature(fn)

    @wraps(fn)
    async def call(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        where = {name: given.pop(name) for name in ("scope", "group_id", "flow_name")}
        if "idempotency_key" in given:
            given["idempotency_key"] = across_retries(given["idempotency_key"])
        result: R = await getattr(await store_workers.run(async_current, **where), fn.__name__)(**given)
        return result

    return node(call)


current = async_current
memory = async_memory
memory_transaction = async_memory_transaction

add_to_dictionary = async_node(store.add_to_dictionary)
add_to_list = async_node(store.add_to_list)
advance = async_node(store.advance)
agent_memory = async_node(threads.agent_memory)
append = async_node(store.append)
convert_text_to_json = async_node(store.convert_text_to_json)
exists = async_node(store.exists)
get = async_node(store.get)
get_from_dictionary = async_node(store.get_from_dictionary)
get_many = async_node(store.get_many)
increment = async_node(store.increment)
keys = async_node(store.keys)
pop_from_list = async_node(store.pop_from_list)
put = async_node(store.put)
remove = async_node(store.remove)
remove_from_dictionary = async_node(store.remove_from_dictionary)
remove_from_list = async_node(store.remove_from_list)
unseen = async_node(store.unseen)
update = _on_async_store(store.update)
wait_for_key = _on_async_store(store.wait_for_key)

__all__ = [
    "add_to_dictionary",
    "add_to_list",
    "advance",
    "agent_memory",
    "append",
    "collections",
    "convert_text_to_json",
    "current",
    "exists",
    "facts",
    "get",
    "get_from_dictionary",
    "get_many",
    "increment",
    "keys",
    "memory",
    "memory_flow",
    "memory_transaction",
    "pop_from_list",
    "put",
    "remove",
    "remove_from_dictionary",
    "remove_from_list",
    "unseen",
    "update",
    "wait_for_key",
]
