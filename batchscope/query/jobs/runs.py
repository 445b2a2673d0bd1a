"""Finds the job that an id means, and tells its runs apart."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import structs

from batchscope.processors.jobs.hours import span_of
from batchscope.query import access
from batchscope.query.jobs import ids, ledger
from batchscope.query.jobs.samples import Window
from batchscope.query.times import iso
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Between, Store
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.job import Job, has_same_owner, is_same_job, scheduler_of
from batchscope.schemas.statistics import MINUTE

_SAMPLED_FAMILIES = ("task", "job_host", "job_gpu", "gpu")


class UnknownJob(BatchscopeError):
    """The store has no such job or run, or none that this viewer may see."""


class SeveralJobs(BatchscopeError):
    """The id fits each of `matches`."""

    def __init__(self, typed: str, matches: list[Job]) -> None:
        listed = ", ".join(f"{job.job} in cluster {job.cluster}" for job in matches)
        super().__init__(f"job {typed}", f"it could be {listed}", "Give the whole id, and the cluster if need be.")
        self.matches = matches


class Found(NamedTuple):
    job: Job
    # At least one, the first one first.
    runs: list[Job]
    # The other jobs that have had this id, of those that the viewer may see.
    namesakes: list[Job]

    @property
    def has_record(self) -> bool:
        return self.job.source != "samples"


def look_up(store: Store, viewer: Viewer, typed: str, cluster: str | None, submitted: float | None = None) -> Found:
    """Of the jobs that have had the id, the last, or the last that had been submitted by that time."""
    matches: dict[tuple[str, str], Found] = {}
    if typed and (typed + (cluster or "")).isprintable():
        matches = _recorded(ledger.of(store), viewer, typed, cluster, submitted)
        if access.sees_jobs_without_record(viewer) and submitted is None:
            matches = _sampled(store, typed, cluster) | matches
    if not matches:
        where = f" in cluster {cluster!r}" if cluster else ""
        where += "" if submitted is None else f" that had been submitted by {iso(submitted)}"
        cause = f"there is no such job{where}" if viewer.is_admin else f"you have no such job{where}"
        fixes = [
            *ledger.gaps(store, cluster),
            "Ids look like 102, 103_0, 125+1, 2.0 or 2.0@schedd; the list of jobs has them.",
        ]
        raise UnknownJob(f"job {typed if typed.isprintable() else repr(typed)}", cause, " ".join(fixes))
    if len(matches) > 1:
        keys = sorted(matches, key=lambda key: (key[0], ids.as_numbers(key[1])))
        raise SeveralJobs(typed, [access.shown(viewer, matches[key].job) for key in keys])
    return next(iter(matches.values()))


def choose(found: Found, number: int | None) -> Job:
    if number is None:
        # The ledger measures an HTCondor job that runs again over all its runs.
        if found.job.scheduler == "htcondor" and found.job.status == "running":
            return found.job
        return next((run for run in reversed(found.runs) if run.started_at), found.runs[-1])
    for run in reversed(found.runs):
        if (run.run or 0) == number:
            return run
    known = ", ".join(str(run.run or 0) for run in found.runs)
    raise UnknownJob(f"job {found.job.label}", f"it has no run {number}", f"Its runs are: {known}.")


def window(run: Job) -> Window:
    """The minutes that the ledger has given the run."""
    if run.source == "samples":
        return Window(Between())
    start, end = span_of(run)
    return Window(Between(start, None if end == float("inf") else max(start, end)), bool(run.shared_minutes))


def time_of(job: Job) -> int:
    """What tells it from other jobs with its id."""
    return job.submitted_at or job.started_at or 0


def _recorded(
    records: Store, viewer: Viewer, typed: str, cluster: str | None, submitted: float | None
) -> dict[tuple[str, str], Found]:
    where = {**ids.exactly(typed), **access.jobs(viewer), **({"cluster": cluster} if cluster else {})}
    by_id: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for record in ledger.records(records, where):
        if not record.replaced_by:
            by_id[record.cluster, record.job].append(record)
    found = {}
    for key, own in by_id.items():
        jobs = _jobs([record for record in own if record.source != "samples"] or own)
        if chosen := [job for job in jobs if submitted is None or time_of(job.runs[0]) <= submitted]:
            found[key] = chosen[-1]._replace(namesakes=[job.job for job in jobs if job is not chosen[-1]])
    return found


def _jobs(records: list[Job]) -> list[Found]:
    """The jobs that have had one id, the first one first."""
    grouped: list[list[Job]] = []
    for record in sorted(records, key=_order):
        if grouped and is_same_job(grouped[-1][-1], record):
            grouped[-1].append(record)
        else:
            grouped.append([record])
    return [Found(runs[-1], runs, []) if runs[0].scheduler == "slurm" else _of_condor(runs) for runs in grouped]


def _order(record: Job) -> tuple[int, int]:
    at = time_of(record) if record.scheduler == "slurm" else record.submitted_at or 0
    return at, -1 if record.run is None else record.run


def _of_condor(records: list[Job]) -> Found:
    runs = [record for record in records if record.run is not None]
    job = records[0] if records[0].run is None else runs[-1]
    if runs and job.status == "running" and runs[-1].started_at != job.started_at:
        runs.append(_current_run(job, max((job.starts or 1) - 1, (runs[-1].run or 0) + 1)))
    if len(runs) < 2:
        # The job's own record says the most of its only run.
        if job.source != "history" and (runs or job.status == "running"):
            job = structs.replace(job, run=runs[0].run if runs else max((job.starts or 1) - 1, 0))
        runs = [job]
    return Found(job, runs, [])


def _current_run(job: Job, number: int) -> Job:
    """It has no epoch until it ends, and so no figures of its own."""
    same = (
        *("status", "source", "user", "slot", "submitted_at", "started_at", "seen_at", "cores", "gpus"),
        *("memory_bytes", "request_cpus", "request_gpus", "request_memory_bytes"),
    )
    run = Job(job.cluster, job.job, job.scheduler, run=number, **{name: getattr(job, name) for name in same})
    run.samples_from = (job.started_at or 0) // MINUTE * MINUTE
    return run


def parts(store: Store, viewer: Viewer, run: Job) -> list[Job]:
    """All the parts of a heterogeneous job, in the runs that were submitted together."""
    if run.het_job is None:
        return []
    where = {"het_job": run.het_job, "cluster": run.cluster, "in_totals": True, **access.jobs(viewer)}
    nearest: dict[int, Job] = {}
    for part in sorted(ledger.records(ledger.of(store), where), key=lambda part: -abs(time_of(part) - time_of(run))):
        if has_same_owner(part, run):
            nearest[part.het_offset or 0] = part
    return [nearest[offset] for offset in sorted(nearest)]


def _sampled(store: Store, typed: str, cluster: str | None) -> dict[tuple[str, str], Found]:
    """The ledger measures only a job's tasks, and a report can also draw its nodes and its kernels."""
    found = {}
    for family in _SAMPLED_FAMILIES:
        where = {"cluster": [cluster]} if cluster else {}
        for job in store.dimension_values(family, "job", where, f"{typed}@") if ids.is_bare(typed) else [typed]:
            for name in store.dimension_values(family, "cluster", {**where, "job": [job]}):
                unknown = Job(name, job, scheduler_of(job))
                found[name, job] = Found(unknown, [unknown], [])
    return found
