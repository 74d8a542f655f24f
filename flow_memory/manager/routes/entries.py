"""One key: its value or items, and its expiry."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from flow_memory.errors import Conflict, FlowMemoryError, NotFound
from flow_memory.manager import display
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Operator, OperatorPage, PageNumber, Pages, Posted
from flow_memory.manager.routes.scopes import Scope, steps_to
from flow_memory.store import browsing
from flow_memory.store.browsing import Browser, decode

router = APIRouter(prefix="/store/{kind}/{name}/keys/{key}")

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
Position = Annotated[int, Query(ge=0, lt=2**53)]


def _place(index: Annotated[int | None, Query(ge=0, lt=2**53)] = None, item: str | None = None) -> browsing.Place:
    return item if index is None else index


Place = Annotated[browsing.Place, Depends(_place)]


@router.get("")
def show(
    page: Operator, scope: Scope, key: Packed, number: PageNumber = 1, cursor: Position = 0, q: str = ""
) -> Response:
    entry = scope.entry(key)
    pages = Pages(entry.length, number)
    rows: list[Any]
    following = 0
    if entry.kind == "value":
        rows = [(None, _existing(scope, key, None))]
    elif entry.kind == "list":
        rows = scope.list_page(key, pages.start, PAGE_SIZE)
    elif q:
        json = scope.read(key, q)
        rows = [] if json is None else [(q, json)]
    else:
        rows, following = scope.dictionary_page(key, cursor, PAGE_SIZE)
    return _render(
        page,
        "entry.html",
        scope,
        key,
        entry=entry,
        rows=rows,
        pages=pages,
        query=q,
        is_first=not cursor,
        following=page.again(cursor=following) if following else None,
    )


@router.get("/edit")
def edit_form(page: Operator, scope: Scope, key: Packed, place: Place) -> Response:
    json = _existing(scope, key, place)
    return _editor(page, scope, key, place, json, display.as_typed(decode(json)), 200)


@router.post("/edit")
def edit(page: Operator, form: Posted, scope: Scope, key: Packed, place: Place) -> Response:
    json = scope.read(key, place)
    if json is None or browsing.version(json) != form["seen"]:
        return _editor(page, scope, key, place, json, form["value"], 409)
    try:
        value = display.from_typed(form["value"], decode(json))
        scope.edit(key, place, form["seen"], value)
    except (Conflict, NotFound):
        return _editor(page, scope, key, place, scope.read(key, place), form["value"], 409)
    except FlowMemoryError as error:
        return _editor(page, scope, key, place, json, form["value"], 422, errors={"value": str(error)})
    return page.redirect(_address(scope, key, place), "Saved.")


@router.get("/expiry")
def expiry_form(page: Operator, scope: Scope, key: Packed) -> Response:
    return _render(page, "expiry.html", scope, key, entry=scope.entry(key), units=_UNITS)


@router.post("/expiry")
def set_expiry(page: Operator, form: Posted, scope: Scope, key: Packed) -> Response:
    try:
        scope.set_expiry(key, None if form["never"] else float(form["amount"]) * _UNITS[form["unit"]])
    except (ValueError, KeyError):
        entry = scope.entry(key)
        errors = {"amount": "Enter a number above 0, for a time of up to 100 years."}
        return _render(page, "expiry.html", scope, key, 422, entry=entry, units=_UNITS, typed=form, errors=errors)
    return page.redirect(_address(scope, key, None), "Expiry changed.")


@router.get("/remove")
def ask_to_remove(page: Operator, scope: Scope, key: Packed, place: Place) -> Response:
    back = _address(scope, key, place)
    if place is None:
        entry = scope.entry(key)
        held = "Its value" if entry.kind == "value" else f"Its {display.counted(entry.length, 'item')}"
        return page.confirm("Remove this key?", f"{held} cannot be brought back.", "Remove key", back, quoted=key)
    json = _existing(scope, key, place)
    quoted, seen = f"{place}: {json.decode()}", browsing.version(json)
    return page.confirm(
        "Remove this item?", "It cannot be brought back.", "Remove item", back, quoted=quoted, seen=seen
    )


@router.post("/remove")
def remove(page: Operator, form: Posted, scope: Scope, key: Packed, place: Place) -> Response:
    if place is None:
        scope.store.remove(key)
        return page.redirect(url(*steps_to(scope)), "Key removed.")
    scope.remove_item(key, place, form["seen"])
    return page.redirect(_address(scope, key, place if isinstance(place, int) else None), "Item removed.")


def _address(scope: Browser, key: str, place: browsing.Place) -> str:
    """The key's page that shows that place."""
    number = place // PAGE_SIZE + 1 if isinstance(place, int) else None
    return url(*steps_to(scope), "keys", key, page=number)


def _existing(scope: Browser, key: str, place: browsing.Place) -> bytes:
    if (json := scope.read(key, place)) is None:
        raise NotFound("This is no longer there. It may have expired, or been changed or removed.")
    return json


def _render(page: OperatorPage, template: str, scope: Browser, key: str, status: int = 200, **more: Any) -> Response:
    return page.render(template, status, section=scope.kind, steps=steps_to(scope), key=key, **more)


def _editor(
    page: OperatorPage,
    scope: Browser,
    key: str,
    place: browsing.Place,
    json: bytes | None,
    text: str,
    status: int,
    **more: Any,
) -> Response:
    value = decode(json) if json else None
    return _render(
        page,
        "value.html",
        scope,
        key,
        status,
        place=place,
        back=_address(scope, key, place),
        current=display.as_typed(value) if json else None,
        type=display.type_name(value),
        is_plain=display.is_plain_text(value),
        typed={"value": text, "seen": browsing.version(json) if json else ""},
        conflict=status == 409,
        **more,
    )
