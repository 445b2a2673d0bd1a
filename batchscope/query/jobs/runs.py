"""Finds the job that an id means, and tells its runs apart."""

import re
from typing import NamedTuple

from msgspec import structs

from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs.listing import JobSummary
from batchscope.query.jobs.samples import Window
from batchscope.query.viewer import Viewer
from batchscope.schemas.collections import condor, slurm
from batchscope.schemas.documents import Between, Store, Where
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.statistics import MINUTE

_SAMPLED_FAMILIES = ("task", "job_host", "gpu")
_MAX_NODES = 100_000


class UnknownJob(BatchscopeError):
    """The store has no such job or run, or none that this viewer may see."""


class SeveralJobs(BatchscopeError):
    """The id fits each of `matches`."""

    def __init__(self, typed: str, matches: list[JobSummary]) -> None:
        listed = ", ".join(f"{job.job} in cluster {job.cluster}" for job in matches)
        super().__init__(f"job {typed}", f"it could be {listed}", "Give the whole id, and the cluster if need be.")
        self.matches = matches


class Found(NamedTuple):
    job: JobSummary
    # Empty unless there are several.
    runs: list[JobSummary]
    has_record: bool


def look_up(store: Store, viewer: Viewer, typed: str, cluster: str | None) -> Found:
    is_askable = typed and (typed + (cluster or "")).isprintable() and (viewer.is_admin or viewer.user)
    matches = _recorded(store, viewer, typed, cluster) if is_askable else {}
    # Only a record says whose a job is.
    if is_askable and viewer.is_admin:
        matches = _sampled(store, typed, cluster) | matches
    if not matches:
        where = f" in cluster {cluster!r}" if cluster else ""
        cause = f"there is no such job{where}" if viewer.is_admin else f"you have no such job{where}"
        fix = "Ids look like 102, 103_0, 2.0 or 2.0@schedd; the list of jobs has them."
        raise UnknownJob(f"job {typed if typed.isprintable() else repr(typed)}", cause, fix)
    if len(matches) > 1:
        raise SeveralJobs(typed, [matches[key].job for key in sorted(matches)])
    return next(iter(matches.values()))


def choose(found: Found, number: int | None) -> JobSummary:
    runs = found.runs or [found.job]
    if number is None:
        return next((run for run in reversed(runs) if run.started_at), runs[-1])
    for run in reversed(runs):
        if (run.run or 0) == number:
            return run
    known = ", ".join(str(run.run or 0) for run in runs)
    raise UnknownJob(f"job {found.job.label}", f"it has no run {number}", f"Its runs are: {known}.")


def window(found: Found, run: JobSummary) -> Window:
    """Ids come round again, so even a job's only run gets only the samples of its own time."""
    if not found.has_record:
        return Window(Between())
    if run.started_at is None:
        return Window(Between(0, 0))
    others = [other for other in found.runs if other.started_at and other.started_at != run.started_at]
    later = [other.started_at for other in others if other.started_at and other.started_at > run.started_at]
    # Only a running job can have samples that are newer than its record.
    end = run.ended_at or min(later, default=None) or (run.seen_at if run.status == "unknown" else None)
    first, last = _minute(run.started_at), None if end is None else _minute(end)
    edges = {_minute(moment) for other in others for moment in (other.started_at, other.ended_at) if moment}
    return Window(Between(first, None if last is None else last + MINUTE), edges & {first, last})


def nodes_of(run: JobSummary) -> list[str]:
    """From Slurm's `node[01-03,07],gpu1` or HTCondor's `slot1@node01.example.org`."""
    if run.slot:
        return [run.slot.rpartition("@")[2].partition(".")[0]]
    return [name for listed in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", run.nodes or "") for name in _expanded(listed)]


def _expanded(pattern: str) -> list[str]:
    bracket = re.search(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]", pattern)
    if not bracket:
        return [pattern]
    names: list[str] = []
    endings = _expanded(pattern[bracket.end() :])
    for part in bracket[1].split(","):
        low, _, high = part.partition("-")
        for number in range(int(low), int(high or low) + 1):
            names += [f"{pattern[: bracket.start()]}{number:0{len(low)}}{ending}" for ending in endings]
            if len(names) >= _MAX_NODES:
                return names
    return names


def _minute(moment: int) -> int:
    return moment // MINUTE * MINUTE


def _recorded(store: Store, viewer: Viewer, typed: str, cluster: str | None) -> dict[tuple[str, str], Found]:
    scope = {"cluster": cluster, "user": None if viewer.is_admin else viewer.user}
    where: Where = {**jobs.id_filter(typed), **{name: value for name, value in scope.items() if value}}
    records: dict[tuple[str, str], list[JobSummary]] = {}
    for collection in (slurm.JOBS, condor.RUNS, condor.JOBS, condor.HISTORY):
        if where.keys() <= collection.fields.keys():
            for record in jobs.summaries(store, collection, where):
                records.setdefault((record.cluster, record.job), []).append(record)
    return {key: (_of_slurm if own[0].scheduler == "slurm" else _of_condor)(own) for key, own in records.items()}


def _of_slurm(records: list[JobSummary]) -> Found:
    runs = sorted(records, key=lambda run: (run.submitted_at or run.started_at or 0, run.run or 0))
    return Found(runs[-1], runs if len(runs) > 1 else [], has_record=True)


def _of_condor(records: list[JobSummary]) -> Found:
    # A schedd that was set up afresh gives out its ids again.
    newest = max(record.submitted_at or 0 for record in records)
    records = [record for record in records if (record.submitted_at or 0) == newest]
    runs = sorted((record for record in records if record.run is not None), key=lambda run: run.run or 0)
    # The history's record, which was read last, outranks the queue's.
    job = next((record for record in reversed(records) if record.run is None), None) or runs[-1]
    if job.status == "running" and not (runs and runs[-1].started_at == job.started_at):
        runs.append(structs.replace(job, run=max((job.starts or 1) - 1, (runs[-1].run or 0) + 1 if runs else 0)))
    if len(runs) == 1 and job.ended_at is None:
        # The queue's record of a job that is held, or waits again, does not say when its run ended.
        job = structs.replace(runs[0], status=job.status, hold_code=job.hold_code, hold_reason=job.hold_reason)
    return Found(job, runs if len(runs) > 1 else [], has_record=True)


def _sampled(store: Store, typed: str, cluster: str | None) -> dict[tuple[str, str], Found]:
    found = {}
    for family in _SAMPLED_FAMILIES:
        where = {"cluster": [cluster]} if cluster else {}
        is_bare = re.fullmatch(r"\d+\.\d+", typed)
        for job in store.dimension_values(family, "job", where, f"{typed}@") if is_bare else [typed]:
            for name in store.dimension_values(family, "cluster", {**where, "job": [job]}):
                summary = JobSummary(cluster=name, job=job, scheduler="htcondor" if "@" in job else "slurm")
                found[name, job] = Found(summary, [], has_record=False)
    return found
