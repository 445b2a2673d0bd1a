"""All of the API's routes, and its explorer."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from batchscope.schemas.errors import WrongUsage, suggestion
from batchscope.web.api import gpu, jobs, statistics, usage
from batchscope.web.context import CurrentViewer
from batchscope.web.pages.render import page


class Problem(BaseModel):
    place: str
    cause: str
    fix: str


class Refusal(BaseModel):
    error: Problem


def _admit(request: Request, viewer: CurrentViewer) -> None:
    """Runs before any route. A misspelt filter that was ignored would give a wrong answer that looks right."""
    route = request.scope["route"]
    known = [parameter.alias for parameter in route.dependant.query_params]
    if route.include_in_schema and (unknown := [name for name in request.query_params if name not in known]):
        raise WrongUsage(unknown[0], "there is no such parameter", suggestion(unknown[0], known))


# Only gives the explorer its Authorize button.
_KEY = HTTPBearer(scheme_name="key", description="A secret from serve_keys, if the server has any.", auto_error=False)

router = APIRouter(
    prefix="/api",
    dependencies=[Depends(_KEY), Depends(_admit)],
    responses={"4XX": {"model": Refusal, "description": "Refused, with the place, the cause and the fix"}},
)
for module in (statistics, jobs, usage, gpu):
    router.include_router(module.router, prefix="/v1")


@router.get("/docs", include_in_schema=False)
def explorer(request: Request) -> Response:
    return page(request, "explorer.html")
