"""Making, renaming and deleting the user's categories."""

from fastapi import APIRouter, Response

from flow_memory.errors import NotFound
from flow_memory.facts import forms
from flow_memory.manager.addresses import url
from flow_memory.manager.display import category_fault, category_name, counted, data_digest
from flow_memory.manager.page import Posted, User, UserPage

router = APIRouter(prefix="/categories")


@router.get("")
def create_form(page: User) -> Response:
    return page.render("category.html", name=None)


@router.post("")
def create(page: User, form: Posted) -> Response:
    name = category_name(form["name"])
    if fault := category_fault(name) or _taken(page, name):
        return page.render("category.html", 422, name=None, typed=form, errors={"name": fault})
    page.users_facts.create_category(name)
    return page.redirect(url("facts", category=name), "Category created.")


@router.get("/{name}")
def rename_form(page: User, name: str) -> Response:
    _count(page, name)
    return page.render("category.html", name=name, typed={"name": name})


@router.post("/{name}")
def rename(page: User, form: Posted, name: str) -> Response:
    _count(page, name)
    if into := form["into"]:
        _count(page, into)
        moved = page.users_facts.merge_category(name, into)
        return page.redirect(url("facts", category=into), f"Merged {counted(moved, 'fact')} from {name} into {into}.")
    new = category_name(form["name"])
    if fault := category_fault(new) or (new != name and not form["merge"] and _taken(page, new)):
        return page.render("category.html", 422, name=name, typed=form, errors={"name": fault})
    page.users_facts.merge_category(name, new)
    return page.redirect(url("facts", category=new), "Category renamed.")


@router.get("/{name}/delete")
def ask_to_delete(page: User, name: str) -> Response:
    seen = data_digest(forms.category_contents(page.users_facts, name))
    return page.confirm(
        f"Delete the category {name}?",
        f"This erases {counted(_count(page, name), 'fact')} and the category's history. They cannot be restored.",
        "Delete category",
        url("facts", category=name),
        quoted="\n".join(item.content for item in page.users_facts.get_memory(category=name, limit=10)[::-1]),
        seen=seen,
    )


@router.post("/{name}/delete")
def delete(page: User, form: Posted, name: str) -> Response:
    _count(page, name)
    shown = forms.category_contents(page.users_facts, name)
    if form.is_stale(data_digest(shown)):
        return ask_to_delete(page, name)
    erased = forms.delete_category(page.users_facts, name, shown)
    return page.redirect(url("facts"), f"Category deleted, with {counted(erased, 'fact')}.")


def _count(page: UserPage, name: str) -> int:
    if (count := page.users_facts.categories().get(name)) is None:
        raise NotFound("You have no such category. It may have been renamed or deleted.")
    return count


def _taken(page: UserPage, name: str) -> str | None:
    return "You already have a category of that name." if name in page.users_facts.categories() else None
