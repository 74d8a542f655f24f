"""The names of all Redis keys. docs/reference/stored-format.md says what each holds."""

import re

from flow_memory.backends.interface import OWNER_ENTRY, Namespace, path_of

_ROOT = "flow-memory:{"

# What follows a namespace's prefix, under the name that the Lua scripts know it by.
# A suffix that ends in a colon is followed by an entry's key or a receipt's id.
SUFFIXES = {
    "FORMAT": "format",
    "INDEX": "keys",
    "EXPIRIES": "expiries",
    "STAMPS": "stamps",
    "RECEIPTS": "receipts",
    "RECEIPT": "receipt:",
    "DATA": "key:",
    "DIGESTS": "digests:",
    "COUNTS": "counts:",
    "ORDER": "order:",
    "SIZE": "size:",
    "OWN_EXPIRY": "ttl:",
    "SET_ASIDE": "undo:",
}
OWNER_DIGESTS = SUFFIXES["DIGESTS"] + OWNER_ENTRY
OWNERS_KIND, OWNERS_COMPLETE = "owners", "complete"
"""The index by owner has the prefix of a namespace of this kind. An owner's digest follows it, or this name."""


def prefix(namespace: Namespace) -> str:
    """Return the start of a namespace's keys. The braces put them all in one cluster slot."""
    return f"{_ROOT}{namespace.path}}}:"


def index_pattern(start: tuple[str, ...]) -> str:
    """Return a SCAN pattern for the index of each namespace whose path begins with `start`. Other keys can match."""
    literal = re.sub(r"[\\*?\[\]]", r"\\\g<0>", path_of(*start))
    return f"{_ROOT}{literal}[:}}]*{SUFFIXES['INDEX']}"


def indexed_namespace(key: bytes) -> Namespace | None:
    """Return the namespace that this key is the index of, or None if it is not an index."""
    return namespace_of(key.decode()) if key.decode().partition("}:")[2] == SUFFIXES["INDEX"] else None


def namespace_of(key: str) -> Namespace:
    return Namespace.from_path(key.removeprefix(_ROOT).partition("}:")[0])


def data_key(namespace_prefix: str, key: str) -> str:
    return namespace_prefix + SUFFIXES["DATA"] + key
