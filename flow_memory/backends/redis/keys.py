"""The names of all Redis keys. docs/stored-format.md says what each holds."""

import re

from flow_memory.backends.interface import Namespace, path_of

_ROOT = "flow-memory:{"

# What follows a namespace's prefix, under the name that the Lua scripts know it by.
# Those ending in a colon go on with an entry's key or a receipt's id.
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


def prefix(namespace: Namespace) -> str:
    """What a namespace's keys start with. The braces put them all in one cluster slot."""
    return f"{_ROOT}{namespace.path}}}:"


def index_pattern(start: tuple[str, ...]) -> str:
    """A SCAN pattern that matches at least the index of each namespace whose path starts so."""
    literal = re.sub(r"[\\*?\[\]]", r"\\\g<0>", path_of(*start))
    return f"{_ROOT}{literal}[:}}]*{SUFFIXES['INDEX']}"


def indexed_namespace(key: bytes) -> Namespace | None:
    """The namespace whose index `key` is, if it is one."""
    path, _, suffix = key.decode().removeprefix(_ROOT).partition("}:")
    return Namespace.from_path(path) if suffix == SUFFIXES["INDEX"] else None


def data_key(namespace_prefix: str, key: str) -> str:
    return namespace_prefix + SUFFIXES["DATA"] + key
