"""Removing the records of a list, and dropping a collection. Each asks first, and again if they have changed."""

from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response

from flow_memory.errors import Conflict
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.display import clip, counted, short_name, visible
from flow_memory.manager.page import Operator, OperatorPage, Posted
from flow_memory.manager.record_forms import as_text
from flow_memory.manager.record_lists import Listing, listing_of

if TYPE_CHECKING:
    from flow_memory.collections.removal import Removal

router = APIRouter()

_KEYS_QUOTED = 10


@router.get("/{name}/remove")
def ask_to_remove(page: Operator, name: Packed) -> Response:
    listing, back = _listing(page, name)
    removal, where = _removal(page, name), listing.where()
    now, key = removal.snapshot(where), removal.collection.schema().key
    if not now.number:
        return page.redirect(back, "No record matches now, so nothing was removed.")
    keys = [short_name(as_text(each[key])) for each in removal.collection.find(where, limit=_KEYS_QUOTED)]
    more = f" and {now.number - len(keys):,} more" if now.number > len(keys) else ""
    records, conditions = counted(now.number, "record"), [clip(visible(line), 200) for line in listing.in_words()]
    return page.confirm(
        f"Remove {records} from {short_name(name)}?",
        f"{'The other records stay' if where else 'That is all of them. The fields stay'}. This cannot be undone.",
        f"Remove {records}",
        back,
        quoted="\n".join([*conditions, "", f"{key}: {', '.join(keys)}{more}"]).lstrip(),
        seen=now.seen,
        regardless="Remove these, whatever they hold now",
    )


@router.post("/{name}/remove")
def remove(page: Operator, name: Packed, form: Posted) -> Response:
    listing, back = _listing(page, name)
    removal = _removal(page, name)
    try:
        removed = removal.remove_matches(listing.where(), form["seen"], regardless=bool(form["regardless"]))
    except Conflict:
        return _held(
            page, name, "Nothing was removed", "Other records link to these. Change or remove those first.", back
        )
    if removed is None:
        return ask_to_remove(page, name)
    return page.redirect(back, f"Removed {counted(removed, 'record')} from {short_name(name)}.")


@router.get("/{name}/drop")
def ask_to_drop(page: Operator, name: Packed) -> Response:
    removal, back = _removal(page, name), url("collections", name)
    now = removal.whole_snapshot()
    if any(other != name for other, _ in removal.links()):
        return _held(page, name, "This collection cannot be dropped", "Others link to it. Drop those first.", back)
    return page.confirm(
        f"Drop {short_name(name)}, with its {counted(now.number, 'record')}?",
        "Its fields and indexes go too, and flows that use it fail until it is created again. This cannot be undone.",
        "Drop collection",
        back,
        seen=now.seen,
        regardless="Drop it, whatever it holds now",
    )


@router.post("/{name}/drop")
def drop(page: Operator, name: Packed, form: Posted) -> Response:
    with suppress(Conflict):
        if (count := _removal(page, name).drop(form["seen"], regardless=bool(form["regardless"]))) is not None:
            return page.redirect(
                url("collections"), f"Dropped {short_name(name)}, with its {counted(count, 'record')}."
            )
    return ask_to_drop(page, name)


def _removal(page: OperatorPage, name: str) -> "Removal":
    from flow_memory.collections.removal import Removal  # SQLAlchemy is slow to import

    return Removal(page.memory.collection(name))


def _listing(page: OperatorPage, name: str) -> tuple[Listing, str]:
    """The list that the address describes, and the address of its first page."""
    listing = listing_of(page, name)
    return listing, url("collections", name, **listing.kept)


def _held(page: OperatorPage, name: str, title: str, reason: str, back: str) -> Response:
    context = {"name": name, "title": title, "reason": reason, "back": back, "links": _removal(page, name).links()}
    return page.render("records_held.html", 409, section="collections", **context)
