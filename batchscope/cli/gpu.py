"""`batchscope gpu`."""

import json
import os
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from batchscope.cli import gpu_remove, options
from batchscope.cli.output import Column, Format, FormatOption, Row, print_rows
from batchscope.query import times
from batchscope.schemas.errors import BatchscopeError, WrongUsage

if TYPE_CHECKING:
    from batchscope.processors.gpu.analysis.api import Options
    from batchscope.query.gpu.workloads import Version
    from batchscope.runtime.settings import Settings
    from batchscope.schemas.gpu_analysis import Analysis, Doubt

app = options.group("GPU workloads of the ROCm profilers.")

TABLE_KERNELS = 10
LISTED = ("workload", "version", "started_at", "gpu_model", "job", "dispatches")


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


class Average(StrEnum):
    SUMS = "sums"
    MEAN = "mean"


class Per(StrEnum):
    KERNEL = "kernel"
    WAVE = "wave"
    CYCLE = "cycle"
    SECOND = "second"


Name = Annotated[str, Argument(metavar="NAME", help="A stored [TEAM/]NAME[@VERSION], or a workload's folder.")]
Kernels = Annotated[list[str] | None, Option(metavar="NAME", help="Only kernels with this in their name. May repeat.")]
Dispatches = Annotated[list[str] | None, Option(metavar="IDS", help="Only these dispatches, as in 3,10-20.")]
Gpus = Annotated[list[str] | None, Option(metavar="IDS", help="Only these GPUs.")]
Ranks = Annotated[list[str] | None, Option(metavar="IDS", help="Only these MPI ranks.")]
Normalise = Annotated[Per, Option(help="What amounts are given per.")]
Averaging = Annotated[Average, Option(help="Ratios of sums, or means over dispatches as in the profiler.")]
Overrides = Annotated[
    list[str] | None, Option("--override", metavar="FIELD=VALUE", help="Correct sysinfo.csv. May repeat.")
]
Definitions = Annotated[Path | None, Option(metavar="DIR", help="The metric definitions of a ROCm install.")]
Tables = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="system, kernels, dispatches, gpus, roofline, a number such as 17.1, a title's word, or all. May repeat.",
    ),
]
Top = Annotated[int | None, Option(metavar="N", min=1, help="How many kernels.  [default: 10, and all in JSON]")]
Form = Annotated[ReportFormat, Option("--format", help="Tables, or JSON with everything and whole names.")]


@app.command("list")
def list_workloads(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="List every version of this workload.")] = None,
    team: Annotated[str | None, Option(metavar="NAME", help="Only this team's.")] = None,
    job: Annotated[str | None, Option(metavar="ID", help="Only this job's.")] = None,
    form: FormatOption = Format.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """List the stored workloads, each at its newest version."""
    from batchscope.query.gpu import workloads
    from batchscope.stores.opening import open_store

    given = {"team": team, "job": job, "workload" if "/" in (name or "") else "name": name}
    where = {field: value for field, value in given.items() if value}
    with closing(open_store(options.start_reading(config, data, elasticsearch, prefix=prefix))) as store:
        found = (workloads.all_versions if name else workloads.latest_versions)(store, where)
    if not print_rows([*map(Column, LISTED), Column("kernel_seconds", "seconds")], map(_version_row, found), form):
        advice = " match." if where else ". Import one with `batchscope run DIR` or `produce rocm DIR`."
        print(f"No GPU workloads{advice}", file=sys.stderr)


@app.command()
def show(
    name: Name,
    table: Tables = None,
    top: Top = None,
    kernel: Kernels = None,
    dispatch: Dispatches = None,
    gpu: Gpus = None,
    rank: Ranks = None,
    normalise: Normalise = Per.KERNEL,
    average: Averaging = Average.SUMS,
    overrides: Overrides = None,
    definitions: Definitions = None,
    form: Form = ReportFormat.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show a workload's top kernels, Speed-of-Light and other metrics."""
    from batchscope.cli import gpu_tables
    from batchscope.query.gpu import reports as gpu_reports

    asked = _options(kernel, dispatch, gpu, rank, normalise, average, overrides, definitions)
    settings = options.start_reading(config, data, elasticsearch, prefix=prefix)
    label, analysis = _analyse(settings, _find(settings, name, bool(data or elasticsearch)), asked)
    # Not on stdout, which is the same wherever the workload came from.
    print(label, file=sys.stderr)
    if form == ReportFormat.JSON:
        print(json.dumps(gpu_reports.as_json(analysis, top), indent=2))
    else:
        gpu_tables.print_analysis(analysis, top or TABLE_KERNELS, table or (["all"] if definitions else []))
    _print_notes([*(f"Skipped {line}" for line in analysis.skipped), *map(_warning, analysis.warnings)])


@app.command()
def compare(
    name: Name,
    baseline: Annotated[
        str | None, Argument(metavar="[BASELINE]", help="Likewise.  [default: the version before NAME]")
    ] = None,
    fail_over: Annotated[
        float | None, Option(metavar="PCT", min=0, help="Exit 1 if a kernel's time per call grew by more than this.")
    ] = None,
    table: Tables = None,
    top: Top = None,
    kernel: Kernels = None,
    dispatch: Dispatches = None,
    gpu: Gpus = None,
    rank: Ranks = None,
    normalise: Normalise = Per.KERNEL,
    average: Averaging = Average.SUMS,
    overrides: Overrides = None,
    definitions: Definitions = None,
    form: Form = ReportFormat.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Compare a workload with a baseline. Filters and corrections apply to both."""
    from msgspec import to_builtins

    from batchscope.cli import gpu_tables
    from batchscope.processors.gpu.analysis import api

    if fail_over is not None and not fail_over >= 0:
        raise WrongUsage("--fail-over", "it is not a number", "Give a percentage, such as 5.")
    asked = _options(kernel, dispatch, gpu, rank, normalise, average, overrides, definitions)
    settings = options.start_reading(config, data, elasticsearch, prefix=prefix)
    if baseline:
        sides = [_find(settings, each, bool(data or elasticsearch)) for each in (name, baseline)]
    else:
        sides = _with_previous(settings, name)
    (label, current), (baseline_label, before) = (_analyse(settings, side, asked) for side in sides)
    comparison = api.compare(current, before, fail_over)
    if form == ReportFormat.JSON:
        report = {"current": label, "baseline": baseline_label, **to_builtins(comparison)}
        print(json.dumps({**report, "kernels": report["kernels"][:top]}, indent=2))
    else:
        print(f"Current:  {label}\nBaseline: {baseline_label}")
        gpu_tables.print_comparison(comparison, top or TABLE_KERNELS, table or (["all"] if definitions else []))
    skipped = [f"Skipped {line}" for line in dict.fromkeys(current.skipped + before.skipped)]
    slower = [f"Regression: {each.name[:200]!r} is {each.percent:.1f}% slower." for each in comparison.regressions]
    _print_notes([*skipped, *map(_warning, comparison.warnings), *slower])
    if slower:
        raise Exit(1)
    if fail_over is not None and all(change.percent is None for change in comparison.kernels):
        cause = "the two have no timed kernel in common, so nothing was checked"
        raise BatchscopeError("--fail-over", cause, "Give another baseline.")


app.command()(gpu_remove.remove)


def _options(
    kernels: list[str] | None,
    dispatches: list[str] | None,
    gpus: list[str] | None,
    ranks: list[str] | None,
    normalise: Per,
    average: Average,
    overrides: list[str] | None,
    definitions: Path | None,
) -> "Options":
    from batchscope.processors.gpu.analysis.api import Options
    from batchscope.query.gpu.reports import parse_ids

    pairs = [override.partition("=") for override in overrides or ()]
    if not all(field and value for field, _, value in pairs):
        raise WrongUsage("--override", "it takes FIELD=VALUE", "Give it as in --override num_xcd=8.")
    return Options(
        kernels=tuple(kernels or ()),
        dispatches=parse_ids("--dispatch", dispatches),
        gpus=parse_ids("--gpu", gpus),
        ranks=parse_ids("--rank", ranks),
        normalise=normalise.value,
        average=average.value,
        overrides={field: value for field, _, value in pairs},
        definitions=definitions,
    )


def _find(settings: "Settings", name: str, store_first: bool) -> "Version | Path":
    """A name can be both a folder's and a stored workload's. A store that was given as a flag comes first."""
    from batchscope.query.gpu import workloads
    from batchscope.stores.opening import open_store

    is_folder = bool(name) and os.path.isdir(name)  # noqa: PTH112 - Path.is_dir raises for a very long name
    if is_folder and not store_first:
        return Path(name)
    if not is_folder and name.startswith(("/", "./", "../")):
        raise BatchscopeError(name, "there is no such folder", "Give a workload's folder, or a stored name.")
    with closing(open_store(settings)) as store:
        try:
            return workloads.named(store, name)
        except workloads.UnknownWorkload:
            if is_folder:
                return Path(name)
            raise


def _with_previous(settings: "Settings", name: str) -> "list[Version | Path]":
    from batchscope.query.gpu import workloads
    from batchscope.stores.opening import open_store

    stored = settings.elasticsearch or settings.data.exists()
    current = _find(settings, name, store_first=bool(stored))
    if isinstance(current, Path):
        raise WrongUsage(name, "a folder has no previous version", "Name a baseline: a workload or a folder.")
    with closing(open_store(settings)) as store:
        return [current, workloads.previous(store, current)]


def _analyse(settings: "Settings", found: "Version | Path", asked: "Options") -> "tuple[str, Analysis]":
    from batchscope.query.gpu import reports as gpu_reports
    from batchscope.stores.opening import open_store

    if isinstance(found, Path):
        return f"{found} (folder)", gpu_reports.of_folder(found, asked)
    job = f", job {found.job}" if found.job else ""
    with closing(open_store(settings)) as store:
        return f"{found.label} ({times.iso(found.started_at)}{job})", gpu_reports.of_version(store, found, asked)


def _warning(doubt: "Doubt") -> str:
    return f"Warning: {doubt.cause.rstrip('.')}. {doubt.fix}"


def _print_notes(lines: list[str]) -> None:
    # After the tables, where they are seen.
    sys.stdout.flush()
    for line in lines:
        print(line, file=sys.stderr)


def _version_row(version: "Version") -> Row:
    return {
        **{field: getattr(version, field) for field in (*LISTED, "gpu_arch", "kernel_count", "clock", "content_hash")},
        "started_at": times.iso(version.started_at),
        "job": version.job or None,
        "kernel_seconds": version.total_ns / 1e9,
    }
