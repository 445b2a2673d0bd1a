"""The web application: the API, the pages and their files."""

import gzip
import hashlib
from collections.abc import Awaitable, Callable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.staticfiles import StaticFiles

from batchscope.runtime.settings import Settings
from batchscope.web import access, failures, prometheus
from batchscope.web.api import routes as api
from batchscope.web.cloudmonitor import routes as cloudmonitor
from batchscope.web.pages import alerts, cluster, gpu, jobs, node, report, usage, user

HEADERS = {
    # Plotly and the explorer style their elements inline, and draw icons from data: addresses.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # What one person may see must not reach the next through a proxy's cache.
    "Cache-Control": "private, no-cache",
}


def create_app(settings: Settings) -> FastAPI:
    access.check_settings(settings)
    app = FastAPI(
        title="batchscope",
        summary="Statistics, jobs and GPU workloads. Everything here only reads.",
        version=version("batchscope"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
    )
    app.state.settings = settings
    failures.install(app)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.middleware("http")(_add_headers)

    # Routers. Each route asks for CurrentViewer, or checks a signature of its own.
    app.include_router(api.router)
    app.include_router(cloudmonitor.router)  # before the pages, as it shares the root path with one
    for module in (cluster, jobs, report, user, node, usage, gpu, alerts):
        app.include_router(module.router)
    app.include_router(prometheus.router)

    app.add_api_route("/static/plotly.min.js", _plotly, include_in_schema=False)
    app.mount("/static/explorer", StaticFiles(directory=_folder_of("fastapi_offline") / "static"))
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "pages" / "static"))
    return app


async def _add_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _plotly(request: Request) -> Response:
    packed, tag = _packed_plotly()
    headers = {"ETag": tag, "Cache-Control": "public, max-age=86400", "Vary": "Accept-Encoding"}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(packed, headers=headers | {"Content-Encoding": "gzip"}, media_type="text/javascript")
    return Response(gzip.decompress(packed), headers=headers, media_type="text/javascript")


@cache
def _packed_plotly() -> tuple[bytes, str]:
    script = (_folder_of("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return gzip.compress(script, 6), f'W/"{hashlib.sha256(script).hexdigest()[:16]}"'


def _folder_of(package: str) -> Path:
    """Only its files are used, so it is not imported."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name=package)
    return Path(spec.origin).parent
