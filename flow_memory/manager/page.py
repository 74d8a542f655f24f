"""What a route works with: the visitor's part of the memory, the form that was sent, and ways to answer."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, unquote

import humanize
from fastapi import Depends, HTTPException, Query, Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import AfterValidator
from starlette.datastructures import FormData
from starlette.responses import HTMLResponse, RedirectResponse

from flow_memory.errors import FlowMemoryError, ForDeveloper, NotFound, StoreUnavailable, worded
from flow_memory.facts.facts import Facts
from flow_memory.facts.items import MemoryItem
from flow_memory.manager import display, holds
from flow_memory.manager.addresses import Packed, pack, url
from flow_memory.manager.settings import ManagerSettings
from flow_memory.manager.tokens import Signer, Visitor
from flow_memory.manager.visitor_mark import MARK, with_marks
from flow_memory.memory import Memory
from flow_memory.settings import MIB
from flow_memory.store.editor.scope import Slot, decode

T = TypeVar("T")

PAGE_SIZE = 50
MAX_FORM_BYTES = 64 * MIB
_NOTICE = "flow-memory-notice"

_templates = Environment(
    loader=PackageLoader("flow_memory.manager"), autoescape=True, undefined=StrictUndefined, auto_reload=False
)
_templates.globals.update(url=url, page_size=PAGE_SIZE)
_FILTERS = "visible", "clip", "counted", "from_now", "exactly", "moment", "type_name", "pretty", "text_digest"
_templates.filters.update(
    {name: getattr(display, name) for name in _FILTERS},
    decode=decode,
    item_of=holds.item_of,
    pack=pack,
    number="{:,}".format,
    size=humanize.naturalsize,
)

PageNumber = Annotated[int, Query(alias="page", ge=1, le=10**9)]
Search = Annotated[str, AfterValidator(lambda text: display.trimmed(text) or text)]
"""A search, without the spaces that come along when text is pasted. One for spaces alone is kept."""


@dataclass(frozen=True)
class Pages:
    """The paging of `total` rows. A `wanted` page number past the end means the last page."""

    total: int
    wanted: int

    @property
    def last(self) -> int:
        return max(1, -(-self.total // PAGE_SIZE))

    @property
    def number(self) -> int:
        return min(self.wanted, self.last)

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE


class Paged(Generic[T]):
    def __init__(self, everything: Sequence[T], number: int) -> None:
        self.pages = Pages(len(everything), number)
        self.rows = everything[self.pages.start : self.pages.start + PAGE_SIZE]


class Page:
    def __init__(self, request: Request) -> None:
        self.request, self.began = request, datetime.now(UTC)
        self.memory: Memory = request.app.state.memory
        self.settings: ManagerSettings = request.app.state.settings
        self.signer: Signer = request.app.state.signer
        self.visitor: Visitor | None = getattr(request.state, "visitor", None)
        self.notice = unquote(request.cookies.get(_NOTICE, ""))

    def render(self, template: str, status: int = 200, **context: Any) -> Response:
        """Render a template. In `context`, `errors` and `typed` map a form field's name to its error and its text."""
        context = {"page": self, "notice": self.notice, "errors": {}, "typed": {}, "section": None, **context}
        html = _templates.get_template(template).render(context)
        if visitor := self.visitor:
            is_marked = MARK in self.request.query_params
            html = with_marks(html, self.signer.mark(visitor), visitor.session, self.here, is_here_marked=is_marked)
        response = HTMLResponse(html, status)
        if self.notice:
            response.delete_cookie(_NOTICE)
        return response

    def redirect(self, address: str, notice: str = "") -> Response:
        response = RedirectResponse(address, 303)
        if notice:
            response.set_cookie(_NOTICE, quote(notice, safe=""), max_age=60, httponly=True, samesite="strict")
        return response

    def confirm(
        self,
        title: str,
        warning: str,
        button: str,
        back: str,
        *,
        quoted: str = "",
        seen: str = "",
        done: str = "erased",
        regardless: str = "",
        template: str = "confirm.html",
        **context: Any,
    ) -> Response:
        """Ask before deleting. The answer is posted to the same address, with `seen`, a digest of what would go.

        If the data has changed by then, the route calls this again, and the page says that nothing was `done`.
        It then also has a button labelled `regardless`, for data that changes faster than a person can answer.
        """
        again = self.request.method == "POST"
        context |= {"title": title, "warning": warning, "button": button, "quoted": quoted, "done": done}
        context["regardless"] = regardless if again else ""
        return self.render(template, 409 if again else 200, back=self.back(back), seen=seen, again=again, **context)

    def download_headers(self, stem: str, extension: str) -> dict[str, str]:
        return {"Content-Disposition": f'attachment; filename="{stem}-{self.began:%Y-%m-%d}.{extension}"'}

    def problem(self, status: int, message: str, title: str = "", **context: Any) -> Response:
        title = title or HTTPStatus(status).phrase.capitalize()
        return self.render("problem.html", status, title=title, message=message, is_down=status == 503, **context)

    def explain(self, error: FlowMemoryError | str) -> str:
        """Word an error or a note for this visitor. Only the operator is told of settings, or why the store failed."""
        if self.visitor == Visitor(None):
            return worded(error, display.remedy)
        if isinstance(error, StoreUnavailable):
            logging.getLogger("flow_memory").error("%s", error)
            return "The memory cannot be reached just now. Try again shortly, and check whether your change was saved."
        return worded(error, lambda remedy: "" if isinstance(remedy, ForDeveloper) else display.remedy(remedy))

    def here_with(self, **changes: str | int | None) -> str:
        """This page's address, with some query parameters changed. None removes one."""
        return quote(self.request.scope["path"]) + url(**{**self.request.query_params, MARK: None, **changes})[1:]

    @property
    def here(self) -> str:
        """This page's address, which a list passes as `back=` to the pages that it links to."""
        return self.here_with()

    def back(self, otherwise: str, parameter: str = "back") -> str:
        """The local address in the `back=` parameter, such as a list with its search and page, or else `otherwise`."""
        given = self.request.query_params.get(parameter, "")
        return given if re.fullmatch(r"/[a-z][!-~]*", given) else otherwise


class OperatorPage(Page):
    layout = "operator.html"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if self.visitor != Visitor(None):
            raise HTTPException(403, "This page is the operator's. Your sign-in opens your own facts.")


class UserPage(Page):
    """The user is always the one who signed in. `agent` narrows the page to one of their agents."""

    layout = "user.html"

    def __init__(self, request: Request, agent: Packed = "") -> None:
        super().__init__(request)
        if not self.visitor or self.visitor.user_id is None:
            raise HTTPException(403, "Facts are shown only to their user. Sign in with: flow-memory link --user USER")
        self.user_id = self.visitor.user_id
        self.users_facts = self.facts_with(None)
        self.agents = self.users_facts.agents()
        if agent and agent not in self.agents:
            raise NotFound("No agent of that name works for you.")
        self.agent = agent or None
        self.owner = "self" if agent else "user"
        self.facts = self.facts_with(self.agent)
        # A cookie remembers an erasure that failed, since the store that failed cannot.
        self.erasure_cookie = f"flow-memory-erasing-{self.signer.mark(self.visitor)}"

    def facts_with(self, agent_id: str | None) -> Facts:
        return Facts(self.memory, self.user_id, agent_id, by_user=True)

    def item(self, item_id: str) -> MemoryItem | None:
        """One of the agent's own facts if there is an agent, or else one of the user's."""
        item = self.facts.get_item(item_id)
        return item if item and item.owner == self.owner else None

    def url(self, *steps: str, **query: str | int | None) -> str:
        """An address that keeps this page's `agent` parameter."""
        return url(*steps, agent=self.agent and pack(self.agent), **query)


class Form(dict[str, str]):
    """The text fields that were posted. A missing field reads as empty."""

    def __init__(self, data: FormData) -> None:
        super().__init__({name: display.unix_lines(text) for name, text in data.items() if isinstance(text, str)})
        self.data = data

    def is_stale(self, now: str, field: str = "seen") -> bool:
        """Whether the form's `seen` differs from the digest `now`. A script that sends no `seen` skips this check."""
        return self.get(field, now) != now

    def seen_at(self, slot: Slot) -> str | None:
        """`seen`, or None for "whatever it holds now". A list's index holds one item after another, so never there."""
        return None if self["regardless"] and not isinstance(slot, int) else self["seen"]

    def __missing__(self, name: str) -> str:
        return ""


async def _form(request: Request) -> AsyncIterator[Form]:
    async with request.form(max_files=1, max_part_size=MAX_FORM_BYTES) as data:
        yield Form(data)


Anyone = Annotated[Page, Depends()]
Operator = Annotated[OperatorPage, Depends()]
User = Annotated[UserPage, Depends()]
Posted = Annotated[Form, Depends(_form)]
