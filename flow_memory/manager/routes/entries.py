"""One key: its value or items, its expiry and its history."""

import secrets
from contextlib import suppress
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

from fastapi import APIRouter, Depends, Query, Response

from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, NotFound, WrongKind
from flow_memory.manager import display, holds, store_forms
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Form, Operator, OperatorPage, PageNumber, Pages, Posted, Search
from flow_memory.manager.routes.scopes import Scope, render, steps_to
from flow_memory.store.editor import history, search, snapshots
from flow_memory.store.editor.list_items import short_mark
from flow_memory.store.editor.scope import Entry, Located, ScopeEditor, Slot, decode
from flow_memory.store.holds import holder_of
from flow_memory.store.status import has_item, jobs_of

router = APIRouter(prefix="/store/{kind}/{name}/keys/{key}")

# The store's clock and a key's time left are not read at quite the same instant.
_SAME_DEADLINE_MS = 250

Position = Annotated[int, Query(ge=0, lt=2**53)]


def _slot(index: Annotated[int | None, Query(ge=0, lt=2**53)] = None, item: str | None = None) -> Slot:
    return item if index is None else index


AskedSlot = Annotated[Slot, Depends(_slot)]


@router.get("")
def show(
    page: Operator, scope: Scope, key: Packed, number: PageNumber = 1, cursor: Position = 0, q: Search = ""
) -> Response:
    held = [row for row in holds.holds_of(scope) if row.hold.key == key]
    if held and not scope.entries([key]):
        return render(page, "key_gone.html", scope, key=key, holds=held)
    entry = scope.entry(key)
    pages = Pages(entry.length, number)
    rows: list[Any]
    following: int | None = None
    if entry.kind == "value":
        rows = [(None, existing(scope, key, None).json)]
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
        mark=partial(short_mark, {slot: json for slot, json in rows if isinstance(slot, int)}),
        versions=history.count_versions(scope, key),
        holds=holds.matching(held, q, in_scope_name=False),
        sources=scope.dead_letter_sources(key) if entry.kind == "list" and entry.length else [],
        first=page.here_with(cursor=None) if cursor else None,
        following=page.here_with(cursor=following) if following else None,
    )


@router.get("/edit")
def edit_form(page: Operator, scope: Scope, key: Packed, slot: AskedSlot, was: str = "") -> Response:
    found = existing(scope, key, slot, was)
    return _edit_form(page, scope, key, slot, found, {"value": display.as_typed(decode(found.json))}, 200)


@router.post("/edit")
def edit(page: Operator, form: Posted, scope: Scope, key: Packed, slot: AskedSlot) -> Response:
    found, seen = scope.locate(key, slot, form["seen"]), form.seen_at(slot)
    if form["widen"]:
        form["lines"] = "on"
    if found is None or not (seen is None or found.matches(seen)):
        return _edit_form(page, scope, key, slot, found, form, 409)
    if form["widen"]:
        return _edit_form(page, scope, key, slot, found, form, 200)
    try:
        value = display.from_typed(form["value"], decode(found.json))
        scope.edit(key, found.slot, None if seen is None else found.seen, value)
    except (Conflict, NotFound, WrongKind):
        return _edit_form(page, scope, key, slot, scope.locate(key, found.slot, found.seen), form, 409)
    except FlowMemoryError as error:
        return _edit_form(page, scope, key, slot, found, form, 422, str(error))
    return page.redirect(way_back(page, scope, key, found.slot), f"Saved.{store_forms.text_note(value)}")


@router.get("/add")
def add_form(page: Operator, scope: Scope, key: Packed) -> Response:
    """The form offers the first item's type, since the items of one key seldom differ in type."""
    entry = _container(scope, key)
    first = scope.list_page(key, 0, 1) if entry.kind == "list" else scope.dictionary_page(key, 0, 1)[0]
    typed = {"type": store_forms.type_of(decode(first[0][1]))} if first else {}
    return _add_form(page, scope, entry, 200, typed)


@router.post("/add")
def add(page: Operator, form: Posted, scope: Scope, key: Packed) -> Response:
    entry = _container(scope, key)
    name = display.trimmed(form["item"]) if entry.kind == "dictionary" else None
    if name == "":
        return _add_form(page, scope, entry, 422, form, errors={"item": "Enter a key for the item."})
    try:
        value = store_forms.typed_value(form)
        if name is None and not form["regardless"] and (answer := _if_job_is_taken(page, scope, entry, form, value)):
            return answer
        # A form that is sent again, after the store hung, must not add its item twice.
        scope.add_item(key, name, value, display.data_digest([form["sending"], value]) if form["sending"] else None)
    except Conflict:
        errors = {"item": "There is an item with this key already. Nothing was changed."}
        return _add_form(page, scope, entry, 422, form, errors=errors)
    except InvalidInput as error:
        return _add_form(page, scope, entry, 422, form, errors={"value": str(error)})
    notice = "Item added at the end." if entry.length >= PAGE_SIZE else "Item added."
    notice += store_forms.spaces_note(form["item"]) + store_forms.text_note(value)
    return page.redirect(way_back(page, scope, key, entry.length if name is None else None), notice)


@router.get("/expiry")
def expiry_form(page: Operator, scope: Scope, key: Packed) -> Response:
    return _expiry_form(page, scope, scope.entry(key), 200)


@router.post("/expiry")
def set_expiry(page: Operator, form: Posted, scope: Scope, key: Packed) -> Response:
    entry = scope.entry(key)
    if "seen" in form and not form["regardless"] and (change := _change_since(scope, entry, form["seen"])):
        return _expiry_form(page, scope, entry, 409, change, typed=form)
    try:
        seconds = None if form["never"] or form["regardless"] == "never" else store_forms.typed_seconds(form)
    except InvalidInput as error:
        return _expiry_form(page, scope, entry, 422, typed=form, errors={"amount": str(error)})
    scope.set_expiry(key, seconds)
    return page.redirect(way_back(page, scope, key), f"Expiry changed.{store_forms.lease_note(scope, key, seconds)}")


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
        done="reverted",
        regardless="Replace whatever it holds now",
    )


@router.post("/revert")
def revert(page: Operator, form: Posted, scope: Scope, key: Packed, version: str) -> Response:
    now, wanted = snapshots.snapshot(scope, key), history.find_version(scope, key, version)
    if form["regardless"] or not form.is_stale(now.seen):
        with suppress(Conflict):
            scope.overwrite(key, None if form["regardless"] else now.contents, wanted.value)
            return page.redirect(page.back(url(*steps_to(scope), "keys", key, "history")), "Reverted.")
    return ask_to_revert(page, scope, key, version)


def _add_form(
    page: OperatorPage, scope: ScopeEditor, entry: Entry, status: int, typed: dict[str, str], **more: Any
) -> Response:
    shown = {"key": entry.key, "entry": entry, "typed": typed, "sending": secrets.token_hex(8), "equal": "", **more}
    return render(page, "new_item.html", scope, status, back=way_back(page, scope, entry.key), **shown)


def _if_job_is_taken(page: OperatorPage, scope: ScopeEditor, entry: Entry, form: Form, item: Any) -> Response | None:
    """The answer to give if adding the item would have a job done twice: an equal one is out, or abandoned."""
    equal = [job for job in jobs_of(scope.store, entry.key) if has_item(job, item)]
    if any(job.lapsed and scope.store.release(job) for job in equal):
        notice = "An equal job was abandoned. It is back at the head of the list, and no second one was added."
        return page.redirect(way_back(page, scope, entry.key, 0), notice)
    return _add_form(page, scope, entry, 409, form, equal=holder_of(equal[0])) if equal else None


def _change_since(scope: ScopeEditor, entry: Entry, seen: str) -> str:
    """What has changed since the expiry's form was made: "expiry", "contents" or nothing."""
    writes, _, deadline = seen.partition(".")
    if not deadline.isdecimal() or abs(float(deadline) - scope.deadline(entry.key)) > _SAME_DEADLINE_MS:
        return "expiry"
    return "" if writes == snapshots.writes_digest([entry]) else "contents"


def _expiry_form(
    page: OperatorPage, scope: ScopeEditor, entry: Entry, status: int, change: str = "", **more: Any
) -> Response:
    seen = f"{snapshots.writes_digest([entry])}.{scope.deadline(entry.key)}"
    shown = {"key": entry.key, "entry": entry, "seen": seen, "change": change}
    return render(page, "expiry.html", scope, status, back=way_back(page, scope, entry.key), **shown, **more)


def way_back(page: OperatorPage, scope: ScopeEditor, key: str, slot: Slot = None) -> str:
    """The address that led here, or else the key's page that shows that slot."""
    number = slot // PAGE_SIZE + 1 if isinstance(slot, int) else None
    return page.back(url(*steps_to(scope), "keys", key, page=number))


def list_of_keys(page: OperatorPage, scope: ScopeEditor) -> str:
    """The list of keys two steps back: `back=` is the key's page, whose own `back=` is the list."""
    given = parse_qs(urlsplit(page.back("")).query).get("back", [""])[0]
    return given if given.startswith("/store") else url(*steps_to(scope))


def existing(scope: ScopeEditor, key: str, slot: Slot, seen: str = "") -> Located:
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
        back=way_back(page, scope, key, slot) if kinds else list_of_keys(page, scope),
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
