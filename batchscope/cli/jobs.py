"""`jobs` and `job`."""

import getpass
import sys
from contextlib import closing, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, print_rows
from batchscope.query import times
from batchscope.query.viewer import ADMIN
from batchscope.schemas.errors import WrongUsage

if TYPE_CHECKING:
    from batchscope.query.jobs.listing import JobFilter
    from batchscope.schemas.documents import Store
    from batchscope.schemas.job import Job

InCluster = Annotated[str | None, Option(metavar="NAME", help="Look in this cluster only.")]

_CSV_COLUMNS = (
    "cluster scheduler job array_id run user name command status submitted_at started_at ended_at wall_seconds "
    "request_cpus request_gpus request_memory_bytes cpu_seconds peak_memory_bytes cpu_efficiency memory_efficiency "
    "core_hours wasted_core_hours account partition qos pending_reason eligible_wait_seconds time_limit_seconds "
    "time_limit_used failed_step cores gpus memory_bytes gpu_hours gpu_efficiency wasted_gpu_hours"
)


class Sort(StrEnum):
    RECENT = "recent"
    WASTE = "waste"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def jobs(
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="An id, or words of a name or command.")] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Whose jobs.  [default: yours, if you have any]")] = None,
    everyone: Annotated[bool, Option("--all", help="Everyone's jobs.")] = False,
    status: Annotated[str | None, Option(metavar="NAME", help="Such as running, held, failed or completed.")] = None,
    cluster: InCluster = None,
    since: Annotated[
        str | None, Option(metavar="T", help="Not ended before this time, or 2h for two hours ago.")
    ] = None,
    until: Annotated[str | None, Option(metavar="T", help="Submitted before this time.")] = None,
    sort: Annotated[Sort, Option(help="The latest submitted first, or the most core-hours wasted.")] = Sort.RECENT,
    limit: Annotated[int, Option(metavar="N", min=1, help="At most this many.")] = 30,
    form: FormatOption = Format.TABLE,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """List jobs, with what each used and wasted."""
    from msgspec import structs

    from batchscope.cli import job_text
    from batchscope.query.jobs import ledger
    from batchscope.query.jobs.listing import JobFilter, find, sampled_ids
    from batchscope.stores.opening import open_store

    if user and everyone:
        raise WrongUsage("--all", "--user names one person", "Give one of the two.")
    settings = options.start_reading(config, data, elasticsearch, prefix=prefix)
    wanted = JobFilter(
        user=user,
        status=status,
        cluster=cluster,
        text=text,
        since=None if since is None else times.parse_time("--since", since),
        until=None if until is None else times.parse_time("--until", until),
        sort=sort.value,
    )
    with closing(open_store(settings)) as store:
        caller = None if user or everyone else _caller()
        if caller and find(store, ADMIN, JobFilter(user=caller, limit=1)).jobs:
            wanted = structs.replace(wanted, user=caller)
            _say(f"Jobs of {caller}. For others, give --user NAME or --all.")
        found, has_more = _first(store, wanted, limit)
        for gap in ledger.gaps(store, cluster):
            _say(gap)
        if not found and find(store, ADMIN, JobFilter(limit=1)).jobs:
            _say("No job matches. Try it with fewer filters.")
        elif not found:
            _say("There are no records of jobs. `batchscope run` loads them with --pool, --slurm-jobs or saved files.")
            if sampled := sampled_ids(store, ADMIN):
                _say(f"`batchscope job ID` still reports on jobs with samples, such as {', '.join(sampled[-10:])}.")
    if form == Format.TABLE:
        job_text.print_list(found)
    else:
        print_rows([Column(name) for name in _CSV_COLUMNS.split()], map(_row, found), form)
    if has_more:
        _say(f"These are the first {limit}. --limit N shows more.")


def job(
    job_id: Annotated[str, Argument(metavar="ID", help="Such as 102, 103_0, 125+1, 2.0 or 2.0@schedd.")],
    cluster: InCluster = None,
    run: Annotated[int | None, Option(metavar="N", help="Which run, from 0.  [default: the latest]")] = None,
    submitted: Annotated[
        str | None, Option(metavar="T", help="If the id was used again: the job that had been submitted by this time.")
    ] = None,
    form: Annotated[ReportFormat, Option("--format", help="Text, or base units for programs.")] = ReportFormat.TEXT,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Report a job's use, its waste and a better request."""
    import msgspec

    from batchscope.cli import job_text
    from batchscope.query.jobs.report import SeveralJobs, report
    from batchscope.stores.opening import open_store

    settings = options.start_reading(config, data, elasticsearch, prefix=prefix)
    at = None if submitted is None else times.parse_time("--submitted", submitted)
    with closing(open_store(settings)) as store:
        try:
            made = report(store, ADMIN, job_id, cluster, run, at)
        except SeveralJobs as several:
            if form == ReportFormat.JSON:
                raise
            job_text.print_list(several.matches)
            _say(f"job {job_id}: {len(several.matches)} jobs have this id. Give the whole id, or --cluster NAME.")
            raise Exit(1) from None
    if form == ReportFormat.JSON:
        print(msgspec.json.encode(made).decode())
    else:
        job_text.print_report(made)


def _first(store: "Store", wanted: "JobFilter", limit: int) -> tuple[list["Job"], bool]:
    from msgspec import structs

    from batchscope.query.jobs.listing import MAX_LIMIT, find

    found: list[Job] = []
    after = None
    while True:
        page = find(store, ADMIN, structs.replace(wanted, limit=min(limit + 1 - len(found), MAX_LIMIT), after=after))
        found += page.jobs
        if len(found) > limit or (after := page.next) is None:
            return found[:limit], len(found) > limit


def _row(summary: "Job") -> dict[str, object]:
    from msgspec import structs

    fields = structs.asdict(summary).items()
    return {
        name: times.iso(value) if name.endswith("_at") else value for name, value in fields if value not in (None, ())
    }


def _caller() -> str | None:
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def _say(line: str) -> None:
    sys.stdout.flush()
    print(line, file=sys.stderr)
