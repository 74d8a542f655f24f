"""Threads, read as conversations."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from flow_memory.errors import NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.conversation import turns
from flow_memory.manager.display import counted, pretty
from flow_memory.manager.page import PAGE_SIZE, Operator, Paged, PageNumber, Pages
from flow_memory.threads.browsing import Extent, ThreadBrowser, list_threads

router = APIRouter(prefix="/threads")


def _thread(page: Operator, storage_key: Packed, thread_id: Packed) -> ThreadBrowser:
    return ThreadBrowser(page.memory, storage_key, thread_id)


Thread = Annotated[ThreadBrowser, Depends(_thread)]


@router.get("")
def listing(page: Operator, q: str = "", number: PageNumber = 1) -> Response:
    found = [names for names in list_threads(page.memory) if any(q.casefold() in name.casefold() for name in names)]
    paged = Paged(found, number)
    rows = [(names, extent) for names in paged.rows if (extent := ThreadBrowser(page.memory, *names).extent())]
    return page.render("threads.html", section="threads", query=q, rows=rows, pages=paged.pages)


@router.get("/{storage_key}/{thread_id}")
def conversation(page: Operator, thread: Thread, number: PageNumber = 1) -> Response:
    """Page 1 has the newest messages."""
    extent = _existing(thread)
    pages = Pages(extent.length, number)
    end = extent.length - pages.start
    first = max(0, end - PAGE_SIZE)
    items = [
        (at, turns(item), pretty(item)) for at, item in enumerate(thread.items(first, max(first, end - 1)), first + 1)
    ]
    return page.render("thread.html", section="threads", names=thread.names, entry=extent, items=items, pages=pages)


@router.get("/{storage_key}/{thread_id}/delete")
def ask_to_delete(page: Operator, thread: Thread) -> Response:
    return page.confirm(
        "Delete this thread?",
        f"Its {counted(_existing(thread).length, 'message')} cannot be brought back.",
        "Delete thread",
        url("threads", *thread.names),
        quoted=thread.names[1],
    )


@router.post("/{storage_key}/{thread_id}/delete")
def delete(page: Operator, thread: Thread) -> Response:
    page.memory.thread(thread.names[1], storage_key=thread.names[0]).clear()
    return page.redirect(url("threads"), "Thread deleted.")


def _existing(thread: ThreadBrowser) -> Extent:
    if extent := thread.extent():
        return extent
    raise NotFound("There is no such thread. It may have expired, or been cleared.")
