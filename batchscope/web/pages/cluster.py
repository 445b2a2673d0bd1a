"""The cluster page: an HTCondor pool, a Slurm cluster or both, and their nodes."""

import time
from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from batchscope.query import overview, times
from batchscope.query.jobs import listing as jobs
from batchscope.query.overview import Scope
from batchscope.schemas.errors import NotFound
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE
from batchscope.web.context import CurrentViewer
from batchscope.web.pages import cluster_panels
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import page

RANGES = {"1h": "1 hour", "6h": "6 hours", "1d": "1 day", "7d": "7 days"}
STALE_SECONDS = 300
# A page on a wall goes on refreshing through an outage, and one of an old capture keeps still.
REFRESH_UP_TO_SECONDS = 86400
WASTEFUL_JOBS = 8

router = APIRouter(include_in_schema=False)


@router.get("/")
def cluster_page(
    request: Request,
    viewer: CurrentViewer,
    store: StoreIfAny,
    cluster: str = "",
    range: Literal["1h", "6h", "1d", "7d"] = "1d",
    end: str = "",
) -> HTMLResponse:
    spans = overview.spans(store) if store else {}
    if not store or not spans:
        return page(request, "no_cluster.html")
    cluster = cluster or max(spans, key=lambda name: spans[name].end // STALE_SECONDS)
    if cluster not in spans:
        raise NotFound(f"cluster {cluster}", "there is no data of it", f"Choose from {', '.join(spans)}.")
    span = spans[cluster]
    until = int(times.parse_time("end", end)) // MINUTE * MINUTE if end else span.end
    since = until - int(times.parse_duration("range", range))
    scope = Scope(store, viewer, cluster, span.start if since < span.start < until else since, until)

    sections = cluster_panels.sections(scope)
    patience = max([STALE_SECONDS, *(2 * section.spacing for section in sections)])
    age = time.time() - span.end
    return page(
        request,
        "cluster.html",
        viewer=viewer,
        scope=scope,
        span=span,
        clusters=[(name, name) for name in spans],
        ranges=RANGES.items(),
        range=range,
        end=end,
        fixed_end=times.iso(until),
        refreshes=not end and age < REFRESH_UP_TO_SECONDS,
        is_stale=not end and age > patience,
        patience=patience,
        sections=sections,
        daemons=overview.daemons(scope),
        wasteful=_wasteful(replace(scope, start=since)),
    )


def _wasteful(scope: Scope) -> list[Job]:
    wanted = jobs.JobFilter(
        cluster=scope.cluster, since=scope.start, until=scope.end, sort="waste", limit=WASTEFUL_JOBS
    )
    return [job for job in jobs.find(scope.store, scope.viewer, wanted).jobs if job.wasted_core_hours]
