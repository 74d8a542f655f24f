"""The operator's start page, which shows what is held, waiting or late, with *Release* and *Requeue*."""

import math
from typing import Literal

from fastapi import APIRouter, Response

from flow_memory.errors import NotFound
from flow_memory.manager import display, holds
from flow_memory.manager.addresses import Packed, unpack, url
from flow_memory.manager.page import Operator, OperatorPage, Paged, PageNumber, Posted, Search
from flow_memory.manager.routes.scopes import STATUS_SECONDS, Scope, render, steps_to
from flow_memory.store.editor import snapshots
from flow_memory.store.editor.scope import ScopeEditor
from flow_memory.store.holds import Hold, holder_of
from flow_memory.store.status import project_status, state_of

router = APIRouter()

Part = Literal["holds", "queues", "dead_letters", "watermarks", "other_lists"]
_FIRST_ROWS = 10
_ENDED = "That hold had ended already, so nothing was released."
_AFTER_RELEASE = {
    "lock": "The next run that asks for the lock gets it.",
    "claim": "The next run that comes to this item works on it.",
    "job": "The job goes back to the head of its queue, and this attempt is not counted.",
}


@router.get("/status")
def status(
    page: Operator, q: Search = "", show: Part | None = None, every: bool = False, number: PageNumber = 1
) -> Response:
    """The first rows of each part, or with `show` one part in pages. Only the plain start page may skip scopes."""
    has_lists = show in (None, "other_lists")  # they take a scan of every key, which another tab should not wait for
    found = project_status(page.memory, math.inf if q or show or every else STATUS_SECONDS, other_lists=has_lists)
    parts = {name: holds.matching(rows, q) for name, rows in found.parts().items()}
    paged = Paged(parts[show], number) if show else None
    return render(
        page,
        "status.html",
        None,
        section="status",
        query=q,
        show=show,
        has_lists=has_lists,
        unread=found.unread,
        parts=parts,
        shown={show: paged.rows} if paged else {name: rows[:_FIRST_ROWS] for name, rows in parts.items()},
        pages=paged and paged.pages,
    )


@router.get("/store/{kind}/{name}/holds/{hold_id}/release")
def ask_to_release(page: Operator, scope: Scope, hold_id: str) -> Response:
    hold = _hold(scope, hold_id)
    return _ask_to_release(page, scope, hold) if hold else _leave(page, scope, _ENDED)


@router.post("/store/{kind}/{name}/holds/{hold_id}/release")
def release(page: Operator, form: Posted, scope: Scope, hold_id: str) -> Response:
    hold = _hold(scope, hold_id)
    # A holder that was silent has renewed, so the warning that it is alive has not been seen.
    if hold and state_of(hold) == "held" and form.is_stale("held"):
        return _ask_to_release(page, scope, hold)
    if not hold or not scope.store.release(hold):
        return _leave(page, scope, _ENDED)
    return _leave(
        page, scope, "Released. The job is back at the head of its queue." if hold.kind == "job" else "Released."
    )


@router.get("/store/{kind}/{name}/keys/{key}/requeue")
def ask_to_requeue(page: Operator, scope: Scope, key: Packed, to: Packed) -> Response:
    now, others = snapshots.snapshot(scope, key), _other_sources(scope, key, to)
    warning = (
        "Their attempts count from 1 again. A queue gets them at its end, and a once tries each when it next comes."
    )
    if others:
        names = ", ".join(f"“{display.visible(each)}”" for each in others)
        warning += f" Some may have come from {names}. They cannot be told apart, so those go there too."
    return page.confirm(
        f"Requeue {display.counted(now.entry.length, 'item')} for “{display.visible(display.clip(to, 60))}”?",
        warning,
        "Requeue",
        url("status"),
        quoted=f"{display.visible(key)}\n\n{now.excerpt}",
        seen=now.seen,
        done="moved",
        regardless="Requeue whatever it holds now",
    )


@router.post("/store/{kind}/{name}/keys/{key}/requeue")
def requeue(page: Operator, form: Posted, scope: Scope, key: Packed, to: Packed) -> Response:
    _other_sources(scope, key, to)
    if not form["regardless"] and form.is_stale(snapshots.snapshot(scope, key).seen):
        return ask_to_requeue(page, scope, key, to)
    moved = scope.store.requeue(key, to)
    return page.redirect(page.back(url("status")), f"{display.counted(moved, 'item')} requeued.")


def _hold(scope: ScopeEditor, hold_id: str) -> Hold | None:
    return next((hold for hold in scope.store.holds() if hold.id == hold_id), None)


def _leave(page: OperatorPage, scope: ScopeEditor, notice: str) -> Response:
    """Go back, but not to the page of a missing key, which exists only while something of that key is held."""
    back = page.back(url("status"))
    start, _, key = back.partition("?")[0].rpartition("/")
    is_gone = start == url(*steps_to(scope), "keys") and not scope.entries([unpack(key)])
    return page.redirect(url(*steps_to(scope)) if is_gone else back, notice)


def _ask_to_release(page: OperatorPage, scope: ScopeEditor, hold: Hold) -> Response:
    state = state_of(hold)
    risk = {
        "held": "Its holder seems alive. Releasing does not stop it, so two may do the work at once.",
        "silent": "Its holder has missed two renewals, and has probably died. If it has not, two may do the work.",
    }.get(state, "Its lease has ended.")
    return page.confirm(
        f"Release this {hold.kind}?",
        f"{risk} {_AFTER_RELEASE[hold.kind]}",
        "Release",
        url("status"),
        quoted=f"{display.scope_line(scope)}\n{display.clip(holds.line_for(hold), 500)}\nHeld by {holder_of(hold)}",
        seen=state,
        done="released",
    )


def _other_sources(scope: ScopeEditor, key: str, target: str) -> list[str]:
    """The keys besides `target` that have sent items to these dead letters."""
    if target not in (sources := scope.dead_letter_sources(key)):
        raise NotFound(f"Key {key!r} holds no dead letters of {target!r}. It may have been removed.")
    return [each for each in sources if each != target]
