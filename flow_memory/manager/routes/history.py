"""Earlier and retired facts."""

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict, NotFound
from flow_memory.facts.items import HistoryItem
from flow_memory.manager.addresses import Packed
from flow_memory.manager.page import Paged, PageNumber, Posted, User, UserPage

router = APIRouter(prefix="/history")


@router.get("")
def listing(page: User, number: PageNumber = 1) -> Response:
    return page.render("history.html", paged=Paged(_versions(page), number))


@router.post("/{item_id}/restore")
def restore(page: User, form: Posted, item_id: Packed) -> Response:
    for each in _versions(page):
        if (each.item_id, each.retired_at.isoformat()) == (item_id, form["retired_at"]):
            try:
                page.facts.restore(item_id, retired_at=each.retired_at)
            except Conflict:
                errors = {"restore": "Nothing was restored, since another fact already says this."}
                return page.render("history.html", 409, paged=Paged([each], 1), errors=errors)
            return page.redirect(page.url("facts"), "Fact restored.")
    raise NotFound("This version is no longer in your history. It may have been restored already.")


@router.get("/{item_id}/delete")
def ask_to_delete(page: User, item_id: Packed) -> Response:
    return page.confirm(
        "Delete this fact from the history?",
        "It is erased with its earlier versions, and cannot be restored.",
        "Delete for good",
        page.url("history"),
        quoted=_retired(page, item_id).content,
    )


@router.post("/{item_id}/delete")
def delete(page: User, item_id: Packed) -> Response:
    page.facts.delete_memory(_retired(page, item_id).item_id)
    return page.redirect(page.url("history"), "Fact deleted.")


def _versions(page: UserPage) -> list[HistoryItem]:
    return [each for each in page.facts.history() if each.owner == page.owner]


def _retired(page: UserPage, item_id: str) -> HistoryItem:
    """Deleting takes every version with it, so a fact that is in use is not deleted from here."""
    found = next((each for each in _versions(page) if each.item_id == item_id), None)
    if found is None or page.item(item_id):
        raise NotFound("You have no such retired fact. It may have been restored or deleted.")
    return found
