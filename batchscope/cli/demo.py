"""`batchscope demo`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from batchscope.cli.output import Column, Format, print_rows

if TYPE_CHECKING:
    from batchscope.schemas.documents import Store

SAMPLES = Path(__file__).parents[1] / "samples"


def demo(
    data: Annotated[Path, Option(metavar="DIR", help="Where to keep the results.")] = Path("batchscope-demo"),
) -> None:
    """Run the bundled samples through the pipeline, and show what it found."""
    from batchscope.embedded import pipeline
    from batchscope.producers import paths
    from batchscope.query.stores import open_store
    from batchscope.runtime import logs
    from batchscope.runtime.settings import Settings

    # Not the user's own settings: the samples must never reach a site's servers or data folder.
    settings = Settings(data=data)
    logs.configure(settings.log_level)
    folders = sorted(folder for folder in SAMPLES.iterdir() if folder.is_dir())
    pipeline.run(settings, lambda _: [paths.read(folders, settings)])
    with closing(open_store(settings)) as store:
        _show_queue(store)
        _show_profile(store)
        _show_kernels(store)
    program = _program()
    print(f"""
Try next:
  {program} query task.rss_bytes --where job=102 --by step,task --data {data}
  {program} query jobs.count --by user,status --data {data}
  {program} gpu show synthetic-training --data {data}
  {program} run YOUR_FILES_OR_FOLDERS
  {program} run --pool YOUR_COLLECTOR""")


def _program() -> str:
    """How to start this installation from here, even if its environment is not active."""
    script = Path(sys.executable).with_name("batchscope")
    return str(script.relative_to(Path.cwd())) if script.is_relative_to(Path.cwd()) else "batchscope"


def _show_queue(store: "Store") -> None:
    from batchscope.query.statistics import query

    print("HTCondor: a real pool's queue")
    counts = {result.keys["status"]: result.total for result in query(store, "jobs.count", by=["status"])}
    print_rows([Column(status) for status in counts], [counts], Format.TABLE)


def _show_profile(store: "Store") -> None:
    from batchscope.query import times
    from batchscope.query.statistics import query

    print("\nSlurm: a real job's profile, minute by minute")
    columns = {
        "task.cpu_seconds": Column("cpu", "seconds"),
        "task.rss_bytes": Column("memory", "bytes"),
        "task.write_bytes": Column("written", "bytes"),
    }
    rows: dict[int, dict[str, object]] = {}
    for metric, column in columns.items():
        for result in query(store, metric, where={"job": "102"}):
            row = rows.setdefault(result.time, {"time": times.iso(result.time)})
            row[column.name] = result.sum if result.total is None else result.total
    print_rows([Column("time"), *columns.values()], rows.values(), Format.TABLE)


def _show_kernels(store: "Store") -> None:
    from batchscope.query import workloads

    print("\nROCm: the top kernels of a synthetic workload")
    kernels = workloads.top_kernels(store, workloads.latest_versions(store, {})[0], 3)
    rows = [{"time": k.total_ns / 1e9, "calls": k.count, "kernel": k.name.partition("(")[0]} for k in kernels]
    print_rows([Column("time", "seconds"), Column("calls"), Column("kernel")], rows, Format.TABLE)
