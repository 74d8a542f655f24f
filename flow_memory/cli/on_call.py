"""The commands that find work which is stuck or late, and free it: `status`, `check`, `release` and `requeue`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any

import orjson
from cyclopts import Parameter, validators

from flow_memory.cli import output
from flow_memory.cli.options import PROJECT_SCOPE, AsJson, Scope, Seconds, Yes, ask, no_such_key
from flow_memory.errors import InvalidInput, NotFound, WrongKind
from flow_memory.store.editor.scope import ScopeEditor, list_scopes
from flow_memory.store.holds import holder_of
from flow_memory.store.status import (
    HoldRow,
    Row,
    Status,
    WatermarkRow,
    jobs_of,
    project_status,
    seconds_since,
    state_of,
    status_of,
)

_CHECK_FAILED = 3
_ITEM_WIDTH = 60


def status(*, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Show the holds, queues, dead letters, watermarks and other lists of the whole project, or of one scope."""
    parts = _status(scope, other_lists=True).parts()
    if not any(parts.values()):
        _warn_if_empty(scope)
    if as_json:
        return output.say_json({**parts, "holds": list(map(_hold_json, parts["holds"]))})
    _show_holds(parts["holds"])
    _section(
        "Queues",
        parts["queues"],
        ("Key", "Waiting", "Out", "Abandoned"),
        lambda row: (row.key, f"{row.length:,}", f"{row.out:,}", f"{row.abandoned:,}"),
    )
    _section(
        "Dead letters",
        parts["dead_letters"],
        ("Key", "Items", "From"),
        lambda row: (row.key, f"{row.length:,}", ", ".join(row.sources)),
    )
    _section("Watermarks", parts["watermarks"], ("Key", "Age", "By"), _watermark_cells)
    return _section(
        "Other lists, which no job has been taken from",
        parts["other_lists"],
        ("Key", "Items", "Changed"),
        lambda row: (row.key, f"{row.length:,}", _ago(row.written_at)),
    )


def check(
    key: str,
    /,
    *,
    max_age: Seconds = None,
    max_length: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
    missing_ok: bool = False,
    scope: Scope = PROJECT_SCOPE,
    as_json: AsJson = False,
) -> int:
    """For a monitor: print one line, and exit with status 3 if a key is missing, too old or too long.

    Args:
        key: The key.
        max_age: The longest time since it changed: seconds, or a number with s, m, h or d, such as 90m.
        max_length: The most items in a list or dictionary. A queue's abandoned and silent jobs count too.
        missing_ok: Pass if there is no such key, as for dead letters that have never had an item.
    """
    store = scope.store()
    found = store.info(key)
    stuck = sum(state_of(job) != "held" for job in jobs_of(store, key))
    is_value = found is not None and found.kind == "value"
    if is_value and max_length is not None:
        raise WrongKind(f"Key {key!r} holds a single value, and --max-length is for a list or a dictionary.")
    length = None if is_value else (found.length if found else 0) + stuck
    age = seconds_since(found.written_at) if found else None

    findings: list[tuple[bool, str]] = []  # whether each is as it should be, and how to say it
    if found is None:
        findings.append((missing_ok, "is not in this scope"))
    elif age is None:
        findings.append((max_age is None, "has no known age, since release 0.1 wrote it last"))
    else:
        is_fresh = max_age is None or age <= max_age
        excess = "" if is_fresh else f" (the limit is {output.duration(max_age or 0)})"
        findings.append((is_fresh, f"changed {output.duration(age)} ago{excess}"))
    if length is not None and (found or stuck):
        is_short = max_length is None or length <= max_length
        jobs = f", counting {output.counted(stuck, 'job')} whose worker has stopped" if stuck else ""
        excess = "" if is_short else f" (the limit is {max_length:,})"
        findings.append((is_short, f"has {output.counted(length, 'item')}{jobs}{excess}"))

    ok = all(is_well for is_well, _ in findings)
    text = f"{'OK' if ok else 'FAILED'}: {key!r} {' and '.join(words for _, words in findings)}."
    output.report(as_json, {"ok": ok, "age": age, "length": length, "message": text}, text)
    return 0 if ok else _CHECK_FAILED


def release(hold_id: str, /, *, yes: Yes = False, scope: Scope = PROJECT_SCOPE, as_json: AsJson = False) -> None:
    """Free a lock or a claim, or put a job back at the head of its queue. Asks first if its holder is alive.

    Args:
        hold_id: The hold's id, as status prints it.
    """
    gone = NotFound(f"There is no hold {hold_id!r}. It may have ended. `flow-memory status` lists the holds.")
    if (row := next((row for row in _status(scope).holds if row.hold.id == hold_id), None)) is None:
        raise gone
    hold = row.hold
    what = f"{hold.kind} on {hold.key!r} in {output.scope_label(row.scope, row.name)}"
    if row.state == "held" and not yes:
        risk = (
            f"The {what} is held by {holder_of(hold)}, which seems to be alive. "
            "Releasing it does not stop the holder, so two may do the work at once."
        )
        ask(f"{risk} Release it?", risk=risk, declined="Nothing was released.")
    if not scope.memory().scope(row.scope, row.name).release(hold):
        raise gone
    back = " It is back at the head of its queue." if hold.kind == "job" else ""
    output.report(as_json, {"released": True}, f"Released the {what}.{back}")


def requeue(
    dead_letter: str,
    key: str | None = None,
    /,
    *,
    yes: Yes = False,
    scope: Scope = PROJECT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Give every item in a list of dead letters a fresh start. Asks first unless they all came from that key.

    Args:
        dead_letter: The key of the dead letters.
        key: The queue to move them to, or the key of their once. By default the one that they came from.
    """
    store = scope.store()
    if (found := store.info(dead_letter)) is None:
        raise no_such_key(dead_letter)
    if found.kind != "list":
        raise WrongKind(f"Key {dead_letter!r} is not a list of dead letters. `flow-memory status` shows those.")
    if not found.length:
        return output.report(as_json, {"requeued": 0}, f"{dead_letter!r} is empty.")
    sources = ScopeEditor(store).dead_letter_sources(dead_letter)
    origin = f"The items of {dead_letter!r} came from {' and '.join(map(repr, sources)) or 'no queue that is known'}."
    if key is None:
        if len(sources) != 1:
            raise InvalidInput(f"{origin} Pass the queue to move them to as well.")
        (key,) = sources
    # With a mistyped key or swapped arguments, no worker would find them. In a once's list they would count as done.
    if sources != [key] and not yes:
        risk = f"{origin} This adds them all to {key!r}."
        ask(f"{risk} Go on?", risk=risk, declined="Nothing was requeued.")
    moved = store.requeue(dead_letter, key)
    text = f"Requeued {output.counted(moved, 'item')} of {dead_letter!r} for {key!r}."
    return output.report(as_json, {"requeued": moved}, text)


def _status(scope: Scope, *, other_lists: bool = False) -> Status:
    """The status of the scope that a flag names, or without one, of every scope."""
    if scope.chosen()[0] == "project":
        return project_status(scope.memory(), other_lists=other_lists)
    return status_of([scope.store()], other_lists=other_lists)


def _warn_if_empty(scope: Scope) -> None:
    """A mistyped name or a missing setting must not look like a project in good health."""
    memory, (kind, name) = scope.memory(), scope.chosen()
    if not (stored := list_scopes(memory)):
        output.warn(f"Project {memory.project!r} has no keys in this store. Check --project and --url.")
    elif name is not None and (kind, name) not in stored:
        output.warn(
            f"There are no keys in {output.scope_label(kind, name)}. `flow-memory scopes` shows where some are."
        )


def _show_holds(rows: list[HoldRow]) -> None:
    """One table for each scope and holder. As columns, those two would not fit a terminal."""
    groups: defaultdict[str, list[HoldRow]] = defaultdict(list)
    for row in rows[: output.MOST_ROWS]:
        holder = output.writer(row.hold.flow_name, row.hold.flow_run_id)
        groups[f"In {output.scope_label(row.scope, row.name)} ({output.safe(holder)}):"].append(row)
    output.say(f"Holds: {len(rows):,}")
    for heading, group in groups.items():
        output.say(heading)
        headings = "Id", "State", "Kind", "Key", "Item", "Held for", "Renewed"
        output.table(headings, map(_hold_cells, group), "", unbroken=("Id", "State", "Kind"))
    _end_section(rows)


def _section(title: str, rows: list[Any], headings: Sequence[str], cells: Callable[[Any], Sequence[str]]) -> None:
    output.say(f"{title}: {len(rows):,}")
    if shown := [(output.scope_label(row.scope, row.name), *cells(row)) for row in rows[: output.MOST_ROWS]]:
        output.table(("Scope", *headings), shown, "")
    _end_section(rows)


def _end_section(rows: Sequence[Row]) -> None:
    more = len(rows) - output.MOST_ROWS
    output.say(f"… and {more:,} more. Name a scope, or pass --json.\n" if more > 0 else "")


def _hold_json(row: HoldRow) -> dict[str, Any]:
    public = {name: value for name, value in vars(row.hold).items() if not name.startswith("_")}
    return {"scope": row.scope, "name": row.name, "state": row.state, **public}


def _hold_cells(row: HoldRow) -> Sequence[str]:
    hold = row.hold
    item = "" if hold.kind == "lock" else orjson.dumps(hold.item).decode()
    item = item if len(item) <= _ITEM_WIDTH else item[: _ITEM_WIDTH - 1] + "…"
    return hold.id, row.state, hold.kind, hold.key, item, _time_since(hold.since), _ago(hold.renewed_at)


def _watermark_cells(row: WatermarkRow) -> Sequence[str]:
    if row.age is None:
        return row.key, "unknown", "unknown"
    return row.key, output.duration(row.age), output.writer(row.flow_name, row.flow_run_id)


def _ago(moment: datetime | None) -> str:
    return f"{_time_since(moment)} ago" if moment else ""


def _time_since(moment: datetime | None) -> str:
    seconds = seconds_since(moment)
    return "" if seconds is None else output.duration(seconds)
