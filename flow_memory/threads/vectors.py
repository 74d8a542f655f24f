"""Stores the vectors of a thread's messages in the thread. A search computes them, so that no write runs a model."""

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any

from flow_memory.backends.interface import KEEP_EXPIRY, Command, Namespace
from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.plans import Plan, execute
from flow_memory.engine.transactions import fetch, scan_names
from flow_memory.errors import Conflict, LimitExceeded, StoreUnavailable
from flow_memory.threads.keys import OPTIONS, VECTORS


def vector_name(stored: bytes) -> str:
    """Name the vector of a stored item, or of a summary's text."""
    return sha256(stored).hexdigest()[:24]


def drop_vectors(removed: Iterable[bytes]) -> list[Command]:
    """Return the commands that delete the vectors of these items, for the request that removes them."""
    names = list(map(vector_name, removed))
    return [commands.delete_items(VECTORS, names)] if names else []


def read_vectors(thread: Namespace, model: str, names: Iterable[str]) -> Plan[dict[str, bytes]]:
    """Return those of the named vectors that are stored, and that this model made."""
    found = {name: values.decode(json) for name, json in (yield from fetch(thread, VECTORS, names)).items() if json}
    return {name: b64decode(each["vector"]) for name, each in found.items() if each["model"] == model}


def store_vectors(
    thread: Namespace, options: Mapping[str, Any], model: str, vectors: Mapping[str, bytes], limit: int
) -> Plan[None]:
    """Store the vectors, unless the thread has been cleared, trimmed or summarised since it had these options."""
    watched = {name: options.get(name) for name in ("life", "added", "summary")}
    check = commands.expect_items(OPTIONS, {k: None if v is None else values.dumps(v) for k, v in watched.items()})
    items = {name: values.item_of({"model": model, "vector": b64encode(v).decode()}) for name, v in vectors.items()}
    share_expiry = commands.expire(OPTIONS, KEEP_EXPIRY)
    # Storing a vector only saves other processes from computing it, so a failure must not fail the search.
    with suppress(Conflict, LimitExceeded, StoreUnavailable):
        yield from execute(thread, check, commands.set_items(VECTORS, items, limit), share_expiry)


def drop_other_vectors(thread: Namespace, names: Collection[str]) -> Plan[None]:
    """Delete the vectors of messages that were removed by a graph, or by an older release."""
    if others := [name for name in (yield from scan_names(thread, VECTORS)) if name not in names]:
        with suppress(StoreUnavailable):
            yield from execute(thread, commands.delete_items(VECTORS, others))
