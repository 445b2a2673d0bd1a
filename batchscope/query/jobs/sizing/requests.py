"""The request that like members should make. It must be safe for a member that has yet to run."""

import math
import statistics
from collections.abc import Iterable

from batchscope.processors.jobs.figures import LOW_USE
from batchscope.query.jobs.advice import SHORTEST_SECONDS, cores, memory
from batchscope.query.jobs.sizing.members import States
from batchscope.query.jobs.sizing.records import Request
from batchscope.query.units import human
from batchscope.schemas.job import Job, node_count
from batchscope.schemas.statistics import MINUTE

LEAST_MEMBERS = 5
# Run times vary more than memory does, and a time limit that is too long costs less.
LEAST_FOR_TIME = 10
LEAST_MEMORY = 256 * memory.MIB
# A smaller request is worth the trouble only at or below this share of the present one.
WORTHWHILE = 0.75


def advise(states: States) -> tuple[Request, Request | None, list[str]]:
    """What they request, what should change, and the reasons."""
    ran = [*states.completed, *states.cut_short, *states.running]
    requested = _requested(states.waiting or ran)
    if doubt := _doubt(states, ran, requested):
        return requested, None, [f"{doubt}, so there is no advice."]
    notes: list[str] = []
    advised = Request(_memory(states, ran, requested, notes), _cpus(states, requested, notes))
    if ran[0].scheduler == "slurm":
        advised.time_limit_seconds = _time_limit(states, ran, requested, advised.cpus, notes)
    if advised == Request():
        return requested, None, notes or ["The request fits what the members used."]
    return requested, advised, notes


def busy_cores(job: Job) -> float | None:
    return None if job.cpu_efficiency is None or job.cpu_is_partial else job.cpu_efficiency * (job.cores or 0)


def _requested(jobs: list[Job]) -> Request:
    return Request(
        _most(job.asked_memory_bytes or job.request_memory_bytes for job in jobs),
        _most(map(cores.asked, jobs)),
        _most(job.time_limit_seconds for job in jobs),
    )


def _doubt(states: States, ran: list[Job], requested: Request) -> str | None:
    completed, killed = states.completed, [job for job in ran if memory.was_stopped(job) or job.status == "timeout"]
    if len(completed) + len(killed) < LEAST_MEMBERS:
        others = f", and what {len(states.cut_short)} that were cut short used is only a lower bound"
        return f"Sizing needs {LEAST_MEMBERS} members that completed. There are {len(completed)}" + (
            others if states.cut_short else ""
        )
    if any(node_count(job) > 1 for job in ran):
        return "Its members run on several nodes, and their records do not say what each node held"
    if not killed and (requested.memory_bytes or 0) > (_requested(ran).memory_bytes or math.inf):
        return "Some waiting members ask for more memory than any that ran, and may be of another kind"
    latest = _most(job.started_at for job in completed) or 0
    peers = [job for job in states.running if (job.started_at or 0) <= latest]
    if not killed and (len(peers) > len(completed) or len(_outlasting(states, 2)) > len(completed) / 10):
        slower = max(len(peers), len(_outlasting(states, 2)))
        return f"The {len(completed)} members that completed may be the short ones, since {slower} others still run"
    return None


def _outlasting(states: States, times: float) -> list[Job]:
    longest = _most(job.wall_seconds for job in states.completed) or 0
    return [job for job in states.running if (job.wall_seconds or 0) > times * longest + MINUTE]


def _memory(states: States, ran: list[Job], requested: Request, notes: list[str]) -> float | None:
    now, top = requested.memory_bytes, _most(map(memory.highest_peak, ran)) or 0
    if killed := [job for job in ran if memory.was_stopped(job)]:
        limit = _most(job.memory_limit for job in killed) or top
        size = _rounded(max(2 * limit, top * memory.HEADROOM))
        notes.append(f"{len(killed)} of the members ran out of memory, so their real need is not known.")
        return size if now and size > now else None
    peaks = [peak for job in states.completed if (peak := memory.highest_peak(job))]
    if len(peaks) < max(LEAST_MEMBERS, len(states.completed) / 2) or not now:
        notes.append("Too few of the members have a peak of memory and a request to size that by.")
        return None
    # One new member in n + 1 exceeds the largest of n, and by more the fewer and the more unlike they are.
    size = top * memory.HEADROOM + (top - min(peaks)) * 10 / len(peaks)
    if statistics.median(job.wall_seconds or 0 for job in states.completed) < MINUTE:
        size *= 2
        notes.append("Sampling can miss the peak of a member that runs for under a minute, so memory is sized double.")
    size = _rounded(max(size, LEAST_MEMORY))
    # A peak at the limit can be the page cache.
    return size if size <= WORTHWHILE * now or top > (1 + memory.AT_THE_LIMIT) * now else None


def _cpus(states: States, requested: Request, notes: list[str]) -> float | None:
    completed = states.completed
    judged = [job for job in completed if (job.wall_seconds or 0) >= SHORTEST_SECONDS and busy_cores(job) is not None]
    if len(judged) < max(LEAST_MEMBERS, len(completed) / 2) or not requested.cpus:
        return None
    needed = cores.enough_for(_most(map(busy_cores, [*completed, *states.cut_short, *states.running])) or 0)
    if needed > LOW_USE * requested.cpus:
        return None
    said = f"No member kept more than {needed} of its {requested.cpus:g} cores busy on average"
    tasks = {job.task_count for job in (*states.waiting, *states.running, *completed)} - {None}
    if completed[0].scheduler == "slurm" and tasks != {1}:
        notes.append(f"{said}. Whether to cut its tasks or their CPUs depends on the script.")
        return None
    has_timeouts = any(job.status == "timeout" for job in states.cut_short)
    if has_timeouts or _longest(completed, needed) > (requested.time_limit_seconds or math.inf):
        notes.append(f"{said}, but with fewer it could reach its time limit.")
        return None
    notes.append(f"{said}. An average cannot show bursts, so members may take longer with fewer.")
    return needed


def _time_limit(
    states: States, ran: list[Job], requested: Request, cpus: float | None, notes: list[str]
) -> float | None:
    if not (now := requested.time_limit_seconds):
        return None
    if timed_out := [job for job in ran if job.status == "timeout"]:
        limit = _most(job.time_limit_seconds or job.wall_seconds for job in timed_out) or 0
        notes.append(f"{len(timed_out)} of the members ran out of time at {human(limit, 'seconds')}.")
        return _whole_minutes(2 * limit) if 2 * limit > now else None
    was_killed = any(map(memory.was_stopped, ran))
    if was_killed or len(states.completed) < LEAST_FOR_TIME or _outlasting(states, 1):
        return None
    limit = _whole_minutes(max(2 * _longest(ran, cpus), SHORTEST_SECONDS))
    return limit if limit <= LOW_USE * now else None


def _longest(jobs: list[Job], cpus: float | None) -> float:
    """The most that one can take. With fewer cores, all its computing may come on top of its waiting."""
    return max((job.wall_seconds or 0) + ((job.cpu_seconds or 0) / cpus if cpus else 0) for job in jobs)


def _most(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _rounded(size: float) -> float:
    return float(memory.rounded_mib(size) * memory.MIB)


def _whole_minutes(seconds: float) -> float:
    """Up to a length that a person would type."""
    step = 5 * MINUTE if seconds <= 3600 else 30 * MINUTE
    return float(math.ceil(seconds / step) * step)
