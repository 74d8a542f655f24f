"""What becomes of a form that was refused: typed text goes back to its author alone, and a question is asked again.

A browser keeps the forms that it has sent in its history, and sends one again for whoever reloads that page. So having
sent a form does not prove that someone typed it. They must also be signed in as the person it was made for.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from flow_memory.manager.page import MAX_FORM_BYTES, Form, Page
from flow_memory.manager.visitor_mark import MARK, read_mark

_MAX_QUESTION_BYTES = 64 << 10
_NOT_TYPED = ("seen", "seen_category", "seen_expires", "preview", "regardless", "retry", "sending")
_OTHER_VISITOR = (
    "Someone else has signed in in this browser since the page was opened, so nothing was done. "
    "Sign in again as the person it was made for, or go to the start page."
)
_SIGNED_OUT = "You have signed out since this form was opened, so nothing was done, and what it held is not shown."
_NEW_SESSION = "You have signed in again since the page was opened, so nothing was done."


@dataclass(frozen=True)
class RefusedForm:
    question: str = ""
    """The name of the action, such as "Delete category", for a form that only confirms one."""
    address: str = ""
    """Where that question is asked."""
    fields: dict[str, str] = field(default_factory=dict)
    is_withheld: bool = False
    """Whether the fields are left out because the visitor may not be their author."""

    @property
    def typed(self) -> list[str]:
        """The names of the fields that hold what a person wrote or chose."""
        return [name for name, text in self.fields.items() if name not in _NOT_TYPED and text not in ("", "on")]


async def refuse_unless_made_for_visitor(page: Page) -> Response | None:
    """Refuse a request from a page that was made for another person, or a form from another session."""
    person, session = read_mark(page.request.query_params.get(MARK))
    if not page.visitor:
        return page.render("signed_out.html", 401, refused=await _refused(page, is_authors=False))
    if person not in (None, page.signer.mark(page.visitor)):
        return await refuse_and_keep_form(page, 409, _OTHER_VISITOR, title="This page was made for someone else")
    if session in ("", page.visitor.session) or page.request.method != "POST" or page.request.url.path == "/sign-out":
        return None
    if await run_in_threadpool(page.signer.has_ended, session):
        return page.problem(409, _SIGNED_OUT, title="This form is closed")
    refused = await _refused(page, is_authors=True)
    if refused.question:
        return page.redirect(refused.address, _NEW_SESSION)
    return page.problem(409, _NEW_SESSION, title="This form is from an earlier sign-in", refused=refused)


async def refuse_and_keep_form(page: Page, status: int, message: str, **context: Any) -> Response:
    """Show a problem, with the posted form if it is from the visitor's present session."""
    person, session = read_mark(page.request.query_params.get(MARK))
    visitor = page.visitor
    is_authors = bool(visitor and person in (None, page.signer.mark(visitor)) and session in ("", visitor.session))
    return page.problem(status, message, refused=await _refused(page, is_authors=is_authors), **context)


async def _refused(page: Page, *, is_authors: bool) -> RefusedForm:
    request, fields = page.request, dict[str, str]()
    if request.method != "POST" or not (size := int(request.headers.get("content-length", 0))):
        return RefusedForm()
    if size <= (MAX_FORM_BYTES if is_authors else _MAX_QUESTION_BYTES):
        with suppress(HTTPException):
            async with request.form(max_files=1, max_part_size=MAX_FORM_BYTES) as data:
                fields = Form(data)
    if question := fields.get("question"):
        person, _ = read_mark(request.query_params.get(MARK))
        return RefusedForm(question, page.here_with(**{MARK: person}))
    return RefusedForm(fields=fields) if is_authors else RefusedForm(is_withheld=True)
