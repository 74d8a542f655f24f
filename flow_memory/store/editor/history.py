"""A key's history a page at a time, and going back to the very version that a person chose."""

from contextlib import suppress
from dataclasses import replace

from flow_memory.backends.interface import HISTORY
from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.errors import LimitExceeded, NotFound
from flow_memory.store import stamps
from flow_memory.store.editor.browser import Browser, version
from flow_memory.store.editor.removal import Snapshot
from flow_memory.store.stamps import Version


def count_versions(scope: Browser, key: str) -> int:
    (stat,) = scope._run(commands.stat(HISTORY + stored_key(key)))
    return stat[1] if stat else 0


def version_page(scope: Browser, key: str, first: int, count: int) -> list[tuple[str, Version]]:
    """Newest first, each with an id that stays its own as others come and go."""
    (rows,) = scope._run(commands.range_(HISTORY + stored_key(key), -first - count, -first - 1))
    return [(version(json), stamps.version(values.decode(json))) for json in reversed(rows)]


def find_version(scope: Browser, key: str, version_id: str) -> Version:
    for _, rows, _, _ in scope._pages(HISTORY + stored_key(key)):
        for json in rows:
            if version(json) == version_id:
                return stamps.version(values.decode(json))
    raise NotFound("That version is no longer in the key's history.")


def is_newest_version(scope: Browser, now: Snapshot) -> bool:
    """A write without `history=` is not among the versions, so nothing brings its value back."""
    for _, newest in version_page(scope, now.entry.key, 0, 1):
        with suppress(LimitExceeded):  # its writer's limits may be higher than ours
            contents = values.encode(scope.store._settings, newest.value, "The newest version")
            return replace(now, contents=contents).seen == now.seen
    return False


def revert(scope: Browser, shown: Snapshot, wanted: Version) -> None:
    """Refused with `Conflict` unless the key holds what was shown. It keeps its expiry."""
    scope._replace(shown.entry.key, shown.contents, wanted.value)
