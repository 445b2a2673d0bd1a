"""What a run used, from its steps."""

import math

from msgspec import Struct

from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJob

# These last as long as the job, beside the steps that srun starts.
AROUND = ("batch", "extern", "interactive")
# A step that still runs when its job is over has lost its node.
_KILLED = ("cancelled", "timeout", "out_of_memory", "node_fail", "preempted", "running")
_FAILED = ("failed", "timeout", "out_of_memory", "node_fail")
# No signal, and those with which Slurm or its user stops a step. A step that crashes is "cancelled" with another.
_STOP_SIGNALS = (0, 2, 9, 15)
# Slurm prints 2**64 milliseconds for a time that it does not know.
_MAX_CPU_SECONDS = 1e12


class Step(Struct, array_like=True, gc=False):
    name: str
    state: str
    signal: int
    started_at: int | None
    ended_at: int | None
    # TotalCPU, which counts only the children that were waited for.
    cpu_seconds: float | None
    # The cpu in TRESUsageInTot, which Slurm samples.
    sampled_cpu_seconds: float | None
    # The sum of the tasks' peaks, and the least that they can have held at once. Without NTasks the sum is 0.
    memory_bytes: float
    least_memory_bytes: float
    # Whether its gres/gpuutil, which is a peak, is 0. None if it has none, or has slices, which Slurm does not measure.
    gpus_were_idle: bool | None = None

    def __post_init__(self) -> None:
        if self.sampled_cpu_seconds is not None and not 0 <= self.sampled_cpu_seconds < _MAX_CPU_SECONDS:
            self.sampled_cpu_seconds = None
        if not (0 <= (self.cpu_seconds or 0) < _MAX_CPU_SECONDS and 0 <= self.memory_bytes < 2**53):
            raise ValueError("a step's number is negative or out of range")
        if not (0 <= self.signal < 2**32 and all(0 < (at or 1) < 2**32 for at in (self.started_at, self.ended_at))):
            raise ValueError("a step's time or signal is out of range")


def add_usage(job: SlurmJob, steps: list[Step], *, may_lack_steps: bool) -> None:
    """`may_lack_steps` is for saved output: `sacct -S` leaves out the steps that ended before its window."""
    if job.state in UNFINISHED:
        return
    if not steps:
        job.cpu_is_partial = job.cpu_seconds is not None and job.state in (*_KILLED, "requeued")
        return
    numbers = [step.name for step in steps if step.name not in AROUND]
    # The parts of a heterogeneous job share one series of numbers.
    lacks_steps = may_lack_steps and job.het_job is None and all(map(str.isdecimal, numbers)) and "0" not in numbers
    lacks_steps = lacks_steps and bool(numbers)
    used = sum([max(step.cpu_seconds or 0.0, step.sampled_cpu_seconds or 0.0) for step in steps])
    job.cpu_seconds = max(job.cpu_seconds or 0.0, round(used, 6)) or None
    job.cpu_is_partial = job.cpu_seconds is not None and (lacks_steps or any(map(_may_have_lost_time, steps)))
    working = [step.gpus_were_idle for step in steps if step.name != "extern" or step.gpus_were_idle is False]
    job.gpus_were_idle = bool(job.gpus and working) and all(working) and not lacks_steps
    if failed := [step for step in steps if _has_failed(step)]:
        job.failed_step = min(failed, key=lambda step: (step.name in AROUND, step.ended_at or math.inf)).name
    if any(step.least_memory_bytes and not step.memory_bytes for step in steps):
        job.missing_columns = (*job.missing_columns, "NTasks")
    elif not lacks_steps and (measured := [step for step in steps if step.memory_bytes]):
        _add_peak(job, measured)


def _may_have_lost_time(step: Step) -> bool:
    if step.sampled_cpu_seconds is not None or step.name == "extern":
        return False
    # Before 25.05.7 and 25.11.3, TotalCPU may be 0 for any step of srun.
    return step.state in _KILLED or (step.cpu_seconds == 0 and step.name not in AROUND)


def _has_failed(step: Step) -> bool:
    has_crashed = step.state == "cancelled" and step.signal not in _STOP_SIGNALS
    return step.name != "extern" and (has_crashed or step.state in _FAILED)


def _add_peak(job: SlurmJob, steps: list[Step]) -> None:
    """Nothing says that the batch script peaked while srun's steps did, so their sum is only the upper end."""
    around = sum([step.memory_bytes for step in steps if step.name in AROUND])
    inner = [step for step in steps if step.name not in AROUND]
    together = _highest_sum([step for step in inner if step.started_at])
    untimed = sum([step.memory_bytes for step in inner if not step.started_at])
    job.peak_memory_bytes = peak = max(together, *[step.memory_bytes for step in steps])
    low, high = max([step.least_memory_bytes for step in steps]), min(around + together + untimed, 2.0**62)
    job.peak_memory_low_bytes = low if low < peak else None
    job.peak_memory_high_bytes = high if high > peak else None


def _highest_sum(steps: list[Step]) -> float:
    """A step that starts in the second in which another ends follows it."""
    if len(steps) < 2:
        return steps[0].memory_bytes if steps else 0.0
    ends, within_a_second, starts = range(3)
    events: list[tuple[float, int, float]] = []
    for step in steps:
        start, end = step.started_at or 0, step.ended_at or math.inf
        if end > start:
            events += (start, starts, step.memory_bytes), (end, ends, step.memory_bytes)
        else:
            events.append((start, within_a_second, step.memory_bytes))
    held = highest = 0.0
    for _, what, memory in sorted(events):
        if what == ends:
            held -= memory
            continue
        highest = max(highest, held + memory)
        held += memory if what == starts else 0
    return min(highest, 2.0**62)
