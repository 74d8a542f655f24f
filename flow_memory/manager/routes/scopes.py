"""The operator's lists of scopes and of their keys."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Response

from flow_memory.errors import InvalidInput, NotFound
from flow_memory.manager import display, holds, store_forms
from flow_memory.manager.addresses import Packed, pack, url
from flow_memory.manager.page import PAGE_SIZE, Form, Operator, OperatorPage, Paged, PageNumber, Posted, Search
from flow_memory.manager.run_links import run_url
from flow_memory.store.editor.scope import ScopeEditor, list_scopes
from flow_memory.store.editor.search import find_across, find_keys
from flow_memory.store.status import Status, project_status

router = APIRouter(prefix="/store")

Kind = Literal["project", "group", "flow", "deployment", "run"]
_ORDER = get_args(Kind)
_KEYS_SHOWN = 4
STATUS_SECONDS = 2.0
"""How long a page reads the status, unless it was asked for all of it."""


def _scope(page: Operator, kind: Kind, name: Packed) -> ScopeEditor:
    """The scope that the address names. `Kind` admits only the store's scopes, so no address can reach facts."""
    if kind == "project" and name != page.memory.project:
        raise NotFound("This Memory Manager serves another project.")
    return ScopeEditor(page.memory.scope(kind, None if kind == "project" else name))


Scope = Annotated[ScopeEditor, Depends(_scope)]


def steps_to(scope: ScopeEditor) -> tuple[str, str, str]:
    return "store", scope.kind, scope.name


def render(page: OperatorPage, template: str, scope: ScopeEditor | None, status: int = 200, **more: Any) -> Response:
    where = {"section": scope.kind, "steps": steps_to(scope)} if scope else {"steps": None}
    shared = {"run_url": run_url, "units": store_forms.UNITS, "types": store_forms.TYPES}
    return page.render(template, status, **{**where, **shared, **more})


@router.get("")
def scopes(page: Operator, kind: Kind | None = None, q: Search = "", number: PageNumber = 1) -> Response:
    found = [each for each in _listed(page, kind) if q.casefold() in (each[1] or page.memory.project).casefold()]
    paged = Paged(found, number)
    shown = (ScopeEditor(page.memory.scope(*each)) for each in paged.rows)
    rows = [(steps_to(scope), *scope.key_page("", _KEYS_SHOWN)) for scope in shown]
    return render(page, "scopes.html", None, section=kind or "all", kind=kind, query=q, rows=rows, pages=paged.pages)


@router.get("/search")
def search(
    page: Operator,
    kind: Kind | None = None,
    q: Search = "",
    at_kind: Kind = "project",
    at_name: Packed = "",
    after: str = "",
) -> Response:
    """Search the keys of many scopes. `at_kind`, `at_name` and `after` say where the page before stopped."""
    start = _rank((at_kind, None if at_kind == "project" else at_name))
    ahead = [each for each in _listed(page, kind) if _rank(each) >= start] if q else []
    after = after if ahead and _rank(ahead[0]) == start else ""  # the scope that it is in may have gone
    found = find_across((ScopeEditor(page.memory.scope(*each)) for each in ahead), q, after, PAGE_SIZE)
    following = None
    if found.following:
        scope, key = found.following
        following = page.here_with(at_kind=scope.kind, at_name=pack(scope.name), after=key)
    status = project_status(page.memory, STATUS_SECONDS) if q and not at_name else Status()
    return render(
        page,
        "key_search.html",
        None,
        section=kind or "all",
        kind=kind,
        query=q,
        rows=[(steps_to(scope), entry) for scope, entry in found.rows],
        holds=holds.matching((row for row in status.holds if kind in (None, row.scope)), q, in_scope_name=False),
        unread=status.unread,
        first=url("store", "search", kind=kind, q=q) if at_name else None,
        following=following,
    )


@router.get("/new")
def new_key_anywhere_form(page: Operator, kind: Kind = "project") -> Response:
    return _key_form(page, None, {"kind": kind})


@router.post("/new")
def new_key_anywhere(page: Operator, form: Posted) -> Response:
    try:
        scope = _typed_scope(page, form["kind"], display.trimmed(form["name"]))
    except InvalidInput as error:
        return _key_form(page, None, form, {"name": str(error)})
    return _create(page, scope, form, None)


@router.get("/{kind}/{name}")
def keys(page: Operator, scope: Scope, q: Search = "", after: str = "") -> Response:
    found = find_keys(scope, q, after, PAGE_SIZE)
    return render(
        page,
        "keys.html",
        scope,
        query=q,
        rows=[(steps_to(scope), entry) for entry in scope.previews(found.rows)],
        holds=[] if after else holds.holds_of(scope, q),
        first=page.here_with(after=None) if after else None,
        following=found.following and page.here_with(after=found.following),
    )


@router.get("/{kind}/{name}/new")
def new_key_form(page: Operator, scope: Scope) -> Response:
    return _key_form(page, scope, {})


@router.post("/{kind}/{name}/new")
def new_key(page: Operator, form: Posted, scope: Scope) -> Response:
    return _create(page, scope, form, scope)


def _rank(scope: tuple[str, str | None]) -> tuple[int, str]:
    return _ORDER.index(scope[0]), scope[1] or ""


def _listed(page: OperatorPage, kind: Kind | None) -> list[tuple[str, str | None]]:
    return sorted(list_scopes(page.memory, kind), key=_rank)


def _typed_scope(page: OperatorPage, kind: str, name: str) -> ScopeEditor:
    if kind == "project" and name not in ("", page.memory.project):
        raise InvalidInput("Project scope has no name. Leave this empty, or choose another scope.")
    if kind != "project" and not name:
        raise InvalidInput("Enter the scope's name.")
    if kind == "deployment" and "/" not in name.strip("/"):
        raise InvalidInput("Enter the flow's name and the deployment's, as in sync/production.")
    return ScopeEditor(page.memory.scope(kind, None if kind == "project" else name))


def _key_form(
    page: OperatorPage, scope: ScopeEditor | None, typed: dict[str, str], errors: dict[str, str] | None = None
) -> Response:
    back = page.back(url(*steps_to(scope)) if scope else url("store"))
    status = 422 if errors else 200
    return render(page, "new_key.html", scope, status, kinds=_ORDER, typed=typed, errors=errors or {}, back=back)


def _create(page: OperatorPage, scope: ScopeEditor, form: Form, form_scope: ScopeEditor | None) -> Response:
    """Create the key and go to its page, or show the form again. `form_scope` is None if the form chooses a scope."""
    key, field = display.trimmed(form["key"]), "key"
    try:
        if not key:
            raise InvalidInput("Enter a name for the key.")
        scope.store.exists(key)  # refuses a name that is too long, so that the error is shown under its field
        field = "amount"
        seconds = store_forms.typed_seconds(form) if form["amount"].strip() else None
        field = "value"
        if not scope.create(key, value := store_forms.typed_value(form), seconds):
            field = "key"
            raise InvalidInput("This scope has a key of that name already. Nothing was changed.")
    except InvalidInput as error:
        return _key_form(page, form_scope, form, {field: str(error)})
    address = url(*steps_to(scope), "keys", key, back=page.back("") or None)
    notes = store_forms.spaces_note(form["key"]) + store_forms.text_note(value)
    return page.redirect(address, f"Key created.{notes}{store_forms.lease_note(scope, key, seconds)}")
