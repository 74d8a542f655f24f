"""The Prefect events that the store sends. They name a key, and never hold a stored value."""

from collections.abc import Collection
from typing import Any

from flow_memory.engine.plans import Offload, Plan
from flow_memory.engine.runtime import runtime
from flow_memory.store.scopes import Scoped

ADVANCED = "flow-memory.watermark.advanced"
DEAD_LETTERED = "flow-memory.item.dead-lettered"
RECOVERED = "flow-memory.hold.recovered"
CHANGED = "flow-memory.key.changed"


def announce(store: Scoped, event: str, key: str, **payload: Any) -> Plan[None]:
    """Send the event if the caller is a flow."""
    if store._flow():
        yield from _emit(store, event, [key], payload)


def note_changes(store: Scoped, keys: Collection[str]) -> Plan[None]:
    """Send `CHANGED` for each key, if the store was opened with `notify=True`."""
    if store._notify and keys:
        yield from _emit(store, CHANGED, keys, {})


def _emit(store: Scoped, event: str, keys: Collection[str], payload: dict[str, Any]) -> Plan[None]:
    # Only the backend of a `connection=` has that method: its writes are not stored until the caller commits.
    pending_commit = getattr(store._backend, "pending_commit", None)
    commit = (yield Offload(pending_commit)) if pending_commit else None
    namespace = store._namespace
    name = namespace.names[0] if namespace.names else namespace.project
    for key in keys:
        labels = {"project": namespace.project, "scope": namespace.kind, "scope-name": name, "key": key}
        runtime().emit(event, labels, payload, commit)
