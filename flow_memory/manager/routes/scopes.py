"""The operator's lists of scopes and of their keys."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from flow_memory.errors import NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Operator, Paged, PageNumber
from flow_memory.store import browsing
from flow_memory.store.browsing import Browser

router = APIRouter(prefix="/store")

Kind = Literal["project", "group", "flow", "deployment", "run"]
_ORDER = ("project", "group", "flow", "deployment", "run")
_KEYS_SHOWN = 4


def _scope(page: Operator, kind: Kind, name: Packed) -> Browser:
    """Every address of the store comes through here, so none reaches a namespace of facts."""
    if kind == "project" and name != page.memory.project:
        raise NotFound("This Memory Manager serves another project.")
    return Browser(page.memory.scope(kind, None if kind == "project" else name))


Scope = Annotated[Browser, Depends(_scope)]


def steps_to(scope: Browser) -> tuple[str, str, str]:
    return "store", scope.kind, scope.name


@router.get("")
def scopes(page: Operator, kind: Kind | None = None, q: str = "", number: PageNumber = 1) -> Response:
    found = [
        each
        for each in browsing.list_scopes(page.memory, kind)
        if q.casefold() in (each[1] or page.memory.project).casefold()
    ]
    paged = Paged(sorted(found, key=lambda each: _ORDER.index(each[0])), number)
    shown = (Browser(page.memory.scope(*each)) for each in paged.rows)
    rows = [(steps_to(scope), *scope.key_page("", "", _KEYS_SHOWN)) for scope in shown]
    return page.render("scopes.html", section=kind or "all", kind=kind, query=q, rows=rows, pages=paged.pages)


@router.get("/{kind}/{name}")
def keys(page: Operator, scope: Scope, q: str = "", after: str = "") -> Response:
    names, more = scope.key_page(q, after, PAGE_SIZE)
    return page.render(
        "keys.html",
        section=scope.kind,
        steps=steps_to(scope),
        query=q,
        entries=scope.previews(names),
        is_first=not after,
        following=page.again(after=names[-1]) if more else None,
    )


@router.get("/{kind}/{name}/clear")
def ask_to_clear(page: Operator, scope: Scope) -> Response:
    steps = steps_to(scope)
    return page.confirm(
        "Remove every key of this scope?",
        "Flows that use them will find nothing. This cannot be undone.",
        "Remove all keys",
        url(*steps),
        quoted=f"{scope.kind.title()} scope: {steps[2]}",
    )


@router.post("/{kind}/{name}/clear")
def clear(page: Operator, scope: Scope) -> Response:
    scope.store.clear()
    return page.redirect(url("store"), "Scope cleared.")
