"""The user's own records, in the collections that have an owner."""

from fastapi import APIRouter, Response

from flow_memory.collections.schema import owned_by
from flow_memory.manager.page import PAGE_SIZE, PageNumber, Pages, User
from flow_memory.manager.record_lists import Shown

router = APIRouter(prefix="/records")


@router.get("")
def records(page: User, number: PageNumber = 1) -> Response:
    """List the records of one collection after another. A collection in which the user has none is never named."""
    owned = []
    for collection in map(page.memory.collection, page.memory.collections() if page.memory.has_collections else ()):
        if (schema := collection.schema()).owner:
            where = owned_by(schema, page.user_id)
            owned.append((collection, schema, where, collection.count(where)))
    pages = Pages(sum(count for *_, count in owned), number)
    groups, skipped, room = [], pages.start, PAGE_SIZE
    for collection, schema, where, count in owned:
        if room and skipped < count:
            found = collection.find(where, limit=room, offset=skipped)
            groups.append((Shown(collection.name, schema), count, found))
            room -= len(found)
        skipped = max(skipped - count, 0)
    return page.render("user_records.html", groups=groups, pages=pages)
