"""Changes a value with a function of it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec import arguments, values
from flow_memory.codec.arguments import stored_key
from flow_memory.codec.conversion import converter, entry_reader
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, Resolve, execute, retry_on_conflict
from flow_memory.store.scopes import Scoped
from flow_memory.store.versions import kept
from flow_memory.store.writes import write


def update(
    self: Scoped,
    key: Name,
    fn: Callable[[Any], Any],
    *,
    default: Any = None,
    return_as: Any = None,
    ttl: Duration | None = None,
    history: int = 0,
    idempotency_key: Name | None = None,
) -> Plan[Any]:
    """Store and return `fn(old)`, where `old` is `default` for a missing key.

    `fn` is called again if another writer came between, so it must have no other effect. `return_as` converts `old` and
    the result, as for `get`. The other options are as for `put`.
    """
    settings, namespace = self._settings, self._namespace
    name = arguments.name(settings, key, "key")
    arguments.function(fn, f"fn for key {name!r}")
    convert, read_entry = converter(return_as, name), entry_reader(return_as, name)
    stored, ttl_ms = stored_key(name), arguments.ttl_ms(ttl, name)
    receipt = arguments.receipt_id(settings, "update", name, idempotency_key)
    look_up = [commands.read_receipt(receipt)] if receipt else []

    def attempt() -> Plan[Any]:
        old, *earlier = yield from execute(namespace, commands.read(stored), *look_up)
        if any(earlier):
            return convert(earlier[0][0])
        new = yield Resolve(fn(read_entry(old) if old else deepcopy(default)))
        contents = values.encode(settings, new, f"What fn returned for key {name!r}")
        json = values.contents_json(contents)
        result = convert(json)
        yield from write(
            self,
            commands.expect(stored, values.stored_contents(old) if old else None),
            *([commands.write_receipt(receipt, json)] if receipt else []),
            kept(settings, commands.set_(stored, contents, ttl_ms), contents, history),
            is_update=True,
        )
        return result

    return (yield from retry_on_conflict(attempt))
