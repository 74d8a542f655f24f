"""The commands for scopes, keys, and the items of lists and dictionaries."""

import logging
from datetime import datetime, timedelta

import orjson

from flow_memory.cli import output
from flow_memory.cli.options import HERE, PROJECT_SCOPE, AsJson, Scope, Typed, TypedAsJson, Where, typed_value
from flow_memory.errors import InvalidInput, NotFound
from flow_memory.store.editor.scope import ScopeEditor, list_scopes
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
        history: How many of the values that are written with this option to keep.
    """
    store, given = scope.store(), typed_value(value, as_json)
    old = None if as_json else store.info(key)
    was_text = old is None or (old.kind == "value" and isinstance(store.get(key), str | None))
    written = store.put(key, given, ttl=ttl, if_absent=if_absent, history=history)
    if written and not was_text:
        _warn_of_text(f"{key!r} held a number or other JSON, and now holds text.")
    text = f"Stored {key!r}." if written else f"{key!r} exists, and was left alone."
    output.report(as_json, {"written": written}, text)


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
    output.report(as_json, found, output.labelled(lines.items()))


def history(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """List the values that a key has kept, newest first."""
    store = scope.store()
    if not (versions := store.history(key)) and not store.exists(key):
        raise _no_such(key)
    rows = ((_time(each.written_at), _writer(each), orjson.dumps(each.value).decode()) for each in versions)
    empty = "No values are kept. They are kept by advance, and by put with --history."
    output.report_rows(as_json, versions, ("Written", "By", "Value"), rows, empty)


def revert(key: str, /, *, steps: int = 1, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Store an earlier value of a key again.

    Args:
        key: The key.
        steps: How many kept values to go back from the present one.
    """
    value = scope.store().revert(key, steps)
    output.report(as_json, {"value": value}, f"{key!r} is {orjson.dumps(value).decode()} again.")


def keys(
    prefix: str = "", /, *, limit: int | None = None, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """List a scope's keys, with kind, size and expiry.

    Args:
        prefix: Only the keys that start with this.
        limit: The most keys to list. By default 200 in a table, and all as JSON.
    """
    store = scope.store()
    found = store.keys(prefix)
    if limit is not None and limit < 1:
        raise InvalidInput("--limit must be a whole number, 1 or more.")
    shown = found[: limit or (None if as_json else _ROWS)]
    entries = ScopeEditor(store).entries(shown)
    ttls = {each.key: None if each.ms_left is None else each.ms_left / 1000 for each in entries}
    data = [{"key": each.key, "kind": each.kind, "size": each.length, "ttl": ttls[each.key]} for each in entries]
    rows = ((each.key, each.kind, _size(each.kind, each.length), _time_left(ttls[each.key])) for each in entries)
    empty = "No keys here. `flow-memory scopes` shows where some are."
    output.report_rows(as_json, data, ("Key", "Kind", "Size", "Expires in"), rows, empty)
    if len(shown) < len(found) and not as_json:
        output.say(f"… and {len(found) - len(shown):,} more. Pass a prefix, or --limit.")


def scopes(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """List the scopes that hold a key."""
    found = list_scopes(where.memory())
    data, rows = [{"scope": kind, "name": name} for kind, name in found], ((kind, name or "") for kind, name in found)
    output.report_rows(as_json, data, ("Scope", "Name"), rows, "Nothing is stored yet.")


def add_to_list(
    key: str, item: Typed, /, *, unique: bool = False, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False
) -> None:
    """Add an item at the end of a list.

    Args:
        key: The list's key.
        item: The text to add, or - to read it from standard input.
        unique: Add nothing if an equal item is there.
    """
    store = scope.store()
    added = store.add_to_list(key, typed_value(item, as_json), unique=unique)
    if added and not as_json and not (ScopeEditor(store).read(key, 0) or b'"').startswith(b'"'):
        _warn_of_text(f"{key!r} holds numbers or other JSON, and this item is text.")
    output.report(as_json, {"added": added}, f"Added to {key!r}." if added else f"{key!r} has this item already.")


def remove_from_list(key: str, item: Typed, /, *, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False) -> None:
    """Remove the first equal item from a list.

    Args:
        key: The list's key.
        item: The text to remove, or - to read it from standard input.
    """
    if not scope.store().remove_from_list(key, typed_value(item, as_json)):
        hint = "" if as_json else " For a number or other JSON, pass --json."
        raise NotFound(f"There is no such item in a list {key!r} in this scope.{hint}")
    output.report(as_json, {"removed": True}, f"Removed from {key!r}.")


def add_to_dictionary(
    key: str, item_key: str, value: Typed, /, *, scope: Scope = PROJECT_SCOPE, as_json: TypedAsJson = False
) -> None:
    """Add or replace an item of a dictionary.

    Args:
        key: The dictionary's key.
        item_key: The item's key.
        value: The text to store, or - to read it from standard input.
    """
    store = scope.store()
    was_text = as_json or isinstance(store.get_from_dictionary(key, item_key), str | None)
    is_new = store.add_to_dictionary(key, item_key, typed_value(value, as_json))
    if not was_text:
        _warn_of_text(f"{item_key!r} held a number or other JSON, and now holds text.")
    output.report(as_json, {"new": is_new}, f"{'Added' if is_new else 'Replaced'} {item_key!r} in {key!r}.")


def remove_from_dictionary(
    key: str, item_key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """Remove an item from a dictionary."""
    if not scope.store().remove_from_dictionary(key, item_key):
        raise NotFound(f"There is no item {item_key!r} in a dictionary {key!r} in this scope.")
    output.report(as_json, {"removed": True}, f"Removed {item_key!r} from {key!r}.")


def _time(moment: datetime) -> str:
    return moment.isoformat(" ", "seconds")


def _time_left(seconds: float | None) -> str:
    return "never" if seconds is None else str(timedelta(seconds=round(seconds)))


def _writer(write: KeyInfo | Version) -> str:
    return f"{write.flow_name}, run {write.flow_run_id}" if write.flow_run_id else "outside a flow"


def _size(kind: str, length: int) -> str:
    return output.counted(length, "byte" if kind == "value" else "item")


def _warn_of_text(what_happened: str) -> None:
    logging.getLogger("flow_memory").warning("%s To store a number or other JSON, pass --json.", what_happened)


def _no_such(key: str) -> NotFound:
    return NotFound(f"There is no key {key!r} in this scope. List them with `flow-memory keys`.")
