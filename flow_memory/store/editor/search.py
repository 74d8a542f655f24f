"""Finds the keys and items that contain a text, ignoring case.

A search has to scan, so it pauses after `_SCAN_LIMIT` keys or items, and returns a cursor to continue from.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flow_memory.codec import values
from flow_memory.codec.arguments import stored_key
from flow_memory.engine import commands
from flow_memory.store.editor.scope import BYTES_AT_ONCE, Entry, ScopeEditor

T = TypeVar("T")
Cursor = TypeVar("Cursor")

_SCAN_LIMIT = 100_000
_SCAN_BYTES = 64 << 20
_KEYS_AT_ONCE = 1000
# A request for a nearly empty scope takes about as long as reading this many keys.
_LEAST_COST = 50


@dataclass(frozen=True)
class Found(Generic[T, Cursor]):
    rows: list[T]
    following: Cursor | None
    """The cursor to continue from, or None at the end."""


def find_keys(scope: ScopeEditor, text: str, after: str, count: int) -> Found[str, str]:
    """The first keys past `after` that contain the text."""
    return _find_keys(scope, text, after, count, _SCAN_LIMIT)[0]


def find_across(
    scopes: Iterable[ScopeEditor], text: str, after: str, count: int
) -> Found[tuple[ScopeEditor, Entry], tuple[ScopeEditor, str]]:
    """Find keys in one scope after another. `after` applies only to the first scope."""
    rows: list[tuple[ScopeEditor, Entry]] = []
    allowance = _SCAN_LIMIT
    for scope in scopes:
        if len(rows) == count or allowance <= 0:
            return Found(rows, (scope, ""))
        found, allowance = _find_keys(scope, text, after, count - len(rows), allowance)
        rows += [(scope, entry) for entry in scope.previews(found.rows)]
        if found.following is not None:
            return Found(rows, (scope, found.following))
        after = ""
    return Found(rows, None)


def find_items(
    scope: ScopeEditor, entry: Entry, text: str, cursor: int, count: int
) -> Found[tuple[int | str, bytes], int]:
    """Items with the text in their JSON or their key. A dictionary's item of exactly that key comes first."""
    stored, wanted = stored_key(entry.key), text.casefold()
    escaped = values.dumps(wanted).decode()[1:-1]
    exact = scope.read(entry.key, text) if entry.kind == "dictionary" and not cursor else None
    rows: list[tuple[int | str, bytes]] = [] if exact is None else [(text, exact)]
    looked_at = size = 0
    for start, items, names, following in scope._pages(stored, cursor):
        for offset, json in enumerate(items):
            name, folded = names[offset].decode() if names else "", json.decode().casefold()
            if name == text or not (wanted in folded or escaped in folded or wanted in name.casefold()):
                continue
            if len(rows) == count:
                return Found(rows, _cursor_within(scope, stored, start, offset))
            rows.append((name if names else start + offset, json))
        looked_at, size = looked_at + len(items), size + sum(map(len, items))
        if following and (looked_at >= _SCAN_LIMIT or size >= _SCAN_BYTES):
            return Found(rows, following)
    return Found(rows, None)


def _cursor_within(scope: ScopeEditor, stored: str, start: int, offset: int) -> int | None:
    """The cursor of an item in the middle of a page. A dictionary's cannot be computed, so the backend is asked."""
    if not offset:
        return start
    (reply,) = scope._execute(commands.page(stored, start, offset, BYTES_AT_ONCE))
    return reply[0] or None if reply else None


def _find_keys(scope: ScopeEditor, text: str, after: str, count: int, allowance: int) -> tuple[Found[str, str], int]:
    """Scan about `allowance` keys at most. Return the matches, and how much of the allowance is left."""
    wanted, found = text.casefold(), []
    while True:
        keys, more = scope.key_page(after, _KEYS_AT_ONCE if text else min(count + 1, _KEYS_AT_ONCE))
        found += [key for key in keys if wanted in key.casefold()]
        allowance -= max(len(keys), _LEAST_COST)
        if len(found) > count:
            return Found(found[:count], found[count - 1]), allowance
        if not more:
            return Found(found, None), allowance
        after = keys[-1]
        if allowance <= 0:
            return Found(found, after), allowance
