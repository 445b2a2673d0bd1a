"""`batchscope demo`."""

import shlex
import sys
import textwrap
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Abort, Exit, Option, confirm

from batchscope.cli.output import Column, Format, print_rows
from batchscope.cli.serve import serve_until_stopped

if TYPE_CHECKING:
    from batchscope.schemas.documents import Store

SAMPLES = Path(__file__).parents[1] / "samples"


def demo(
    serve: Annotated[bool, Option("--serve", help="Then serve the pages, without asking.")] = False,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The port to serve on; 0 takes a free one.")
    ] = None,
    data: Annotated[
        Path, Option(metavar="DIR", help="Where to keep the results, in place of an earlier demo's.")
    ] = Path("batchscope-demo"),
) -> None:
    """Try it on real captures and a made-up cluster."""
    from batchscope import demo as synthetic
    from batchscope.demo import captures
    from batchscope.demo.folder import emptied
    from batchscope.runtime import logs
    from batchscope.runtime.settings import Settings
    from batchscope.stores.opening import open_store

    # Not the user's own settings: the samples must never reach a site's servers or data folder.
    settings = Settings(data=data) if port is None else Settings(data=data, serve_port=port)
    logs.configure(settings.log_level, settings.log_format)
    with emptied(data):
        refused = captures.load(SAMPLES, data)
        with closing(open_store(settings)) as store:
            _show_queue(store)
            _show_profile(store)
        print(f"\nMaking up a day of the cluster `{synthetic.CLUSTER}`, with HTCondor, Slurm and GPUs...", flush=True)
        refused += synthetic.fill(settings)
    if refused:
        raise Exit(1)
    with closing(open_store(settings)) as store:
        job = _show_waste(store, synthetic.CLUSTER)
        array = _array_id(store)
    program, where = _program(), f"--data {shlex.quote(str(data))}"
    print(f"""
Try next:
  {program} jobs --all --sort waste {where}
  {program} job {job} {where}
  {program} usage --by account {where}
  {program} size {array} {where}
  {program} gpu compare synthetic-training {where}
  {program} query task.rss_bytes --where job=102 --by step,task {where}
  {program} run YOUR_FILES_OR_FOLDERS
  {program} run --pool YOUR_COLLECTOR --serve
""")
    if serve or _wants_pages():
        sys.stdout.flush()
        serve_until_stopped(settings)
    else:
        print(f"To see the pages:\n  {program} serve {where}" + ("" if port is None else f" --port {port}"))


def _wants_pages() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    try:
        return confirm("Serve the pages now?", default=True)
    except Abort:
        print()
        return False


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


def _show_waste(store: "Store", cluster: str) -> str:
    """Returns the job's id."""
    from batchscope.query.jobs import listing as jobs
    from batchscope.query.jobs import report as job_report
    from batchscope.query.viewer import ADMIN
    from batchscope.schemas.job import SCHEDULERS

    [job] = jobs.find(store, ADMIN, jobs.JobFilter(cluster=cluster, sort="waste", limit=1)).jobs
    print(f"Its most wasteful job is {job.user}'s {job.title} ({SCHEDULERS[job.scheduler]} job {job.label}):")
    for advice in job_report.report(store, ADMIN, job.job, cluster).advice:
        print(textwrap.fill(f"{advice.headline}. {advice.text}", 100, initial_indent="- ", subsequent_indent="  "))
        if advice.request:
            print(f"  Next time: {advice.request}")
    return job.label


def _array_id(store: "Store") -> str | None:
    from batchscope.demo.story import ARRAY
    from batchscope.query.jobs import listing as jobs
    from batchscope.query.viewer import ADMIN

    return jobs.find(store, ADMIN, jobs.JobFilter(text=ARRAY.name, limit=1)).jobs[0].array_job
