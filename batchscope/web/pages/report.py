"""A job's report, and the page of an array, a cluster or a DAG."""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import cycle
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.query import times, units
from batchscope.query.jobs import listing, sizing
from batchscope.query.jobs import report as job_report
from batchscope.query.jobs import views as job_views
from batchscope.query.jobs.report import Report, SeveralJobs, Track, UnknownJob
from batchscope.query.jobs.sizing import members, requests
from batchscope.query.jobs.sizing import views as sizing_views
from batchscope.schemas.job import Job, nodes_of
from batchscope.schemas.statistics import MINUTE
from batchscope.web.context import CurrentSettings, CurrentStore, CurrentViewer
from batchscope.web.pages import charts
from batchscope.web.pages.render import page, pages, zone_of

router = pages()

MOST_POINTS = 720
LANE_PIXELS = 130
SHOWN_MEMBERS, SHOWN_NODES = 20, 16
_GPU_COLOURS = ("#7b5ea7", "#e69f00", "#009e73", "#56b4e9", "#d55e00", "#0072b2", "#cc79a7", "#8c6d31")
# Each lane of the timeline, with its tracks and their colours.
_LANES = {
    "CPU": {"cpu": "#0072b2"},
    "Memory": {"memory": "#009e73"},
    "I/O": {"read": "#56b4e9", "write": "#e69f00"},
    "GPU": {"gpu": "#7b5ea7", "gpu_kernels": "#cc79a7"},
    "Each GPU": {"gpu_device": ""},
    "CPU of the whole nodes": {"node_cpu": "#8c6d31"},
    "Power of the whole nodes": {"node_power": "#8c6d31"},
}


@router.get("/jobs/report")
def report(
    request: Request,
    viewer: CurrentViewer,
    store: CurrentStore,
    settings: CurrentSettings,
    job: str,
    cluster: str = "",
    run: int | None = None,
    submitted: str = "",
) -> HTMLResponse:
    at = times.parse_time("submitted", submitted) if submitted else None
    try:
        made = job_report.report(store, viewer, job, cluster, run, at, settings.co2_grams_per_kwh)
    except SeveralJobs as several:
        return page(request, "job_matches.html", typed=job, matches=several.matches)
    except UnknownJob as unknown:
        return page(request, "error.html", 404, message=str(unknown))
    timeline, nodes = _timeline(made, zone_of(request)), nodes_of(made.run)[:SHOWN_NODES]
    return page(request, "job_report.html", sizing_views=sizing_views, report=made, timeline=timeline, nodes=nodes)


@router.get("/jobs/array")
def array(request: Request, viewer: CurrentViewer, store: CurrentStore, id: str, cluster: str = "") -> HTMLResponse:
    try:
        whole = members.look_up(store, viewer, id.strip(), cluster or None)
    except SeveralJobs as several:
        return page(request, "job_matches.html", typed=id, matches=several.matches)
    made, completed = sizing.of(whole), members.by_state(whole.members).completed
    filters = {"cluster": made.cluster, "dag" if made.form == "dag" else "array": made.id}
    worst = listing.find(store, viewer, listing.JobFilter(**filters, sort="waste", limit=SHOWN_MEMBERS)).jobs  # type: ignore[arg-type]
    shown = {"sizing": made, "filters": filters, "spreads": _spreads(completed), "worst": worst}
    return page(request, "array.html", sizing_views=sizing_views, **shown)


def _spreads(completed: Sequence[Job]) -> list[charts.Chart]:
    quantities = {
        ("Peak memory", "bytes"): [job.peak_memory_bytes for job in completed],
        ("Busy cores", "cores"): [requests.busy_cores(job) for job in completed],
        ("Run time", "seconds"): [job.wall_seconds for job in completed],
    }
    known = {name: [value for value in values if value is not None] for name, values in quantities.items()}
    return [charts.histogram(*name, values, "members") for name, values in known.items() if values]


def _timeline(made: Report, zone: tzinfo) -> charts.Chart | None:
    """One figure with a lane for each quantity, so that they zoom together and one pointer reads them all."""
    if made.start is None or made.end is None:
        return None
    period = job_views.period_for(made.start, made.end, MOST_POINTS)
    lanes = {title: own for title, names in _LANES.items() if (own := [t for t in made.tracks if t.name in names])}
    traces: list[dict[str, Any]] = []
    layout = charts.layout(height=len(lanes) * LANE_PIXELS + 44, showlegend=False, annotations=[])
    for index, (title, tracks) in enumerate(lanes.items()):
        lane = _lane(title, tracks, (made.start, made.end), period, zone)
        suffix = str(index + 1) if index else ""
        top = 1 - (index + 0.2) / len(lanes)
        traces += [{**trace, "yaxis": f"y{suffix}"} for trace in lane["data"]]
        place = {"domain": [max(1 - (index + 1) / len(lanes), 0), top], "fixedrange": True, "nticks": 4}
        layout[f"yaxis{suffix}"] = lane["layout"]["yaxis"] | place
        layout["xaxis"] = lane["layout"]["xaxis"] | {"anchor": f"y{suffix}", "showgrid": True, "gridcolor": "#f0f1f4"}
        corner = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "xanchor": "left", "yanchor": "bottom"}
        layout["annotations"].append({"text": _lane_title(title, tracks), "showarrow": False, **corner})
    layout["xaxis"]["hoverformat"] = "%Y-%m-%d %H:%M"
    layout |= {"hovermode": "x unified", "hoversubplots": "axis", "hoverlabel": {"bgcolor": "#fff"}}
    note = "Drag to zoom, and double-click to go back."
    if period > MINUTE:
        note += f" Each step is the mean of {job_views.length(period)}, and for memory the highest minute."
    if any(track.whole_nodes for track in made.tracks):
        note += " Figures of the whole nodes include whatever else ran there, and are not this job's own."
    return charts.Chart("Timeline", {"data": traces, "layout": layout}, note)


def _lane(title: str, tracks: Sequence[Track], span: tuple[int, int], period: int, zone: tzinfo) -> dict[str, Any]:
    lines = {track.title: job_views.binned(track, *span, period) for track in tracks}
    colours = _colours(title, tracks)
    references = {"requested": tracks[0].requested} if tracks[0].requested else None
    figure = charts.over_time(
        title, lines, tracks[0].unit, span, period, zone, references=references, colours=colours
    ).figure
    for trace in figure["data"][len(tracks) :]:
        trace["hoverinfo"] = "skip"
    return figure


def _lane_title(title: str, tracks: Sequence[Track]) -> str:
    keys = [f'<span style="color:{colour}">━</span> {name}' for name, colour in _colours(title, tracks).items()]
    keys = keys if len(_LANES[title]) > 1 or 1 < len(tracks) <= len(_GPU_COLOURS) else []
    if requested := tracks[0].requested:
        amount = units.human(requested, tracks[0].unit)
        keys.append(f'<span style="color:{charts.REFERENCE_COLOUR}">- - {amount} requested</span>')
    return "   ".join([f"<b>{title}</b>", *keys])


def _colours(title: str, tracks: Sequence[Track]) -> dict[str, str]:
    return {t.title: _LANES[title][t.name] or colour for t, colour in zip(tracks, cycle(_GPU_COLOURS), strict=False)}
