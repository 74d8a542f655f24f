"""Assembles the Lua files into scripts, and lays out their arguments."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from flow_memory.backends.command_table import COMMANDS, FREES, GROWS, READS, Effect
from flow_memory.backends.interface import (
    ATTEMPTS,
    COMPANIONS,
    ERASED,
    FORMAT_VERSION,
    HISTORY,
    IDEMPOTENCY_MS,
    OWNER_ITEM,
    Command,
)
from flow_memory.backends.redis.keys import OWNER_DIGESTS, OWNERS_KIND, SUFFIXES

_SENDER_RECEIPT_MS = 300_000

_FILE_ORDER = list(dict.fromkeys(name for spec in COMMANDS.values() for name in spec.lua))


class Script(NamedTuple):
    source: bytes
    sha: bytes
    writes: bool


def flags_line(effect: Effect) -> str:
    """Return a script's first line. It makes a full or read-only Redis refuse the script at its start, not midway."""
    return {READS: "#!lua flags=no-writes\n", FREES: "#!lua flags=allow-oom\n", GROWS: "#!lua\n"}[effect]


@cache
def script_for(ops: frozenset[str], frees: bool = False, has_owner: bool = False) -> Script:
    """Build the script for these commands. With `frees`, Redis accepts it even when out of memory."""
    effect = min(max(COMMANDS[op].effect for op in ops), FREES if frees else GROWS)
    writes = effect != READS
    needed = sorted({name for op in ops for name in COMMANDS[op].lua}, key=_FILE_ORDER.index)
    if writes:
        indexing = ["owner_index", "owner_writes"] if has_owner else []
        names = ["entry", "undo", "expiry", "receipts", *indexing, *needed, "execute_writes"]
    else:
        names = ["entry", *needed, "execute_reads"]
    source = _source(effect, names)
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode(), writes)


@cache
def owner_lookup_script() -> bytes:
    return _source(FREES, ["owner_index", "owner_lookup"])


def _source(effect: Effect, names: list[str]) -> bytes:
    body = "\n".join((files(__package__) / "lua" / f"{name}.lua").read_text("utf-8") for name in names)
    constants: dict[str, object] = {name: f"KEYS[1] .. {suffix!r}" for name, suffix in SUFFIXES.items()}
    constants.update(VERSION=FORMAT_VERSION, IDEMPOTENCY_MS=IDEMPOTENCY_MS, SENDER_RECEIPT_MS=_SENDER_RECEIPT_MS)
    constants.update(HISTORY=repr(HISTORY), ATTEMPTS=repr(ATTEMPTS), COMPANIONS=repr(" ".join(COMPANIONS)))
    constants.update(ERASED=repr(ERASED.decode()), OWNERS_SUFFIX=repr(f":{OWNERS_KIND}}}:"))
    constants.update(OWNER_DIGESTS=repr(OWNER_DIGESTS), OWNER_ITEM=repr(OWNER_ITEM))
    header = "".join(f"local {name} = {value}\n" for name, value in constants.items() if name in body)
    return (flags_line(effect) + header + body).encode()


def arguments(commands: Sequence[Command]) -> list[bytes | str | int]:
    """Flatten the commands into the ARGV that lua/entry.lua describes."""
    flat: list[bytes | str | int] = []
    for op, key, args, ttl_ms, receipt in commands:
        flat += (op, key, ttl_ms, receipt, len(args), *args)
    return flat
