"""Which rows PostgreSQL loads at the start of a request, and what is then known of an entry's items."""

import json
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from flow_memory.backends.interface import ATTEMPTS, COMPANIONS, LIST, Command

Wanted = dict[str, dict[str, Any]]
"""The keys to load, each with its options for `_store_load_1` in postgres.sql."""

# For each command that looks up items, which of its arguments are their digests or names.
_LOOKUPS = {
    **dict.fromkeys(["contains", "expect_unlisted", "remove_item", "get_items", "delete_items"], slice(None)),
    "expect_items": slice(None, None, 2),
    "set_items": slice(1, None, 3),
    "push": slice(-1, None),
}
_NEED_NO_QUERY = {"read", "stat", "contains", "get_items", "clock", "read_receipt"}

# Bytes become the text that PostgreSQL reads as `bytea`. orjson would turn a signal's exception into a TypeError.
to_json = json.JSONEncoder(default=lambda data: "\\x" + data.hex(), check_circular=False).encode


@dataclass(slots=True)
class KnownItems:
    is_complete: bool = False
    """Whether an item that `found` lacks is known to be missing."""
    found: dict[bytes, tuple[int, bytes] | None] = field(default_factory=dict)
    """By a dictionary item's name, or by the digest of a list's first such item: its position and value, or None."""
    removed: set[int] = field(default_factory=set)
    is_trimmed: bool = False
    """Whether items at unknown positions were removed too."""
    head: OrderedDict[int, tuple[Any, bytes]] = field(default_factory=OrderedDict)
    """The first few items in order, or all of them: by position, the name and value."""
    tail: OrderedDict[int, tuple[Any, bytes]] = field(default_factory=OrderedDict)
    """The last few, likewise."""

    def end(self, length: int, from_end: bool) -> OrderedDict[int, tuple[Any, bytes]]:
        """The head or the tail. One that has all `length` items serves as both."""
        near, far = (self.tail, self.head) if from_end else (self.head, self.tail)
        return far if len(far) == length else near

    def forget_ends(self) -> None:
        self.head.clear()
        self.tail.clear()


def wanted_by(commands: Sequence[Command]) -> Wanted:
    """What the commands are likely to need. Anything else costs a round trip when it is asked for."""
    wanted: Wanted = {}
    for op, key, args, ttl_ms, _ in commands:
        if not key or op.endswith("_receipt"):
            continue
        options = wanted.setdefault(key, {})
        if op in ("read", "append"):
            options["whole"] = True
        elif op == "pop":
            end = "tail" if args[0] == b"last" else "head"
            options[end] = options.get(end, 0) + 1
        elif op == "range":
            for option, number in (_range_options(*args) or {}).items():
                options[option] = max(options.get(option, number), number)
        elif op in _LOOKUPS and (op != "push" or args[1]):  # only a push with `unique`
            options.setdefault("items", []).extend(args[_LOOKUPS[op]])

        if ttl_ms > 0 or op in ("delete", "expire", "set_versioned"):
            for companion in companions(key):
                wanted.setdefault(companion, {})
        elif op == "push" or (op == "set" and args[1] == LIST):
            wanted.setdefault(ATTEMPTS + key, {})
    return wanted


def _range_options(first: Any, last: Any) -> dict[str, int] | None:
    """None for a range from the middle of a list, since loading the items before it could take long."""
    if first > last >= 0:
        return {}
    if first == 0 and last >= -1:
        return {"whole": True} if last == -1 else {"head": last + 1}
    return {"tail": -first} if first < 0 and last == -1 else None


def needs_no_query(command: Command) -> bool:
    """Whether this reading command can be answered from what `wanted_by` loads for it."""
    return command.op in _NEED_NO_QUERY or (command.op == "range" and _range_options(*command.args) is not None)


def keys_json(wanted: Wanted) -> str:
    return to_json([{"wanted_key": key.encode(), **options} for key, options in wanted.items()])


def companions(key: str) -> list[str]:
    return [] if key.startswith(COMPANIONS) else [prefix + key for prefix in COMPANIONS]
