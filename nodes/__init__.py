"""Flow Memory's Prefect tasks. `flow_memory.nodes.aio` has the same names for async flows."""

from .block import FlowMemoryStore
from .context import current, memory
from .flows import memory_flow
from .store import (
    add_to_dictionary,
    add_to_list,
    append,
    convert_text_to_json,
    get,
    get_from_dictionary,
    increment,
    pop_from_list,
    put,
    remove,
    remove_from_dictionary,
    remove_from_list,
)
from .threads import agent_memory

__all__ = [
    "FlowMemoryStore",
    "add_to_dictionary",
    "add_to_list",
    "agent_memory",
    "append",
    "convert_text_to_json",
    "current",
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
