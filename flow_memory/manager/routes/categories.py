"""Making, renaming and deleting the user's categories."""

from fastapi import APIRouter, Response

from flow_memory.errors import InvalidInput, NotFound
from flow_memory.manager.addresses import url
from flow_memory.manager.display import counted
from flow_memory.manager.page import Posted, User, UserPage

router = APIRouter(prefix="/categories")


@router.get("")
def create_form(page: User) -> Response:
    return page.render("category.html", name=None)


@router.post("")
def create(page: User, form: Posted) -> Response:
    name = form["name"].strip()
    try:
        _require_unused(page, name)
        page.users_facts.create_category(name)
    except InvalidInput as error:
        return page.render("category.html", 422, name=None, typed=form, errors={"name": str(error)})
    return page.redirect(url("facts", category=name), "Category created.")


@router.get("/{name}")
def rename_form(page: User, name: str) -> Response:
    _count(page, name)
    return page.render("category.html", name=name, typed={"name": name})


@router.post("/{name}")
def rename(page: User, form: Posted, name: str) -> Response:
    _count(page, name)
    new = form["name"].strip()
    try:
        if new != name and not form["merge"]:
            _require_unused(page, new)
        page.users_facts.rename_category(name, new)
    except InvalidInput as error:
        return page.render("category.html", 422, name=name, typed=form, errors={"name": str(error)})
    return page.redirect(url("facts", category=new), "Category renamed.")


@router.get("/{name}/delete")
def ask_to_delete(page: User, name: str) -> Response:
    return page.confirm(
        f"Delete the category {name}?",
        f"This erases {counted(_count(page, name), 'fact')} and the category's history. They cannot be restored.",
        "Delete category",
        url("facts", category=name),
    )


@router.post("/{name}/delete")
def delete(page: User, name: str) -> Response:
    _count(page, name)
    erased = page.users_facts.delete_category(name)
    return page.redirect(url("facts"), f"Category deleted, with {counted(erased, 'fact')}.")


def _count(page: UserPage, name: str) -> int:
    if (count := page.users_facts.categories().get(name)) is None:
        raise NotFound("You have no such category. It may have been renamed or deleted.")
    return count


def _require_unused(page: UserPage, name: str) -> None:
    if name in page.users_facts.categories():
        raise InvalidInput("You already have a category of that name.")
