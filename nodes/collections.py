"""Collections as Prefect tasks. Create a collection first, with `memory().collection(name).create(...)`."""

from collections.abc import Mapping
from typing import Any

from flow_memory.aliases import Fields, Filter, Name
from flow_memory.collections.results import Hit

from .context import memory
from .node import across_retries, node

__all__ = ["find_records", "get_record", "open_search", "put_records", "remove_record", "update_record"]


@node
def put_records(collection: Name, records: Any, *, idempotency_key: Name | None = None) -> Any:
    """Store a record and return its key, or store a list or a DataFrame, all or none, and return their keys.

    A record replaces the whole of the stored one with its key. A repeat with the same `idempotency_key` within a day
    returns the first result, and changes nothing.
    """
    return memory().collection(collection).put(records, idempotency_key=across_retries(idempotency_key))


@node
def get_record(collection: Name, key: Any, *, default: Any = None, expand: Fields = None, return_as: Any = None) -> Any:
    """Return the record with this key, or `default`.

    `expand` names the link fields in which to put the linked record in place of its key. `return_as` is a type to
    convert the record to, such as a pydantic model.
    """
    return memory().collection(collection).get(key, default=default, expand=expand, return_as=return_as)


@node
def update_record(
    collection: Name,
    key: Any,
    changes: Mapping[str, Any],
    *,
    if_matches: Filter | None = None,
    idempotency_key: Name | None = None,
) -> dict[str, Any]:
    """Set some fields of a record, and return the whole record.

    Raise `NotFound` if there is no such record, and `Conflict` if it does not match the filter `if_matches`.
    """
    token = across_retries(idempotency_key)
    return memory().collection(collection).update(key, changes, if_matches=if_matches, idempotency_key=token)


@node
def remove_record(collection: Name, key: Any, *, cascade: bool = False, idempotency_key: Name | None = None) -> bool:
    """Remove a record, and return whether it existed.

    If other records link to it, raise `Conflict`, or with `cascade` remove those too.
    """
    return memory().collection(collection).remove(key, cascade=cascade, idempotency_key=across_retries(idempotency_key))


@node
def find_records(
    collection: Name,
    where: Filter | None = None,
    *,
    order_by: Fields = None,
    limit: int | None = None,
    offset: int = 0,
    expand: Fields = None,
    return_as: Any = None,
) -> list[Any]:
    """Return a list of the records that match the filter `where`, such as `{"age": {"$gte": 30}}`.

    `order_by="-age"` sorts from the highest. `expand` and `return_as` are as in `get_record`.
    """
    source = memory().collection(collection)
    return source.find(where, order_by=order_by, limit=limit, offset=offset, expand=expand, return_as=return_as)


@node
def open_search(
    collection: Name,
    query: str | None = None,
    where: Filter | None = None,
    *,
    limit: int = 10,
    min_score: float | None = None,
    expand: Fields = None,
    return_as: Any = None,
) -> list[Hit]:
    """Return the best `limit` hits for the words of `query`, among the records that match the filter `where`.

    Each hit has `record`, `passage`, and a `score` from 0 to 1. With no query, each matching record scores 1.
    """
    source = memory().collection(collection)
    if query is None:
        return [Hit(record, 1.0) for record in source.find(where, limit=limit, expand=expand, return_as=return_as)]
    return source.search(query, where, limit, min_score, expand=expand, return_as=return_as)
