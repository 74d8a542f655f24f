"""Exporting the records of a list, in its order."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from fastapi import APIRouter, Response
from starlette.responses import StreamingResponse

from flow_memory.errors import NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.operations import Operation, operations_of
from flow_memory.manager.page import Operator, OperatorPage
from flow_memory.manager.record_lists import Listing, editor_of, listing_of
from flow_memory.settings import MIB

router = APIRouter()

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


class _Export(Operation[None]):
    def __init__(self, name: str, format: str, listing: Listing) -> None:
        super().__init__(f"Exporting {name}", "Writing the file")
        self.name, self.format, self.back = name, format, url("collections", name, **listing.kept)
        self._where, self._order = listing.where(), listing.order()
        self.path = Path(self.cleanup.enter_context(TemporaryDirectory()), f"records.{format}")

    def work(self, page: OperatorPage) -> None:
        editor_of(page, self.name).export(self.path, self._where, self._order, self.progress)


@router.get("/{name}/export")
def export(page: Operator, name: Packed, format: Literal["csv", "jsonl"] = "csv") -> Response:
    running = _Export(name, format, listing_of(page, name)).start(page)
    if running.is_running(page):
        return page.redirect(url("collections", "export", "progress", id=running.id))
    return download(page, running.id)


@router.get("/export/progress")
def progress(page: Operator, id: str) -> Response:
    running = _kept(page, id)
    if running.is_running(page):
        return running.progress_page(page)
    running.outcome.result()
    address = url("collections", "export", "download", id=id)
    response = page.render("export_ready.html", section="collections", export=running, address=address)
    response.headers["Refresh"] = f"0; url={address}"
    return response


@router.get("/export/download")
def download(page: Operator, id: str) -> Response:
    """Send the file, and delete it."""
    ready = _kept(page, id)
    ready.outcome.result()
    size = ready.path.stat().st_size

    def chunks() -> Iterator[bytes]:
        with ready.path.open("rb") as file:
            yield from iter(lambda: file.read(MIB), b"")
        operations_of(page).forget(ready)

    stem = re.sub(r"[^\w-]+", "_", ready.name, flags=re.ASCII).strip("_-")[:60] or "records"
    headers = page.download_headers(stem, ready.format) | {"Content-Length": str(size)}
    return StreamingResponse(chunks(), media_type=_MEDIA_TYPES[ready.format], headers=headers)


def _kept(page: OperatorPage, export_id: str) -> _Export:
    if found := operations_of(page).get(_Export, export_id):
        return found
    raise NotFound("This export has been downloaded already, or has expired. Export the records again.")
