"""One node: its state, its charts and GPUs, and the jobs that ran there."""

import time
from dataclasses import replace

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.query import access, nodes, overview
from batchscope.query.jobs import listing as jobs
from batchscope.query.overview import Scope, Span
from batchscope.schemas.errors import NotFound, suggestion
from batchscope.schemas.statistics import MINUTE
from batchscope.web.context import CurrentStore, CurrentViewer
from batchscope.web.pages.charts import Chart
from batchscope.web.pages.cluster import shown_scope
from batchscope.web.pages.drawing import RANGES, Drawing
from batchscope.web.pages.render import page, pages, zone_of

router = pages()

SHOWN_JOBS = 30
_GPU_FIGURES = ("busy_percent", "memory_used_bytes", "memory_total_bytes", "power_watts")


@router.get("/node")
def node_page(
    request: Request,
    viewer: CurrentViewer,
    store: CurrentStore,
    name: str,
    cluster: str,
    range: str = "1d",
    end: str = "",
) -> HTMLResponse:
    now = int(time.time()) // MINUTE * MINUTE
    span = overview.spans(store, cluster).get(cluster, Span(0, now))
    scope = shown_scope(request, store, viewer, cluster, span, range, end)
    records, charts = nodes.records(store, viewer, cluster, name), _charts(Drawing(scope, zone_of(request)), name)
    filters = {"cluster": cluster, "node": name, "since": scope.start, "until": scope.end, "was": "running"}
    found = jobs.find(store, viewer, jobs.JobFilter(**filters, limit=SHOWN_JOBS)).jobs  # type: ignore[arg-type]
    sees_node = access.sees_nodes(viewer)
    if sees_node and not (records or charts or found or end):
        known = [record.node for record in nodes.records(store, viewer, cluster)]
        guess = suggestion(name, known).partition("Choose from")[0] if known else ""
        raise NotFound(
            f"node {name[:100]}", f"nothing is known of it in {cluster[:100]}", f"{guess}The cluster's page has a map."
        )
    shown = {"records": records, "charts": charts, "gpus": _gpus(scope, name), "jobs": found, "filters": filters}
    controls = {"range": range, "end": end, "ranges": RANGES.items()}
    return page(request, "node.html", name=name, scope=scope, sees_node=sees_node, **shown, **controls)


def _charts(drawing: Drawing, name: str) -> list[Chart]:
    scope, where = drawing.scope, {"instance": name}
    use = overview.averages(scope, {"CPU": "host.cpu_used_percent", "Memory": "host.memory_used_percent"}, where)
    made = drawing.chart("CPU and memory in use", use, "percent", stacked=False) + drawing.traffic(
        "Network and disks", where
    )
    for title, metric, unit in (("GPUs busy", "busy_percent", "percent"), ("GPU memory", "memory_used_bytes", "bytes")):
        lines = overview.totals(scope, f"host_gpu.{metric}", "gpu", where)
        lines.values = type(lines.values)(dict, {gpu[:12]: points for gpu, points in sorted(lines.values.items())})
        made += drawing.chart(title, lines, unit, stacked=False, names_of="gpu")
    return made + drawing.chart(
        "Power", overview.averages(scope, {"Node": "node.power_watts"}, where), "watts", stacked=False
    )


def _gpus(scope: Scope, name: str) -> dict[tuple[str, ...], dict[str, float]]:
    """By device and model, the last minute's figures."""
    recent, found = (
        replace(scope, start=scope.end - 5 * MINUTE, period=MINUTE),
        dict[tuple[str, ...], dict[str, float]](),
    )
    for figure in _GPU_FIGURES:
        for row in recent.results(f"host_gpu.{figure}", ("gpu", "model"), {"instance": name}):
            found.setdefault(row.keys, {})[figure] = row.statistic.sum / row.statistic.count
    return dict(sorted(found.items()))
