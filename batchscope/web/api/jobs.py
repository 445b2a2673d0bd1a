"""Jobs of both schedulers, and a job's report."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from msgspec import structs

from batchscope.query.jobs import ledger, sizing
from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs import report as job_report
from batchscope.schemas.job import Job
from batchscope.web.api import exports, paging, replies
from batchscope.web.context import CurrentSettings, CurrentStore, CurrentViewer

router = APIRouter(tags=["Jobs"])

_CSV_COLUMNS = [field.name for field in structs.fields(Job) if field.default != ()]


@router.get("/jobs", responses=exports.RESPONSES)
def list_jobs(
    viewer: CurrentViewer,
    store: CurrentStore,
    settings: CurrentSettings,
    user: str | None = None,
    status: Annotated[str | None, Query(description="Such as `running`, `held` or `completed`.")] = None,
    cluster: str | None = None,
    scheduler: Literal["htcondor", "slurm"] | None = None,
    account: str | None = None,
    group: str | None = None,
    partition: str | None = None,
    qos: str | None = None,
    node: Annotated[str | None, Query(description="Jobs that ran on this node.")] = None,
    reason: Annotated[str | None, Query(description="Words of the pending or hold reason.")] = None,
    array: Annotated[str | None, Query(description="The members of this array or HTCondor cluster.")] = None,
    dag: Annotated[str | None, Query(description="The nodes of this DAG.")] = None,
    text: Annotated[str | None, Query(description="An id, or a part of a name, command, user or account.")] = None,
    start: Annotated[str | None, Query(description="Only jobs that had not ended by this time.")] = None,
    end: Annotated[str | None, Query(description="Only jobs submitted before this time.")] = None,
    sort: Literal["recent", "waste"] = "recent",
    limit: Annotated[int, Query(ge=1, description=f"Jobs in a page, at most {jobs.MAX_LIMIT:,}.")] = 100,
    token: paging.Token = None,
    form: replies.Format = "json",
    whole: replies.Whole = False,
) -> Response:
    """`jobs` that you may see, `next_token`, and `notes` on jobs that are known to be missing.

    A page of a search for text can be empty and still have a token.
    """
    paging.check_limit("limit", limit, jobs.MAX_LIMIT, "jobs in a page", "Ask for fewer, and follow next_token.")
    question = jobs.JobFilter(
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
        sort=sort,
    )
    if token:
        since, until, after = paging.read_token(
            token, question, tuple[paging.Seconds | None, paging.Seconds | None, str]
        )
    else:
        since, until, after = paging.read_time("start", start), paging.read_time("end", end), None
    wanted = structs.replace(question, since=since, until=until, limit=limit, after=after)
    if whole:
        replies.check_whole(form, token)
        return exports.streamed(settings, viewer, form, lambda own: _encoded(jobs.every(own, viewer, wanted), form))
    page = jobs.find(store, viewer, wanted)
    next_token = page.next and paging.write_token(question, (since, until, page.next))
    if form != "json":
        return replies.as_page(_encoded(page.jobs, form), form, next_token)
    return replies.as_json({"jobs": page.jobs, "next_token": next_token, "notes": ledger.gaps(store, cluster)})


@router.get("/jobs/{job}")
def get_job_report(
    viewer: CurrentViewer,
    store: CurrentStore,
    settings: CurrentSettings,
    job: str,
    cluster: Annotated[str | None, Query(description="Needed if several clusters have this id.")] = None,
    run: Annotated[int | None, Query(ge=0, description="From 0. By default the latest.")] = None,
    submitted: Annotated[
        str | None, Query(description="If the id was used again: the job that had been submitted by this time.")
    ] = None,
) -> Response:
    """The scheduler's record, the timeline, the tasks, the GPU profiles and the advice."""
    at = paging.read_time("submitted", submitted)
    return replies.as_json(job_report.report(store, viewer, job, cluster, run, at, settings.co2_grams_per_kwh))


@router.get("/jobs/{job}/size")
def get_sizing(viewer: CurrentViewer, store: CurrentStore, job: str, cluster: str | None = None) -> Response:
    """What the members of an array, a cluster or a DAG used, and what those that wait should request."""
    return replies.as_json(sizing.size(store, viewer, job, cluster))


def _encoded(found: Iterable[Job], form: str) -> Iterator[bytes]:
    if form == "csv":
        return exports.as_csv(_CSV_COLUMNS, map(attrgetter(*_CSV_COLUMNS), found))
    return exports.as_lines(found)
