"""One key: its value or items, its expiry and its history."""

from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

from fastapi import APIRouter, Depends, Query, Response

from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, NotFound, WrongKind
from flow_memory.manager import display, store_forms
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Form, Operator, OperatorPage, PageNumber, Pages, Posted
from flow_memory.manager.routes.scopes import Scope, render, steps_to
from flow_memory.store.editor import history, holds, search, snapshots
from flow_memory.store.editor.scope import Entry, Located, ScopeEditor, Slot, changed, decode, digest

router = APIRouter(prefix="/store/{kind}/{name}/keys/{key}")

Position = Annotated[int, Query(ge=0, lt=2**53)]


def _slot(index: Annotated[int | None, Query(ge=0, lt=2**53)] = None, item: str | None = None) -> Slot:
    return item if index is None else index


AskedSlot = Annotated[Slot, Depends(_slot)]


@router.get("")
def show(
    page: Operator, scope: Scope, key: Packed, number: PageNumber = 1, cursor: Position = 0, q: str = ""
) -> Response:
    entry = scope.entry(key)
    pages = Pages(entry.length, number)
    rows: list[Any]
    following: int | None = None
    if entry.kind == "value":
        rows = [(None, _existing(scope, key, None).json)]
    elif q:
        matches = search.find_items(scope, entry, q, cursor, PAGE_SIZE)
        rows, following = matches.rows, matches.following
    elif entry.kind == "list":
        rows = scope.list_page(key, pages.start, PAGE_SIZE)
    else:
        rows, following = scope.dictionary_page(key, cursor, PAGE_SIZE)
    return render(
        page,
        "entry.html",
        scope,
        key=key,
        entry=entry,
        rows=rows,
        pages=pages,
        query=q,
        digest=digest,
        versions=history.count_versions(scope, key),
        holds=holds.list_holds(scope, PAGE_SIZE + 1, key),
        first=page.here_with(cursor=None) if cursor else None,
        following=page.here_with(cursor=following) if following else None,
    )


@router.get("/edit")
def edit_form(page: Operator, scope: Scope, key: Packed, slot: AskedSlot, was: str = "") -> Response:
    found = _existing(scope, key, slot, was)
    return _edit_form(page, scope, key, slot, found, {"value": display.as_typed(decode(found.json))}, 200)


@router.post("/edit")
def edit(page: Operator, form: Posted, scope: Scope, key: Packed, slot: AskedSlot) -> Response:
    found = scope.locate(key, slot, form["seen"])
    if found is None or not found.matches(form["seen"]):
        return _edit_form(page, scope, key, slot, found, form, 409)
    if form["widen"]:
        return _edit_form(page, scope, key, slot, found, {**form, "lines": "on"}, 200)
    try:
        scope.edit(key, found.slot, found.seen, display.from_typed(form["value"], decode(found.json)))
    except (Conflict, NotFound, WrongKind):
        return _edit_form(page, scope, key, slot, scope.locate(key, found.slot, found.seen), form, 409)
    except FlowMemoryError as error:
        return _edit_form(page, scope, key, slot, found, form, 422, str(error))
    return page.redirect(_back(page, scope, key, found.slot), "Saved.")


@router.get("/add")
def add_form(page: Operator, scope: Scope, key: Packed) -> Response:
    """The form offers the first item's type, since the items of one key seldom differ in type."""
    entry = _container(scope, key)
    first = scope.list_page(key, 0, 1) if entry.kind == "list" else scope.dictionary_page(key, 0, 1)[0]
    typed = {"type": store_forms.type_of(decode(first[0][1]))} if first else {}
    return render(page, "new_item.html", scope, key=key, entry=entry, typed=typed, back=_back(page, scope, key))


@router.post("/add")
def add(page: Operator, form: Posted, scope: Scope, key: Packed) -> Response:
    entry = _container(scope, key)
    name = form["item"] if entry.kind == "dictionary" else None
    try:
        if name != "":
            scope.add_item(key, name, store_forms.typed_value(form))
            notice = "Item added at the end." if entry.length >= PAGE_SIZE else "Item added."
            return page.redirect(_back(page, scope, key, entry.length if name is None else None), notice)
        errors = {"item": "Enter a key for the item."}
    except Conflict:
        errors = {"item": "There is an item with this key already. Nothing was changed."}
    except InvalidInput as error:
        errors = {"value": str(error)}
    back = _back(page, scope, key)
    return render(page, "new_item.html", scope, 422, key=key, entry=entry, typed=form, errors=errors, back=back)


@router.get("/expiry")
def expiry_form(page: Operator, scope: Scope, key: Packed) -> Response:
    return _expiry_form(page, scope, scope.entry(key), 200)


@router.post("/expiry")
def set_expiry(page: Operator, form: Posted, scope: Scope, key: Packed) -> Response:
    if form.is_stale(snapshots.writes_digest([entry := scope.entry(key)])):
        return _expiry_form(page, scope, entry, 409, typed=form)
    try:
        seconds = None if form["never"] else store_forms.typed_seconds(form)
    except InvalidInput as error:
        return _expiry_form(page, scope, entry, 422, typed=form, errors={"amount": str(error)})
    scope.set_expiry(key, seconds)
    return page.redirect(_back(page, scope, key), f"Expiry changed.{store_forms.lease_note(scope, key, seconds)}")


@router.get("/remove")
def ask_to_remove(page: Operator, scope: Scope, key: Packed, slot: AskedSlot, was: str = "") -> Response:
    back = _back(page, scope, key, slot)
    if slot is None:
        now = snapshots.snapshot(scope, key)
        held = "Its value" if now.entry.kind == "value" else f"Its {display.counted(now.entry.length, 'item')}"
        held += " and its history" if history.count_versions(scope, key) else ""
        quoted = f"{key}\n\n{now.excerpt}"
        warning = f"{held} cannot be brought back."
        return page.confirm("Remove this key?", warning, "Remove key", back, quoted=quoted, seen=now.seen)
    found = _existing(scope, key, slot, was)
    warning, quoted = "It cannot be brought back.", f"{found.slot}: {found.json.decode()}"
    return page.confirm("Remove this item?", warning, "Remove item", back, quoted=quoted, seen=found.seen)


@router.post("/remove")
def remove(page: Operator, form: Posted, scope: Scope, key: Packed, slot: AskedSlot) -> Response:
    if slot is None:
        try:
            _remove_key(scope, key, form)
        except Conflict:
            return ask_to_remove(page, scope, key, None)
        except NotFound:
            return page.redirect(_list_of_keys(page, scope), "The key had gone already.")
        return page.redirect(_list_of_keys(page, scope), "Key removed.")
    with suppress(Conflict):
        scope.remove_item(key, slot, form["seen"])
        return page.redirect(_back(page, scope, key, slot), "Item removed.")
    if scope.locate(key, slot, form["seen"]):
        return ask_to_remove(page, scope, key, slot, form["seen"])
    return render(page, "item_gone.html", scope, 409, key=key, back=_back(page, scope, key, slot))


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


def _expiry_form(page: OperatorPage, scope: ScopeEditor, entry: Entry, status: int, **more: Any) -> Response:
    shown = {"key": entry.key, "entry": entry, "seen": snapshots.writes_digest([entry]), "again": status == 409}
    return render(page, "expiry.html", scope, status, back=_back(page, scope, entry.key), **shown, **more)


def _remove_key(scope: ScopeEditor, key: str, form: Form) -> None:
    if "seen" not in form:
        scope.store.remove(key)
        return
    now = snapshots.snapshot(scope, key)
    if form.is_stale(now.seen):
        raise changed(key)
    snapshots.remove_key(scope, now)


def _back(page: OperatorPage, scope: ScopeEditor, key: str, slot: Slot = None) -> str:
    """The address that led here, or else the key's page that shows that slot."""
    number = slot // PAGE_SIZE + 1 if isinstance(slot, int) else None
    return page.back(url(*steps_to(scope), "keys", key, page=number))


def _list_of_keys(page: OperatorPage, scope: ScopeEditor) -> str:
    """The list of keys two steps back: `back=` is the key's page, whose own `back=` is the list."""
    given = parse_qs(urlsplit(page.back("")).query).get("back", [""])[0]
    return given if given.startswith("/store") else url(*steps_to(scope))


def _existing(scope: ScopeEditor, key: str, slot: Slot, seen: str = "") -> Located:
    if (found := scope.locate(key, slot, seen)) is None:
        raise NotFound("This is no longer there. It may have expired, or been changed or removed.")
    return found


def _container(scope: ScopeEditor, key: str) -> Entry:
    if (entry := scope.entry(key)).kind == "value":
        raise WrongKind("This key holds a single value, so it takes no items.")
    return entry


def _edit_form(
    page: Operator,
    scope: Scope,
    key: str,
    slot: Slot,
    found: Located | None,
    typed: dict[str, str],
    status: int,
    error: str = "",
) -> Response:
    value, text = decode(found.json) if found else None, typed.get("value", "")
    kinds = [entry.kind for entry in scope.entries([key])]
    return render(
        page,
        "value.html",
        scope,
        status,
        key=key,
        slot=found.slot if found else slot,
        back=_back(page, scope, key, slot) if kinds else _list_of_keys(page, scope),
        current=display.as_typed(value) if found else None,
        type=display.type_name(value),
        is_plain=display.is_plain_text(value),
        is_one_line=not (typed.get("lines") or "\n" in text or isinstance(value, list | dict)),
        can_add=not found and isinstance(slot, int) and kinds == ["list"],
        typed={
            "value": text,
            "seen": found.seen if found else "",
            "type": store_forms.type_of(value) if found else typed.get("type", "text"),
        },
        conflict=status == 409,
        errors={"value": error} if error else {},
    )
