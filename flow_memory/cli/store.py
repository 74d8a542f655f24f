"""The commands for keys and scopes."""

from datetime import datetime, timedelta
from typing import Any

import orjson

from flow_memory.cli import output
from flow_memory.cli.options import (
    HERE,
    PROJECT_SCOPE,
    AsJson,
    Scope,
    Typed,
    TypedAsJson,
    Where,
    typed_value,
    warn_of_text,
)
from flow_memory.errors import InvalidInput, NotFound
from flow_memory.store.editor.browser import Browser, Entry, list_scopes
from flow_memory.store.stamps import KeyInfo, Version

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
    value: Typed,
    /,
    *,
    ttl: float | None = None,
    if_absent: bool = False,
    history: int = 0,
    scope: Scope = PROJECT_SCOPE,
    as_json: TypedAsJson = False,
) -> None:
    """Store a value.

    Args:
        key: The key.
        value: The text to store, or - to read it from standard input.
        ttl: Seconds until the key expires.
        if_absent: Leave a key that exists alone.
        history: Keep that many of the values written so.
    """
    store, given = scope.store(), typed_value(value, as_json)
    old = None if as_json else store.info(key)
    was_text = old is None or (old.kind == "value" and isinstance(store.get(key), str | None))
    written = store.put(key, given, ttl=ttl, if_absent=if_absent, history=history)
    if written and not was_text:
        warn_of_text(f"{key!r} held a number or other JSON, and now holds text.")
    output.report(
        as_json, {"written": written}, f"Stored {key!r}." if written else f"{key!r} exists, and was left alone."
    )


def remove(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Delete a key."""
    if not scope.store().remove(key):
        raise _no_such(key)
    output.report(as_json, {"removed": True}, f"Removed {key!r}.")


def info(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Show a key's kind, size and expiry, and which run last wrote it."""
    if (found := scope.store().info(key)) is None:
        raise _no_such(key)
    lines = {
        "Kind": found.kind,
        "Size": _size(found.kind, found.length),
        "Expires": _time(found.expires_at) if found.expires_at else "never",
        "Written": _time(found.written_at) if found.written_at else "unknown",
        "By": _writer(found) if found.written_at else "unknown",
    }
    output.report(as_json, found, "\n".join(f"{label:<9}{output.safe(text)}" for label, text in lines.items()))


def history(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """List the values that a key has kept, newest first."""
    store = scope.store()
    if not (versions := store.history(key)) and not store.exists(key):
        raise _no_such(key)
    if as_json:
        return output.say_json(versions)
    rows = ((_time(each.written_at), _writer(each), orjson.dumps(each.value).decode()) for each in versions)
    return output.table(("Written", "By", "Value"), rows, "None are kept. advance keeps them, and put with history.")


def revert(key: str, /, *, steps: int = 1, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Store an earlier value of a key again.

    Args:
        key: The key.
        steps: How many kept values to go back from the present one.
    """
    value = scope.store().revert(key, steps)
    output.report(as_json, {"value": value}, f"{key!r} is {orjson.dumps(value).decode()} again.")


def _time(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds")


def _writer(write: KeyInfo | Version) -> str:
    return f"{write.flow_name}, run {write.flow_run_id}" if write.flow_run_id else "outside a flow"


def _size(kind: str, length: int) -> str:
    return output.counted(length, "byte" if kind == "value" else "item")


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
    size = _size(row["kind"], row["size"])
    return row["key"], row["kind"], size, "never" if row["ttl"] is None else timedelta(seconds=round(row["ttl"]))


def scopes(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """List the scopes that hold a key."""
    rows = [{"scope": kind, "name": name} for kind, name in list_scopes(where.memory())]
    if as_json:
        output.say_json(rows)
    else:
        output.table(("Scope", "Name"), ((row["scope"], row["name"] or "") for row in rows), "Nothing is stored yet.")


def _no_such(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} in this scope. List them with `flow-memory keys`.")
