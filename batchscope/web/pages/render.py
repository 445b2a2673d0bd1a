"""Templates, and the filters that they share. Everything that is put into one is escaped."""

import time
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from batchscope.query import periods, times, units
from batchscope.query.jobs import views
from batchscope.schemas.collections.ledger import FOR_EVER
from batchscope.schemas.errors import WrongUsage, suggestion
from batchscope.web.context import CurrentViewer

NOTHING = "\N{EN DASH}"
# The parameter of every page that names a time zone.
ZONE = "tz"


def pages() -> APIRouter:
    """For routes that answer with a page."""
    return APIRouter(include_in_schema=False, dependencies=[Depends(_known_parameters)])


def _known_parameters(request: Request, viewer: CurrentViewer) -> None:
    """A misspelt filter that was ignored would give a wrong view that looks right."""
    request.state.user = viewer.user
    known = [*(parameter.alias for parameter in request.scope["route"].dependant.query_params), ZONE]
    if unknown := [name for name in request.query_params if name not in known]:
        raise WrongUsage(unknown[0], "there is no such parameter", suggestion(unknown[0], known))


def zone_of(request: Request) -> tzinfo:
    return periods.zone_of(request.query_params.get(ZONE) or request.app.state.settings.timezone or "UTC")


def time_of(request: Request, name: str, text: str) -> float:
    """In the page's zone, and within the years that it can show."""
    return min(max(times.parse_time(name, text, zone=zone_of(request)), 0), FOR_EVER)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    """`link` keeps the zone, and the prefix that a proxy serves the pages under. `here` changes this view's own URL."""
    # The zone itself may be what is wrong.
    zone = UTC if template == "error.html" else zone_of(request)

    def link(path: str, **parameters: object) -> str:
        kept = (
            {}
            if template == "error.html" or path.startswith(("/static", "/api"))
            else {ZONE: request.query_params.get(ZONE)}
        )
        return url(request, path, **(kept | parameters))

    def here(**changes: object) -> str:
        kept = {name: request.query_params.getlist(name) for name in request.query_params}
        return url(request, "", **{**kept, **changes}).removeprefix(url(request, "")) or "?"

    shared = {"link": link, "here": here, "zone": zone, "asked_zone": request.query_params.get(ZONE), "views": views}
    shared["signed_in"] = getattr(request.state, "user", None)
    return HTMLResponse(_TEMPLATES.get_template(template).render(shared | values), status)


def url(request: Request, path: str, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "", [])}
    root: str = request.scope.get("root_path", "")
    return root + path + (f"?{urlencode(given, doseq=True)}" if given else "")


def _human(value: float | None, unit: str = "") -> str:
    return NOTHING if value is None else units.human(value, unit)


def _percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.0%}"


@pass_context
def _when(context: Context, seconds: float | None) -> str:
    return NOTHING if seconds is None else views.moment(seconds, context["zone"], named=True)


def _age(seconds: float) -> str:
    age = max(time.time() - seconds, 0)
    for size, name in ((365 * 86400, "years"), (86400, "days"), (3600, "hours"), (60, "minutes")):
        if age >= 2 * size:
            return f"{age // size:.0f} {name}"
    return f"{age:.0f} s"


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"human": _human, "percent": _percent, "when": _when, "age": _age}
_TEMPLATES.globals["now"] = time.time
