"""The operator's lists of scopes and of their keys."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from flow_memory.backends.interface import Clear, Namespace
from flow_memory.engine.plans import list_namespaces
from flow_memory.errors import NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.page import PAGE_SIZE, Operator, Paged, PageNumber
from flow_memory.store import browsing
from flow_memory.store.scopes import scope_namespace

router = APIRouter(prefix="/store")

Kind = Literal["project", "group", "flow", "run"]
_ORDER = ("project", "group", "flow", "run")
_KEYS_SHOWN = 4


def _scope(page: Operator, kind: Kind, name: Packed) -> Namespace:
    """Every address of the store comes through here, so none reaches a namespace of facts."""
    if kind == "project" and name != page.memory.project:
        raise NotFound("This Memory Manager serves another project.")
    return scope_namespace(page.memory._settings, kind, None if kind == "project" else name)


Scope = Annotated[Namespace, Depends(_scope)]


def steps_to(scope: Namespace) -> tuple[str, str, str]:
    return "store", scope.kind, scope.names[0] if scope.names else scope.project


@router.get("")
def scopes(page: Operator, kind: Kind | None = None, q: str = "", number: PageNumber = 1) -> Response:
    everything = page.follow(list_namespaces(page.memory, *([kind] if kind else [])))
    found = [each for each in everything if each.kind in _ORDER and q.casefold() in steps_to(each)[2].casefold()]
    paged = Paged(sorted(found, key=lambda each: _ORDER.index(each.kind)), number)
    rows = [(steps_to(each), *page.follow(browsing.key_page(each, "", "", _KEYS_SHOWN))) for each in paged.rows]
    return page.render("scopes.html", section=kind or "all", kind=kind, query=q, rows=rows, pages=paged.pages)


@router.get("/{kind}/{name}")
def keys(page: Operator, scope: Scope, q: str = "", after: str = "") -> Response:
    names, more = page.follow(browsing.key_page(scope, q, after, PAGE_SIZE))
    return page.render(
        "keys.html",
        section=scope.kind,
        steps=steps_to(scope),
        query=q,
        entries=page.follow(browsing.entries(scope, names)),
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
    page.memory._backend.perform(Clear(scope))
    return page.redirect(url("store"), "Scope cleared.")
