"""A GPU analysis or comparison as tables that fit the terminal."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from batchscope.cli.output import Column, Format, Row, print_rows
from batchscope.query.units import human
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.gpu_analysis import SPEED_OF_LIGHT, Analysis, Change, Comparison, Metric, Roofline, Total

AVERAGES = {"sums": "ratios of sums", "mean": "means over dispatches"}
SHORTEST_NAME = 30


class Section(NamedTuple):
    id: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]


def print_analysis(analysis: Analysis, top: int, wanted: Sequence[str]) -> None:
    usual = ["kernels", SPEED_OF_LIGHT, *(["gpus"] if len(analysis.gpus) > 1 else [])]
    sections = list(_analysis_sections(analysis, top))
    chosen = _chosen(sections, wanted, usual)
    hardware = " ".join(filter(None, map(analysis.system.get, ("gpu_model", "gpu_arch")))) or "Unknown GPU"
    counts = f"dispatches {analysis.dispatches:,}, kernels {len(analysis.kernels):,}"
    print(f"{_printable(hardware)}: {counts}, kernel time {human(analysis.total_ns / 1e9, 'seconds')}")
    _print(analysis, chosen, [] if wanted else sections)


def print_comparison(comparison: Comparison, top: int, wanted: Sequence[str]) -> None:
    # A regression is shown however little time its kernel takes.
    kernels = comparison.kernels[:top] + [each for each in comparison.regressions if each in comparison.kernels[top:]]
    columns = [Column("baseline", "seconds"), Column("current", "seconds"), Column("change %"), Column("kernel")]
    rows = [_kernel_change(change) for change in kernels]
    sections = [Section("kernels", "Time per call", columns, rows)]
    columns = [*map(Column, ("metric", "baseline", "current", "change %", "unit"))]
    for table in comparison.tables:
        rows = [_metric_change(change) for change in table.metrics]
        sections.append(Section(table.id, table.title, columns, rows))
    _print(comparison, _chosen(sections, wanted, ["kernels", SPEED_OF_LIGHT]), [] if wanted else sections)


def _analysis_sections(analysis: Analysis, top: int) -> Iterator[Section]:
    rows: list[Row] = [{"field": name, "value": value} for name, value in sorted(analysis.system.items())]
    yield Section("system", "System information", [Column("field"), Column("value")], rows)

    times = [Column(name, "seconds") for name in ("total", "mean", "median")]
    rows = [
        {"percent": k.percent, "count": k.count, "kernel": k.name}
        | {"total": k.total_ns / 1e9, "mean": k.mean_ns / 1e9, "median": k.median_ns / 1e9}
        for k in analysis.kernels[:top]
    ]
    yield Section("kernels", "Top kernels", [Column("percent"), Column("count"), *times, Column("kernel")], rows)

    # Ids are text, so that they get no thousands separator and can be given back to a filter.
    columns = [Column("dispatch"), Column("rank"), Column("gpu"), Column("time", "seconds"), Column("kernel")]
    rows = [
        {"dispatch": str(d.dispatch), "rank": str(d.rank), "gpu": str(d.gpu), "time": d.duration_ns / 1e9}
        | {"kernel": d.kernel}
        for d in analysis.top_dispatches[:top]
    ]
    yield Section("dispatches", "Longest dispatches", columns, rows)

    columns = [Column("rank"), Column("gpu"), Column("dispatches"), Column("time", "seconds")]
    shared = [total for total in analysis.ranks if sum(each.rank == total.rank for each in analysis.gpus) > 1]
    totals = sorted([*analysis.gpus, *shared], key=lambda total: total.rank)
    yield Section("gpus", "Ranks and GPUs", columns, [*map(_total_row, totals)])

    yield from _roofline_sections(analysis.roofline, top)
    for table in analysis.tables:
        rows = [_metric_row(metric) for metric in table.metrics]
        names = dict.fromkeys(name for row in rows for name in row)
        filled = [name for name in names if name == "value" or any(row.get(name) not in (None, "") for row in rows)]
        yield Section(table.id, table.title, [*map(Column, filled)], rows)


def _roofline_sections(roofline: Roofline, top: int) -> Iterator[Section]:
    rows: list[Row] = [{"GFLOP/s": p.gflops, **p.intensity, "kernel": p.kernel} for p in roofline.points[:top]]
    if rows:
        yield Section("roofline", "Roofline: speed, and operations per byte", [*map(Column, rows[0])], rows)
    ceilings = ((roofline.bandwidth, "GB/s"), (roofline.compute, "GOP/s"))
    rows = [{"ceiling": name, "value": value, "unit": unit} for kind, unit in ceilings for name, value in kind.items()]
    if rows:
        yield Section("ceilings", "Roofline ceilings", [*map(Column, rows[0])], rows)


def _metric_row(metric: Metric) -> Row:
    peak = {"peak": metric.peak, "% of peak": metric.percent_of_peak}
    spread = {"min": metric.min, "max": metric.max, **metric.other}
    return {"metric": metric.name, "value": metric.value, "unit": metric.unit, **peak, **spread}


def _total_row(total: Total) -> Row:
    gpu = "all" if total.gpu is None else str(total.gpu)
    return {"rank": str(total.rank), "gpu": gpu, "dispatches": total.dispatches, "time": total.total_ns / 1e9}


def _kernel_change(change: Change) -> Row:
    baseline, current = (None if value is None else value / 1e9 for value in (change.baseline, change.current))
    return {"baseline": baseline, "current": current, "change %": _tenths(change.percent), "kernel": change.name}


def _metric_change(change: Change) -> Row:
    sides = {"baseline": change.baseline, "current": change.current}
    return {"metric": change.name, **sides, "change %": _tenths(change.percent), "unit": change.unit}


def _tenths(percent: float | None) -> float | None:
    # Adding 0 turns -0.0 into 0.
    return None if percent is None else round(percent, 1) + 0


def _chosen(sections: Sequence[Section], wanted: Sequence[str], usual: Sequence[str]) -> list[Section]:
    for word in wanted:
        if not any(_matches(section, word) for section in sections):
            choices = ", ".join(section.id for section in sections)
            raise WrongUsage("--table", f"this workload has no table {word!r}", f"Give all, or one of {choices}.")
    if not wanted:
        return [section for section in sections if section.id in usual]
    return [section for section in sections if any(_matches(section, word) for word in wanted)]


def _matches(section: Section, word: str) -> bool:
    if word[:1].isdigit():
        return f"{section.id}.".startswith(f"{word}.")
    return word in ("all", section.id) or word.lower() in section.title.lower()


def _print(report: Analysis | Comparison, chosen: Sequence[Section], offered: Sequence[Section]) -> None:
    width = shutil.get_terminal_size((100, 24)).columns
    print(f"Metrics are {AVERAGES[report.average]}, and amounts are per {report.normalise}.")
    for section in chosen:
        print(f"\n{_heading(section) if section.id[:1].isdigit() else section.title}")
        print_rows(section.columns, _fitted(section, width), Format.TABLE)
    if others := [
        _heading(section) if section.id[:1].isdigit() else section.id for section in offered if section not in chosen
    ]:
        # The filler keeps each choice on one line.
        choices = ", ".join(other.replace(" ", "\0") for other in others)
        text = textwrap.fill(f"More with --table: all, {choices}", width, break_on_hyphens=False)
        print("\n" + text.replace("\0", " "))


def _heading(section: Section) -> str:
    return _printable(f"{section.id} {section.title}")


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


def _fitted(section: Section, width: int) -> list[Row]:
    """The rows with the text in their last column cut to the room that the other columns leave."""
    *others, last = section.columns
    for name, unit in others:
        cells = [row.get(name) for row in section.rows]
        texts = [human(cell, unit) if isinstance(cell, int | float) else str(cell or "") for cell in cells]
        width -= max(map(len, [name, *texts])) + 2
    room = max(SHORTEST_NAME, width)
    return [{**row, last.name: _shortened(row.get(last.name), room)} for row in section.rows]


def _shortened(cell: object, room: int) -> object:
    return f"{cell[: room - 3]}..." if isinstance(cell, str) and len(cell) > room else cell
