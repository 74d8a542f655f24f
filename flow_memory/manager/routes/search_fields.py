"""Choosing the fields that a collection's search reads."""

from fastapi import APIRouter, Response

from flow_memory.manager.addresses import Packed, unpack, url
from flow_memory.manager.display import clip, short_name
from flow_memory.manager.operations import Operation, operations_of
from flow_memory.manager.page import Operator, OperatorPage, Posted
from flow_memory.manager.record_lists import Shown, editor_of

router = APIRouter(prefix="/{name}/search-fields")


class _Indexing(Operation[None]):
    def __init__(self, name: str, fields: list[str]) -> None:
        super().__init__(f"Indexing {name}", "Indexing the records")
        self._name, self._fields = name, fields

    def work(self, page: OperatorPage) -> None:
        editor_of(page, self._name).add_search_fields(self._fields, self.progress)


@router.get("")
def choose(page: Operator, name: Packed) -> Response:
    return _form(page, 200, name)


@router.post("")
def add(page: Operator, name: Packed, form: Posted) -> Response:
    if not (fields := [unpack(str(each)) for each in form.data.getlist("search")]):
        return _form(page, 422, name, "Tick at least one field.")
    indexing = _Indexing(name, fields).start(page)
    return page.redirect(url("collections", name, "search-fields", "progress", id=indexing.id, back=_back(page, name)))


@router.get("/progress")
def progress(page: Operator, name: Packed, id: str) -> Response:
    if indexing := operations_of(page).get(_Indexing, id):
        if indexing.is_running(page):
            return indexing.progress_page(page)
        indexing.outcome.result()
    fields = ", ".join(page.memory.collection(name).schema().search) or "no field"
    return page.redirect(_back(page, name), f"A search of {short_name(name)} now reads {clip(fields, 200)}.")


def _back(page: OperatorPage, name: str) -> str:
    return page.back(url("collections", name))


def _form(page: OperatorPage, status: int, name: str, fault: str = "") -> Response:
    shown, back = Shown(name, page.memory.collection(name).schema()), _back(page, name)
    return page.render("search_fields.html", status, section="collections", shown=shown, back=back, fault=fault)
