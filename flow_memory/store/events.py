"""The Prefect events that the store sends. They name a key, and never hold a stored value."""

from collections.abc import Iterable
from typing import Any

from flow_memory.engine.runtime import runtime
from flow_memory.store.scopes import Scoped

ADVANCED = "flow-memory.watermark.advanced"
DEAD_LETTERED = "flow-memory.item.dead-lettered"
RECOVERED = "flow-memory.hold.recovered"
CHANGED = "flow-memory.key.changed"


def announce(store: Scoped, event: str, key: str, **payload: Any) -> None:
    """Send the event if the caller is a flow."""
    if store._flow():
        _emit(store, event, key, payload)


def note_changes(store: Scoped, keys: Iterable[str]) -> None:
    """Send `CHANGED` for each key, if the store was opened with `notify=True`."""
    if store._notify:
        for key in keys:
            _emit(store, CHANGED, key, {})


def _emit(store: Scoped, event: str, key: str, payload: dict[str, Any]) -> None:
    namespace = store._namespace
    name = namespace.names[0] if namespace.names else namespace.project
    labels = {"project": namespace.project, "scope": namespace.kind, "scope-name": name, "key": key}
    # Only the backend of a `connection=` has that method: its writes are not stored until the caller commits.
    runtime().emit(event, labels, payload, getattr(store._backend, "has_committed", None))
