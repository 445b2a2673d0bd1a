"""A list of jobs, and a job's report, for the terminal."""

import math
import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence

import typer

from batchscope.query import units
from batchscope.query.jobs import views as job_views
from batchscope.query.jobs.report import Report, Track
from batchscope.query.jobs.sizing import Sizing
from batchscope.query.jobs.sizing import views as sizing_views
from batchscope.query.jobs.views import length, moment
from batchscope.schemas.job import Job

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}
_METER_WIDTH = 20
_LABEL_WIDTH = 12
_PEAK_WIDTH = 24
_LONGEST_NAME = 28


def print_list(jobs: Sequence[Job]) -> int:
    has_clusters = len({job.cluster for job in jobs}) > 1
    has_gpus = any(job.gpu_efficiency is not None for job in jobs)
    rows = [
        {
            "job": f"{job.label} (run {job.run})" if job.run else job.label,
            **({"cluster": job.cluster} if has_clusters else {}),
            "user": job.user,
            "name": _clipped(job.title, _LONGEST_NAME),
            "status": _clipped(job_views.state(job), _LONGEST_NAME + 10),
            "submitted (UTC)": moment(job.submitted_at) if job.submitted_at else None,
            **_figures(job),
            **({"gpu": None if job.gpu_efficiency is None else f"{job.gpu_efficiency:.0%}"} if has_gpus else {}),
        }
        for job in jobs
    ]
    print_table(rows, text_columns=5 + has_clusters, indent="")
    return len(rows)


def print_report(report: Report) -> None:
    job = report.job
    status = _toned(_plain(job_views.outcome(job)), job_views.status_tone(job)) if report.has_record else ""
    title = typer.style(_plain(f"Job {job.label}  {job.title}".strip()), bold=True)
    typer.echo(f"{title}  {status}".rstrip() + "\n")
    for name, text in job_views.facts(report).items():
        _paragraph(text, f"  {name:<{_LABEL_WIDTH}}")
    if report.runs:
        _print_runs(report)
    if uses := job_views.uses(report.run):
        _heading(f"Use in run {report.run.run}" if report.runs and report.run.run is not None else "Use")
        for name, share, words, tone in uses:
            meter = "" if share is None else f"{_toned(_meter(share), tone)} {share:>4.0%}  "
            typer.echo(f"  {name:<{_LABEL_WIDTH}}{meter}{words}")
    _print_advice(report)
    if report.sizing:
        print()
        print_sizing(report.sizing)
    if report.start is not None and report.end is not None:
        _print_timeline(report.tracks, report.start, report.end)
    if report.gpus:
        _heading("GPUs")
        print_table(job_views.gpu_rows(report), text_columns=3)
    _print_tasks(report)
    _print_kernels(report)
    if report.notes:
        _heading("Notes")
        for note in report.notes:
            _paragraph(note, "  - ")


def print_sizing(sizing: Sizing) -> None:
    about = ", ".join(filter(None, (sizing.name, sizing.user, sizing.cluster)))
    typer.echo(typer.style(_plain(sizing_views.title(sizing)), bold=True) + _plain(f"  {about}"))
    for kind in sizing.kinds:
        if kind.name:
            _heading(_plain(kind.name))
        print(f"  {sizing_views.counts(kind)}\n")
        print_table(sizing_views.table(kind), text_columns=1)
        print()
        if outliers := sizing_views.outliers(kind):
            _paragraph(", ".join(f"{job} ({words})" for job, words in outliers), "  Outliers:  ")
        for sentence in kind.notes:
            _paragraph(sentence, "  ")
        if kind.request_lines:
            print(f"  {sizing_views.next_time(sizing)}:")
            typer.echo("\n".join(f"    {typer.style(line, bold=True)}" for line in kind.request_lines))
        if kind.command:
            typer.echo(f"  For those that wait now:\n    {typer.style(_plain(kind.command), bold=True)}")
        if saving := sizing_views.saving(kind):
            _paragraph(saving, "  ")


def _figures(job: Job) -> dict[str, str | None]:
    return {
        "ran for": job_views.ran_for(job),
        "cores": None if job.cores is None else f"{job.cores:g}",
        "cpu": None if job.cpu_efficiency is None else f"{job.cpu_efficiency:.0%}",
        "memory": None if job.memory_efficiency is None else f"{job.memory_efficiency:.0%}",
        "wasted core-h": None if job.wasted_core_hours is None else f"{job.wasted_core_hours:,.2f}",
    }


def _print_runs(report: Report) -> None:
    _heading("Runs", "--run N shows another")
    rows = [
        {
            "run": f"{run.run}{' (shown)' if run.run == report.run.run else ''}",
            "status": job_views.outcome(run),
            "started (UTC)": moment(run.started_at) if run.started_at else None,
            **_figures(report.run if run.run == report.run.run else run),
        }
        for run in report.runs
    ]
    print_table(rows, text_columns=3)


def _print_advice(report: Report) -> None:
    if all_clear := job_views.all_clear(report):
        _heading("Advice")
        _paragraph(all_clear, "  ")
    for index, advice in enumerate(report.advice):
        if index:
            print()
        else:
            _heading("Advice")
        typer.echo("  " + _toned(_plain(advice.headline), "bad" if advice.kind == "memory_exhausted" else "warn"))
        _paragraph(advice.text, "    ")
        if advice.request:
            typer.echo(f"    Next time:  {typer.style(advice.request, bold=True)}")


def _print_timeline(tracks: Sequence[Track], start: int, end: int) -> None:
    room = _width() - 2 - _LABEL_WIDTH - 2 - _PEAK_WIDTH
    period = job_views.period_for(start, end, room)
    moments = range(start, end, period)
    repeats = min(room // len(moments), 8)
    blocks = _drawn("_▁▂▃▄▅▆▇█", "_.:-=+*#@")
    _heading("Timeline", f"in steps of {length(period)}, each line to its own scale")
    for track in tracks:
        values = job_views.binned(track, start, end, period)
        top = 100 if track.name == "gpu_device" else max(values.values(), default=0) or 1
        levels = (min(math.ceil(values[at] / top * 8 - 0.05), 8) if at in values else None for at in moments)
        line = "".join((" " if level is None else blocks[level]) * repeats for level in levels)
        peak = f"up to {_amount(max(track.minutes.values()), track.unit)}"
        typer.echo(f"  {track.title:<{_LABEL_WIDTH}}{typer.style(line, fg='cyan')}  {peak}")
    first, last = moment(start), moment(end)
    last = f"{last.removeprefix(first[:11])} UTC"
    gap = len(moments) * repeats - len(first) - len(last)
    print(f"  {'':<{_LABEL_WIDTH}}{first}{' ' * gap if gap > 1 else ' to '}{last}")
    if shared := [track.title for track in tracks if track.whole_nodes]:
        _paragraph(f"{' and '.join(shared)}: of the whole nodes, whatever else ran there. Not this job's own.", "  ")


def _print_tasks(report: Report) -> None:
    if not (tasks := job_views.shown_tasks(report)):
        return
    _heading("Tasks", f"the busiest and the idlest of {len(report.tasks)}" if len(tasks) < len(report.tasks) else "")
    most = max(task.cpu_seconds or 0 for task in tasks) or 1
    rows = [
        {
            "step": task.step,
            "task": task.task,
            "node": task.instance,
            "peak memory": units.human(task.peak_memory_bytes, "bytes"),
            "cpu time": None if task.cpu_seconds is None else units.human(task.cpu_seconds, "seconds"),
            "": " " if task.cpu_seconds is None else _meter(task.cpu_seconds / most),
        }
        for task in tasks
    ]
    print_table(rows, text_columns=3)


def _print_kernels(report: Report) -> None:
    for profile in report.gpu_profiles:
        _heading("GPU kernels", _plain(f"more with `batchscope gpu show {profile.workload}@{profile.version}`"))
        rows = [
            {
                "kernel": _clipped(kernel.name, _width() - 34),
                "calls": f"{kernel.count:,}",
                "time": units.human(kernel.seconds, "seconds"),
                "share": None if kernel.percent is None else f"{kernel.percent:.0f}%",
            }
            for kernel in profile.kernels
        ]
        print_table(rows, text_columns=1)


def print_table(rows: Sequence[Mapping[str, str | None]], text_columns: int, indent: str = "  ") -> None:
    """The columns after the texts are figures, and are set to the right."""
    if not rows:
        return
    lines = [list(rows[0]), *([_plain(cell or "-") for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i]) for i, cell in enumerate(line))
        print((indent + "  ".join(cells)).rstrip())


def _amount(value: float, unit: str) -> str:
    if unit in ("cores", "GPUs"):
        return f"{value:,.2f} {unit}"
    return f"{value:.0f}%" if unit == "percent" else units.human(value, unit)


def _meter(share: float) -> str:
    full, empty = tuple(_drawn("█░", "#."))
    return (full * round(min(share, 1) * _METER_WIDTH)).ljust(_METER_WIDTH, empty)


def _drawn(blocks: str, stand_ins: str) -> str:
    return blocks if sys.stdout.encoding.lower().startswith("utf") else stand_ins


def _heading(title: str, aside: str = "") -> None:
    typer.echo(f"\n{typer.style(title, bold=True)}" + (typer.style(f"  ({aside})", dim=True) if aside else ""))


def _paragraph(text: str, lead: str) -> None:
    print(textwrap.TextWrapper(_width(), lead, " " * len(lead), break_on_hyphens=False).fill(_plain(text)))


def _toned(text: str, tone: str) -> str:
    return typer.style(text, fg=_COLOURS.get(tone))


def _width() -> int:
    return min(max(shutil.get_terminal_size((100, 24)).columns, 60), 120)


def _clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def _plain(text: str) -> str:
    """A name from a job must not be able to move the cursor, break the line or fail to print."""
    printable = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return printable.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
