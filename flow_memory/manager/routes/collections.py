"""The operator's pages of collections: which there are, and the records of each."""

from fastapi import APIRouter, Response

from flow_memory.errors import InvalidInput
from flow_memory.manager.addresses import Packed
from flow_memory.manager.page import Operator, Paged, PageNumber
from flow_memory.manager.record_lists import MOST_COUNTED, MOST_HITS, TESTS, Listing, Shown, browser_of
from flow_memory.manager.routes import record_files, records

router = APIRouter(prefix="/collections")
router.include_router(record_files.router)
router.include_router(records.router)


@router.get("")
def collections(page: Operator, number: PageNumber = 1) -> Response:
    names = Paged(page.memory.collections() if page.memory.has_collections else [], number)
    browsers = {name: browser_of(page, name) for name in names.rows}
    rows = [(name, each.collection.schema(), each.count_up_to(MOST_COUNTED + 1)) for name, each in browsers.items()]
    return page.render("collections.html", section="collections", rows=rows, pages=names.pages, most=MOST_COUNTED)


@router.get("/{name}")
def collection(page: Operator, name: Packed) -> Response:
    browser = browser_of(page, name)
    schema = browser.collection.schema()
    listing = Listing(browser, schema, page.request.query_params)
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
