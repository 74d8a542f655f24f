"""Threads, read as conversations."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from flow_memory.backends.interface import Namespace
from flow_memory.codec import values
from flow_memory.engine.plans import list_namespaces
from flow_memory.errors import NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.conversation import turns
from flow_memory.manager.display import counted, pretty
from flow_memory.manager.page import PAGE_SIZE, Operator, OperatorPage, Paged, PageNumber, Pages
from flow_memory.store import browsing
from flow_memory.threads.log import KIND

router = APIRouter(prefix="/threads")

_MESSAGES = "messages"  # the key that docs/stored-format.md gives


def _thread(page: Operator, storage_key: Packed, thread_id: Packed) -> Namespace:
    return Namespace(page.memory.project, KIND, (storage_key, thread_id))


Thread = Annotated[Namespace, Depends(_thread)]


@router.get("")
def listing(page: Operator, q: str = "", number: PageNumber = 1) -> Response:
    everything = page.follow(list_namespaces(page.memory, KIND))
    paged = Paged([each for each in everything if any(q.casefold() in name.casefold() for name in each.names)], number)
    rows = [(each.names, entry) for each in paged.rows for entry in page.follow(browsing.entries(each, [_MESSAGES]))]
    return page.render("threads.html", section="threads", query=q, rows=rows, pages=paged.pages)


@router.get("/{storage_key}/{thread_id}")
def conversation(page: Operator, thread: Thread, number: PageNumber = 1) -> Response:
    """Page 1 has the newest messages."""
    entry = _messages(page, thread)
    pages = Pages(entry.length, number)
    end = entry.length - pages.start
    first = max(0, end - PAGE_SIZE)
    stored = page.follow(browsing.list_page(thread, _MESSAGES, first, max(1, end - first)))
    items = [(at + 1, turns(item := values.decode(json)), pretty(item)) for at, json in stored]
    return page.render("thread.html", section="threads", names=thread.names, entry=entry, items=items, pages=pages)


@router.get("/{storage_key}/{thread_id}/delete")
def ask_to_delete(page: Operator, thread: Thread) -> Response:
    return page.confirm(
        "Delete this thread?",
        f"Its {counted(_messages(page, thread).length, 'message')} cannot be brought back.",
        "Delete thread",
        url("threads", *thread.names),
        quoted=thread.names[1],
    )


@router.post("/{storage_key}/{thread_id}/delete")
def delete(page: Operator, thread: Thread) -> Response:
    page.memory.thread(thread.names[1], storage_key=thread.names[0]).clear()
    return page.redirect(url("threads"), "Thread deleted.")


def _messages(page: OperatorPage, thread: Namespace) -> browsing.Entry:
    for entry in page.follow(browsing.entries(thread, [_MESSAGES])):
        return entry
    raise NotFound("There is no such thread. It may have expired, or been cleared.")
