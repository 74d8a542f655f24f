"""Removing an item, a key, many keys or a whole scope. Each asks first, and names the jobs that it affects."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict, NotFound
from flow_memory.manager import display, holds
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import Form, Operator, OperatorPage, Posted
from flow_memory.manager.routes.entries import AskedSlot, existing, list_of_keys, way_back
from flow_memory.manager.routes.scopes import Scope, render, steps_to
from flow_memory.store.editor import history, snapshots
from flow_memory.store.editor.scope import ScopeEditor, missing
from flow_memory.store.editor.snapshots import Selection, Snapshot
from flow_memory.store.holds import Hold
from flow_memory.store.status import jobs_of

router = APIRouter(prefix="/store/{kind}/{name}")

_LINES_QUOTED = 12
_WHATEVER = "Remove whatever it holds now"


@router.get("/keys/{key}/remove")
def ask_to_remove(page: Operator, scope: Scope, key: Packed, slot: AskedSlot, was: str = "") -> Response:
    if slot is None:
        return _ask_to_remove_key(page, scope, key)
    found = existing(scope, key, slot, was)
    return page.confirm(
        "Remove this item?",
        "It cannot be brought back.",
        "Remove item",
        way_back(page, scope, key, slot),
        quoted=f"{display.visible(str(found.slot))}: {found.json.decode()}",
        seen=found.seen,
        regardless=_WHATEVER if isinstance(slot, str) else "",
    )


@router.post("/keys/{key}/remove")
def remove(page: Operator, form: Posted, scope: Scope, key: Packed, slot: AskedSlot) -> Response:
    if slot is None:
        with suppress(Conflict):
            return page.redirect(list_of_keys(page, scope), _remove_key(scope, key, form))
        return _ask_to_remove_key(page, scope, key)
    with suppress(Conflict):
        scope.remove_item(key, slot, form.seen_at(slot))
        return page.redirect(way_back(page, scope, key, slot), "Item removed.")
    if scope.locate(key, slot, form["seen"]):
        return ask_to_remove(page, scope, key, slot, form["seen"])
    return render(page, "item_gone.html", scope, 409, key=key, slot=slot, back=way_back(page, scope, key, slot))


@router.get("/clear")
def ask_to_clear(page: Operator, scope: Scope, q: str = "") -> Response:
    return _ask_to_clear(page, scope, q, snapshots.select(scope, q), _holds(scope))


@router.post("/clear")
def clear(page: Operator, form: Posted, scope: Scope, q: str = "") -> Response:
    """`q` is not trimmed here, since that could only widen what is removed."""
    held = _holds(scope)
    if q or "seen" in form:
        shown = snapshots.select(scope, q)
        now = _seen(shown, held)
        is_same_keys = now.partition(".")[0] == form["seen"].partition(".")[0]
        if form.is_stale(now) and not (form["regardless"] and is_same_keys):
            return _ask_to_clear(page, scope, q, shown, held)
        if q or shown.entries:
            return page.redirect(url(*steps_to(scope), q=q or None), _remove_keys(scope, shown, held, form))
    scope.store.clear()
    jobs = sum(hold.kind == "job" for hold in held)
    with_jobs = f", with {display.counted(jobs, 'taken job')}" if jobs else ""
    return page.redirect(url("store"), f"Scope cleared{with_jobs}.")


def _ask_to_remove_key(page: OperatorPage, scope: ScopeEditor, key: str) -> Response:
    now, jobs = _snapshot(scope, key), jobs_of(scope.store, key)
    if now:
        held = "Its value" if now.entry.kind == "value" else f"Its {display.counted(now.entry.length, 'item')}"
        warning = f"{held}{' and its history' if history.count_versions(scope, key) else ''} cannot be brought back."
    elif _abandoned(jobs):
        warning = "The list itself has gone."
    else:
        raise missing(key)
    return page.confirm(
        "Remove this key?",
        warning + holds.jobs_note(_abandoned(jobs), _out(jobs), is_done=False),
        "Remove key",
        way_back(page, scope, key),
        quoted=display.visible(key) + (f"\n\n{now.excerpt}" if now else ""),
        seen=_key_seen(now, jobs),
        regardless=_WHATEVER,
    )


def _remove_key(scope: ScopeEditor, key: str, form: Form) -> str:
    """Remove it with its abandoned jobs, and return the notice. Raise `Conflict` if it is not as it was shown."""
    jobs = jobs_of(scope.store, key)
    if form["regardless"] or "seen" not in form:
        was_there = scope.store.remove(key)
    else:
        now = _snapshot(scope, key)
        if (now or _abandoned(jobs)) and form.is_stale(_key_seen(now, jobs)):
            raise Conflict
        if now:
            snapshots.remove_key(scope, now)
        was_there = now is not None
    dropped = scope.drop_abandoned_jobs(jobs)
    notice = "Key removed." if was_there or dropped else "The key had gone already."
    return notice + holds.jobs_note(dropped, jobs_of(scope.store, key), is_done=True)


def _remove_keys(scope: ScopeEditor, shown: Selection, held: Sequence[Hold], form: Form) -> str:
    removed = snapshots.remove_keys(scope, shown, regardless=bool(form["regardless"]))
    notice = f"{display.counted(len(removed), 'key')} removed."
    if left := len(shown.entries) - len(removed):
        notice += f" {left:,} changed just then, and {'was' if left == 1 else 'were'} left."
    jobs = _jobs_from(removed, held)
    return notice + holds.jobs_note(scope.drop_abandoned_jobs(jobs), _out(jobs), is_done=True)


def _ask_to_clear(page: OperatorPage, scope: ScopeEditor, text: str, shown: Selection, held: list[Hold]) -> Response:
    back, keys = url(*steps_to(scope), q=text or None), [entry.key for entry in shown.entries]
    if not keys and text:
        return page.redirect(page.back(back), "No key matches now, so nothing was removed.")
    seen = _seen(shown, held)
    if not keys:
        warning = "It has no keys. Its idempotency keys can be used again."
        counts = Counter("abandoned job" if hold.kind == "job" and hold.lapsed else hold.kind for hold in held)
        if counts:
            warning += f" It deletes {', '.join(display.counted(count, kind) for kind, count in counts.items())}."
        if any(hold.kind == "job" for hold in held):
            warning += " Those jobs will not be tried again. To keep one, release it instead."
        quoted = _quoted(scope, [holds.line_for(hold) for hold in sorted(held, key=lambda hold: hold.kind != "job")])
        return page.confirm("Clear this scope?", warning, "Clear scope", back, quoted=quoted, seen=seen)
    counted, jobs = display.counted(len(keys), "key"), _jobs_from(keys, held)
    which = f"with “{display.clip(text, 60)}” in the name" if text else "of this scope"
    return page.confirm(
        f"Remove the {'first ' if shown.has_more else ''}{counted} {which}?",
        f"Flows that use them will find nothing. This cannot be undone.{' The other keys stay.' if text else ''}"
        + holds.jobs_note(_abandoned(jobs), _out(jobs), is_done=False),
        f"Remove {counted}",
        back,
        quoted=_quoted(scope, keys),
        seen=seen,
        regardless="Remove these, whatever they hold now",
    )


def _quoted(scope: ScopeEditor, names: Sequence[str]) -> str:
    """The scope's name, and then a line for each of the first few names."""
    lines = [display.visible(display.clip(name, 64)) for name in names[:_LINES_QUOTED]]
    if len(names) > _LINES_QUOTED:
        lines.append(f"and {len(names) - _LINES_QUOTED:,} more")
    return "\n".join([display.scope_line(scope), *([""] if lines else []), *lines])


def _seen(shown: Selection, held: Sequence[Hold]) -> str:
    """A digest of which keys and holds would go, a dot, and a digest of what the keys hold."""
    keys = [entry.key for entry in shown.entries]
    going = _abandoned(_jobs_from(keys, held)) if keys else held
    return f"{display.data_digest([keys, sorted(hold.id for hold in going)])}.{snapshots.writes_digest(shown.entries)}"


def _key_seen(now: Snapshot | None, jobs: Sequence[Hold]) -> str:
    return display.data_digest([now and now.seen, sorted(job.id for job in _abandoned(jobs))])


def _snapshot(scope: ScopeEditor, key: str) -> Snapshot | None:
    with suppress(NotFound):
        return snapshots.snapshot(scope, key)
    return None


def _holds(scope: ScopeEditor) -> list[Hold]:
    return [row.hold for row in holds.holds_of(scope)]


def _jobs_from(keys: Sequence[str], held: Sequence[Hold]) -> list[Hold]:
    wanted = set(keys)
    return [hold for hold in held if hold.kind == "job" and hold.key in wanted]


def _abandoned(jobs: Sequence[Hold]) -> list[Hold]:
    return [job for job in jobs if job.lapsed]


def _out(jobs: Sequence[Hold]) -> list[Hold]:
    return [job for job in jobs if not job.lapsed]
