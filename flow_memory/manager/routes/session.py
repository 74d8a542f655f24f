"""Signing in and out."""

from fastapi import APIRouter, Response

from flow_memory.errors import FlowMemoryError
from flow_memory.manager.page import Anyone, Page, Posted
from flow_memory.manager.settings import LOOPBACK_NAMES
from flow_memory.manager.tokens import Visitor

router = APIRouter()

_RETRY_SECONDS = 24 * 3600


@router.get("/")
def home(page: Anyone) -> Response:
    return page.redirect("/facts" if page.visitor and page.visitor.user_id else "/status")


@router.get("/sign-in")
@router.post("/sign-in")
def sign_in(page: Anyone, token: str = "") -> Response:
    visitor = page.signer.invited(token)
    if visitor is None:
        return page.render("signed_out.html", 401, bad_link=True)
    # Ask first, or another site could sign the browser in as a stranger, who would then get whatever is typed.
    if page.request.method == "GET" and not _opened_directly(page):
        return page.render("sign_in.html", visitor=visitor)
    seconds = page.settings.session_hours * 3600
    response = page.redirect("/")
    response.set_cookie(
        page.signer.cookie,
        # Signing in again prolongs the present session, so that its open forms work on, and end when it does.
        page.signer.session(page.visitor if page.visitor and page.visitor == visitor else visitor),
        max_age=int(seconds),
        httponly=True,
        samesite="lax",
        secure=page.settings.origin.startswith("https:"),
    )
    return response


def _opened_directly(page: Page) -> bool:
    """Whether no other site led here. On loopback, only a script omits Sec-Fetch-Site: browsers always send it."""
    on_loopback = page.request.url.hostname in LOOPBACK_NAMES and not page.settings.public_url
    return page.request.headers.get("sec-fetch-site", "none" if on_loopback else "") == "none"


@router.post("/sign-out")
def sign_out(page: Anyone) -> Response:
    visitor = page.signer.visitor_by_signature(page.request.cookies.get(page.signer.cookie, ""))
    response = _end_session(page, visitor) if visitor else page.redirect("/signed-out")
    response.delete_cookie(page.signer.cookie)
    return response


@router.post("/signed-out")
def finish_signing_out(page: Anyone, form: Posted) -> Response:
    if (data := page.signer.verify("sign-out", form["retry"])) is None:
        return page.render("signed_out.html", 401, bad_link=True)
    return _end_session(page, Visitor(data["user"], session=data["id"]))


def _end_session(page: Page, visitor: Visitor) -> Response:
    try:
        page.signer.sign_out(visitor)
    except FlowMemoryError:
        retry = page.signer.sign("sign-out", {"user": visitor.user_id, "id": visitor.session}, _RETRY_SECONDS)
        return page.render("signed_out_here.html", 503, retry=retry)
    return page.redirect("/signed-out")


@router.get("/signed-out")
def signed_out(page: Anyone) -> Response:
    return page.redirect("/") if page.visitor else page.render("signed_out.html")
