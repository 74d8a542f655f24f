"""Listing, adding, editing and deleting facts: the user's, or an agent's own."""

from typing import Any

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict, FlowMemoryError, InvalidInput, NotFound
from flow_memory.facts import forms
from flow_memory.facts.items import DEFAULT_CATEGORY, MemoryItem, checked_moment, length_warning
from flow_memory.manager.addresses import Packed
from flow_memory.manager.display import category_fault, category_name, text_digest, unix_lines
from flow_memory.manager.page import Form, Paged, PageNumber, Posted, User, UserPage

router = APIRouter(prefix="/facts")

_BEST_MATCHES = 200


@router.get("")
def listing(page: User, category: str = "", q: str = "", number: PageNumber = 1) -> Response:
    return _listing(page, category, q.strip(), number)


def _listing(page: UserPage, category: str, query: str, number: int, status: int = 200, **context: Any) -> Response:
    categories = page.users_facts.categories()
    if category and not page.agent and category not in categories:
        raise NotFound("You have no such category. It may have been renamed or deleted.")
    if query:
        found = forms.matching(page.facts, query, category or None, _BEST_MATCHES)
    else:
        found = page.facts.get_memory(category=category or None, owner=page.owner)
    paged = Paged(found if query else found[::-1], number)
    return page.render(
        "facts.html", status, paged=paged, category=category, query=query, categories=categories, **context
    )


@router.post("")
def add(page: User, form: Posted, category: str = "", q: str = "") -> Response:
    chosen, errors = _checked(form)
    if category and category not in page.facts.categories():
        if chosen == category:
            errors["category"] = "This category was renamed or deleted. Choose another, or add again to make it anew."
        category = ""
    if not errors:
        try:
            item = page.facts.add_memory(form["content"], category=chosen, owner=page.owner)
        except FlowMemoryError as error:
            errors = {"content": page.explain(error)}
        else:
            known = item.created_at < page.began
            notice = f"That was already known, under {item.category}." if known else "Fact added."
            back = page.url("facts", category=item.category if category else None, q=q.strip() or None)
            return page.redirect(back, f"{notice} {length_warning(item.content) or ''}".strip())
    return _listing(page, category, q.strip(), 1, 422, errors=errors, typed=form)


@router.get("/{item_id}")
def edit_form(page: User, item_id: Packed) -> Response:
    item = _existing(page, item_id)
    typed = {"content": item.content, "seen": item.updated_at.isoformat()}
    typed["category"] = typed["seen_category"] = item.category
    typed["expires"] = typed["seen_expires"] = _day(item)
    return page.render("fact.html", item=item, typed=typed, conflict=False)


@router.post("/{item_id}")
def edit(page: User, form: Posted, item_id: Packed, category: str = "") -> Response:
    chosen, errors = _checked(form)
    item = page.item(item_id)
    expires_at = item.expires_at if item else None
    shown = form.get("seen_expires", _day(item) if item else "")
    changes_expiry = form.get("expires", shown) != shown
    # Renaming a category does not count as a change to its facts, so write the category only if it was edited here.
    new_category = None if chosen == form["seen_category"] else chosen
    if item and changes_expiry:
        try:
            expires_at = checked_moment(form["expires"].strip() or None, "expires_at")
        except InvalidInput:
            errors["expires"] = "Enter a date, such as 2027-01-31, or leave it empty."
        if expires_at and expires_at <= page.began:
            errors["expires"] = "This day has passed. Choose a later one, or delete the fact."
    if item and not errors and item.updated_at.isoformat() == form["seen"]:
        # A text box loses carriage returns, so keep the stored text unless it was really edited.
        content = item.content if form["content"] == unix_lines(item.content) else form["content"]
        try:
            forms.save(page.facts, item, content, new_category, expires_at)
        except (Conflict, NotFound):
            before, item = item, page.item(item_id)
            if item == before:
                errors = {"content": "Another fact already says this. Keep that one, or delete it first."}
        except FlowMemoryError as error:
            errors = {"content": page.explain(error)}
        else:
            listed = page.url("facts", category=(new_category or item.category) if category else None)
            is_gone = category and category not in page.facts.categories()
            return page.redirect(listed if is_gone else page.back(listed), "Fact saved.")
    conflict = item is None or item.updated_at.isoformat() != form["seen"]
    typed = {**form, "seen": item.updated_at.isoformat() if item else ""}
    if item:
        typed |= {"expires": form["expires"] if changes_expiry else _day(item), "seen_expires": _day(item)}
        typed |= {"category": form["category"] if new_category else item.category, "seen_category": item.category}
    return page.render("fact.html", 409 if conflict else 422, item=item, typed=typed, errors=errors, conflict=conflict)


@router.get("/{item_id}/delete")
def ask_to_delete(page: User, item_id: Packed, category: str = "") -> Response:
    content = _existing(page, item_id).content
    return page.confirm(
        "Delete this fact?",
        "It is erased with its earlier versions, and cannot be restored.",
        "Delete fact",
        page.url("facts", category=category or None),
        quoted=content,
        seen=text_digest(content),
    )


@router.post("/{item_id}/delete")
def delete(page: User, form: Posted, item_id: Packed, category: str = "") -> Response:
    content = _existing(page, item_id).content
    if text_digest(content) != form["seen"]:
        return ask_to_delete(page, item_id, category)
    page.facts.delete_memory(item_id, if_content=content)
    return page.redirect(page.back(page.url("facts", category=category or None)), "Fact deleted.")


def _day(item: MemoryItem) -> str:
    return item.expires_at.date().isoformat() if item.expires_at else ""


def _existing(page: UserPage, item_id: str) -> MemoryItem:
    if item := page.item(item_id):
        return item
    raise NotFound("You have no such fact. It may have been deleted, or moved to the history.")


def _checked(form: Form) -> tuple[str, dict[str, str]]:
    """The chosen category, and an error for each field that is wrong."""
    errors = {} if form["content"].strip() else {"content": "Write the fact first. One short sentence works best."}
    category = category_name(form["category"]) or DEFAULT_CATEGORY
    if fault := category_fault(category):
        errors["category"] = fault
    return category, errors
