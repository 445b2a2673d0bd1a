"""`batchscope gpu`."""

import json
import shutil
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, Row, print_rows
from batchscope.query import times

if TYPE_CHECKING:
    from batchscope.query.workloads import Workload
    from batchscope.schemas.documents import Store
    from batchscope.schemas.workloads import Kernel

app = options.group("GPU workloads of the ROCm profilers.")

TABLE_KERNELS = 10
# What the table of kernels needs beside a name.
NUMBERS_WIDTH = 50
SHORTEST_NAME = 40

LISTED = ("workload", "version", "started_at", "gpu_model", "job", "dispatches", "kernel_count")
WORKLOAD_COLUMNS = [*map(Column, LISTED), Column("kernel_seconds", "seconds")]
KERNEL_COLUMNS = [
    Column("percent"),
    Column("total", "seconds"),
    Column("count"),
    Column("mean", "seconds"),
    Column("median", "seconds"),
    Column("kernel"),
]


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


@app.command("list")
def list_workloads(
    team: Annotated[str | None, Option(metavar="NAME", help="Only this team's.")] = None,
    form: FormatOption = Format.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """List the stored workloads, each at its newest version."""
    from batchscope.query import workloads

    with closing(_open(config, data, elasticsearch, prefix)) as store:
        found = workloads.latest_versions(store, {"team": team} if team else {})
    if not print_rows(WORKLOAD_COLUMNS, map(_workload_row, found), form):
        whose = f" of the team {team}" if team else ""
        print(f"No GPU workloads{whose}. Import one with `batchscope run DIR` or `produce rocm DIR`.", file=sys.stderr)


@app.command()
def show(
    name: Annotated[str, Argument(metavar="NAME", help="A workload's name, or TEAM/NAME.")],
    top: Annotated[
        int | None, Option(metavar="N", min=1, help=f"How many kernels.  [default: {TABLE_KERNELS}, and all in JSON]")
    ] = None,
    form: Annotated[
        ReportFormat, Option("--format", help="A table, or JSON with whole names and nanoseconds.")
    ] = ReportFormat.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Show the kernels that took the most time."""
    from msgspec import to_builtins

    from batchscope.query import workloads

    if form == ReportFormat.TABLE:
        top = top or TABLE_KERNELS
    with closing(_open(config, data, elasticsearch, prefix)) as store:
        workload = workloads.named(store, name)
        kernels = workloads.top_kernels(store, workload, top)
    if form == ReportFormat.JSON:
        report = {**to_builtins(workload), "started_at": times.iso(workload.started_at)}
        print(json.dumps({**report, "kernels": to_builtins(kernels)}, indent=2))
    else:
        print_rows(WORKLOAD_COLUMNS, [_workload_row(workload)], Format.TABLE)
        print()
        print_rows(KERNEL_COLUMNS, map(_kernel_row, kernels), Format.TABLE)
    if not workload.total_ns:
        print(f"{workload.workload}: every duration is 0. Check that its timestamps were not rounded.", file=sys.stderr)


def _open(config: Path | None, data: Path | None, elasticsearch: str | None, prefix: str | None) -> "Store":
    from batchscope.query.stores import open_store

    return open_store(options.start_reading(config, data, elasticsearch, prefix=prefix))


def _workload_row(workload: "Workload") -> Row:
    return {
        **{field: getattr(workload, field) for field in LISTED},
        "started_at": times.iso(workload.started_at),
        "job": workload.job or None,
        "kernel_seconds": workload.total_ns / 1e9,
    }


def _kernel_row(kernel: "Kernel") -> Row:
    return {
        "percent": kernel.percent,
        "total": kernel.total_ns / 1e9,
        "count": kernel.count,
        "mean": kernel.mean_ns / 1e9,
        "median": kernel.median_ns / 1e9,
        "kernel": _shortened(kernel.name),
    }


def _shortened(name: str) -> str:
    width = max(SHORTEST_NAME, shutil.get_terminal_size((120, 24)).columns - NUMBERS_WIDTH)
    return name if len(name) <= width else f"{name[: width - 3]}..."
