"""Signing in and out."""

from fastapi import APIRouter, Response

from flow_memory.manager.page import Anyone, Page
from flow_memory.manager.settings import LOOPBACK_NAMES

router = APIRouter()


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
        page.signer.session(visitor),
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
    page.signer.sign_out(page.request.cookies.get(page.signer.cookie, ""))
    response = page.redirect("/signed-out")
    response.delete_cookie(page.signer.cookie)
    return response


@router.get("/signed-out")
def signed_out(page: Anyone) -> Response:
    return page.redirect("/") if page.visitor else page.render("signed_out.html")
