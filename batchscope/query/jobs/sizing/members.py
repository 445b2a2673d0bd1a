"""Finds the members of an array, a cluster or a DAG."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from batchscope.query import access
from batchscope.query.jobs import ids, ledger
from batchscope.query.jobs.advice import memory
from batchscope.query.jobs.runs import SeveralJobs, UnknownJob, time_of
from batchscope.query.jobs.sizing.records import Form
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Store, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import UNKNOWN, Job
from batchscope.schemas.slurm_jobs import index_ranges

MAX_MEMBERS = 200_000


class Whole(NamedTuple):
    id: str
    form: Form
    # The latest run of each, in the order of their ids. The waiting elements of an array share a record.
    members: list[Job]


class States(NamedTuple):
    completed: list[Job]
    cut_short: list[Job]
    running: list[Job]
    waiting: list[Job]
    # Of an array: the indices that wait.
    indices: list[int]

    @property
    def waiting_count(self) -> int:
        return len(self.indices) or sum(job.elements or 1 for job in self.waiting)


def look_up(store: Store, viewer: Viewer, typed: str, cluster: str | None) -> Whole:
    """By its own id, or by a member's."""
    found: list[Whole] = []
    if parts := re.fullmatch(r"(\d{1,20})(_.+|\.\d+)?(@.+)?", typed):
        own_id = parts[1] + (parts[3] or "")
        found = wholes(store, viewer, own_id, cluster)
    if not found:
        owner = "there is" if viewer.is_admin else "you have"
        cause = f"{owner} no such array, cluster or DAG" + (f" in cluster {cluster!r}" if cluster else "")
        fixes = [*ledger.gaps(store, cluster), "Ids look like 103, 2 or 2@schedd. For one job, see its report."]
        raise UnknownJob(f"job {typed[:100] if typed.isprintable() else repr(typed[:100])}", cause, " ".join(fixes))
    # 103_0 can only be Slurm's, and 2.0 only HTCondor's.
    if parts and parts[2]:
        found = [whole for whole in found if (whole.form == "array") == (parts[2][0] == "_")] or found
    if len(found) > 1:
        raise SeveralJobs(typed, [whole.members[0] for whole in found])
    return found[0]


def wholes(store: Store, viewer: Viewer, typed: str, cluster: str | None, at: float | None = None) -> list[Whole]:
    """All that `103`, `2` or `2@schedd` can mean. A DAG's id does not also mean the cluster of its DAGMan job.

    Where an id was used again, it means the last, or the last that had been submitted by the time `at`.
    """
    seen: Where = {"in_totals": True, **access.jobs(viewer), **({"cluster": cluster} if cluster else {})}
    searches: list[tuple[bool, Where]] = [
        (True, {"dag": ids.of_dag(typed)}),
        *((False, w) for w in ids.of_array(typed)),
    ]
    groups: defaultdict[tuple[str, str, bool], list[Job]] = defaultdict(list)
    for is_dag, where in searches:
        for job in _at_most(ledger.records(ledger.of(store), {**seen, **where}), typed):
            own_id = (job.dag or "").replace(".0@", "@", 1) if is_dag else job.array_job or ""
            groups[job.cluster, own_id, is_dag].append(job)
    found = []
    for (name, own_id, is_dag), jobs in sorted(groups.items()):
        if (is_dag or (name, own_id, True) not in groups) and (jobs := _last_use(jobs, at)):
            form: Form = "dag" if is_dag else "array" if jobs[0].scheduler == "slurm" else "cluster"
            found.append(Whole(own_id, form, sorted(jobs, key=lambda job: ids.as_numbers(job.label))))
    return found


def by_state(members: Sequence[Job]) -> States:
    states = States([], [], [], [], [])
    for job in members:
        if job.status == "completed":
            states.completed.append(job)
        # One that was held while it ran waits for its owner, and tells what a member needs.
        elif job.status in ("pending", "idle") or (job.status == "held" and job.started_at is None):
            states.waiting.append(job)
        elif job.is_queued and job.status != "held" and not memory.was_stopped(job):
            states.running.append(job)
        elif job.status != UNKNOWN or job.started_at:
            states.cut_short.append(job)
    if members[0].scheduler == "slurm":
        # The queue's record of the waiting elements can be older than that of one which has started.
        started = _indices(job for job in members if job.status != "pending" and job.started_at)
        states.indices.extend(sorted(_indices(states.waiting) - started))
        if not states.indices:
            states.waiting.clear()
    return states


def _indices(jobs: Iterable[Job]) -> set[int]:
    return {index for job in jobs for span in index_ranges((job.array_id or "").partition("_")[2]) for index in span}


def _at_most(records: Iterable[Job], typed: str) -> list[Job]:
    found = list(islice(records, MAX_MEMBERS + 1))
    if sum((job.elements or 1) if job.scheduler == "slurm" else 1 for job in found) > MAX_MEMBERS:
        fix = "Export them with `batchscope jobs --array ID --whole`."
        raise WrongUsage(f"job {typed}", f"it is past the limit of {MAX_MEMBERS:,} members", fix)
    return found


def _last_use(jobs: list[Job], at: float | None) -> list[Job]:
    """An id was used again where the owner changes, or where a member has a first run for the second time."""
    uses: list[dict[str, Job]] = []
    for job in sorted(jobs, key=time_of):
        last = uses[-1] if uses else {}
        other = next(iter(last.values()), None)
        earlier = last.get(job.job)
        is_again = earlier is not None and not earlier.has_later_run and time_of(earlier) < time_of(job)
        if other is None or other.user != job.user or is_again or _is_long_after(other, job):
            uses.append({})
        uses[-1][job.job] = job
    chosen = [use for use in uses if at is None or min(map(time_of, use.values())) <= at]
    return list(chosen[-1].values()) if chosen else []


def _is_long_after(first: Job, job: Job) -> bool:
    """An array's elements are all submitted at once, and only a requeue renews that time."""
    is_first_run = job.scheduler == "slurm" and not job.run and job.submitted_at and first.submitted_at
    return bool(is_first_run) and time_of(job) - time_of(first) > 30 * 86400
