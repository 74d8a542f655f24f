"""Reads a key's history a page at a time. A version is named by a digest, since its position keeps changing."""

from contextlib import suppress
from dataclasses import replace

from flow_memory.backends.interface import HISTORY
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.errors import LimitExceeded, NotFound
from flow_memory.store import stamps
from flow_memory.store.editor.scope import ScopeEditor, digest
from flow_memory.store.editor.snapshots import Snapshot
from flow_memory.store.stamps import Version


def count_versions(scope: ScopeEditor, key: str) -> int:
    (stat,) = scope._execute(commands.stat(HISTORY + stored_key(key)))
    return stat[1] if stat else 0


def version_page(scope: ScopeEditor, key: str, first: int, count: int) -> list[tuple[str, Version]]:
    """The id and contents of each version, newest first."""
    (rows,) = scope._execute(commands.range_(HISTORY + stored_key(key), -first - count, -first - 1))
    return [(digest(json), stamps.version(values.decode(json))) for json in reversed(rows)]


def find_version(scope: ScopeEditor, key: str, version_id: str) -> Version:
    for _, rows, _, _ in scope._pages(HISTORY + stored_key(key)):
        for json in rows:
            if digest(json) == version_id:
                return stamps.version(values.decode(json))
    raise NotFound("That version is no longer in the key's history.")


def is_newest_version(scope: ScopeEditor, now: Snapshot) -> bool:
    """Whether the key's present value is in its history. It is not if it was written without `history=`."""
    for _, newest in version_page(scope, now.entry.key, 0, 1):
        with suppress(LimitExceeded):  # the version's writer may have had higher limits than this process
            contents = values.encode(scope.store._settings, newest.value, "The newest version")
            return replace(now, contents=contents).seen == now.seen
    return False
