"""Importing a file into a collection, after a preview. Each post leads on to an address that Back can return to."""

import re
from dataclasses import replace

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

from flow_memory.collections.results import MOST_CHANGES, RecordsImported
from flow_memory.errors import Conflict, InvalidInput, StoreUnavailable
from flow_memory.manager.addresses import Packed, unpack, url
from flow_memory.manager.display import counted, short_name
from flow_memory.manager.operations import operations_of
from flow_memory.manager.page import Form, Operator, OperatorPage, Posted
from flow_memory.manager.record_forms import KINDS
from flow_memory.manager.record_lists import Shown
from flow_memory.manager.record_uploads import OPTIONS, Import, Preview, Upload
from flow_memory.settings import MIB

router = APIRouter(prefix="/import")

_MOST_MIB = 16
_TYPES = {kind.name: each for each, kind in KINDS.items()}
_STALE = "The collection has changed since the preview, so nothing was imported. Here is what would happen now."
_RETYPED = "You changed the key or a type, so nothing was imported yet. Here is what would happen now."
_TRY_AGAIN = "Your import is kept. Press Import to try again, which cannot store it twice."
_EXPIRED = (
    "This import has expired, or the server was restarted. Choose the file again. "
    "If you had confirmed it, look at the collection first: it has all of the file's records or none."
)


@router.get("/file")
def import_form(page: Operator, into: Packed = "", preview: str = "") -> Response:
    if earlier := operations_of(page).get(Preview, preview):
        return _form(page, 200, earlier.upload, earlier.id)
    return _expired(page, into) if preview else _form(page, 200, Upload(into, page.back("")))


@router.post("/file")
def send_file(page: Operator, form: Posted, into: Packed = "") -> Response:
    upload, file = Upload(into, page.back(""), {name: form[name] for name in ("into", *OPTIONS)}), form.data.get("file")
    if isinstance(file, UploadFile) and file.filename:
        if len(data := file.file.read(_MOST_MIB * MIB + 1)) > _MOST_MIB * MIB:
            fault = f"This file is over {_MOST_MIB} MiB. Import it with: flow-memory collections import"
            return _form(page, 422, upload, fault=fault)
        # The temporary file gets this name, so that errors and notes quote it. So it must be safe in a path.
        file_name = re.sub(r"[^\w. -]", "_", file.filename)[-60:].lstrip(". ") or "file"
    elif earlier := operations_of(page).get(Preview, form["preview"]):
        file_name, data = earlier.upload.file_name, earlier.upload.data
    else:
        return _form(page, 422, upload, fault=_EXPIRED if form["preview"] else "Choose a file.")
    upload = replace(upload, types=_types_in(form), file_name=file_name, data=data)
    return _start(page, Preview(upload, proposes_key=True))


@router.get("/preview")
def show_preview(page: Operator, id: str) -> Response:
    if not (preview := operations_of(page).get(Preview, id)):
        return _expired(page)
    if preview.is_running(page):
        return preview.progress_page(page)
    if (confirmed := preview.confirmed) and not confirmed.has_failed:
        if confirmed.is_running(page):
            return confirmed.progress_page(page)
        if not confirmed.has_failed:
            summary, upload = _summary(confirmed.outcome.result(), confirmed.upload), confirmed.upload
            return page.render("records_imported.html", section="collections", upload=upload, summary=summary)
    try:
        return _preview_page(page, 409 if preview.reason else 200, preview)
    except (InvalidInput, Conflict, StoreUnavailable) as error:
        status = 503 if isinstance(error, StoreUnavailable) else 422
        return _form(page, status, preview.upload, preview.id, page.explain(error))


@router.post("/confirm")
def confirm(page: Operator, form: Posted, into: Packed = "") -> Response:
    if not (preview := operations_of(page).get(Preview, form["preview"])):
        return _expired(page, into)
    if form["change"]:
        return page.redirect(url("collections", "import", "file", preview=preview.id))
    if preview.confirmed and not preview.confirmed.has_failed:
        return page.redirect(url("collections", "import", "preview", id=preview.id))
    previewed = preview.outcome.result()
    upload, fields = previewed.upload, previewed.report.schema.fields
    types = {name: kind for name, kind in _types_in(form).items() if fields.get(name) is not kind}
    key = form.get("key", previewed.key)
    # What is imported has always been previewed, even if a choice was changed just before the button was pressed.
    if types or key != previewed.key or form["again"]:
        upload = upload if key == previewed.key else upload.with_key(key)
        return _start(
            page, Preview(replace(upload, types=upload.types | types), reason="" if form["again"] else _RETYPED)
        )
    preview.confirmed = Import(preview, form.get("seen")).start(page)
    return page.redirect(url("collections", "import", "progress", id=preview.confirmed.id))


@router.get("/progress")
def progress(page: Operator, id: str) -> Response:
    if not (running := operations_of(page).get(Import, id)):
        return _expired(page)
    if running is not running.preview.confirmed:  # it failed, and has been tried again since
        return page.redirect(url("collections", "import", "preview", id=running.preview.id))
    if running.is_running(page):
        return running.progress_page(page)
    upload = running.upload
    try:
        report = running.outcome.result()
    except Conflict:  # if the preview is stale, show a new one; its dry run raises any other conflict
        return _start(page, Preview(upload, reason=_STALE))
    except StoreUnavailable as error:
        return _preview_page(page, 503, running.preview, f"{page.explain(error)} {_TRY_AGAIN}")
    except InvalidInput as error:
        return _form(page, 422, upload, running.preview.id, page.explain(error))
    address = upload.back if upload.into and upload.back else url("collections", upload.collection)
    return page.redirect(address, _summary(report, upload))


def _start(page: OperatorPage, preview: Preview) -> Response:
    return page.redirect(url("collections", "import", "preview", id=preview.start(page).id))


def _types_in(form: Form) -> dict[str, type]:
    chosen = {name.removeprefix("type-"): text for name, text in form.items() if name.startswith("type-")}
    return {unpack(name): _TYPES[text] for name, text in chosen.items() if text in _TYPES}


def _summary(report: RecordsImported, upload: Upload) -> str:
    added = f"Added {counted(report.added, 'record')} to {short_name(upload.collection)}"
    others = f", changed {report.changed:,}, and left {report.unchanged:,} unchanged" if report.updated else ""
    return f"{added}{others}."


def _preview_page(page: OperatorPage, status: int, preview: Preview, fault: str = "") -> Response:
    previewed = preview.outcome.result()
    return page.render(
        "records_preview.html",
        status,
        section="collections",
        shown=Shown(previewed.upload.collection, previewed.report.schema),
        previewed=previewed,
        is_key_proposed=previewed.upload.choices != preview.upload.choices,
        types=_TYPES,
        most_changes=MOST_CHANGES,
        token=preview.id,
        fault=fault or preview.reason,
    )


def _expired(page: OperatorPage, into: str = "") -> Response:
    return _form(page, 422, Upload(into, page.back("")), fault=_EXPIRED)


def _form(page: OperatorPage, status: int, upload: Upload, token: str = "", fault: str = "") -> Response:
    if not page.memory.has_collections:
        return page.redirect(url("collections"))
    return page.render(
        "records_import.html",
        status,
        section="collections",
        upload=upload,
        typed=upload.choices,
        types=_TYPES,
        fault=fault,
        token=token,
        most_mib=_MOST_MIB,
    )
