"""Lists the locks, claims and jobs that are held in a scope."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key, users_key
from flow_memory.engine import commands
from flow_memory.store.editor.scope import Entry, ScopeEditor, entry_of
from flow_memory.store.holds import TAKEN

_AT_ONCE = 200


@dataclass(frozen=True)
class Hold:
    kind: str
    """`"lock"`, `"claim"` of a `once`, `"job"` of a `take`, or `"fill"` of a `get_or_set`."""
    name: str
    """The lock's name, or else the key."""
    lease: Entry
    """The entry that stands for the hold. The holder wrote it, and it expires unless the holder renews it."""
    item: str = ""
    """A job's JSON. It is empty for a claim, which stores only a digest of its item."""


def list_holds(scope: ScopeEditor, count: int, key: str | None = None) -> list[Hold]:
    """The first `count` holds of the scope, or of one key."""
    return list(islice(_holds(scope, key), count))


def _holds(scope: ScopeEditor, key: str | None) -> Iterator[Hold]:
    for kind in ("lock", "fill", "claim") if key is None else ("fill", "claim"):
        for leases in _names(scope, f"~{kind}:{key or ''}"):
            for lease, stat in zip(leases, scope._execute(*map(commands.stat, leases)), strict=True):
                name = lease.removeprefix(f"~{kind}:")
                name = name.rpartition(":")[0] if kind == "claim" else name
                if stat and key in (None, name):
                    yield Hold(kind, name, entry_of(lease, stat))
    for queues in _names(scope, TAKEN) if key is None else [[TAKEN + stored_key(key)]]:
        for taken in queues:
            yield from _jobs(scope, taken)


def _jobs(scope: ScopeEditor, taken: str) -> Iterator[Hold]:
    key = users_key(taken.removeprefix(TAKEN)) or ""
    for _, jobs, names, _ in scope._pages(taken):
        leases = [name.decode() for name in names]
        stats = scope._execute(*map(commands.stat, leases)) if leases else []
        for lease, stat, job in zip(leases, stats, jobs, strict=True):
            if stat:
                yield Hold("job", key, entry_of(lease, stat), values.dumps(values.decode(job)["item"]).decode())


def _names(scope: ScopeEditor, prefix: str) -> Iterator[list[str]]:
    after = b""
    while True:
        ((after, names),) = scope._execute(commands.keys(prefix, after.decode(), _AT_ONCE))
        if names:
            yield [name.decode() for name in names]
        if not after:
            return
