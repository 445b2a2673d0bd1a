"""The cluster page: an HTCondor pool, a Slurm cluster or both, and their nodes."""

import time
from dataclasses import replace
from functools import partial

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from batchscope.query import nodes, overview, times
from batchscope.query.jobs import listing as jobs
from batchscope.query.overview import Scope, Span
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import NotFound, WrongUsage, suggestion
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE
from batchscope.web.context import CurrentViewer
from batchscope.web.pages.cluster_panels import Panels
from batchscope.web.pages.drawing import RANGES, Drawing
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import ZONE, page, pages, time_of, url, zone_of

STALE_SECONDS = 300
# A page on a wall goes on refreshing through an outage, and one of an old capture keeps still.
REFRESH_UP_TO_SECONDS = 86400
WASTEFUL_JOBS = 8

router = pages()


@router.get("/")
def start_page(
    request: Request, viewer: CurrentViewer, store: StoreIfAny, cluster: str = "", range: str = "", end: str = ""
) -> Response:
    if viewer.is_admin or cluster or range or end:
        return cluster_page(request, viewer, store, cluster, range or "1d", end)
    return RedirectResponse(url(request, "/user", **{ZONE: request.query_params.get(ZONE)}))


@router.get("/cluster")
def cluster_page(
    request: Request, viewer: CurrentViewer, store: StoreIfAny, cluster: str = "", range: str = "1d", end: str = ""
) -> HTMLResponse:
    spans = overview.spans(store) if store else {}
    if not store or not spans:
        return page(request, "no_cluster.html")
    cluster = cluster or max(spans, key=lambda name: spans[name].end // STALE_SECONDS)
    if cluster not in spans:
        raise NotFound(f"cluster {cluster}", "there is no data of it", suggestion(cluster, list(spans)))
    span = spans[cluster]
    scope = shown_scope(request, store, viewer, cluster, span, range, end)
    listed = partial(url, request, "/jobs", cluster=cluster, **{ZONE: request.query_params.get(ZONE)})
    sections = Panels(Drawing(scope, zone_of(request)), listed, is_present=not end).sections()
    patience = max([STALE_SECONDS, *(2 * section.spacing for section in sections)])
    age, percents = time.time() - span.end, {name: cpu for each in sections for name, cpu in each.cpu_percents.items()}
    # Jobs can reach back further than the statistics do.
    whole_range = replace(scope, start=scope.end - int(times.parse_duration("range", range)))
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
        fixed_end=times.iso(scope.end),
        refreshes=not end and age < REFRESH_UP_TO_SECONDS,
        is_stale=not end and age > patience,
        patience=patience,
        sections=sections,
        # Only the present state of a node is kept.
        node_map=[] if end else nodes.uses(nodes.records(store, viewer, cluster), percents),
        daemons=overview.daemons(scope.last_minutes()),
        wasteful=_wasteful(whole_range),
        wasteful_since=whole_range.start,
    )


def shown_scope(
    request: Request, store: Store, viewer: Viewer, cluster: str, span: Span, length: str, end: str
) -> Scope:
    """It ends with the data, unless `end` is given, and starts no earlier than the data does."""
    if length not in RANGES:
        raise WrongUsage("range", f"{length[:100]!r} is not one of the ranges", suggestion(length, list(RANGES)))
    until = int(time_of(request, "end", end)) // MINUTE * MINUTE if end else span.end
    since = until - int(times.parse_duration("range", length))
    return overview.scope_of(store, viewer, cluster, span.start if since < span.start < until else since, until)


def _wasteful(scope: Scope) -> list[Job]:
    wanted = jobs.JobFilter(
        cluster=scope.cluster, since=scope.start, until=scope.end, sort="waste", limit=WASTEFUL_JOBS
    )
    return [job for job in jobs.find(scope.store, scope.viewer, wanted).jobs if job.wasted_core_hours]
