"""The commands for keys, scopes and threads."""

import sys
from datetime import timedelta
from typing import Annotated, Any

import orjson
from cyclopts import Parameter

from flow_memory.cli import output
from flow_memory.cli.options import HERE, PROJECT_SCOPE, AsJson, Scope, Where
from flow_memory.errors import InvalidInput, NotFound
from flow_memory.store.browsing import Browser, Entry, list_scopes, parse_json
from flow_memory.threads.browsing import ThreadBrowser, list_threads
from flow_memory.threads.log import DEFAULT_STORAGE_KEY

_MISSING = object()
_ROWS = 200


def get(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Print a key's value: text as it is, anything else as JSON."""
    value = scope.store().get(key, default=_MISSING)
    if value is _MISSING:
        raise _no_such(key)
    if isinstance(value, str) and not as_json:
        output.say(value)
    else:
        output.say_json(value, indent=None if as_json else 2)


def put(
    key: str,
    value: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    ttl: float | None = None,
    if_absent: bool = False,
    scope: Scope = PROJECT_SCOPE,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Store a value.

    Args:
        key: The key.
        value: The text to store, or - to read it from standard input.
        ttl: Seconds until the key expires.
        if_absent: Leave a key that exists alone.
        as_json: Read the value as JSON, and print JSON.
    """
    if value == "-":
        try:
            value = sys.stdin.buffer.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInput("Standard input is not UTF-8 text. Convert it first.") from None
    written = scope.store().put(key, parse_json(value, "The value") if as_json else value, ttl=ttl, if_absent=if_absent)
    output.report(
        as_json, {"written": written}, f"Stored {key!r}." if written else f"{key!r} exists, and was left alone."
    )


def remove(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Delete a key."""
    if not scope.store().remove(key):
        raise _no_such(key)
    output.report(as_json, {"removed": True}, f"Removed {key!r}.")


def keys(
    prefix: str = "", /, *, limit: int | None = None, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """List a scope's keys, with kind, size and expiry.

    Args:
        prefix: Only the keys that start so.
        limit: The most keys to list. By default 200 in a table, and all as JSON.
    """
    store = scope.store()
    found = store.keys(prefix)
    if limit is not None and limit < 1:
        raise InvalidInput("--limit must be a whole number, 1 or more.")
    shown = found[: limit or (None if as_json else _ROWS)]
    rows = [_described(entry) for entry in Browser(store).entries(shown)]
    if as_json:
        return output.say_json(rows)
    output.table(
        ("Key", "Kind", "Size", "Expires in"),
        map(_cells, rows),
        "No keys here. `flow-memory scopes` shows where some are.",
    )
    if len(shown) < len(found):
        output.say(f"… and {len(found) - len(shown):,} more. Pass a prefix, or --limit.")
    return None


def _described(entry: Entry) -> dict[str, Any]:
    ttl = None if entry.ms_left is None else entry.ms_left / 1000
    return {"key": entry.key, "kind": entry.kind, "size": entry.length, "ttl": ttl}


def _cells(row: dict[str, Any]) -> tuple[object, ...]:
    size = output.counted(row["size"], "byte" if row["kind"] == "value" else "item")
    return row["key"], row["kind"], size, "never" if row["ttl"] is None else timedelta(seconds=round(row["ttl"]))


def scopes(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """List the scopes that hold a key."""
    rows = [{"scope": kind, "name": name} for kind, name in list_scopes(where.memory())]
    if as_json:
        output.say_json(rows)
    else:
        output.table(("Scope", "Name"), ((row["scope"], row["name"] or "") for row in rows), "Nothing is stored yet.")


def threads(
    thread_id: str | None = None, /, *, storage_key: str | None = None, where: Where = HERE, as_json: AsJson = False
) -> None:
    """List the conversation threads, or print one.

    Args:
        thread_id: The thread to print.
        storage_key: The set of threads. By default all in the list, and agent-memory for one thread.
    """
    memory = where.memory()
    if thread_id is None:
        found = list_threads(memory, storage_key)
        if as_json:
            return output.say_json([{"storage_key": key, "thread_id": name} for key, name in found])
        return output.table(("Storage key", "Thread"), found, "No threads yet.")
    storage_key = storage_key or DEFAULT_STORAGE_KEY
    messages = ThreadBrowser(memory, storage_key, thread_id).items()
    if not messages:
        raise NotFound(f"There is no thread {thread_id!r} under {storage_key!r}. `flow-memory threads` lists them.")
    return output.say_json(messages) if as_json else output.table(("Role", "Message"), map(_spoken, messages), "")


def _spoken(message: Any) -> tuple[object, str]:
    """A framework's own items, and all but plain text, are shown as JSON."""
    fields = message if isinstance(message, dict) else {}
    is_plain = isinstance(fields.get("content"), str) and not fields.get("tool_calls")
    role = fields.get("role") or fields.get("type") or fields.get("kind") or ""
    return role, fields["content"] if is_plain else orjson.dumps(message).decode()


def _no_such(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} in this scope. List them with `flow-memory keys`.")
