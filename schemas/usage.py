"""What a job used and wasted, by the same arithmetic for every scheduler."""

from batchscope.schemas.history import HistoryAd
from batchscope.schemas.slurm_jobs import SlurmJob

HOUR = 3600


def of_condor(ad: HistoryAd) -> dict[str, float]:
    """The derived fields of a job or a run that has ended."""
    return derive(
        # A later run has not been waiting since the job was submitted.
        submitted_at=None if ad.run else ad.submitted_at,
        started_at=ad.started_at,
        cores=ad.cores,
        gpus=ad.request_gpus,
        wall_seconds=ad.wall_seconds,
        badput_seconds=ad.badput_seconds,
        cpu_seconds=ad.cpu_seconds,
        peak_memory_bytes=ad.memory_bytes,
        request_memory_bytes=ad.request_memory_bytes,
    )


def of_slurm(job: SlurmJob, seen_at: int) -> dict[str, float]:
    """The wall time and the derived fields of a run, as far as it had come when it was seen."""
    wall_seconds = job.wall_seconds
    if wall_seconds is None and job.started_at:
        wall_seconds = max((job.ended_at or seen_at) - job.started_at, 0)
    derived = derive(
        submitted_at=job.submitted_at,
        started_at=job.started_at,
        cores=job.cpus,
        gpus=job.gpus,
        wall_seconds=wall_seconds,
        badput_seconds=wall_seconds if job.state in ("requeued", "preempted", "node_fail") else None,
        cpu_seconds=job.cpu_seconds,
        peak_memory_bytes=job.peak_memory_bytes,
        request_memory_bytes=job.memory_bytes,
    )
    return derived if wall_seconds is None else {"wall_seconds": wall_seconds, **derived}


def derive(
    *,
    submitted_at: float | None = None,
    started_at: float | None = None,
    cores: float | None = None,
    gpus: float | None = None,
    wall_seconds: float | None = None,
    badput_seconds: float | None = None,
    cpu_seconds: float | None = None,
    peak_memory_bytes: float | None = None,
    request_memory_bytes: float | None = None,
) -> dict[str, float]:
    """The derived fields of `collections.jobs`. One whose inputs are missing is left out.

    `badput_seconds` is the part of `wall_seconds` whose work was thrown away.
    """
    derived = {}
    if submitted_at is not None and started_at is not None:
        derived["queue_wait_seconds"] = max(started_at - submitted_at, 0)
    # A request of under a byte is no request, and dividing by it could overflow.
    if peak_memory_bytes is not None and request_memory_bytes is not None and request_memory_bytes >= 1:
        derived["memory_efficiency"] = peak_memory_bytes / request_memory_bytes
    if wall_seconds is None:
        return derived
    if gpus is not None:
        derived["gpu_hours"] = gpus * wall_seconds / HOUR
    if cores is None:
        return derived
    held = cores * wall_seconds
    derived["core_hours"] = held / HOUR
    lost = cores * min(badput_seconds or 0, wall_seconds)
    if badput_seconds is not None:
        derived["badput_core_hours"] = lost / HOUR
    if cpu_seconds is not None and held >= 1:
        efficiency = derived["cpu_efficiency"] = cpu_seconds / held
        # All of the lost time, and the idle share of the rest, so that no core-second is wasted twice.
        derived["wasted_core_hours"] = (lost + (held - lost) * max(1 - efficiency, 0)) / HOUR
    return derived
