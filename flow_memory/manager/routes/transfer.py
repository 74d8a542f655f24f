"""Exporting a user's facts, and importing them after a preview."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Response
from pydantic import TypeAdapter
from starlette.datastructures import UploadFile

from flow_memory.errors import FlowMemoryError, InvalidInput
from flow_memory.facts.file_import import ImportReport
from flow_memory.facts.files.document import Document, format_named, is_export
from flow_memory.facts.forms import offered_models, pieces_for_a_model, with_next_piece
from flow_memory.facts.repository import AgentNeeded
from flow_memory.manager.addresses import url
from flow_memory.manager.display import counted, data_digest
from flow_memory.manager.page import Form, Posted, User, UserPage

router = APIRouter()

_FILES = {
    "json": ("json", "application/json"),
    "yaml": ("yaml", "application/yaml"),
    "markdown": ("md", "text/markdown"),
    "txt": ("txt", "text/plain"),
}
_ENCODINGS = {
    "": "Unicode (UTF-8 or UTF-16)",
    "cp1252": "Western European (cp1252)",
    "cp1250": "Central European (cp1250)",
    "cp1251": "Cyrillic (cp1251)",
    "cp932": "Japanese (cp932)",
    "gb18030": "Simplified Chinese (gb18030)",
}
_PREVIEWED = 200
_PREVIEW_SECONDS = 3600
_documents = TypeAdapter(Document)


class _BadField(Exception):
    """An error to show under one field of the form. Its arguments are the field's name and the message."""


@router.get("/export")
def export(page: User, format: str = "") -> Response:
    if not format:
        return page.render("export.html")
    format = format_named(format)
    extension, media_type = _FILES[format]
    return Response(page.facts.export(format), media_type=media_type, headers=page.download_headers("facts", extension))


@router.get("/import")
def import_form(page: User) -> Response:
    return _form(page, 200)


@router.post("/import")
def preview(page: User, form: Posted) -> Response:
    agent_id = form["agent"].strip() or None
    try:
        return _read(page, form, agent_id)
    except _BadField as error:
        return _form(page, 422, typed=form, errors=dict([error.args]))


@router.post("/import/next")
def read_next_piece(page: User, form: Posted) -> Response:
    """Have the model read the next piece of the text. One piece a request means that leaving the page stops it."""
    job = _signed(page, "reading", form["preview"])
    model, document = offered_models(page.memory).get(job["model"]), _documents.validate_python(job["document"])
    if model is None:
        raise InvalidInput("This model is no longer on offer. Start the import again.")
    try:
        document = with_next_piece(page.users_facts, document, job["pieces"][0], model)
    except FlowMemoryError as error:
        return _progress(page, job, 502, errors={"model": page.explain(error)})
    if rest := job["pieces"][1:]:
        return _progress(page, job | {"pieces": rest, "document": _documents.dump_python(document, mode="json")})
    return _preview(page, job["name"], None, page.users_facts.import_document(document, dry_run=True))


def _progress(page: UserPage, job: dict[str, Any], status: int = 200, **context: Any) -> Response:
    counts = {"done": job["total"] - len(job["pieces"]), "total": job["total"], "found": len(job["document"]["facts"])}
    token = page.signer.sign("reading", job, _PREVIEW_SECONDS)
    return page.render("reading.html", status, token=token, **counts, **context)


def _signed(page: UserPage, purpose: str, token: str) -> dict[str, Any]:
    contents: dict[str, Any] | None = page.signer.verify(purpose, token)
    if contents is None or contents["user"] != page.user_id:
        raise InvalidInput("This preview has expired, and nothing was imported. Start the import again.")
    return contents


def _preview(page: UserPage, name: str, agent_id: str | None, report: ImportReport, *, changed: str = "") -> Response:
    """`changed` is "identity" or "categories" if an earlier preview is out of date."""
    document = replace(report.document, facts=report.added, passed_over=())
    # The page carries the facts in a signed field, so the server stores nothing and the model is not asked again.
    dumped = _documents.dump_python(document, mode="json")
    categories = page.users_facts.categories()
    contents = {"user": page.user_id, "agent": agent_id, "name": name, "document": dumped, "existing": list(categories)}
    return page.render(
        "preview.html",
        409 if changed else 200,
        changed=changed,
        seen=_identity_digest(report),
        name=name,
        agent_id=agent_id,
        report=report,
        shown=report.added[:_PREVIEWED],
        expired=set(report.expired),
        categories=categories,
        new_categories=sorted(_categories_in(document) - set(categories)),
        token=page.signer.sign("import", contents, _PREVIEW_SECONDS),
    )


def _categories_in(document: Document) -> set[str]:
    return {*document.categories, *(draft.category for draft in document.facts)}


def _identity_digest(report: ImportReport) -> str:
    return data_digest({change.name: change.old for change in report.identity_changes})


@router.post("/import/confirm")
def confirm(page: User, form: Posted) -> Response:
    contents = _signed(page, "import", form["preview"])
    document = _documents.validate_python(contents["document"])
    kept = [draft for at, draft in enumerate(document.facts) if at >= _PREVIEWED or form[f"keep-{at}"]]
    emptied = {draft.category for draft in document.facts} - {draft.category for draft in kept}
    chosen = replace(document, facts=kept, categories=[name for name in document.categories if name not in emptied])
    facts = page.facts_with(contents["agent"])
    gone = set(contents.get("existing", ())) - set(page.users_facts.categories())
    changed = "categories" if gone & _categories_in(chosen) else ""
    if chosen.identity:
        now = facts.import_document(Document([], identity=chosen.identity), dry_run=True)
        if form.is_stale(_identity_digest(now)):
            changed = "identity"
    if changed:
        report = facts.import_document(chosen, dry_run=True)
        return _preview(page, contents.get("name", ""), contents["agent"], report, changed=changed)
    report = facts.import_document(chosen)
    return page.redirect(url("facts"), f"Imported {counted(len(report.added), 'fact')}.")


def _form(page: UserPage, status: int, **context: Any) -> Response:
    return page.render("import.html", status, models=list(offered_models(page.memory)), encodings=_ENCODINGS, **context)


def _read(page: UserPage, form: Form, agent_id: str | None) -> Response:
    upload = form.data.get("file")
    data: str | bytes
    if isinstance(upload, UploadFile) and upload.filename:
        if form["text"].strip():
            raise _BadField("file", "There is both a file and pasted text. Import one at a time.")
        field, name, data = "file", upload.filename, upload.file.read()
    elif form["text"].strip():
        field, name, data = "text", "", form["text"]
    else:
        raise _BadField("text", "Choose a file, or paste some text.")
    if form["encoding"] not in _ENCODINGS:
        raise _BadField("encoding", "This encoding is not on offer. Choose one from the list.")
    encoding = form["encoding"] if form["encoding"] and field == "file" else None
    model = offered_models(page.memory).get(form["model"])
    if form["model"] and model is None:
        raise _BadField("model", "This model is not on offer. Choose one from the list.")
    try:
        facts = page.facts_with(agent_id)
    except InvalidInput:
        raise _BadField("agent", "This is too long for an agent's name.") from None
    try:
        if model and not is_export(data) and len(pieces := pieces_for_a_model(data, name, encoding)) > 1:
            job = {"user": page.user_id, "name": name, "model": form["model"], "pieces": pieces, "total": len(pieces)}
            return _progress(page, job | {"document": {"facts": []}})
        report = facts.import_text(data, name=name, model=model, dry_run=True, encoding=encoding)
        return _preview(page, name, agent_id, report)
    except AgentNeeded:
        again = ", and choose the file again" if name else ""
        raise _BadField("agent", f"This holds an agent's own facts or identity. Name the agent{again}.") from None
    except FlowMemoryError as error:
        is_models_fault = model and not isinstance(error, InvalidInput)
        raise _BadField("model" if is_models_fault else field, page.explain(error)) from None
