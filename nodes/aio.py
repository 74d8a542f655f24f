"""The nodes for async flows. `current()` and `memory()` are not awaited; the calls on what they give are."""

from . import aio_facts as facts
from . import store, threads
from .context import async_current, async_memory
from .flows import memory_flow
from .node import async_node

current = async_current
memory = async_memory

add_to_dictionary = async_node(store.add_to_dictionary)
add_to_list = async_node(store.add_to_list)
agent_memory = async_node(threads.agent_memory)
append = async_node(store.append)
convert_text_to_json = async_node(store.convert_text_to_json)
get = async_node(store.get)
get_from_dictionary = async_node(store.get_from_dictionary)
increment = async_node(store.increment)
pop_from_list = async_node(store.pop_from_list)
put = async_node(store.put)
remove = async_node(store.remove)
remove_from_dictionary = async_node(store.remove_from_dictionary)
remove_from_list = async_node(store.remove_from_list)

__all__ = [
    "add_to_dictionary",
    "add_to_list",
    "agent_memory",
    "append",
    "convert_text_to_json",
    "current",
    "facts",
    "get",
    "get_from_dictionary",
    "increment",
    "memory",
    "memory_flow",
    "pop_from_list",
    "put",
    "remove",
    "remove_from_dictionary",
    "remove_from_list",
]
