"""Operations on whole users."""

from collections.abc import Iterator

from flow_memory.backends.interface import Clear
from flow_memory.commands import arguments
from flow_memory.commands.arguments import Name
from flow_memory.commands.plans import Bound, Plan, follow
from flow_memory.facts.cabinet import Cabinet, cabinet_namespace
from flow_memory.facts.compaction import CompactionReport, compact
from flow_memory.facts.layout import AGENT_KIND, AGENTS, USER_KIND, shelf_of
from flow_memory.facts.mirror import drop_mirrors
from flow_memory.store.scopes import list_namespaces


def user_ids(self: Bound) -> Plan[list[str]]:
    """The sorted ids of the users who have facts."""
    return (yield from _names(self, USER_KIND))


def compact_everyone(memory: Bound, dry_run: bool) -> Iterator[CompactionReport]:
    """One report for each user with their agents, and for each agent that works for no user."""
    settings, backend = memory._settings, memory._backend
    for user_id in follow(backend, _names(memory, USER_KIND)):
        cabinet = Cabinet(settings, backend, user_id, None)
        shelves = [shelf_of(None), *(shelf_of(agent_id) for agent_id, _ in cabinet.scan(AGENTS))]
        yield compact(cabinet, shelves, dry_run=dry_run, ask_model=True)
    for agent_id in follow(backend, _names(memory, AGENT_KIND)):
        yield compact(Cabinet(settings, backend, None, agent_id), [shelf_of(agent_id)], dry_run=dry_run, ask_model=True)


def forget_user_facts(self: Bound, user_id: Name) -> Plan[None]:
    """Erase all of a user's facts, history and vectors, and their agents' facts, identities and permissions.

    On SQLite they are wiped from the write-ahead log too.
    """
    namespace = cabinet_namespace(self._settings, arguments.name(self._settings, user_id, "user_id"), None)
    yield Clear(namespace, scrub=True)
    drop_mirrors(namespace)


def _names(memory: Bound, kind: str) -> Plan[list[str]]:
    return [namespace.names[0] for namespace in (yield from list_namespaces(memory, kind))]
