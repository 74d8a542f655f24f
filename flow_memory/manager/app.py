"""Assembles the web application from its routes, and turns errors into pages."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from flow_memory.errors import Conflict, FlowMemoryError, NotFound, StoreUnavailable, WrongKind
from flow_memory.manager.guard import guard
from flow_memory.manager.operations import Operations
from flow_memory.manager.page import Page
from flow_memory.manager.refused_forms import refuse_and_keep_form
from flow_memory.manager.routes import (
    agents,
    categories,
    collections,
    entries,
    facts,
    history,
    privacy,
    removals,
    scopes,
    session,
    status,
    threads,
    transfer,
    user_records,
)
from flow_memory.manager.settings import ManagerSettings
from flow_memory.manager.tokens import Signer
from flow_memory.memory import Memory

# The route modules, by who may open their pages. Each route enforces this through the type of its `page` parameter.
USER_ROUTES = (facts, categories, history, agents, transfer, privacy, user_records)
OPERATOR_ROUTES = (status, scopes, entries, removals, collections)
SHARED_ROUTES = (session, threads)
_STATUSES: dict[type[Exception], int] = {NotFound: 404, Conflict: 409, WrongKind: 409, StoreUnavailable: 503}


def create_app(memory: Memory, settings: ManagerSettings) -> FastAPI:
    # With OTEL_* variables set, FastAPI would export each request's URL, and so sign-in links and searches.
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.memory, app.state.settings, app.state.signer = memory, settings, Signer(memory, settings)
    app.state.operations = Operations()
    app.middleware("http")(guard)
    app.mount("/static", StaticFiles(packages=[("flow_memory.manager", "static")]))
    for routes in (*USER_ROUTES, *OPERATOR_ROUTES, *SHARED_ROUTES):
        app.include_router(routes.router)
    for kind in (FlowMemoryError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    page = Page(request)
    if isinstance(error, FlowMemoryError):
        code, message = _STATUSES.get(type(error), 400), page.explain(error)
        if isinstance(error, NotFound | WrongKind):
            return await refuse_and_keep_form(page, code, message, target_gone=True)
        if isinstance(error, StoreUnavailable):
            return await refuse_and_keep_form(page, code, message, may_be_saved=True)
        return page.problem(code, message)
    if isinstance(error, HTTPException) and error.status_code not in (404, 405):
        return page.problem(error.status_code, error.detail)
    return page.problem(404, "There is no page at this address.")
