"""Flow Memory's Prefect tasks. `flow_memory.nodes.aio` has the same names for async flows."""

from .block import FlowMemoryStore
from .context import current, memory
from .flows import memory_flow
from .store import (
    add_to_dictionary,
    add_to_list,
    advance,
    append,
    convert_text_to_json,
    exists,
    get,
    get_from_dictionary,
    get_many,
    increment,
    keys,
    pop_from_list,
    put,
    remove,
    remove_from_dictionary,
    remove_from_list,
    unseen,
    update,
    wait_for_key,
)
from .threads import agent_memory
from .transactions import memory_transaction

__all__ = [
    "FlowMemoryStore",
    "add_to_dictionary",
    "add_to_list",
    "advance",
    "agent_memory",
    "append",
    "convert_text_to_json",
    "current",
    "exists",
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
