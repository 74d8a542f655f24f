"""The operator's lists of scopes and of their keys."""

from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Depends, Response

from flow_memory.errors import InvalidInput, NotFound
from flow_memory.manager import display, store_forms
from flow_memory.manager.addresses import Packed, pack, url
from flow_memory.manager.page import PAGE_SIZE, Form, Operator, OperatorPage, Paged, PageNumber, Posted
from flow_memory.manager.run_links import run_url
from flow_memory.store.editor import snapshots
from flow_memory.store.editor.holds import Hold, list_holds
from flow_memory.store.editor.scope import ScopeEditor, list_scopes
from flow_memory.store.editor.search import find_across, find_keys

router = APIRouter(prefix="/store")

Kind = Literal["project", "group", "flow", "deployment", "run"]
_ORDER = get_args(Kind)
_KEYS_SHOWN = 4
_KEYS_QUOTED = 12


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
def scopes(page: Operator, kind: Kind | None = None, q: str = "", number: PageNumber = 1) -> Response:
    found = [each for each in _listed(page, kind) if q.casefold() in (each[1] or page.memory.project).casefold()]
    paged = Paged(found, number)
    shown = (ScopeEditor(page.memory.scope(*each)) for each in paged.rows)
    rows = [(steps_to(scope), *scope.key_page("", _KEYS_SHOWN)) for scope in shown]
    return render(page, "scopes.html", None, section=kind or "all", kind=kind, query=q, rows=rows, pages=paged.pages)


@router.get("/search")
def search(
    page: Operator,
    kind: Kind | None = None,
    q: str = "",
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
    return render(
        page,
        "key_search.html",
        None,
        section=kind or "all",
        kind=kind,
        query=q,
        rows=[(steps_to(scope), entry) for scope, entry in found.rows],
        first=url("store", "search", kind=kind, q=q) if at_name else None,
        following=following,
    )


@router.get("/new")
def new_key_anywhere_form(page: Operator, kind: Kind = "project") -> Response:
    return _key_form(page, None, {"kind": kind})


@router.post("/new")
def new_key_anywhere(page: Operator, form: Posted) -> Response:
    try:
        scope = _typed_scope(page, form["kind"], form["name"].strip())
    except InvalidInput as error:
        return _key_form(page, None, form, {"name": str(error)})
    return _create(page, scope, form, None)


@router.get("/{kind}/{name}")
def keys(page: Operator, scope: Scope, q: str = "", after: str = "") -> Response:
    found = find_keys(scope, q, after, PAGE_SIZE)
    return render(
        page,
        "keys.html",
        scope,
        query=q,
        rows=[(steps_to(scope), entry) for entry in scope.previews(found.rows)],
        holds=[] if after or q else list_holds(scope, PAGE_SIZE + 1),
        first=page.here_with(after=None) if after else None,
        following=found.following and page.here_with(after=found.following),
    )


@router.get("/{kind}/{name}/new")
def new_key_form(page: Operator, scope: Scope) -> Response:
    return _key_form(page, scope, {})


@router.post("/{kind}/{name}/new")
def new_key(page: Operator, form: Posted, scope: Scope) -> Response:
    return _create(page, scope, form, scope)


@router.get("/{kind}/{name}/clear")
def ask_to_clear(page: Operator, scope: Scope, q: str = "") -> Response:
    return _ask_to_clear(page, scope, q, snapshots.select(scope, q))


@router.post("/{kind}/{name}/clear")
def clear(page: Operator, form: Posted, scope: Scope, q: str = "") -> Response:
    if q or "seen" in form:
        shown = snapshots.select(scope, q)
        to_remove = shown.entries if q or shown.entries else [hold.lease for hold in _all_holds(scope)]
        if form.is_stale(snapshots.writes_digest(to_remove)):
            return _ask_to_clear(page, scope, q, shown)
        if q or shown.entries:
            removed = snapshots.remove_keys(scope, shown)
            notice = f"{display.counted(removed, 'key')} removed."
            if left := len(shown.entries) - removed:
                notice += f" {left:,} changed just then, and {'was' if left == 1 else 'were'} left."
            return page.redirect(url(*steps_to(scope), q=q or None), notice)
    scope.store.clear()
    return page.redirect(url("store"), "Scope cleared.")


def _ask_to_clear(page: OperatorPage, scope: ScopeEditor, text: str, shown: snapshots.Selection) -> Response:
    back, count = url(*steps_to(scope), q=text or None), len(shown.entries)
    if not count and text:
        return page.redirect(page.back(back), "No key matches now, so nothing was removed.")
    lines = [f"{scope.kind.title()} scope: {display.visible(display.clip(scope.name, 120))}"]
    if not count:
        warning = "It has no keys. Its locks, claims and taken jobs go, and its idempotency keys can be used again."
        holds = _all_holds(scope)
        quoted = "\n".join(lines + _first_of([f"{hold.kind.title()}: {hold.name}" for hold in holds]))
        seen = snapshots.writes_digest([hold.lease for hold in holds])
        return page.confirm("Clear this scope?", warning, "Clear scope", back, quoted=quoted, seen=seen)
    lines += _first_of([entry.key for entry in shown.entries])
    counted = display.counted(count, "key")
    which = f"with “{display.clip(text, 60)}” in the name" if text else "of this scope"
    return page.confirm(
        f"Remove the {'first ' if shown.has_more else ''}{counted} {which}?",
        f"Flows that use them will find nothing. This cannot be undone.{' The other keys stay.' if text else ''}",
        f"Remove {counted}",
        back,
        quoted="\n".join(lines),
        seen=snapshots.writes_digest(shown.entries),
    )


def _first_of(names: list[str]) -> list[str]:
    """An empty line, and then a line for each of the first few names."""
    lines = [display.visible(display.clip(name, 60)) for name in names[:_KEYS_QUOTED]]
    if len(names) > _KEYS_QUOTED:
        lines.append(f"and {len(names) - _KEYS_QUOTED:,} more")
    return ["", *lines] if lines else []


def _all_holds(scope: ScopeEditor) -> list[Hold]:
    return list_holds(scope, snapshots.MOST_KEYS)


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
    key, field = form["key"], "key"
    try:
        if not key.strip():
            raise InvalidInput("Enter a name for the key.")
        scope.store.exists(key)  # refuses a name that is too long, so that the error is shown under its field
        field = "amount"
        seconds = store_forms.typed_seconds(form) if form["amount"].strip() else None
        field = "value"
        if not scope.create(key, store_forms.typed_value(form), seconds):
            field = "key"
            raise InvalidInput("This scope has a key of that name already. Nothing was changed.")
    except InvalidInput as error:
        return _key_form(page, form_scope, form, {field: str(error)})
    address = url(*steps_to(scope), "keys", key, back=page.back("") or None)
    return page.redirect(address, f"Key created.{store_forms.lease_note(scope, key, seconds)}")
