"""Importing a file into a collection, after a preview."""

import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict

from fastapi import APIRouter, Response
from starlette.datastructures import UploadFile

from flow_memory.collections.results import RecordsImported
from flow_memory.errors import Conflict, InvalidInput
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.display import counted
from flow_memory.manager.page import Form, Operator, OperatorPage, Posted
from flow_memory.manager.record_lists import Shown, editor_of
from flow_memory.settings import MIB

router = APIRouter()

_MOST_MIB = 16
_PREVIEWED = 10
_PREVIEW_SECONDS = 3600
_PURPOSE = "import records"
_NUMBERS = ("header_row", "last_row")
_LISTS = ("ignore", "search")
_OPTIONS = ("key", "encoding", "delimiter", "decimal_mark", "date_order", "sheet", *_NUMBERS, *_LISTS)


class _Upload(TypedDict):
    """An uploaded file. The page carries it signed, so the server stores nothing and imports what it previewed."""

    file_name: str
    data: str
    id: str
    choices: dict[str, str]


@router.get("/import/file")
def import_form(page: Operator, into: Packed = "") -> Response:
    return _form(page, 200, into, {})


@router.post("/import/file")
def preview(page: Operator, form: Posted, into: Packed = "") -> Response:
    choices = {name: form[name] for name in _OPTIONS} | {"into": into or form["into"].strip()}
    upload = None
    try:
        upload = _upload(page, form, choices)
        if not choices["into"]:
            choices["into"] = Path(upload["file_name"]).stem
        with _on_disk(upload) as path:
            return _preview(page, upload, path, _imported(page, upload, path, dry_run=True))
    except (InvalidInput, Conflict) as error:
        return _form(page, 422, into, choices, upload, page.explain(error))


@router.post("/import/confirm")
def confirm(page: Operator, form: Posted, into: Packed = "") -> Response:
    upload: _Upload | None = page.signer.verify(_PURPOSE, form["preview"])
    if upload is None:
        return _form(page, 422, into, {}, None, "The preview has expired, and nothing was imported. Choose the file.")
    if form["change"]:
        return _form(page, 200, into, upload["choices"], upload)
    try:
        with _on_disk(upload) as path:
            try:
                report = _imported(page, upload, path, if_matches=form.get("seen"))
            except Conflict:  # if the preview is stale, show a new one; the dry run raises any other conflict
                return _preview(page, upload, path, _imported(page, upload, path, dry_run=True), again=True)
    except (InvalidInput, Conflict) as error:
        return _form(page, 422, into, upload["choices"], upload, page.explain(error))
    address = url("collections", upload["choices"]["into"])
    notice = f"Added {counted(report.added, 'record')}, and updated {report.updated:,}."
    return page.redirect(page.back(address) if into else address, notice)


def _upload(page: OperatorPage, form: Form, choices: dict[str, str]) -> _Upload:
    """The file that was just uploaded, or else the one that the form carries from an earlier preview."""
    file = form.data.get("file")
    if isinstance(file, UploadFile) and file.filename:
        if len(data := file.file.read(_MOST_MIB * MIB + 1)) > _MOST_MIB * MIB:
            raise InvalidInput(f"This file is over {_MOST_MIB} MiB. Import it with: flow-memory collections import")
        # The temporary file gets this name, so that errors and notes quote it. So it must be safe in a path.
        file_name, text = re.sub(r"[^\w. -]", "_", file.filename)[-60:].lstrip(". ") or "file", b64encode(data).decode()
    elif earlier := page.signer.verify(_PURPOSE, form["preview"]):
        file_name, text = earlier["file_name"], earlier["data"]
    else:
        raise InvalidInput("Choose a file.")
    return {"file_name": file_name, "data": text, "id": secrets.token_hex(16), "choices": choices}


@contextmanager
def _on_disk(upload: _Upload) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        path = Path(folder, upload["file_name"])
        path.write_bytes(b64decode(upload["data"]))
        try:
            yield str(path)
        except InvalidInput as error:
            raise InvalidInput(error.problem.replace(str(path), path.name), *error.remedies) from None


def _options(choices: Mapping[str, str]) -> dict[str, Any]:
    """The form's choices as arguments of `import_file`. A bad row number stays text, for that call to refuse."""
    given: dict[str, Any] = {name: text for name in _OPTIONS if (text := choices[name].strip())}
    for name, text in given.items():
        if name in _LISTS:
            given[name] = [each.strip() for each in text.split(",") if each.strip()]
        elif name in _NUMBERS and re.fullmatch(r"[0-9]{1,9}", text):
            given[name] = int(text)
    return given


def _imported(page: OperatorPage, upload: _Upload, path: str, **mode: Any) -> RecordsImported:
    """Import the file. The idempotency key stops a form that is sent twice from adding keyless records twice."""
    collection = page.memory.collection(upload["choices"]["into"])
    return collection.import_file(path, idempotency_key=upload["id"], **mode, **_options(upload["choices"]))


def _preview(
    page: OperatorPage, upload: _Upload, path: str, report: RecordsImported, *, again: bool = False
) -> Response:
    name, options = upload["choices"]["into"], _options(upload["choices"])
    options.pop("search", None)
    return page.render(
        "records_preview.html",
        409 if again else 200,
        section="collections",
        shown=Shown(name, report.schema),
        records=editor_of(page, name).first_in_file(path, _PREVIEWED, **options),
        report=report,
        file_name=upload["file_name"],
        token=page.signer.sign(_PURPOSE, upload, _PREVIEW_SECONDS),
        seen=report.digest,
        again=again,
    )


def _form(
    page: OperatorPage, status: int, into: str, typed: Mapping[str, str], upload: _Upload | None = None, fault: str = ""
) -> Response:
    if not page.memory.has_collections:
        return page.redirect(url("collections"))
    return page.render(
        "records_import.html",
        status,
        section="collections",
        into=into,
        typed=typed,
        errors={"file": fault} if fault else {},
        file_name=upload and upload["file_name"],
        token=page.signer.sign(_PURPOSE, upload, _PREVIEW_SECONDS) if upload else "",
        most_mib=_MOST_MIB,
    )
