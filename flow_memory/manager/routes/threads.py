"""Threads, read as conversations: all of them by the operator, and their own by a user."""

from datetime import datetime
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, Path, Request, Response

from flow_memory.errors import Conflict, NotFound
from flow_memory.manager.addresses import Packed, url
from flow_memory.manager.display import counted, pretty, text_digest, visible
from flow_memory.manager.page import PAGE_SIZE, OperatorPage, Paged, PageNumber, Pages, Posted, Search, UserPage
from flow_memory.store.editor.scope import digest
from flow_memory.threads.browser import Extent, ThreadBrowser, list_threads
from flow_memory.threads.listing import Names, best_hits, matching_part, newest_first
from flow_memory.threads.search import ThreadHit
from flow_memory.threads.transcript import turns

router = APIRouter(prefix="/threads")

# Sorting by time and searching the messages read every thread, so a longer list does them only when asked.
_READ_UP_TO = 2000
_MATCH_CHARACTERS = 200


def _page(request: Request) -> OperatorPage | UserPage:
    return OperatorPage(request) if request.state.visitor.user_id is None else UserPage(request)


Either = Annotated[OperatorPage | UserPage, Depends(_page)]


def _user(page: Either) -> str | None:
    return page.user_id if isinstance(page, UserPage) else None


def _thread(page: Either, storage_key: Packed, thread_id: Packed) -> ThreadBrowser:
    return ThreadBrowser(page.memory, storage_key, thread_id, _user(page))


Thread = Annotated[ThreadBrowser, Depends(_thread)]


class _Row(NamedTuple):
    names: Names
    extent: Extent
    last_time: datetime | None
    line: str
    """The part of `hit` that matches, or else the thread's first line."""
    hit: ThreadHit | None


@router.get("")
def listing(page: Either, q: Search = "", key: Packed = "", read: str = "", number: PageNumber = 1) -> Response:
    """List the threads whose names have `q`, newest first, and then those in which it was said, best first."""
    everything = list_threads(page.memory, key or None, _user(page))
    found = [names for names in everything if any(q.casefold() in name.casefold() for name in names)]
    hits: dict[Names, ThreadHit] = {}
    if is_read := bool(read) or len(everything) <= _READ_UP_TO:
        hits = best_hits(page.memory, q, _user(page), key or None) if q.strip() else {}
        found = list(dict.fromkeys([*newest_first(page.memory, found, _user(page)), *hits]))
    paged, rows = Paged(found, number), []
    for names in paged.rows:
        thread, hit = ThreadBrowser(page.memory, *names, _user(page)), hits.get(names)
        if extent := thread.extent():
            line = matching_part(hit.text, q, _MATCH_CHARACTERS) if hit else thread.first_line()
            rows.append(_Row(names, extent, thread.last_time(), line, hit))
    context: dict[str, Any] = {"query": q, "key": key, "read": read, "is_read": is_read}
    return page.render("threads.html", section="threads", rows=rows, pages=paged.pages, **context)


@router.get("/{storage_key}/{thread_id}/said/{seen}")
def go_to_message(page: Either, thread: Thread, seen: str) -> Response:
    """Open the conversation at the message whose text has that digest. A summary is at the top of every page."""
    length, number = _existing(thread).length, thread.number_of(lambda text: text_digest(text) == seen)
    wanted = max(length - number, 0) // PAGE_SIZE + 1 if number else None
    address = url("threads", *thread.names, page=wanted, back=page.back(url("threads")))
    return page.redirect(f"{address}#message-{number}" if number else address)


@router.get("/{storage_key}/{thread_id}")
def conversation(page: Either, thread: Thread, number: PageNumber = 1) -> Response:
    """Page 1 has the newest messages. The pages on both sides are read too, to pair tool calls with results."""
    extent = _existing(thread)
    pages = Pages(extent.length, number)
    end = extent.length - pages.start
    first = max(0, end - PAGE_SIZE)
    start = max(0, first - PAGE_SIZE)
    timed = thread.timed_items(start, end + PAGE_SIZE)
    items, times = [item for item, _ in timed], {number: at for number, (_, at) in enumerate(timed, start + 1)}
    shown = [turn for turn in turns(items, start + 1) if first < turn.number <= end]
    digests = dict(enumerate(map(_digest, items), start + 1))
    return _render(page, thread, entry=extent, turns=shown, digests=digests, times=times, pages=pages, json=None)


@router.get("/{storage_key}/{thread_id}/messages/{number}")
def message(page: Either, thread: Thread, number: Annotated[int, Path(ge=1, lt=2**31)], was: str = "") -> Response:
    """Show one message in full."""
    extent = _existing(thread)
    number, item = _find(thread, number, was)
    return _render(page, thread, entry=extent, turns=turns([item], number), json=pretty(item), pages=Pages(0, 1))


@router.get("/{storage_key}/{thread_id}/delete")
def ask_to_delete(page: Either, thread: Thread) -> Response:
    seen = thread.version()
    return page.confirm(
        "Delete this thread?",
        f"Its {counted(_existing(thread).length, 'message')} cannot be brought back.",
        "Delete thread",
        url("threads", *thread.names, back=page.request.query_params.get("list")),
        quoted=f"Storage key: {visible(thread.names[0])}\nThread: {visible(thread.names[1])}",
        seen=seen,
    )


@router.post("/{storage_key}/{thread_id}/delete")
def delete(page: Either, form: Posted, thread: Thread) -> Response:
    try:
        thread.delete(form.get("seen"))
    except Conflict:
        return ask_to_delete(page, thread)
    return page.redirect(page.back(url("threads"), "list"), "Thread deleted.")


def _render(page: Either, thread: ThreadBrowser, **context: Any) -> Response:
    return page.render("thread.html", section="threads", names=thread.names, **context)


def _digest(item: Any) -> str:
    return digest(pretty(item).encode())


def _find(thread: ThreadBrowser, number: int, seen: str) -> tuple[int, Any]:
    """The present number and contents of the message with that digest. Dropping old messages lowers its number."""
    for item in thread.items(number - 1, number - 1):
        if seen in ("", _digest(item)):
            return number, item
    if seen:
        for earlier, item in reversed(list(enumerate(thread.items(0, number - 1), 1))):
            if _digest(item) == seen:
                return earlier, item
    raise NotFound("This message is no longer there. The thread may have been shortened.")


def _existing(thread: ThreadBrowser) -> Extent:
    if extent := thread.extent():
        return extent
    raise NotFound("There is no such thread. It may have expired, or been cleared.")
