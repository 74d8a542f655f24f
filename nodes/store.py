"""The store's actions as Prefect tasks. They are spelled out so that editors and type checkers see them."""

from collections.abc import Callable, Iterable
from typing import Any

from flow_memory.aliases import Duration, Name
from flow_memory.codec.json_text import parse_json
from flow_memory.store.actions import Unset
from flow_memory.store.watermark import DEFAULT_HISTORY

from .context import current
from .node import across_retries, node


@node
def put(
    key: Name,
    value: Any,
    *,
    if_absent: bool = False,
    ttl: Duration | None = None,
    history: int = 0,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Store a value in place of whatever the key holds, and tell whether it was written."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.put(
        key, value, if_absent=if_absent, ttl=ttl, history=history, idempotency_key=across_retries(idempotency_key)
    )


@node
def get(
    key: Name,
    *,
    default: Any = None,
    return_as: Any = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """The value as it was stored or as `return_as` asks, or `default` for a missing key."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.get(key, default=default, return_as=return_as)


@node
def append(
    key: Name,
    text: str,
    *,
    separator: str = "",
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> int:
    """Add to the key's text, and give its new length."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.append(key, text, separator=separator, ttl=ttl, idempotency_key=across_retries(idempotency_key))


@node
def remove(
    key: Name,
    *,
    if_value: Any = Unset.ANY_VALUE,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Delete the key, with `if_value` only while it holds that, and tell whether it was deleted."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.remove(key, if_value=if_value, idempotency_key=across_retries(idempotency_key))


@node
def add_to_list(
    key: Name,
    item: Any,
    *,
    unique: bool = False,
    max_length: int | None = None,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Add one item at the end of the list, and tell whether it was added."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.add_to_list(
        key,
        item,
        unique=unique,
        max_length=max_length,
        ttl=ttl,
        idempotency_key=across_retries(idempotency_key),
    )


@node
def remove_from_list(
    key: Name,
    item: Any,
    *,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Remove the first equal item, and tell whether there was one."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.remove_from_list(key, item, idempotency_key=across_retries(idempotency_key))


@node
def pop_from_list(
    key: Name,
    *,
    end: str = "last",
    default: Any = None,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """Take the last or the first item off the list; `default` if there is none."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.pop_from_list(key, end=end, default=default, idempotency_key=across_retries(idempotency_key))


@node
def add_to_dictionary(
    key: Name,
    item_key: Name,
    item_value: Any,
    *,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Set one item of the dictionary, and tell whether `item_key` is new."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.add_to_dictionary(key, item_key, item_value, ttl=ttl, idempotency_key=across_retries(idempotency_key))


@node
def get_from_dictionary(
    key: Name,
    item_key: Name,
    *,
    default: Any = None,
    return_as: Any = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """One item of the dictionary; `default` if it is missing."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.get_from_dictionary(key, item_key, default=default, return_as=return_as)


@node
def remove_from_dictionary(
    key: Name,
    item_key: Name,
    *,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Remove one item of the dictionary, and tell whether it was there."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.remove_from_dictionary(key, item_key, idempotency_key=across_retries(idempotency_key))


@node
def increment(
    key: Name,
    by: float = 1,
    *,
    ttl: Duration | None = None,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """Add to the key's number, starting from 0, and give the sum."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.increment(key, by, ttl=ttl, idempotency_key=across_retries(idempotency_key))


@node
def exists(
    key: Name,
    *,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> bool:
    """Whether the key holds anything."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.exists(key)


@node
def keys(
    prefix: str = "",
    *,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> list[str]:
    """The keys that start with `prefix`, sorted."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.keys(prefix)


@node
def get_many(
    keys: Iterable[Name],
    *,
    default: Any = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> dict[Any, Any]:
    """Each key with its value, or with `default`, read at one instant."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.get_many(keys, default=default)


@node
def update(
    key: Name,
    fn: Callable[[Any], Any],
    *,
    default: Any = None,
    return_as: Any = None,
    ttl: Duration | None = None,
    history: int = 0,
    idempotency_key: Name | None = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """Store and return `fn(old)`. `fn` is called again if another writer came between."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.update(
        key,
        fn,
        default=default,
        return_as=return_as,
        ttl=ttl,
        history=history,
        idempotency_key=across_retries(idempotency_key),
    )


@node
def advance(
    key: Name,
    value: Any,
    *,
    history: int = DEFAULT_HISTORY,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """Move a watermark forward only, and give where it stands."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.advance(key, value, history=history)


@node
def unseen(
    key: Name,
    items: Iterable[Any],
    *,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> list[Any]:
    """Those of `items` that are not in the list, in order."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.unseen(key, items)


@node
def wait_for_key(
    key: Name,
    *,
    timeout: Duration | None,
    until: Callable[[Any], object] | None = None,
    return_as: Any = None,
    scope: str = "run",
    group_id: Name | None = None,
    flow_name: str | None = None,
) -> Any:
    """The value, once the key exists and `until(value)` holds. The whole wait is one task run."""
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.wait_for_key(key, timeout=timeout, until=until, return_as=return_as)


@node
def convert_text_to_json(text: str) -> Any:
    """Parse JSON, even with a BOM, space or a Markdown code fence around it."""
    return parse_json(text)
