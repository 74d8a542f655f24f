"""Exports and erases everything that is kept about one user: their facts, and their threads, records and items."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from flow_memory.aliases import Name
from flow_memory.codec import arguments
from flow_memory.collections.url import WithCollections
from flow_memory.engine.plans import Offload, Plan
from flow_memory.engine.runtime import runtime
from flow_memory.threads import browser

EXPORT_VERSION = 1


@dataclass(frozen=True)
class Forgotten:
    """What `forget_user` erased or, in a dry run, would erase."""

    user_id: str
    facts: int
    """The number of facts: the user's, and their agents' own."""
    history: int
    """The number of retired facts and earlier texts."""
    agents: list[str]
    """The ids of the agents whose identity and permissions for this user were erased."""
    threads: list[tuple[str, str]]
    """The storage key and id of each thread."""
    dry_run: bool
    records: int = 0
    """The number of records, in all the collections that have an owner."""
    kept: Sequence[tuple[str, Any, str]] = ()
    """The user's records that stay because others link to them: each one's collection, key and a linking collection."""
    items: int = 0
    """The number of items in LangGraph's store, `FlowMemoryBaseStore`."""


def export_user(self: WithCollections, user_id: Name) -> Plan[str]:
    """Return JSON text with a user's facts, their history, and the threads, records and LangGraph items that they own.

    It also has the identities and permissions of the user's agents. Data that has no owner is left out.
    """
    from flow_memory.facts.users import all_about
    from flow_memory.graph_store.users import export_items

    user_id = arguments.name(self._settings, user_id, "user_id")
    facts, threads = (yield from all_about(self, user_id)), []
    for namespace in (yield from browser.namespaces(self, None, user_id)):
        if (thread := (yield from browser.exported(namespace))).pop("owner") == user_id:
            threads.append(thread)
    data = {"user_export_version": EXPORT_VERSION, "user_id": user_id, "exported_at": datetime.now(UTC)}
    owned = {"threads": threads, "records": (yield Offload(lambda: _export_records(self, user_id)))}
    owned["items"] = yield from export_items(self, user_id)
    return orjson.dumps(data | facts | owned, option=orjson.OPT_INDENT_2).decode() + "\n"


def forget_user(self: WithCollections, user_id: Name, dry_run: bool = False) -> Plan[Forgotten]:
    """Erase a user's facts and the threads, records and LangGraph items that they own, and return what went.

    With `dry_run`, erase nothing and return what would go. A record that others link to stays, with a warning, and is
    listed in the result's `kept`. The erasure is not atomic, so after a failure call it again.
    """
    from flow_memory.facts.users import all_about, forget_user_facts
    from flow_memory.graph_store.users import forget_items
    from flow_memory.threads.search_cache import drop_caches

    user_id, dry_run = arguments.name(self._settings, user_id, "user_id"), arguments.flag(dry_run, "dry_run")
    threads = []
    for namespace in (yield from browser.namespaces(self, None, user_id)):
        if dry_run or (yield from browser.erase(namespace, user_id)):
            threads.append((namespace.names[0], namespace.names[1]))
    items = yield from forget_items(self, user_id, dry_run)
    records, kept = yield Offload(lambda: _forget_records(self, user_id, dry_run))
    facts = yield from all_about(self, user_id)
    if not dry_run:
        drop_caches(user_id)
        # Last, so that agents stay blocked until the end, and the wipe of SQLite's log covers the threads too.
        yield from forget_user_facts(self, user_id)
    counts = len(facts["facts"]), len(facts["history"])
    return Forgotten(user_id, *counts, facts["agents"], threads, dry_run, records, kept, items)


def _may_have_records(memory: WithCollections) -> bool:
    if not memory.has_collections:
        runtime().warn("No records were looked for. If you use collections, set FLOW_MEMORY_COLLECTIONS_URL.")
    return memory._may_have_records()


def _export_records(memory: WithCollections, user_id: str) -> dict[str, Any]:
    if not _may_have_records(memory):
        return {}
    from flow_memory.collections.owned import export_records

    return export_records(memory._collections, user_id)


def _forget_records(memory: WithCollections, user_id: str, dry_run: bool) -> tuple[int, list[tuple[str, Any, str]]]:
    if not _may_have_records(memory):
        return 0, []
    from flow_memory.collections.owned import forget_records

    return forget_records(memory._collections, user_id, dry_run)
