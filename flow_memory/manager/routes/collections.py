"""The operator's pages of collections: listing them, and finding, adding, editing and deleting their records."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from flow_memory.collections.schema import Record
from flow_memory.errors import Conflict, InvalidInput, NotFound, StoreUnavailable
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.display import clip, short_name, trimmed, visible
from flow_memory.manager.page import Form, Operator, Paged, PageNumber, Posted
from flow_memory.manager.record_forms import RecordForm, as_text, control_name, digest, from_text
from flow_memory.manager.record_lists import MOST_COUNTED, MOST_HITS, TESTS, Listing, Shown, editor_of
from flow_memory.manager.routes import record_exports, record_imports, record_removals, search_fields

router = APIRouter(prefix="/collections")
for _routes in (record_exports, record_imports, record_removals, search_fields):
    router.include_router(_routes.router)


class _Records:
    """The collection that the address names, and the responses that its routes share."""

    def __init__(self, page: Operator, name: Packed) -> None:
        self.page, self.editor = page, editor_of(page, name)
        self.collection = self.editor.collection
        self.schema = self.collection.schema()
        self.shown, self.back = Shown(name, self.schema), page.back(url("collections", name))

    def get(self, key: str) -> Record | None:
        record: Record | None = self.collection.get(from_text(self.schema.fields[self.schema.key], key))
        return record

    def existing(self, key: str) -> Record:
        if record := self.get(key):
            return record
        raise NotFound("There is no such record. It may have been removed.")

    def render(self, template: str, status: int, **context: Any) -> Response:
        return self.page.render(template, status, section="collections", shown=self.shown, back=self.back, **context)

    def form(self, status: int, form: RecordForm, conflict: str = "") -> Response:
        cancel = self.after_edit(form.record) if form.record else self.back
        return self.render("record_form.html", status, form=form, errors=form.errors, conflict=conflict, cancel=cancel)

    def after_edit(self, record: Record) -> str:
        """The record's page, or the list if the form was opened from one of its rows."""
        if self.page.request.query_params.get("to") == "list":
            return self.back
        return self.shown.address(record[self.schema.key], back=self.back)

    def refused(self, form: RecordForm, error: Exception) -> Response:
        form.refuse(str(error))
        return self.form(503 if isinstance(error, StoreUnavailable) else 422, form)

    def named(self, key: Any) -> str:
        """A notice names the collection, since it may be shown over the list of another."""
        return f"record {short_name(as_text(key))} of {short_name(self.shown.name)}"


Records = Annotated[_Records, Depends()]


@router.get("")
def collections(page: Operator, number: PageNumber = 1) -> Response:
    names = Paged(page.memory.collections() if page.memory.has_collections else [], number)
    editors = {name: editor_of(page, name) for name in names.rows}
    rows = [(name, each.collection.schema(), each.count_up_to(MOST_COUNTED + 1)) for name, each in editors.items()]
    return page.render("collections.html", section="collections", rows=rows, pages=names.pages, most=MOST_COUNTED)


@router.get("/{name}")
def collection(page: Operator, name: Packed) -> Response:
    editor = editor_of(page, name)
    schema = editor.collection.schema()
    listing = Listing(editor, schema, page.request.query_params)
    try:
        listed, fault = listing.page(), ""
    except InvalidInput as error:
        listed, fault = None, str(error)
    return page.render(
        "records.html",
        422 if fault else 200,
        section="collections",
        shown=Shown(name, schema),
        listing=listing,
        listed=listed,
        fault=fault,
        typed=listing.kept,
        tests=TESTS,
        most_hits=MOST_HITS,
    )


@router.get("/{name}/record")
def show(records: Records, key: Packed) -> Response:
    return _record_page(records, records.existing(key))


@router.get("/{name}/add")
def add_form(records: Records) -> Response:
    return records.form(200, RecordForm(records.schema, None))


@router.post("/{name}/add")
def add(records: Records, sent: Posted) -> Response:
    form = RecordForm(records.schema, None, sent)
    values = form.values()
    if form.errors:
        return records.form(422, form)
    note, key = "", values.get(records.schema.key)
    if isinstance(key, str) and trimmed(key) != key:
        values[records.schema.key], note = trimmed(key) or None, " The spaces around its key were left out."
    try:
        return records.page.redirect(records.back, f"Added {records.named(records.editor.insert(values))}.{note}")
    except (InvalidInput, Conflict, StoreUnavailable) as error:
        return records.refused(form, error)


@router.get("/{name}/record/edit")
def edit_form(records: Records, key: Packed) -> Response:
    return records.form(200, RecordForm(records.schema, records.existing(key)))


@router.post("/{name}/record/edit")
def edit(records: Records, key: Packed, sent: Posted) -> Response:
    record = records.get(key)
    form = RecordForm(records.schema, record, sent)
    if not record or sent.is_stale(form.seen):
        return _conflict(records, key, record, sent)
    changes, stored_key = form.values(), record[records.schema.key]
    if form.errors:
        return records.form(422, form)
    if not changes:
        return records.page.redirect(records.after_edit(record), "Nothing was changed.")
    try:
        records.collection.update(stored_key, changes, if_matches=records.editor.unchanged(record, *changes))
    except (Conflict, NotFound) as error:
        # If the record is unchanged, the conflict is over a unique value that another record has.
        now = records.get(key)
        return records.refused(form, error) if digest(now) == digest(record) else _conflict(records, key, now, sent)
    except (InvalidInput, StoreUnavailable) as error:
        return records.refused(form, error)
    return records.page.redirect(records.after_edit(record), f"Saved {records.named(stored_key)}.")


@router.get("/{name}/record/delete")
def delete_form(records: Records, key: Packed) -> Response:
    return _ask(records, records.existing(key))


@router.post("/{name}/record/delete")
def delete(records: Records, key: Packed, sent: Posted) -> Response:
    record, key_field = records.get(key), records.schema.key
    if record and not sent.is_stale(digest(record)):
        try:
            if records.collection.remove_where(records.editor.unchanged(record, key_field)):
                return records.page.redirect(records.back, f"Deleted {records.named(record[key_field])}.")
        except Conflict:
            return _record_page(records, record, is_held=True)
        record = records.get(key)
    return _ask(records, record) if record else records.page.redirect(records.back, "That record is gone already.")


def _conflict(records: _Records, key: str, now: Record | None, sent: Form) -> Response:
    if now:
        return records.form(409, RecordForm(records.schema, now, sent), "changed")
    with_key = sent | {control_name(records.schema.key): key}
    return records.form(409, RecordForm(records.schema, None, with_key), "removed")


def _record_page(records: _Records, record: Record, *, is_held: bool = False) -> Response:
    referrers = records.editor.referrers(record[records.schema.key], MOST_COUNTED + 1)
    status = 409 if is_held else 200
    return records.render("record.html", status, record=record, referrers=referrers, most=MOST_COUNTED, held=is_held)


def _ask(records: _Records, record: Record) -> Response:
    if records.editor.referrers(record[records.schema.key], 1):
        return _record_page(records, record, is_held=True)
    lines = [f"{field}: {clip(visible(as_text(value)), 200)}" for field, value in record.items() if value is not None]
    return records.page.confirm(
        "Delete this record?",
        f"It is erased from {visible(records.shown.name)}. This cannot be undone.",
        "Delete record",
        records.back,
        quoted="\n".join(lines),
        seen=digest(record),
    )
