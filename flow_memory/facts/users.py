"""Lists the users who have facts, and compacts, exports or erases all the facts of one."""

from collections.abc import Iterator
from typing import Any

from flow_memory.aliases import Name
from flow_memory.backends.interface import Clear
from flow_memory.codec import arguments, values
from flow_memory.engine.plans import Bound, Plan, follow, list_namespaces
from flow_memory.engine.transactions import scan
from flow_memory.facts.compaction import CompactionReport, compact
from flow_memory.facts.layout import AGENT_KIND, AGENTS, TOOLS, USER_KIND, partition_of, to_history_item, to_item
from flow_memory.facts.repository import Repository, facts_namespace
from flow_memory.search.caches import caches


def user_ids(self: Bound) -> Plan[list[str]]:
    """Return the sorted ids of the users who have facts."""
    return (yield from _names(self, USER_KIND))


def compact_everyone(memory: Bound, dry_run: bool) -> Iterator[CompactionReport]:
    """Compact each user's facts with their agents', then those of each agent without a user. Yield the reports."""
    for user_id in follow(memory._backend, _names(memory, USER_KIND)):
        repository = Repository(memory, user_id, None)
        partitions = [partition_of(None), *(partition_of(agent_id) for agent_id, _ in repository.scan(AGENTS))]
        yield compact(repository, partitions, dry_run=dry_run)
    for agent_id in follow(memory._backend, _names(memory, AGENT_KIND)):
        repository = Repository(memory, None, agent_id)
        yield compact(repository, repository.partitions, dry_run=dry_run)


def forget_user_facts(self: Bound, user_id: Name) -> Plan[None]:
    """Erase all of a user's facts, history and vectors, and their agents' facts, identities and permissions.

    On SQLite they are wiped from the write-ahead log too.
    """
    namespace = facts_namespace(self._settings, arguments.name(self._settings, user_id, "user_id"), None)
    yield Clear(namespace, scrub=True)
    caches.drop(namespace)


def all_about(memory: Bound, user_id: str) -> Plan[dict[str, Any]]:
    """Return a user's facts and their agents' for JSON. Expired ones count as facts until compaction moves them."""
    namespace = facts_namespace(memory._settings, user_id, None)

    def read(key: str) -> Plan[dict[str, Any]]:
        return {name: values.decode(json) for name, json in (yield from scan(namespace, key)).items()}

    agents = sorted((yield from read(AGENTS)))
    found: dict[str, Any] = {"facts": [], "history": [], "categories": [], "agents": agents, "identities": {}}
    for agent_id in (None, *agents):
        partition, whose = partition_of(agent_id), {"agent_id": agent_id}
        for item_id, record in (yield from read(partition.items)).items():
            found["facts"].append(vars(to_item(partition, item_id, record)) | whose)
        for item_id, versions in (yield from read(partition.history)).items():
            found["history"] += [vars(to_history_item(partition, item_id, version)) | whose for version in versions]
        found["categories"] += (yield from read(partition.categories)).keys() - set(found["categories"])
        if identity := (yield from read(partition.identity)):
            found["identities"][agent_id] = identity
    return found | {"categories": sorted(found["categories"]), "authorized": (yield from read(TOOLS))}


def _names(memory: Bound, kind: str) -> Plan[list[str]]:
    return [namespace.names[0] for namespace in (yield from list_namespaces(memory, kind))]
