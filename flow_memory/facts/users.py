"""Operations on whole users."""

from flow_memory.backends.interface import Clear, ListNamespaces
from flow_memory.commands import arguments
from flow_memory.commands.arguments import Name
from flow_memory.commands.plans import Bound, Plan
from flow_memory.facts.cabinet import cabinet_namespace
from flow_memory.facts.layout import AGENT_KIND, USER_KIND
from flow_memory.facts.mirror import drop_mirrors


def user_ids(self: Bound) -> Plan[list[str]]:
    """The sorted ids of the users who have facts."""
    return (yield from _names(self, USER_KIND))


def userless_agent_ids(self: Bound) -> Plan[list[str]]:
    """The sorted ids of the agents that keep facts for no user."""
    return (yield from _names(self, AGENT_KIND))


def forget_user_facts(self: Bound, user_id: Name) -> Plan[None]:
    """Erase all of a user's facts, history and vectors, and their agents' facts, identities and permissions.

    On SQLite they are wiped from the write-ahead log too.
    """
    namespace = cabinet_namespace(self._settings, arguments.name(self._settings, user_id, "user_id"), None)
    yield Clear(namespace, scrub=True)
    drop_mirrors(namespace)


def _names(memory: Bound, kind: str) -> Plan[list[str]]:
    namespaces = yield ListNamespaces((memory._settings.project, kind))
    return sorted(namespace.names[0] for namespace in namespaces)
