"""A key's history, and going back to one of its values."""

from contextlib import suppress

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict
from flow_memory.manager import display
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Operator, PageNumber, Pages, Posted
from flow_memory.manager.routes.scopes import Scope, render, steps_to
from flow_memory.store.editor import history, snapshots

router = APIRouter()


@router.get("/history")
def show_history(page: Operator, scope: Scope, key: Packed, number: PageNumber = 1) -> Response:
    now, pages = snapshots.snapshot(scope, key), Pages(history.count_versions(scope, key), number)
    return render(
        page,
        "versions.html",
        scope,
        key=key,
        now=now,
        is_kept=history.is_newest_version(scope, now),
        rows=history.version_page(scope, key, pages.start, PAGE_SIZE),
        pages=pages,
        back=page.back(url(*steps_to(scope), "keys", key)),
    )


@router.get("/revert")
def ask_to_revert(page: Operator, scope: Scope, key: Packed, version: str) -> Response:
    now, wanted = snapshots.snapshot(scope, key), history.find_version(scope, key, version)
    is_kept = history.is_newest_version(scope, now)
    return page.confirm(
        f"Go back to the value of {display.exactly(wanted.written_at)}?",
        f"What the key holds now {'stays in its history' if is_kept else 'is not in its history, and will be lost'}.",
        "Revert",
        url(*steps_to(scope), "keys", key, "history"),
        quoted=f"Now: {display.clip(now.excerpt, 450)}\n\nAfter: {display.pretty(wanted.value)}",
        seen=now.seen,
    )


@router.post("/revert")
def revert(page: Operator, form: Posted, scope: Scope, key: Packed, version: str) -> Response:
    now, wanted = snapshots.snapshot(scope, key), history.find_version(scope, key, version)
    if not form.is_stale(now.seen):
        with suppress(Conflict):
            scope.overwrite(key, now.contents, wanted.value)
            return page.redirect(page.back(url(*steps_to(scope), "keys", key, "history")), "Reverted.")
    return ask_to_revert(page, scope, key, version)
