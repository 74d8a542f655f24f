"""The nodes for async flows. `current()` and `memory()` are not awaited; the calls on what they give are."""

from . import aio_collections as collections
from . import aio_facts as facts
from . import store, threads
from .context import async_current, async_memory
from .flows import memory_flow
from .node import async_node, native_node
from .transactions import async_memory_transaction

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
update = native_node(store.update)
wait_for_key = native_node(store.wait_for_key)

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
