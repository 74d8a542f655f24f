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
    TimedOut,
    WrongKind,
)
from flow_memory.memory import AsyncMemory, Memory
from flow_memory.renamed import register_earlier_modules
from flow_memory.store.jobs import Job
from flow_memory.store.stamps import KeyInfo, Version
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.thread import AsyncThread, Thread, ThreadState

register_earlier_modules()

if TYPE_CHECKING:
    from flow_memory.facts.awaited import AsyncFacts
    from flow_memory.facts.compaction import CompactionReport
    from flow_memory.facts.facts import Facts
    from flow_memory.facts.files.document import Document
    from flow_memory.facts.importing import ImportReport
    from flow_memory.facts.items import Draft, HistoryItem, MemoryItem
    from flow_memory.facts.remembering import Remembered
else:
    _OF_FACTS = {
        "AsyncFacts": "awaited",
        "CompactionReport": "compaction",
        "Document": "files.document",
        "Draft": "items",
        "Facts": "facts",
        "HistoryItem": "items",
        "ImportReport": "importing",
        "MemoryItem": "items",
        "Remembered": "remembering",
    }

    def __getattr__(name):
        """Facts are imported on first use."""
        if name not in _OF_FACTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"flow_memory.facts.{_OF_FACTS[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_OF_FACTS})


__all__ = [
    "AsyncFacts",
    "AsyncMemory",
    "AsyncStore",
    "AsyncThread",
    "CompactionReport",
    "Conflict",
    "Document",
    "Draft",
    "Facts",
    "FlowMemoryError",
    "HistoryItem",
    "ImportReport",
    "InvalidInput",
    "Job",
    "KeyInfo",
    "LimitExceeded",
    "Memory",
    "MemoryItem",
    "NotAllowed",
    "NotFound",
    "Remembered",
    "ScopeUnavailable",
    "Store",
    "StoreUnavailable",
    "Thread",
    "ThreadState",
    "TimedOut",
    "Version",
    "WrongKind",
]
