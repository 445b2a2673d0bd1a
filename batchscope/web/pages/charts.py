"""Charts as Plotly's JSON, with axes in human units. `static/charts.js` draws them."""

import html
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from batchscope.query import units

# Okabe and Ito's colours, which stay apart for the colour-blind, and six more.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#7b5ea7", "#8c6d31", "#2f4b5e", "#a6b83a", "#a1245b", "#f2c38b"),
)
REFERENCE_COLOUR = "#6b7280"
GRID_COLOUR = "#e5e7eb"

# Values by Unix seconds.
Points = Mapping[int, float]
Trace = dict[str, Any]
_Date = Callable[[float], str]


class Key(NamedTuple):
    """An entry of a legend that the page draws itself, so that it can be a link."""

    name: str
    colour: str
    href: str | None


@dataclass(frozen=True)
class Chart:
    title: str
    figure: dict[str, Any]
    note: str = ""
    legend: Sequence[Key] = ()


def label(text: str, longest: int = 40) -> str:
    """Plotly reads tags, links and %{fields} in its texts, so a name must be escaped for it."""
    shortened = text if len(text) <= longest else f"{text[: longest - 1]}…"
    return html.escape(shortened, quote=False).replace("%{", "%&#123;")


def layout(**own: Any) -> dict[str, Any]:
    return {
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#374151"},
        "margin": {"l": 56, "r": 16, "t": 8, "b": 36},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        **own,
    }


def over_time(
    title: str,
    lines: Mapping[str, Points],
    unit: str,
    span: tuple[float, float],
    period: int,
    zone: tzinfo = UTC,
    *,
    stacked: bool = False,
    references: Mapping[str, float] | None = None,
    colours: Mapping[str, str] | None = None,
    shaded: Collection[int] = (),
    note: str = "",
    links: Mapping[str, str] | None = None,
) -> Chart:
    """Each value holds for its period. A period with no value is a gap, never 0. References are dashed levels.

    `links` has the list of each line's jobs. A bar leads to it for its own time, and the legend for the whole span.
    """
    date, legend = partial(_date, zone), []
    references = references or {}
    moments = _with_gaps(sorted({moment for points in lines.values() for moment in points}), period)
    values = [value for points in lines.values() for value in points.values()]
    size, unit_name = units.scale(max([0, *values, *references.values()]), unit)
    hover = f"%{{y:,.3~r}} {unit_name}"
    colours = colours or {}
    spare = cycle([colour for colour in PALETTE if colour not in colours.values()] or PALETTE)
    traces = []
    for name, points in lines.items():
        colour = colours.get(name) or next(spare)
        # Plotly's stacked areas would draw a gap as 0, so a stack is made of bars that touch.
        shape = (
            _bars(points, period, size, colour, date)
            if stacked
            else _steps(points, moments, period, size, colour, date)
        )
        if href := (links or {}).get(name):
            shape["meta"] = {"href": href, "period": period}
        legend.append(Key(name, colour, href and f"{href}&since={int(span[0])}&until={int(span[1])}"))
        traces.append({"name": label(name), "hovertemplate": hover, **shape})
    edges = [date(edge) for edge in span]
    for name, level in references.items():
        dashed = {"dash": "dash", "width": 1.5, "color": REFERENCE_COLOUR}
        traces.append({"name": label(name), "x": edges, "y": [level / size] * 2, "mode": "lines", "line": dashed})
    axes = {
        "xaxis": {"type": "date", "range": edges, "showgrid": False},
        "yaxis": {"title": {"text": unit_name}, "rangemode": "tozero", "gridcolor": GRID_COLOUR, "tickformat": ",~r"},
    }
    shapes = list(_shades(shaded, period, date))
    whole = layout(**axes, hovermode="x unified", showlegend=not links, barmode="stack", bargap=0, shapes=shapes)
    return Chart(title, {"data": traces, "layout": whole}, note, legend if links else ())


def histogram(title: str, unit: str, values: Sequence[float], counted: str) -> Chart:
    """From 0, so that the spread can be judged."""
    size, unit_name = units.scale(max(values), unit)
    counts, edges = np.histogram(np.divide(values, size), 30, (0, 1.05 * max(values) / size or 1))
    bars = {"type": "bar", "x": (edges[:-1] + edges[1] / 2).tolist(), "y": counts.tolist(), "width": 0.95 * edges[1]}
    hover = f"%{{y}} {counted} at about %{{x:,.3~r}} {unit_name}<extra></extra>"
    axes = {
        "xaxis": {"title": {"text": unit_name}, "range": [0, edges[-1]], "fixedrange": True, "automargin": True},
        "yaxis": {"title": {"text": counted}, "gridcolor": GRID_COLOUR, "fixedrange": True},
    }
    return Chart(title, {"data": [bars | {"hovertemplate": hover}], "layout": layout(**axes)})


def _with_gaps(moments: Sequence[int], period: int) -> list[int]:
    """Also the first missing period of each gap."""
    return sorted({*moments, *(moment + period for moment in moments[:-1])})


def _steps(points: Points, moments: Sequence[int], period: int, size: float, colour: str, date: _Date) -> Trace:
    return {
        "x": [date(edge) for moment in moments for edge in (moment, moment + period - 1)],
        "y": [points[moment] / size if moment in points else None for moment in moments for _ in range(2)],
        "mode": "lines",
        "line": {"width": 2, "color": colour},
    }


def _bars(points: Points, period: int, size: float, colour: str, date: _Date) -> Trace:
    return {
        "type": "bar",
        "x": [date(moment) for moment in points],
        "customdata": list(points),
        "y": [value / size for value in points.values()],
        "offset": 0,
        "width": period * 1000,
        "marker": {"color": colour},
    }


def _shades(moments: Collection[int], period: int, date: _Date) -> Iterator[Trace]:
    """A band for each run of periods."""
    starts = sorted(moment for moment in moments if moment - period not in moments)
    ends = sorted(moment + period for moment in moments if moment + period not in moments)
    for start, end in zip(starts, ends, strict=True):
        band = {"x0": date(start), "x1": date(end), "yref": "paper", "y0": 0, "y1": 1}
        yield {"type": "rect", **band, "fillcolor": "rgba(180,35,24,0.18)", "line": {"width": 0}}


def _date(zone: tzinfo, seconds: float) -> str:
    """Plotly knows no zones, and shows a time as it is written."""
    return datetime.fromtimestamp(seconds, zone).isoformat(timespec="seconds")[:19]
