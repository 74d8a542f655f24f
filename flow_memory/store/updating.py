"""Changes a value with a function of it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, Resolve, retry_on_conflict, run
from flow_memory.errors import InvalidInput
from flow_memory.store.scopes import Scoped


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
    look_up = [commands.read_receipt(receipt)] if receipt else []

    def attempt() -> Plan[Any]:
        old, *earlier = yield from run(namespace, commands.read(stored), *look_up)
        if any(earlier):
            return values.decode(earlier[0][0])
        new = yield Resolve(fn(values.decode_entry(old) if old else deepcopy(default)))
        contents = values.encode(settings, new, f"What fn returned for key {name!r}")
        json = values.json_text((contents.kind, [item.json for item in contents.items], contents.names))
        yield from run(
            namespace,
            commands.expect(stored, values.stored_contents(old) if old else None),
            *([commands.write_receipt(receipt, json)] if receipt else []),
            commands.set_(stored, contents, ttl_ms),
        )
        return values.decode(json)

    return (yield from retry_on_conflict(attempt))
