"""The history of a user's facts. A row is one version, identified by its fact's id and when it was retired."""

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict, NotFound
from flow_memory.facts import forms
from flow_memory.facts.items import HistoryItem
from flow_memory.manager.addresses import Packed
from flow_memory.manager.display import text_digest
from flow_memory.manager.page import Paged, PageNumber, Posted, User, UserPage

router = APIRouter(prefix="/history")


@router.get("")
def listing(page: User, number: PageNumber = 1) -> Response:
    return page.render("history.html", paged=Paged(_versions(page), number))


@router.get("/{item_id}/restore")
def choose_again(page: User) -> Response:
    """Where a restore that was refused asks again: the list, which has its button."""
    return page.redirect(page.back(page.url("history")), page.notice)


@router.post("/{item_id}/restore")
def restore(page: User, form: Posted, item_id: Packed) -> Response:
    """Restore a version, but first show any text that it would replace and that the page did not show in full.

    With `newer=ask`, also ask whether to retire the other fact that replaced it.
    """
    version = _version(page, item_id, form["retired_at"])
    newer = forms.successor(page.facts, version, _versions(page))
    current = page.item(item_id)
    replaced = current if current and current.content != version.content else None
    is_unseen = replaced and form.is_stale(text_digest(replaced.content), "seen_current")
    if is_unseen or (newer and (form["newer"] == "ask" or form.is_stale(text_digest(newer.content)))):
        status = 200 if form["newer"] == "ask" else 409
        return page.render("restore.html", status, version=version, current=replaced, newer=newer)
    retires = bool(newer and form["newer"] == "retire")
    try:
        forms.restore(page.facts, version, current, newer if retires else None)
    except Conflict:
        errors = {"restore": "Nothing was restored: another fact already says this, or one has just changed."}
        return page.render("history.html", 409, paged=Paged([version], 1), errors=errors)
    note = " The newer one is in the history." if retires else " The newer one stays too." if newer else ""
    return page.redirect(page.back(page.url("facts")), f"Fact restored.{note}")


@router.get("/{item_id}/delete")
def ask_to_delete(page: User, item_id: Packed, retired_at: str = "") -> Response:
    return page.confirm(
        "Delete this from the history?",
        "It cannot be restored." if retired_at else "It is erased with its earlier versions, and cannot be restored.",
        "Delete for good",
        page.url("history"),
        quoted=(_version(page, item_id, retired_at) if retired_at else _retired(page, item_id)).content,
    )


@router.post("/{item_id}/delete")
def delete(page: User, item_id: Packed, retired_at: str = "") -> Response:
    if retired_at:
        page.facts.delete_version(item_id, _version(page, item_id, retired_at).retired_at)
    else:
        page.facts.delete_memory(_retired(page, item_id).item_id)
    return page.redirect(page.back(page.url("history")), "Deleted from the history.")


def _versions(page: UserPage) -> list[HistoryItem]:
    return [each for each in page.facts.history() if each.owner == page.owner]


def _version(page: UserPage, item_id: str, retired_at: str) -> HistoryItem:
    for each in _versions(page):
        if (each.item_id, each.retired_at.isoformat()) == (item_id, retired_at):
            return each
    raise NotFound("This version is no longer in your history. It may have been restored or deleted.")


def _retired(page: UserPage, item_id: str) -> HistoryItem:
    """A fact that is only in the history. Deleting by id erases every version, so a current fact is refused."""
    found = next((each for each in _versions(page) if each.item_id == item_id), None)
    if found is None or page.item(item_id):
        raise NotFound("You have no such retired fact. It may have been restored or deleted.")
    return found
