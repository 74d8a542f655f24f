"""Memory for Prefect flows and the AI agents inside them. The Prefect tasks are in `flow_memory.nodes`."""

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
from flow_memory.facts.awaited import AsyncFacts
from flow_memory.facts.facts import Facts
from flow_memory.facts.items import MemoryItem
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.thread import AsyncThread, Thread, ThreadState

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
