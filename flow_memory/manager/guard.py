"""What every request must pass: a known host, the same origin for a change, and a sign-in."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import RequestResponseEndpoint
from starlette.responses import PlainTextResponse

from flow_memory.errors import StoreUnavailable
from flow_memory.manager.page import MAX_FORM_BYTES, Page
from flow_memory.manager.refused_forms import refuse_and_keep_form, refuse_unless_made_for_visitor
from flow_memory.manager.settings import ManagerSettings
from flow_memory.manager.tokens import Visitor

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under "no-referrer", browsers would blank the Origin of our own forms.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
    is_static = request.scope["path"].startswith("/static/")
    response = await _refusal(Page(request), is_static) or await call_next(request)
    response.headers.update({**HEADERS, "Cache-Control": "no-cache" if is_static else "no-store"})
    return response


async def _refusal(page: Page, is_static: bool) -> Response | None:
    """The answer to a request that may not go on. For one that may, note its visitor and return None."""
    request = page.request
    if _host_name(request) not in page.settings.host_names:
        return PlainTextResponse("This host name is not served. Start flow-memory ui with --public-url.", 421)
    cookie, path = request.cookies.get(page.signer.cookie, ""), request.scope["path"]
    try:
        if request.method not in ("GET", "HEAD"):
            _check_change(request, page.settings)
        if is_static:
            return None
        # The signature alone says who this is, so that signing out and getting a form back need no store.
        page.visitor = _visitor(page, page.signer.visitor_by_signature(cookie))
        if path != "/sign-out":
            page.visitor = _visitor(page, await run_in_threadpool(page.signer.signed_in, cookie))
        request.state.visitor = page.visitor
        return None if path in ("/sign-in", "/signed-out") else await refuse_unless_made_for_visitor(page)
    except HTTPException as refusal:
        return page.problem(refusal.status_code, refusal.detail)
    except StoreUnavailable as error:
        return await refuse_and_keep_form(page, 503, page.explain(error))


def _host_name(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _check_change(request: Request, settings: ManagerSettings) -> None:
    """Refuse a change that comes from another site, or is too large.

    Browsers send Sec-Fetch-Site only over HTTPS and to loopback, and Origin always. A page can forge neither.
    """
    if site := request.headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:
        ours = request.headers.get("origin") in (settings.origin, f"http://{request.headers['host']}")
    if not ours:
        raise HTTPException(403, "This request came from another site, so nothing was changed.")
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "The request must state its length.")
    if int(request.headers.get("content-length", 0)) > MAX_FORM_BYTES:
        raise HTTPException(
            413, "This is too large to send. Import an export of more than 64 MiB with the command line."
        )


def _visitor(page: Page, signed_in: Visitor | None) -> Visitor | None:
    """Who is signed in. A trusted proxy's header overrides a user's cookie, which an earlier user may have left."""
    request, settings = page.request, page.settings
    if signed_in == Visitor(None) or not settings.user_header or not request.client:
        return signed_in
    peer = ip_address(request.client.host)
    named = request.headers.getlist(settings.user_header)
    if not any(named) or not any(peer in network for network in settings.proxies):
        return signed_in
    if len(named) > 1:
        raise HTTPException(400, f"The proxy sent {settings.user_header} twice. It must drop the browser's copy.")
    try:
        return Visitor(named[0].encode("latin-1").decode(), by_proxy=True)
    except UnicodeDecodeError:
        raise HTTPException(400, f"The proxy must send {settings.user_header} as UTF-8.") from None
