"""`jobs`, `job` and `size`."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from batchscope.cli import job_filters as filters
from batchscope.cli import options
from batchscope.cli.output import Column, Format, FormatOption, print_csv, print_rows, say
from batchscope.query import times
from batchscope.schemas.errors import WrongUsage, suggestion

if TYPE_CHECKING:
    from batchscope.query.asking import Answers


class Sort(StrEnum):
    RECENT = "recent"
    WASTE = "waste"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class SizeFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"
    JSONL = "jsonl"


def jobs(
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="An id, or words of a name or command.")] = None,
    user: Annotated[str | None, Option(metavar="NAME", help="Whose jobs.  [default: yours, if you have any]")] = None,
    everyone: Annotated[bool, Option("--all", help="Everyone's jobs.")] = False,
    status: filters.Status = None,
    cluster: filters.InCluster = None,
    scheduler: filters.Scheduler = None,
    account: filters.Account = None,
    group: filters.Group = None,
    partition: filters.Partition = None,
    qos: filters.Qos = None,
    node: filters.Node = None,
    reason: filters.Reason = None,
    array: filters.Array = None,
    dag: filters.Dag = None,
    since: Annotated[
        str | None, Option(metavar="T", help="Not ended before this time, or 2h for two hours ago.")
    ] = None,
    until: Annotated[str | None, Option(metavar="T", help="Submitted before this time.")] = None,
    sort: Annotated[Sort, Option(help="The latest submitted first, or the most core-hours wasted.")] = Sort.RECENT,
    limit: Annotated[int, Option(metavar="N", min=1, help="At most this many.")] = 30,
    whole: Annotated[bool, Option("--whole", help="The whole list, however long.")] = False,
    form: FormatOption = Format.TABLE,
    server: options.Server = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """List jobs, with what each used and wasted."""
    from msgspec import structs

    from batchscope.query import asking
    from batchscope.query.jobs import rows
    from batchscope.query.jobs.listing import JobFilter

    if user and everyone:
        raise WrongUsage("--all", "--user names one person", "Give one of the two.")
    settings = options.start_asking(config, server, data, elasticsearch, prefix=prefix)
    wanted = JobFilter(
        user=user,
        status=status,
        cluster=cluster,
        scheduler=scheduler,
        account=account,
        group=group,
        partition=partition,
        qos=qos,
        node=node,
        reason=reason,
        array=array,
        dag=dag,
        text=text,
        since=None if since is None else times.parse_time("--since", since),
        until=None if until is None else times.parse_time("--until", until),
        sort=sort.value,
    )
    with asking.answers(settings) as answers:
        # Whoever names an account, an array or a DAG wants all its jobs.
        caller = None if user or everyone or account or array or dag else _caller()
        if caller and any(answers.jobs(JobFilter(user=caller), 1)):
            wanted = structs.replace(wanted, user=caller)
            say(f"Jobs of {caller}. For others, give --user NAME or --all.")
        for gap in answers.gaps(cluster):
            say(gap)
        found = answers.jobs(wanted, None if whole else limit + 1)
        shown = islice(found, None if whole else limit)
        if form == Format.TABLE:
            from batchscope.cli import job_text

            count = job_text.print_list(list(shown))
        elif form == Format.CSV:
            count = print_csv(rows.CSV_COLUMNS, map(rows.cells, shown))
        else:
            count = print_rows([], map(rows.row, shown), form)
        if any(found):
            say(f"These are the first {limit}. --limit N shows more, and --whole all.")
        if not count:
            _explain_empty_list(answers, status)


def job(
    job_id: Annotated[str, Argument(metavar="ID", help="Such as 102, 103_0, 125+1, 2.0 or 2.0@schedd.")],
    cluster: filters.InCluster = None,
    run: Annotated[int | None, Option(metavar="N", help="Which run, from 0.  [default: the latest]")] = None,
    submitted: Annotated[
        str | None, Option(metavar="T", help="If the id was used again: the job that had been submitted by this time.")
    ] = None,
    form: Annotated[ReportFormat, Option("--format", help="Text, or base units for programs.")] = ReportFormat.TEXT,
    server: options.Server = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Report a job's use, its waste and a better request."""
    import msgspec

    from batchscope.cli import job_text
    from batchscope.query import asking

    settings = options.start_asking(config, server, data, elasticsearch, prefix=prefix)
    at = None if submitted is None else times.parse_time("--submitted", submitted)
    with asking.answers(settings) as answers, _listing_matches(job_id, form == ReportFormat.TEXT):
        made = answers.report(job_id, cluster, run, at)
    if form == ReportFormat.JSON:
        print(msgspec.json.encode(made).decode())
    else:
        job_text.print_report(made)


def size(
    job_id: Annotated[str, Argument(metavar="ID", help="Of an array, an HTCondor cluster or a DAG, or of a member.")],
    cluster: filters.InCluster = None,
    form: Annotated[SizeFormat, Option("--format", help="Text, or base units for programs.")] = SizeFormat.TEXT,
    server: options.Server = None,
    data: options.Data = None,
    elasticsearch: options.Elasticsearch = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
) -> None:
    """Say what an array's waiting members should request. It changes nothing."""
    import msgspec

    from batchscope.cli import job_text
    from batchscope.query import asking
    from batchscope.query.jobs.sizing import views

    settings = options.start_asking(config, server, data, elasticsearch, prefix=prefix)
    with asking.answers(settings) as answers, _listing_matches(job_id, form == SizeFormat.TEXT):
        made = answers.size(job_id, cluster)
    if form == SizeFormat.TEXT:
        job_text.print_sizing(made)
    elif form == SizeFormat.JSON:
        print(msgspec.json.encode(made).decode())
    else:
        rows = list(views.rows(made))
        print_rows([Column(name) for name in rows[0]], rows, Format(form.value))


@contextmanager
def _listing_matches(typed: str, as_text: bool) -> Iterator[None]:
    from batchscope.cli import job_text
    from batchscope.query.jobs.runs import SeveralJobs

    try:
        yield
    except SeveralJobs as several:
        if not as_text:
            raise
        job_text.print_list(several.matches)
        say(f"job {typed}: {len(several.matches)} jobs have this id. Give the whole id, or --cluster NAME.")
        raise Exit(1) from None


def _explain_empty_list(answers: "Answers", status: str | None) -> None:
    from batchscope.query.jobs.listing import JobFilter
    from batchscope.schemas.job import STATUSES

    if status and status.lower() not in STATUSES:
        say(f"--status: no job is {status!r}. {suggestion(status, STATUSES)}")
        return
    if any(answers.jobs(JobFilter(), 1)):
        say("No job matches. Try it with fewer filters.")
        return
    say("There are no records of jobs. `batchscope run` loads them with --pool, --slurm-jobs or saved files.")
    if sampled := answers.sampled_ids():
        say(f"`batchscope job ID` still reports on jobs with samples, such as {', '.join(sampled[-10:])}.")


def _caller() -> str | None:
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None
