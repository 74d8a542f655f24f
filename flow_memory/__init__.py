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
from flow_memory.store.holds import Hold
from flow_memory.store.queue import Job
from flow_memory.store.stamps import KeyInfo, Version
from flow_memory.store.store import AsyncStore, Store
from flow_memory.threads.search import ThreadHit
from flow_memory.threads.thread import AsyncThread, Thread, ThreadState
from flow_memory.users import Forgotten

__version__ = "0.3.0"

register_earlier_modules()

if TYPE_CHECKING:
    from flow_memory.collections.async_collection import AsyncCollection
    from flow_memory.collections.collection import Collection
    from flow_memory.collections.results import Hit, RecordsImported
    from flow_memory.collections.schema import Schema
    from flow_memory.facts.async_facts import AsyncFacts
    from flow_memory.facts.compaction import CompactionReport
    from flow_memory.facts.facts import Facts
    from flow_memory.facts.file_import import ImportReport
    from flow_memory.facts.files.document import Document
    from flow_memory.facts.items import Draft, HistoryItem, MemoryItem
    from flow_memory.facts.learn import Learned
    from flow_memory.facts.remember import Remembered
else:
    _LAZY = {
        "AsyncCollection": "collections.async_collection",
        "Collection": "collections.collection",
        "Hit": "collections.results",
        "RecordsImported": "collections.results",
        "Schema": "collections.schema",
        "AsyncFacts": "facts.async_facts",
        "CompactionReport": "facts.compaction",
        "Document": "facts.files.document",
        "Draft": "facts.items",
        "Facts": "facts.facts",
        "HistoryItem": "facts.items",
        "ImportReport": "facts.file_import",
        "Learned": "facts.learn",
        "MemoryItem": "facts.items",
        "Remembered": "facts.remember",
    }

    def __getattr__(name):
        """Facts and collections are imported on first use."""
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"flow_memory.{_LAZY[name]}"), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})


__all__ = [
    "AsyncCollection",
    "AsyncFacts",
    "AsyncMemory",
    "AsyncStore",
    "AsyncThread",
    "Collection",
    "CompactionReport",
    "Conflict",
    "Document",
    "Draft",
    "Facts",
    "FlowMemoryError",
    "Forgotten",
    "HistoryItem",
    "Hit",
    "Hold",
    "ImportReport",
    "InvalidInput",
    "Job",
    "KeyInfo",
    "Learned",
    "LimitExceeded",
    "Memory",
    "MemoryItem",
    "NotAllowed",
    "NotFound",
    "RecordsImported",
    "Remembered",
    "Schema",
    "ScopeUnavailable",
    "Store",
    "StoreUnavailable",
    "Thread",
    "ThreadHit",
    "ThreadState",
    "TimedOut",
    "Version",
    "WrongKind",
]
