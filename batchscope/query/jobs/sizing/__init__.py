"""What the members of an array, a cluster or a DAG used, and what those that still wait should request."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from batchscope.query.jobs.sizing import lines, members, requests
from batchscope.query.jobs.sizing.members import Whole
from batchscope.query.jobs.sizing.records import Kind, Outlier, Sizing, Spread
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Store
from batchscope.schemas.job import HOUR, Job

__all__ = ["Kind", "Sizing", "of", "size"]

# An outlier is this many times the median, and far outside the middle half.
OUTLYING = 1.5
SHOWN_OUTLIERS = 5


def size(store: Store, viewer: Viewer, typed: str, cluster: str | None = None) -> Sizing:
    """Raises UnknownJob, also for another person's, or SeveralJobs."""
    return of(members.look_up(store, viewer, typed.strip(), cluster))


def of(whole: Whole) -> Sizing:
    alike: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for member in whole.members:
        alike[_node_kind(member) if whole.form == "dag" else "", member.command or ""].append(member)
    kinds = [_kind(whole, own, name or (own[0].title if len(alike) > 1 else None)) for (name, _), own in alike.items()]
    first = whole.members[0]
    return Sizing(whole.id, whole.form, first.cluster, first.scheduler, first.user, first.name, kinds)


def _node_kind(member: Job) -> str:
    """DAGMan records no type of a node, so like nodes are those whose names differ only in numbers."""
    return re.sub(r"\d+", "*", member.dag_node or "unnamed")


def _kind(whole: Whole, own: Sequence[Job], name: str | None) -> Kind:
    states = members.by_state(own)
    used = {
        "memory": {job.label: job.peak_memory_bytes for job in states.completed},
        "cores": {job.label: requests.busy_cores(job) for job in states.completed},
        "time": {job.label: job.wall_seconds for job in states.completed},
        "gpus": {job.label: job.gpu_efficiency for job in states.completed},
        "gpu memory": {job.label: job.peak_gpu_memory_bytes for job in states.completed},
    }
    known = {what: {job: value for job, value in each.items() if value is not None} for what, each in used.items()}
    requested, advised, notes = requests.advise(states)
    kind = Kind(
        name=name,
        completed=len(states.completed),
        cut_short=len(states.cut_short),
        running=len(states.running),
        waiting=states.waiting_count,
        peak_memory_bytes=_spread(known["memory"]),
        busy_cores=_spread(known["cores"]),
        wall_seconds=_spread(known["time"]),
        gpu_efficiency=_spread(known["gpus"]),
        peak_gpu_memory_bytes=_spread(known["gpu memory"]),
        gpu_model=", ".join(sorted({job.gpu_model for job in own if job.gpu_model})) or None,
        outliers=[outlier for what in ("memory", "cores", "time") for outlier in _outliers(what, known[what])],
        requested=requested,
        advised=advised,
        notes=notes,
    )
    if advised is None:
        return kind
    kind.request_lines = lines.for_next_time(own[0], advised)
    kind.command = lines.for_waiting(whole, states, requested, advised)
    if known["time"]:
        hours = (kind.waiting or kind.members) * statistics.fmean(known["time"].values()) / HOUR
        if advised.memory_bytes and (requested.memory_bytes or 0) > advised.memory_bytes:
            kind.saved_memory_gb_hours = hours * ((requested.memory_bytes or 0) - advised.memory_bytes) / 2**30
        if advised.cpus and requested.cpus:
            kind.saved_core_hours = hours * (requested.cpus - advised.cpus)
    if kind.command and advised.time_limit_seconds and "TimeLimit=" not in kind.command:
        notes.append("The command keeps the time limit: Slurm would also cut it for a member that has just started.")
    if any(job.scheduler == "htcondor" and job.elements for job in states.waiting):
        notes.append("The command does not reach the jobs that the factory has yet to create.")
    return kind


def _spread(by_member: Mapping[str, float]) -> Spread | None:
    values = sorted(by_member.values())
    return Spread(values[0], statistics.median(values), values[int(0.9 * len(values))], values[-1]) if values else None


def _outliers(what: str, by_member: Mapping[str, float]) -> Iterator[Outlier]:
    """Only high ones, since those decide the request."""
    if len(by_member) >= requests.LEAST_MEMBERS:
        low, median, high = statistics.quantiles(by_member.values(), method="inclusive")
        fence = max(OUTLYING * median, high + 3 * (high - low), {"memory": 2**27, "cores": 1, "time": 60}[what])
        highest = sorted(by_member.items(), key=lambda each: -each[1])[:SHOWN_OUTLIERS]
        yield from (Outlier(job, what, value) for job, value in highest if value > fence)
