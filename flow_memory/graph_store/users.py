"""Exports and erases the items of one user."""

from typing import Any

from flow_memory.backends.interface import Namespace
from flow_memory.engine.plans import Bound, Plan
from flow_memory.graph_store import layout, writes
from flow_memory.graph_store.layout import Stored
from flow_memory.search.caches import caches


def export_items(memory: Bound, user_id: str) -> Plan[list[dict[str, Any]]]:
    items = yield from _items_of(layout.namespace_of(memory._settings), user_id, layout.VALUE)
    return [item.shown() for item in items]


def forget_items(memory: Bound, user_id: str, dry_run: bool) -> Plan[int]:
    """Erase the user's items, and return how many there were."""
    namespace = layout.namespace_of(memory._settings)
    items = yield from _items_of(namespace, user_id)
    if not dry_run:
        # Those that name the user go last, since after a failure the others are found through them.
        keys = [item.key for item in sorted(items, key=lambda item: item.about.owner is not None)]
        for start in range(0, len(keys), layout.PAGE):
            yield from writes.apply(namespace, dict.fromkeys(keys[start : start + layout.PAGE]))
        caches.drop(namespace)  # any of the project's may hold items that were deleted after its last search
    return len(items)


def _items_of(namespace: Namespace, user_id: str, *parts: str) -> Plan[list[Stored]]:
    """Return the user's items, and those beside them that were put by a store that had no `owner=`."""
    start = layout.owner_key(user_id)
    listed = yield from layout.list_keys(namespace, start)
    keys = []
    for labels in sorted({layout.address_of(key.removeprefix(start))[0] for key in listed}):
        keys += yield from layout.list_keys(namespace, layout.item_key(labels, ""))
    return [item for item in (yield from layout.read(namespace, keys, *parts)) if item.about.owner in (user_id, None)]
