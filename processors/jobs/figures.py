"""What a job used and wasted. This is the only place that derives it, for every scheduler."""

import math

from batchscope.schemas.job import HOUR, UNKNOWN, Job, node_count
from batchscope.schemas.statistics import MINUTE

# Raise it whenever the same facts give other figures. It leads each revision, so the new figures replace the old.
ARITHMETIC = 1
# The share of a run that samples or a GPU profile must cover to speak for it.
COVERAGE = 0.8
# A killed step loses the CPU time of its children whole, so a count below this share says nothing.
LEAST_PARTIAL_USE = 0.05
# A run that used less than this share of what it held was mostly idle.
LOW_USE = 0.5

Figures = dict[str, float | None]


def derived(job: Job) -> Figures:
    """The figures that follow from the job's other fields. One whose inputs are missing is left out.

    A CPU time that is too incomplete to show is given as None.
    """
    figures = _waits(job)
    # A limit of under a byte is no limit, and dividing by it could overflow.
    if job.peak_memory_bytes is not None and (limit := job.memory_limit) is not None and limit >= 1:
        figures["memory_efficiency"] = job.peak_memory_bytes / limit
    if (joules := _energy(job)) is not None:
        figures["energy_joules"] = joules
    if (wall := job.wall_seconds) is None:
        return figures
    if job.time_limit_seconds is not None and job.time_limit_seconds >= 1:
        figures["time_limit_used"] = wall / job.time_limit_seconds
    lost = min(job.badput_seconds or 0, wall)
    if job.cores is not None:
        figures |= _of_cores(job, job.cores, wall, lost)
    if job.gpus is not None:
        figures["gpu_hours"] = job.gpus * wall / HOUR
        efficiency = _share(job.gpu_seconds, job.gpus * wall)
        if efficiency is not None:
            figures["gpu_efficiency"] = min(efficiency, 1.0)
        if job.gpus and (wasted := _wasted_hours(job.gpus, wall, lost, efficiency)) is not None:
            figures["wasted_gpu_hours"] = wasted
    return figures


def _waits(job: Job) -> Figures:
    figures: Figures = {}
    if job.queue_wait_seconds is not None:
        figures["queue_wait_seconds"] = job.queue_wait_seconds
    # A later run of an HTCondor job has not been waiting since the job was submitted.
    elif job.submitted_at is not None and job.started_at is not None and not (job.run and job.scheduler == "htcondor"):
        figures["queue_wait_seconds"] = float(max((job.first_started_at or job.started_at) - job.submitted_at, 0))
    if job.eligible_at is not None and job.started_at is not None:
        figures["eligible_wait_seconds"] = float(max(job.started_at - job.eligible_at, 0))
    return figures


def has_whole_nodes(job: Job) -> bool:
    """Without the queue's word, a job has them if it got more than the threads of the cores that it asked for."""
    return job.is_exclusive if job.is_exclusive is not None else (job.cores or 0) > 4 * (job.asked_cpus or math.inf)


def _energy(job: Job) -> float | None:
    parts = [joules for joules in (job.gpu_energy_joules, job.cpu_energy_joules) if joules is not None]
    # Slurm's meter may or may not include the GPUs, so adding to it could count them twice.
    if job.node_energy_joules is not None and has_whole_nodes(job):
        return max(job.node_energy_joules, sum(parts))
    return sum(parts) if parts else None


def _of_cores(job: Job, cores: float, wall: float, lost: float) -> Figures:
    figures: Figures = {"core_hours": cores * wall / HOUR}
    if job.badput_seconds is not None:
        figures["badput_core_hours"] = cores * lost / HOUR
    efficiency = _share(job.cpu_seconds, cores * wall)
    if job.cpu_is_partial and (job.status in ("running", UNKNOWN) or (efficiency or 0) < LEAST_PARTIAL_USE):
        figures["cpu_seconds"] = efficiency = None
    if efficiency is not None:
        figures["cpu_efficiency"] = efficiency
        # A count that may be too low can show that a run was busy, and never that it was idle.
        if job.cpu_is_partial and efficiency < LOW_USE:
            efficiency = None
    if (wasted := _wasted_hours(cores, wall, lost, efficiency)) is not None:
        figures["wasted_core_hours"] = wasted
    return figures


def _share(busy_seconds: float | None, held_seconds: float) -> float | None:
    return None if busy_seconds is None or held_seconds < 1 else busy_seconds / held_seconds


def _wasted_hours(count: float, wall: float, lost: float, efficiency: float | None) -> float | None:
    """All of the lost time, and the idle share of the rest, so that no second is wasted twice."""
    if efficiency is None:
        return count * wall / HOUR if 0 < wall == lost else None
    return count * min(lost + (wall - lost) * max(1 - efficiency, 0), wall) / HOUR


def shortfall(run: Job, minutes: int, nodes: int, cpu_seconds: float) -> str | None:
    """Why samples of this many minutes and nodes cannot speak for the whole run, if they cannot."""
    if run.wall_seconds and (share := minutes * MINUTE / run.wall_seconds) < COVERAGE:
        return f"Samples cover only {share:.0%} of the run"
    if nodes < (allocated := node_count(run)):
        return f"Only {nodes} of its {allocated} nodes have samples"
    recorded = None if "cpu_seconds" in run.from_samples else run.cpu_seconds
    if recorded and (missed := recorded - cpu_seconds) > max((1 - COVERAGE) * recorded, MINUTE):
        return f"Samples hold only {1 - missed / recorded:.0%} of the CPU time in the record"
    return None
