"""Speed-of-Light bars and the roofline plot."""

import math
from collections.abc import Iterator

from batchscope.schemas.gpu_analysis import SPEED_OF_LIGHT, Analysis, Roofline
from batchscope.web.pages.charts import GRID_COLOUR, PALETTE, REFERENCE_COLOUR, Chart, Trace, label, layout

ROOFLINE_KERNELS = 50
_LEVEL_COLOURS = dict(zip(("hbm", "l2", "l1", "lds"), PALETTE, strict=False))
_BASELINE_COLOUR = "#b6bcc6"


def speed_of_light(analysis: Analysis, baseline: Analysis | None) -> Chart | None:
    now, before = _percents(analysis), _percents(baseline) if baseline else {}
    # The table below the chart has the units that the workload never uses.
    names = [name for name in now if now[name] or before.get(name)]
    if not names:
        return None
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": side,
            "y": [label(name) for name in names],
            "x": [percents.get(name) for name in names],
            "marker": {"color": colour},
            "texttemplate": "%{x:.1f}%" if side == "Workload" else "",
            "textfont": {"size": 11},
            "constraintext": "none",
            "textposition": "outside",
            "cliponaxis": False,
            "hovertemplate": "%{y}: %{x:.3~r}% of peak",
        }
        for side, percents, colour in (("Workload", now, PALETTE[0]), ("Baseline", before, _BASELINE_COLOUR))
        if percents
    ]
    highest = max(100, *now.values(), *before.values())
    axes = {
        "xaxis": {"range": [0, highest * 1.12], "ticksuffix": "%", "gridcolor": GRID_COLOUR, "fixedrange": True},
        "yaxis": {"autorange": "reversed", "automargin": True, "dtick": 1, "ticklabelstandoff": 6, "fixedrange": True},
    }
    figure = {"data": traces, "layout": layout(**axes, showlegend=bool(before))}
    return Chart("Speed-of-Light", figure, "Percent of the hardware's peak. Metrics at 0 are left out.")


def _percents(analysis: Analysis) -> dict[str, float]:
    metrics = (metric for table in analysis.tables if table.id == SPEED_OF_LIGHT for metric in table.metrics)
    return {metric.name: metric.percent_of_peak for metric in metrics if metric.percent_of_peak is not None}


def roofline(analysis: Analysis, baseline: Analysis | None) -> Chart | None:
    roofs = analysis.roofline
    points = [*_kernel_points(roofs, is_baseline=False)]
    if not points:
        return None
    rings = [*_kernel_points(baseline.roofline, is_baseline=True)] if baseline else []
    points += rings
    intensities = [x for trace in points for x in trace["x"]]
    left, right = min(0.1, min(intensities) / 3), max(1000, max(intensities) * 3)
    log_axis = {"type": "log", "gridcolor": GRID_COLOUR, "dtick": 1, "tickformat": ",~r", "automargin": True}
    axes = {
        "xaxis": log_axis | {"title": {"text": "FLOP per byte"}, "range": [math.log10(left), math.log10(right)]},
        "yaxis": log_axis | {"title": {"text": "GFLOP/s"}},
    }
    notes = [f"A dot for each memory level of the top {ROOFLINE_KERNELS} kernels that do floating-point work."]
    if rings:
        notes.append("Rings are the baseline's.")
    if not roofs.bandwidth:
        notes.append("There are no ceilings, since the profile has no roofline.csv.")
    figure = {"data": [*_ceilings(roofs, left, right), *points], "layout": layout(**axes, showlegend=True)}
    return Chart("Roofline", figure, " ".join(notes))


def _kernel_points(roofs: Roofline, *, is_baseline: bool) -> Iterator[Trace]:
    working = [point for point in roofs.points if point.gflops][:ROOFLINE_KERNELS]
    for place, (level, colour) in enumerate(_LEVEL_COLOURS.items()):
        # Each level is smaller than the last, so that it does not hide one at the same intensity.
        size = 11 - 2 * place
        marker = {"color": colour} | ({"symbol": "circle-open", "size": size + 4} if is_baseline else {"size": size})
        # A logarithmic axis has no place for 0.
        if placed := [point for point in working if (point.intensity.get(level) or 0) > 0]:
            yield {
                "name": f"{level.upper()}, baseline" if is_baseline else level.upper(),
                "legendgroup": level,
                "showlegend": not is_baseline and not roofs.bandwidth.get(level),
                "mode": "markers",
                "x": [point.intensity[level] for point in placed],
                "y": [point.gflops for point in placed],
                "text": [label(point.kernel, 70) for point in placed],
                "marker": marker,
                "hovertemplate": "%{text}<br>%{y:,.3~r} GFLOP/s at %{x:,.3~r} FLOP per byte",
            }


def _ceilings(roofs: Roofline, left: float, right: float) -> Iterator[Trace]:
    compute = {kind: peak for kind, peak in roofs.compute.items() if peak > 0}
    bandwidth = {level: peak for level, peak in roofs.bandwidth.items() if peak > 0}
    if not compute or not bandwidth:
        return
    top = max(compute.values())
    for level, peak in bandwidth.items():
        line = {"color": _LEVEL_COLOURS.get(level, REFERENCE_COLOUR), "width": 1.5}
        ends = {"x": [left, top / peak], "y": [left * peak, top]}
        yield _line(f"{level.upper()}: {peak:,.0f} GB/s", ends, line) | {"legendgroup": level, "showlegend": True}
    last_named = math.inf
    for kind, peak in sorted(compute.items(), key=lambda item: -item[1]):
        ends = {"x": [peak / max(bandwidth.values()), right], "y": [peak, peak]}
        trace = _line(f"{kind}: {peak:,.0f} GOP/s", ends, {"color": REFERENCE_COLOUR, "width": 1, "dash": "dot"})
        # Names of ceilings that nearly coincide would overprint.
        if peak < last_named / 1.6:
            last_named = peak
            alike = " / ".join(name for name, other in compute.items() if peak / 1.6 <= other <= peak)
            text = {"text": ["", label(alike)], "textposition": "top left", "textfont": {"size": 10}}
            trace |= {"mode": "lines+text", **text}
        yield trace


def _line(name: str, ends: Trace, line: Trace) -> Trace:
    hover = f"{label(name)}<extra></extra>"
    return {**ends, "name": label(name), "mode": "lines", "line": line, "showlegend": False, "hovertemplate": hover}
