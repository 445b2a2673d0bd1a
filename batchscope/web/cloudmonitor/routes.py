"""The root path, for requests that name an action. Include it before the page that has the same path."""

import logging
import time
import uuid

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.routing import Match
from starlette.types import Scope

from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import BatchscopeError, Unavailable, WrongUsage
from batchscope.web.cloudmonitor.actions import ACTIONS, Answer
from batchscope.web.cloudmonitor.errors import Refused
from batchscope.web.cloudmonitor.signatures import Nonces, Received, authenticate
from batchscope.web.context import CurrentSettings

VERSION = "2019-01-01"
MAX_BODY_BYTES = 65_536

log = logging.getLogger(__name__)
_nonces = Nonces()


class _ActionRoute(APIRoute):
    """Leaves a browser's GET to the routes after it."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        if scope["type"] == "http" and scope["method"] != "POST":
            request = Request(scope)
            if "Action" not in request.query_params and "x-acs-action" not in request.headers:
                return Match.NONE, {}
        return super().matches(scope)


router = APIRouter(route_class=_ActionRoute, include_in_schema=False)


@router.api_route("/", methods=["GET", "POST"])
async def call_action(request: Request, settings: CurrentSettings) -> JSONResponse:
    request_id = str(uuid.uuid4()).upper()
    try:
        query = request.scope["query_string"].decode(errors="replace")
        received = Received(request.method, query, request.headers, await _body(request))
        status, fields = 200, {"Code": "200", **await run_in_threadpool(_answer, received, settings)}
    except Exception as error:
        refusal = _refusal(error, request_id)
        status, fields = refusal.status, {"Code": refusal.code, "Message": str(refusal)}
    body = {"RequestId": request_id, "Success": status == 200, **fields}
    return JSONResponse(body, status, {"Cache-Control": "no-store"})


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise WrongUsage("body", f"it is over the limit of {MAX_BODY_BYTES} bytes", "Send only the parameters.")
    return body


def _answer(received: Received, settings: Settings) -> Answer:
    now = time.time()
    call = authenticate(received, settings.serve_keys, _nonces, now)
    if call.action not in ACTIONS:
        raise Refused("InvalidAction.NotFound", f"Action: {call.action!r} is not served. Use {', '.join(ACTIONS)}.")
    if call.version != VERSION:
        raise WrongUsage("Version", f"{call.version!r} is not served", f"Use an SDK for {VERSION}.")
    if (call.parameters.get("Format") or "JSON").upper() != "JSON":
        raise WrongUsage("Format", "only JSON is served", "Set it to JSON.")
    return ACTIONS[call.action](call, settings, now)


def _refusal(error: Exception, request_id: str) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, WrongUsage):
        return Refused("ParameterInvalid", str(error).replace("--where cluster=NAME", "clusterId to Dimensions"))
    if isinstance(error, BatchscopeError):
        return Refused("ServiceUnavailable" if isinstance(error, Unavailable) else "InternalError", str(error))
    log.error("request %s failed", request_id, exc_info=error)
    return Refused("InternalError", "The server failed. Its log has the cause, under this RequestId.")
