"""Assembles the Lua files into scripts, and writes their arguments."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from flow_memory.backends.interface import FORMAT_VERSION, IDEMPOTENCY_MS, READS, Command
from flow_memory.backends.redis.keys import SUFFIXES

RESEND_RECEIPT_MS = 300_000

# Redis runs a script's whole text at each call, so a script holds only the files that its commands need.
_FILES = {
    "stat": ("inspect",),
    "keys": ("inspect",),
    "read": ("read",),
    "range": ("read",),
    "get_items": ("read",),
    "scan": ("read",),
    "read_receipt": ("read_receipt",),
    "expect": ("holds", "expect"),
    "expect_item": ("holds", "expect"),
    "expect_unlisted": ("holds", "expect"),
    "set": ("set",),
    "delete": ("holds", "delete"),
    "expire": ("expire",),
    "renew": ("expire",),
    "append": ("append",),
    "increment": ("increment",),
    "push": ("list_ends", "push"),
    "pop": ("list_ends", "list_removal"),
    "remove_item": ("list_ends", "list_removal"),
    "splice": ("list_ends", "list_removal"),
    "set_items": ("dictionary",),
    "delete_items": ("dictionary",),
    "write_receipt": ("write_receipt",),
    "announce_clear": ("clear",),
    "clear": ("clear",),
}
_ORDER = list(dict.fromkeys(name for names in _FILES.values() for name in names))
_REMOVALS = {
    "delete",
    "expire",
    "renew",
    "pop",
    "remove_item",
    "delete_items",
    "write_receipt",
    "announce_clear",
    "clear",
}


class Script(NamedTuple):
    source: bytes
    sha: bytes
    writes: bool


def flags_line(ops: frozenset[str], frees: bool) -> str:
    """With this line a full or read-only Redis refuses a script before it starts, not midway."""
    if ops <= READS:
        return "#!lua flags=no-writes\n"
    return "#!lua flags=allow-oom\n" if frees or ops <= READS | _REMOVALS else "#!lua\n"


@cache
def script_for(ops: frozenset[str], frees: bool = False) -> Script:
    writes = not ops <= READS
    needed = sorted({name for op in ops for name in _FILES[op]}, key=_ORDER.index)
    if writes:
        names = ["entry", "undo", "expiry", "receipts", *needed, "run_writes"]
    else:
        names = ["entry", *needed, "run_reads"]
    body = "\n".join((files(__package__) / "lua" / f"{name}.lua").read_text("utf-8") for name in names)
    constants: dict[str, object] = {name: f"KEYS[1] .. {suffix!r}" for name, suffix in SUFFIXES.items()}
    constants.update(VERSION=FORMAT_VERSION, IDEMPOTENCY_MS=IDEMPOTENCY_MS, RESEND_MS=RESEND_RECEIPT_MS)
    header = "".join(f"local {name} = {value}\n" for name, value in constants.items() if name in body)
    source = (flags_line(ops, frees) + header + body).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode(), writes)


def arguments(commands: Sequence[Command]) -> list[bytes | str | int]:
    """The commands as lua/entry.lua describes them."""
    flat: list[bytes | str | int] = []
    for op, key, args, ttl_ms, receipt in commands:
        flat += (op, key, ttl_ms, receipt, len(args), *args)
    return flat
