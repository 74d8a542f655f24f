"""The calls that are about all of a scope's keys."""

from flow_memory.backends.interface import Clear
from flow_memory.codec import arguments
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, run
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import Scoped

_PAGE = 2000


def list_keys(self: Scoped, prefix: str = "") -> Plan[list[str]]:
    """The keys that start with `prefix`, sorted. Many keys are read in pages, not at one instant."""
    if not isinstance(prefix, str):
        raise InvalidInput(f"prefix is a {type(prefix).__name__}. Pass text.")
    arguments.utf8(prefix, "prefix")
    found: list[str] = []
    after = b""
    while True:
        ((after, page),) = yield from run(self._namespace, commands.keys(stored_key(prefix), after.decode(), _PAGE))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not after:
            return found


def clear(self: Scoped) -> Plan[None]:
    """Delete every key of this scope at once, and its receipts."""
    yield Clear(self._namespace)
