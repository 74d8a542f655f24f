"""Memory for Prefect flows and the AI agents inside them. The Prefect tasks are in `flow_memory.nodes`."""

from importlib import import_module
from typing import TYPE_CHECKING

from flow_memory.errors import (
    Conflict,
    FlowMemoryError,
    InvalidInput,
    LimitExceeded,
    NotAllowed,
    NotFound,
    ScopeUnavailable,
    StoreUnavailable,
    WrongKind,
)
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.renamed import register_earlier_modules
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.thread import AsyncThread, Thread, ThreadState

register_earlier_modules()

if TYPE_CHECKING:
    from flow_memory.facts.awaited import AsyncFacts
    from flow_memory.facts.facts import Facts
    from flow_memory.facts.items import MemoryItem
else:

    def __getattr__(name):
        """Facts are imported on first use."""
        module = {"AsyncFacts": "awaited", "Facts": "facts", "MemoryItem": "items"}.get(name)
        if module is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"flow_memory.facts.{module}"), name)


__all__ = [
    "AsyncFacts",
    "AsyncMemory",
    "AsyncStore",
    "AsyncThread",
    "Conflict",
    "Facts",
    "FlowMemoryError",
    "InvalidInput",
    "LimitExceeded",
    "Memory",
    "MemoryItem",
    "NotAllowed",
    "NotFound",
    "ScopeUnavailable",
    "Store",
    "StoreUnavailable",
    "Thread",
    "ThreadState",
    "WrongKind",
]
