"""Lists keys and scopes."""

from flow_memory.backends.interface import Namespace
from flow_memory.codec import arguments
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Bound, Plan, execute, list_namespaces
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import SCOPES, Scoped

_PAGE = 2000


def list_keys(self: Scoped, prefix: str = "") -> Plan[list[str]]:
    """The keys that start with `prefix`, sorted. Many keys are read in pages, not at one instant."""
    if not isinstance(prefix, str):
        raise InvalidInput(f"prefix is a {type(prefix).__name__}. Pass text.")
    arguments.utf8(prefix, "prefix")
    found: list[str] = []
    after = b""
    while True:
        ((after, page),) = yield from execute(self._namespace, commands.keys(stored_key(prefix), after.decode(), _PAGE))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not after:
            return found


def scope_names(self: Bound, kind: str) -> Plan[list[str]]:
    """The sorted names of the scopes of a kind that hold a key. Project scope's is the project's."""
    names = []
    for namespace in (yield from list_namespaces(self, arguments.choice(kind, "kind", SCOPES))):
        if (yield from key_page(namespace, "", "", 1))[0]:  # it may hold only a lock or a claim
            names.append(namespace.names[0] if namespace.names else namespace.project)
    return names


def key_page(namespace: Namespace, prefix: str, after: str, count: int) -> Plan[tuple[list[str], bool]]:
    """The first keys past `after`, and whether more follow."""
    found: list[str] = []
    cursor, asked = stored_key(after) if after.startswith(prefix) else "", count + 1
    while True:
        ((more, page),) = yield from execute(namespace, commands.keys(stored_key(prefix), cursor, asked))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not more or len(found) > count:
            return found[:count], len(found) > count
        cursor, asked = more.decode(), _PAGE  # claims or expired keys took up some of the page
