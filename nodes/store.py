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
    """Store a value in place of whatever the key holds, and return whether it was written.

    With `if_absent`, a key that exists is left alone. `ttl` is the seconds until the key expires. `history` keeps that
    many values, for `revert`. A repeat with the same `idempotency_key` within a day returns the first result and
    changes nothing. `scope`, `group_id` and `flow_name` are as for `current`.
    """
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
    """Return the key's value, or `default` if it is missing.

    `return_as` is `"text"` for JSON text, `"json"` to parse a text, or a type that pydantic converts the value to.
    `scope`, `group_id` and `flow_name` are as for `current`.
    """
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
    """Add to the end of the key's text, and return its new length in characters.

    `separator` goes only after text that is not empty. The other options are as for `put`.
    """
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
    """Delete the key, and return whether it was deleted.

    With `if_value`, it is deleted only while it holds an equal value. The other options are as for `put`.
    """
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
    """Add one item at the end of the list, and return whether it was added.

    With `unique`, nothing is added while an equal item is there. `max_length` drops the oldest items. The other options
    are as for `put`.
    """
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
    """Remove the first equal item, and return whether there was one. The options are as for `put`."""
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
    """Remove and return the list's last item, or with `end="first"` its first. Return `default` if there is none."""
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
    """Add or replace one item of the dictionary, and return whether `item_key` is new. The options are as for `put`."""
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
    """Return one item of the dictionary, or `default` if it is missing. The options are as for `get`."""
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
    """Remove one item of the dictionary, and return whether it was there. The options are as for `put`."""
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
    """Add `by` to the key's number, which starts at 0, and return the sum. The options are as for `put`."""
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
    """Return whether the key holds anything, None and an empty list included."""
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
    """Return the scope's keys that start with `prefix`, sorted."""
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
    """Return a dictionary of the keys and their values, read at one instant. A missing key has `default`."""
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
    """Store and return `fn(old)`, where `old` is `default` for a missing key.

    `fn` is called again if another writer came between, so it must have no other effect. `return_as` converts `old` and
    the result, as for `get`. The other options are as for `put`.
    """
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
    """Store a number, text, date or datetime if it is greater than the key's, and return the greater of the two.

    `history` keeps that many values, for `revert`. To sync rows, use `current(...).cursor`, which also finds late ones.
    """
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
    """Return those of `items` that are not in the list, in order. Nothing is claimed."""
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
    """Wait until the key exists and `until(value)` is true, and return the value. The whole wait is one task run.

    Raises `TimedOut` after `timeout` seconds; None waits for ever. `return_as` is as for `get`.
    """
    store = current(scope, group_id=group_id, flow_name=flow_name)
    return store.wait_for_key(key, timeout=timeout, until=until, return_as=return_as)


@node
def convert_text_to_json(text: str) -> Any:
    """Return the value of a JSON text, even if a byte order mark, space or a Markdown code fence is around it."""
    return parse_json(text)
