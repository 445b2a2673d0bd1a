"""Who used and wasted how much."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from fastapi import Request
from fastapi.responses import HTMLResponse

from batchscope.query import periods, usage, usage_views
from batchscope.query.periods import Period
from batchscope.query.usage import Row
from batchscope.web.context import CurrentSettings, CurrentViewer
from batchscope.web.pages import charts
from batchscope.web.pages.optional_store import StoreIfAny
from batchscope.web.pages.render import ZONE, page, pages, url, zone_of

router = pages()

SHOWN_ROWS, SHOWN_BARS = 300, 12
_PARTS = {"Used": "#009e73", "Wasted": "#d55e00", "Not measured": "#b6bcc6"}


@router.get("/usage")
def usage_page(
    request: Request,
    viewer: CurrentViewer,
    store: StoreIfAny,
    settings: CurrentSettings,
    by: Literal["user", "account", "partition", ""] = "user",
    period: Literal["day", "week", "month", "year", ""] = "",
    start: str = "",
    end: str = "",
) -> HTMLResponse:
    # With nothing to go by, the command would choose the user.
    keys = (by,) if by else () if period else ("cluster",)
    question = usage.UsageQuestion(
        by=keys, period=period or None, start=start or None, end=end or None, timezone=str(zone_of(request))
    )
    found = usage.usage(store, viewer, question, time.time(), settings, usage.CORES_AND_GPUS) if store else None
    rows = list(found.rows) if found else []
    shown: dict[str, Any] = {"by": by, "period": period, "start": start, "end": end, "question": question}
    if found and rows:
        span = _seconds(found.start), _seconds(found.end)
        # The latest period first.
        latest = sorted(rows, key=lambda row: -_seconds(row["time"]))[:SHOWN_ROWS]
        shown["lines"] = [(row, _filters(request, row, keys, period or None, span)) for row in latest]
        shown["charts"] = [by_period(request, rows, period, {}, span)] if period else []
        shown["charts"] += [_by_key(request, rows, keys[0], span)] if keys else []
        shown |= {"total": usage_views.total(rows), "span": span}
    return page(request, "usage.html", **shown, found=found, rows=rows, usage_views=usage_views)


def by_period(
    request: Request,
    rows: Sequence[Row],
    period: Period,
    filters: Mapping[str, str],
    span: tuple[int, int] = (0, 2**33),
) -> charts.Chart:
    groups = _grouped(rows, "time")
    lists = [{**filters, **_filters(request, own[0], (), period, span)} for own in groups.values()]
    names = [usage_views.period_name(moment, period) for moment in groups]
    chart = _bars(request, f"Core-hours by {period}", names, list(groups.values()), lists, is_upright=True)
    # A period in which nothing ran keeps its place.
    zone, first, last = zone_of(request), _seconds(rows[0]["time"]), _seconds(rows[-1]["time"])
    every = [
        usage_views.period_name(periods.iso(at, zone), period) for at in periods.starts(period, first, last + 1, zone)
    ]
    chart.figure["layout"]["xaxis"] |= {"categoryarray": every, "range": [-0.5, len(every) - 0.5]}
    return chart


def _by_key(request: Request, rows: Sequence[Row], key: str, span: tuple[int, int]) -> charts.Chart:
    groups = list(_grouped(rows, key).values())
    largest = sorted(groups, key=lambda own: -sum(row["core_hours"] or 0 for row in own))[:SHOWN_BARS]
    lists = [_filters(request, own[0], (key,), None, span) for own in largest]
    title = f"Core-hours by {key}" + (f", the largest {SHOWN_BARS}" if len(groups) > SHOWN_BARS else "")
    return _bars(request, title, [own[0][key] or "(none)" for own in largest], largest, lists, is_upright=False)


def _bars(
    request: Request,
    title: str,
    names: list[str],
    groups: list[list[Row]],
    lists: Sequence[Mapping[str, object]],
    *,
    is_upright: bool,
) -> charts.Chart:
    parts = [usage_views.split(usage_views.total(own)) for own in groups]
    hrefs = [
        url(request, "/jobs", **each, was="running", sort="waste", tz=request.query_params.get(ZONE)) for each in lists
    ]
    along, across = ("x", "y") if is_upright else ("y", "x")
    traces = [
        {"type": "bar", "orientation": "v" if is_upright else "h", "name": part, "marker": {"color": colour}}
        | {along: list(map(charts.label, names)), across: hours, "customdata": hrefs}
        | {"hovertemplate": f"%{{{along}}}: %{{{across}:,.0f}} core-hours"}
        for place, (part, colour) in enumerate(_PARTS.items())
        if any(hours := [own[place] for own in parts])
    ]
    axes = {
        f"{along}axis": {"type": "category", "automargin": True, "fixedrange": True}
        | ({} if is_upright else {"autorange": "reversed", "dtick": 1}),
        f"{across}axis": {"gridcolor": charts.GRID_COLOUR, "fixedrange": True},
    }
    layout = charts.layout(**axes, barmode="stack", showlegend=True, hovermode="closest")
    return charts.Chart(title, {"data": traces, "layout": layout})


def _grouped(rows: Sequence[Row], key: str) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _filters(
    request: Request, row: Row, keys: Sequence[str], period: Period | None, span: tuple[int, int]
) -> dict[str, object]:
    """Of the list of the row's jobs."""
    since, until = span
    if period:
        start = _seconds(row["time"])
        since, until = max(since, start), min(until, periods.start_of(period, start, zone_of(request), 1))
    named: dict[str, object] = dict((key, row[key]) if row[key] else ("lacks", key) for key in keys)
    return named | {"since": since, "until": until}


def _seconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp())
