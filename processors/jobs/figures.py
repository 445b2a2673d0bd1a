"""What a job used and wasted. This is the only place that derives it, for every scheduler."""

from batchscope.schemas.job import HOUR, Job, node_count
from batchscope.schemas.statistics import MINUTE

# Raise it whenever the same facts give other figures. It leads each revision, so the new figures replace the old.
ARITHMETIC = 1
# The share of a run that samples or a GPU profile must cover to speak for it.
COVERAGE = 0.8


def derived(job: Job) -> dict[str, float]:
    """The figures that follow from the job's other fields. One whose inputs are missing is left out."""
    figures: dict[str, float] = {}
    # A request of under a byte is no request, and dividing by it could overflow.
    if job.peak_memory_bytes is not None and job.request_memory_bytes is not None and job.request_memory_bytes >= 1:
        figures["memory_efficiency"] = job.peak_memory_bytes / job.request_memory_bytes
    if job.queue_wait_seconds is not None:
        figures["queue_wait_seconds"] = job.queue_wait_seconds
    # A later run of an HTCondor job has not been waiting since the job was submitted.
    elif job.submitted_at is not None and job.started_at is not None and not (job.run and job.scheduler == "htcondor"):
        figures["queue_wait_seconds"] = float(max(job.started_at - job.submitted_at, 0))
    if (wall_seconds := job.wall_seconds) is None:
        return figures
    if job.request_gpus is not None:
        figures["gpu_hours"] = job.request_gpus * wall_seconds / HOUR
    if job.cores is None:
        return figures

    held = job.cores * wall_seconds
    figures["core_hours"] = held / HOUR
    lost = job.cores * min(job.badput_seconds or 0, wall_seconds)
    if job.badput_seconds is not None:
        figures["badput_core_hours"] = lost / HOUR
    if job.cpu_seconds is not None and held >= 1:
        efficiency = figures["cpu_efficiency"] = job.cpu_seconds / held
        # All of the lost time, and the idle share of the rest, so that no core-second is wasted twice.
        figures["wasted_core_hours"] = (lost + (held - lost) * max(1 - efficiency, 0)) / HOUR
    return figures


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
