"""The user's agents: each one's identity, and the tools that it may use."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from flow_memory.errors import Conflict, InvalidInput, NotFound
from flow_memory.facts import forms
from flow_memory.facts.permissions import PERMISSIONS
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.display import counted, data_digest, text_digest
from flow_memory.manager.page import Posted, User, UserPage

router = APIRouter()

_TOOLS = {
    "get_memory": ("Read facts", "See and search your facts and its own."),
    "add_memory": ("Add facts", "Store a new fact in a category."),
    "update_memory": ("Edit facts", "Change a fact. The old text stays in the history."),
    "delete_memory": ("Delete facts", "Erase a fact for good."),
    "remember_user_fact": ("Remember things about you", "Store a fact about you, and retire one that it replaces."),
    "remember_agent_fact": ("Keep its own notes", "Store a fact that no other agent sees."),
    "update_identity": ("Change its identity", "Set attributes such as its name and tone."),
    "search_conversations": ("Search your conversations", "Find what was said earlier, also to your other agents."),
}


def _about_an_agent(page: User) -> UserPage:
    if not page.agent:
        raise NotFound("This page is about one agent. Choose one from the menu.")
    return page


Agent = Annotated[UserPage, Depends(_about_an_agent)]


@router.get("/tools")
def tools(page: Agent) -> Response:
    return page.render("tools.html", tools=_TOOLS, allowed=_allowed(page), conflict=False)


@router.post("/tools")
def choose_tools(page: Agent, form: Posted) -> Response:
    shown = form["seen"].split() if "seen" in form else _allowed(page)
    try:
        forms.choose_tools(page.facts, [name for name in PERMISSIONS if form[name]], shown)
    except Conflict:
        return page.render("tools.html", 409, tools=_TOOLS, allowed=_allowed(page), conflict=True)
    return page.redirect(page.url("tools"), "Permissions saved. They hold from the agent's next call.")


def _allowed(page: UserPage) -> list[str]:
    chosen = page.facts.authorized()
    return list(PERMISSIONS) if chosen is None else chosen


@router.get("/agent/remove")
def ask_to_remove(page: Agent) -> Response:
    own = _agents_data(page)
    return page.confirm(
        "Remove this agent?",
        f"This erases its {counted(len(own[0]), 'own fact')}, their history and its identity. What it learnt about you "
        "stays. If it works for you again it comes back, with the tools that you last allowed it.",
        "Remove agent",
        page.url("facts"),
        quoted=page.agent or "",
        seen=data_digest(own),
    )


@router.post("/agent/remove")
def remove(page: Agent, form: Posted) -> Response:
    count = forms.write_count(page.facts)
    if form["seen"] == data_digest(_agents_data(page)):
        with suppress(Conflict):
            forms.remove_agent(page.facts, count)
            return page.redirect(url("facts"), "Agent removed.")
    return ask_to_remove(page)


def _agents_data(page: UserPage) -> list[Any]:
    """What removing the agent erases: its own facts, their history, and its identity."""
    history = [each.content for each in page.facts.history() if each.owner == "self"]
    return [[item.content for item in page.facts.get_memory(owner="self")], history, page.facts.identity()]


@router.get("/identity")
def identity(page: Agent) -> Response:
    return page.render("identity.html", identity=page.facts.identity())


@router.post("/identity")
def add_attribute(page: Agent, form: Posted) -> Response:
    name, errors = form["name"].strip(), {}
    try:
        forms.checked_name(page.memory, name, "The name")
    except InvalidInput as error:
        errors["name"] = page.explain(error) if name else "Name the attribute, such as tone."
    if not form["value"].strip():
        errors["value"] = "Give it a value, such as brief."
    if not errors:
        try:
            _set_attribute(page, name, form["value"], text_digest(None))
        except Conflict:
            errors["name"] = "The agent already has this attribute. Edit it in the list."
        except InvalidInput as error:
            errors["value"] = page.explain(error)
        else:
            return page.redirect(page.url("identity"), "Attribute added.")
    return page.render("identity.html", 422, identity=page.facts.identity(), typed=form, errors=errors)


@router.get("/identity/{name}")
def edit_form(page: Agent, name: Packed) -> Response:
    return _edit_form(page, name, _existing(page, name), 200)


@router.post("/identity/{name}")
def edit_attribute(page: Agent, form: Posted, name: Packed) -> Response:
    if not form["value"].strip():
        errors = {"value": "Give it a value, or delete the attribute."}
        return _edit_form(page, name, form["value"], 422, form["seen"], errors=errors)
    try:
        _set_attribute(page, name, form["value"], form["seen"])
    except Conflict:
        return _edit_form(page, name, form["value"], 409)
    except InvalidInput as error:
        return _edit_form(page, name, form["value"], 422, form["seen"], errors={"value": page.explain(error)})
    return page.redirect(page.url("identity"), "Attribute saved.")


@router.get("/identity/{name}/delete")
def ask_to_delete(page: Agent, name: Packed) -> Response:
    value = _existing(page, name)
    return page.confirm(
        "Delete this attribute?",
        "It cannot be restored.",
        "Delete attribute",
        page.url("identity"),
        quoted=f"{name}: {value}",
        seen=text_digest(value),
    )


@router.post("/identity/{name}/delete")
def delete_attribute(page: Agent, form: Posted, name: Packed) -> Response:
    _existing(page, name)
    try:
        _set_attribute(page, name, "", form["seen"])
    except Conflict:
        return ask_to_delete(page, name)
    return page.redirect(page.url("identity"), "Attribute deleted.")


def _set_attribute(page: UserPage, name: str, value: str, seen: str) -> None:
    """Set the attribute if it is still as it was seen. An empty value removes it."""
    old = page.facts.identity().get(name)
    if text_digest(old) != seen:
        raise Conflict(f"The attribute {name!r} has changed meanwhile. Look at it, then try again.")
    page.facts.update_identity({name: value}, if_values={name: old})


def _existing(page: UserPage, name: str) -> str:
    if (value := page.facts.identity().get(name)) is None:
        raise NotFound("The agent has no such attribute. It may have been deleted.")
    return value


def _edit_form(page: UserPage, name: str, text: str, status: int, seen: str | None = None, **context: Any) -> Response:
    current = page.facts.identity().get(name)
    typed = {"value": text, "seen": text_digest(current) if seen is None else seen}
    return page.render(
        "attribute.html", status, name=name, current=current, typed=typed, conflict=status == 409, **context
    )
