"""The store's calls that take more than one command."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from flow_memory.backends.interface import Clear
from flow_memory.commands import arguments, primitives, values
from flow_memory.commands.arguments import Duration, Name, stored_key, users_key
from flow_memory.commands.plans import Plan, Resolve, retry_on_conflict, run
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import Scoped

_PAGE = 2000


def keys(self: Scoped, prefix: str = "") -> Plan[list[str]]:
    """The keys that start with `prefix`, sorted. Many keys are read in pages, not at one instant."""
    if not isinstance(prefix, str):
        raise InvalidInput(f"prefix is a {type(prefix).__name__}. Pass text.")
    arguments.utf8(prefix, "prefix")
    found: list[str] = []
    after = b""
    while True:
        ((after, page),) = yield from run(self._namespace, primitives.keys(stored_key(prefix), after.decode(), _PAGE))
        found += filter(None, (users_key(name.decode()) for name in page))
        if not after:
            return found


def clear(self: Scoped) -> Plan[None]:
    """Delete every key of this scope at once, and its receipts."""
    yield Clear(self._namespace)


def update(
    self: Scoped,
    key: Name,
    fn: Callable[[Any], Any],
    *,
    default: Any = None,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
) -> Plan[Any]:
    """Store and return `fn(old)`, where `old` is `default` for a missing key.

    `fn` is called again if another writer came between, so it must have no other effect.
    """
    settings, namespace = self._settings, self._namespace
    name = arguments.name(settings, key, "key")
    if not callable(fn):
        raise InvalidInput(f"fn for key {name!r} is a {type(fn).__name__}. Pass a function of the old value.")
    stored, ttl_ms = stored_key(name), arguments.ttl_ms(ttl, name)
    receipt = arguments.receipt_id(settings, "update", name, idempotency_key)
    recall = [primitives.recall(receipt)] if receipt else []

    def attempt() -> Plan[Any]:
        old, *earlier = yield from run(namespace, primitives.read(stored), *recall)
        if any(earlier):
            return values.decode(earlier[0][0])
        new = yield Resolve(fn(values.decode_entry(old) if old else deepcopy(default)))
        contents = values.encode(settings, new, f"What fn returned for key {name!r}")
        json = values.json_text((contents.kind, [item.json for item in contents.items], contents.names))
        yield from run(
            namespace,
            primitives.expect(stored, values.stored_contents(old) if old else None),
            *([primitives.remember(receipt, json)] if receipt else []),
            primitives.set_(stored, contents, ttl_ms),
        )
        return values.decode(json)

    return (yield from retry_on_conflict(attempt))
