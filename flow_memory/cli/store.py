"""The commands for scopes, keys, and the items of lists and dictionaries."""

from datetime import UTC, datetime
from typing import Any

import orjson

from flow_memory.cli import output
from flow_memory.cli.options import (
    HERE,
    PROJECT_SCOPE,
    AsJson,
    Scope,
    Seconds,
    Typed,
    TypedAsJson,
    Where,
    no_such_key,
    typed_value,
)
from flow_memory.errors import InvalidInput, NotFound
from flow_memory.store.editor.scope import ScopeEditor, list_scopes
from flow_memory.store.holds import Hold
from flow_memory.store.status import has_item, jobs_of, state_of

_MISSING = object()
_JOBS_NAMED = 10


def get(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Print a key's value: text as it is, anything else as JSON."""
    value = scope.store().get(key, default=_MISSING)
    if value is _MISSING:
        raise no_such_key(key)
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
    _warn_of_spaces(key)
    if written and not as_json:
        _warn_of_text(given, None if was_text else f"{key!r} held a number or other JSON, and now holds text.")
    text = f"Stored {key!r}." if written else f"{key!r} exists, and was left alone."
    output.report(as_json, {"written": written}, text)


def remove(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Delete a key. A queue's abandoned jobs go with it, and those that a worker still has are named."""
    store = scope.store()
    removed = store.remove(key)
    jobs = jobs_of(store, key)
    dropped, left = ScopeEditor(store).drop_abandoned_jobs(jobs), [job for job in jobs if not job.lapsed]
    if left:
        output.warn(
            f"Jobs that workers have taken from {key!r} are not removed: {_named(left)}. One that fails brings "
            "the queue back. To drop them, run `flow-memory release ID` for each, then remove the key again."
        )
    if not (removed or dropped):
        raise no_such_key(key)
    ids = {name: [job.id for job in some] for name, some in (("jobs_removed", dropped), ("jobs_left", left)) if some}
    also = f", with {output.counted(len(dropped), 'job')} taken from it: {_named(dropped)}" if dropped else ""
    output.report(as_json, {"removed": True, **ids}, f"Removed {key!r}{also}.")


def expire(
    key: str, after: Seconds = None, /, *, never: bool = False, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """Set or clear a key's expiry.

    Args:
        key: The key.
        after: How long from now: seconds, or a number with s, m, h or d, such as 90m.
        never: Clear the expiry.
    """
    if never == (after is not None):
        raise InvalidInput(f"Say when key {key!r} expires: pass either a duration, such as 90m, or --never.")
    store = scope.store()
    if not store.expire(key, after):
        raise no_such_key(key)
    # A Run key cannot outlast its run's lease, so report the expiry that the key has, not the one that was asked for.
    expires_at = found.expires_at if (found := store.info(key)) else datetime.now(UTC)
    text = f"{key!r} expires at {output.moment(expires_at)}." if expires_at else f"{key!r} never expires."
    output.report(as_json, {"expires_at": expires_at}, text)


def info(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Show a key's kind, size and expiry, and which run last wrote it."""
    if (found := scope.store().info(key)) is None:
        raise no_such_key(key)
    lines = {
        "Kind": found.kind,
        "Size": _size(found.kind, found.length),
        "Expires": output.moment(found.expires_at) if found.expires_at else "never",
        "Written": output.moment(found.written_at) if found.written_at else "unknown",
        "By": output.writer(found.flow_name, found.flow_run_id) if found.written_at else "unknown",
    }
    output.report(as_json, found, output.labelled(lines.items()))


def history(key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """List the values that a key has kept, newest first."""
    store = scope.store()
    if not (versions := store.history(key)) and not store.exists(key):
        raise no_such_key(key)
    rows = (
        (
            output.moment(each.written_at),
            output.writer(each.flow_name, each.flow_run_id),
            orjson.dumps(each.value).decode(),
        )
        for each in versions
    )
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
    shown = found[: limit or (None if as_json else output.MOST_ROWS)]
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
    store, given = scope.store(), typed_value(item, as_json)
    jobs = jobs_of(store, key)  # read first, since a unique add drops the equal jobs that are abandoned
    added = store.add_to_list(key, given, unique=unique)
    equal = [job for job in jobs if has_item(job, given)]
    if dropped := [job for job in equal if unique and job.lapsed]:
        output.warn(f"The item in {key!r} takes the place of an equal job: {_named(dropped)}.")
    if added and (out := [job for job in equal if job not in dropped]):
        output.warn(f"An equal job has been taken from {key!r} and is not done: {_named(out)}. It may be done twice.")
    _warn_of_spaces(key)
    if added and not as_json:
        has_text = (ScopeEditor(store).read(key, 0) or b'"').startswith(b'"')
        _warn_of_text(given, None if has_text else f"{key!r} holds numbers or other JSON, and this item is text.")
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
    store, given = scope.store(), typed_value(value, as_json)
    was_text = as_json or isinstance(store.get_from_dictionary(key, item_key), str | None)
    is_new = store.add_to_dictionary(key, item_key, given)
    _warn_of_spaces(key, item_key)
    if not as_json:
        _warn_of_text(given, None if was_text else f"{item_key!r} held a number or other JSON, and now holds text.")
    output.report(as_json, {"new": is_new}, f"{'Added' if is_new else 'Replaced'} {item_key!r} in {key!r}.")


def remove_from_dictionary(
    key: str, item_key: str, /, *, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False
) -> None:
    """Remove an item from a dictionary."""
    if not scope.store().remove_from_dictionary(key, item_key):
        raise NotFound(f"There is no item {item_key!r} in a dictionary {key!r} in this scope.")
    output.report(as_json, {"removed": True}, f"Removed {item_key!r} from {key!r}.")


def _time_left(seconds: float | None) -> str:
    return "never" if seconds is None else output.duration(seconds)


def _size(kind: str, length: int) -> str:
    return output.counted(length, "byte" if kind == "value" else "item")


def _warn_of_text(given: Any, mismatch: str | None) -> None:
    """Warn of text that was probably meant as JSON. `mismatch` says what JSON it has replaced or joined, if any."""
    if not mismatch and given.strip().lower() in ("true", "false", "null"):
        mismatch = "This is stored as text, which a flow's `if` takes for true whatever it says."
    if mismatch:
        output.warn(f"{mismatch} To store a number or other JSON, pass --json.")


def _warn_of_spaces(*keys: str) -> None:
    for key in keys:
        if key != key.strip():
            output.warn(f"The key {key!r} starts or ends with a space, so it is another key than {key.strip()!r}.")


def _named(jobs: list[Hold]) -> str:
    """The ids and states of the first few jobs."""
    more = f" and {len(jobs) - _JOBS_NAMED:,} more" if len(jobs) > _JOBS_NAMED else ""
    return ", ".join(f"{job.id} ({state_of(job)})" for job in jobs[:_JOBS_NAMED]) + more
