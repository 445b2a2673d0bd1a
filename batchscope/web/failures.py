"""How a request fails: one line, as JSON under /api and as a page elsewhere."""

import logging
import re

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from batchscope.query.jobs.runs import SeveralJobs, UnknownJob
from batchscope.schemas.errors import (
    BadInput,
    BatchscopeError,
    Forbidden,
    NotFound,
    Unavailable,
    WrongUsage,
    suggestion,
)
from batchscope.web.access import Unauthenticated
from batchscope.web.api.exports import TooMany
from batchscope.web.pages.render import page

log = logging.getLogger(__name__)

_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    UnknownJob: 404,
    SeveralJobs: 400,
    WrongUsage: 400,
    BadInput: 400,
    TooMany: 429,
    Unavailable: 503,
}


def install(app: FastAPI) -> None:
    app.exception_handler(BatchscopeError)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_unrouted)
    app.exception_handler(Exception)(_crashed)


def _refused(request: Request, error: BatchscopeError) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    if status >= 500:
        log.warning("%s", error)
    response = _show(request, error, status)
    if status == 401 and request.app.state.settings.serve_keys:
        response.headers["WWW-Authenticate"] = 'Basic realm="batchscope", charset="UTF-8"'
    return response


def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    name = first["loc"][1:2] or first["loc"]
    choices = re.findall(r"'([^']+)'", first["ctx"]["expected"]) if first["type"] == "literal_error" else []
    fix = suggestion(str(first["input"]), choices) if choices else "Correct it; /api/docs describes the API."
    return _show(request, WrongUsage(name[0], first["msg"], fix), 400)


def _unrouted(request: Request, error: HTTPException) -> Response:
    problem = BatchscopeError(request.scope["path"], error.detail, "/api/docs lists what there is.")
    response = _show(request, problem, error.status_code)
    response.headers.update(error.headers or {})
    return response


def _crashed(request: Request, error: Exception) -> Response:
    log.error("%r failed.", request.scope["path"], exc_info=error)
    return _show(request, BatchscopeError("batchscope", "it failed", "Report this with the server's log."), 500)


def _show(request: Request, error: BatchscopeError, status: int) -> Response:
    if request.scope["path"].removeprefix(request.scope.get("root_path", "")).startswith(("/api/", "/prometheus")):
        matches = {"matches": msgspec.to_builtins(error.matches)} if isinstance(error, SeveralJobs) else {}
        return JSONResponse(
            {"error": {"place": error.place, "cause": error.cause, "fix": error.fix, **matches}}, status
        )
    return page(request, "error.html", status, message=str(error))
