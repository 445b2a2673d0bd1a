"""What the host agent measured of a run's GPUs and energy."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from batchscope.processors.jobs.figures import COVERAGE
from batchscope.schemas.job import Job
from batchscope.schemas.job_facts import NodeMinute
from batchscope.schemas.statistics import MINUTE


class DeviceCut(Struct, array_like=True):
    """Within one hour. New fields go last, as it is stored by position."""

    # Minutes of single GPUs: those in which one told how busy it was, and those that could not be given to the job.
    measured: int
    doubted: int
    # The busy shares of the measured ones, added up.
    busy: float
    # The most GPUs that were measured in one minute.
    gpus: int
    model: str | None
    peak_memory_bytes: float | None
    # Minutes of single nodes in which the energy of GPUs, and that of the processors, was measured.
    metered_gpus: int
    metered_nodes: int
    gpu_joules: float | None
    idle_joules: float | None
    cpu_joules: float | None

    @property
    def busy_gpus(self) -> float | None:
        return self.busy / self.measured * self.gpus if self.measured else None


def cut(minutes: Sequence[NodeMinute]) -> DeviceCut | None:
    if not (own := [each for each in minutes if each.device]):
        return None
    gpus = [(each.minute, each.device) for each in own if each.device and each.device.model]
    nodes = [each.device for each in own if each.device and not each.device.model]
    measured = [(minute, gpu.busy_percent) for minute, gpu in gpus if gpu.busy_percent is not None]
    return DeviceCut(
        measured=len(measured),
        doubted=sum(gpu.is_doubted and gpu.busy_percent is None for _, gpu in gpus),
        busy=sum(min(max(percent / 100, 0), 1) for _, percent in measured),
        gpus=max(Counter(minute for minute, _ in measured).values(), default=0),
        model=min((gpu.model for _, gpu in gpus if gpu.model and not gpu.is_doubted), default=None),
        peak_memory_bytes=max((gpu.memory_bytes for _, gpu in gpus if gpu.memory_bytes is not None), default=None),
        metered_gpus=len({(m.minute, m.instance) for m in own if m.device and m.device.model and m.device.joules}),
        metered_nodes=len(nodes),
        gpu_joules=_sum(gpu.joules for _, gpu in gpus),
        idle_joules=_sum(gpu.idle_joules for _, gpu in gpus),
        cpu_joules=_sum(node.joules for node in nodes),
    )


def add_usage(job: Job, cuts: Sequence[DeviceCut], nodes: int) -> None:
    """It outranks Slurm's profiles, which outrank the scheduler's record."""
    if not cuts or job.source == "samples":
        return
    least = COVERAGE * (job.wall_seconds or math.inf) / MINUTE
    found: dict[str, object] = {}
    if sum(each.metered_nodes for each in cuts) >= least * nodes:
        found["cpu_energy_joules"] = _sum(each.cpu_joules for each in cuts)
    measured, doubted = sum(each.measured for each in cuts), sum(each.doubted for each in cuts)
    # A job that names more GPUs than it was given, or fewer, is not believed.
    most = max(each.gpus for each in cuts)
    if job.gpus and measured >= least * job.gpus and most == job.gpus:
        found["gpu_seconds"] = round(sum(each.busy for each in cuts) / measured * job.gpus * (job.wall_seconds or 0), 6)
    elif doubted > measured / 4 and "gpu_seconds" not in job.from_samples:
        # The scheduler's figures are those of the whole device too.
        job.gpu_seconds = job.peak_gpu_memory_bytes = None
    if job.gpus and most in (0, job.gpus) and doubted <= measured / 4:
        found["gpu_model"] = min(filter(None, (each.model for each in cuts)), default=None)
        peaks = [each.peak_memory_bytes for each in cuts if each.peak_memory_bytes is not None]
        found["peak_gpu_memory_bytes"] = max(peaks, default=None)
        # By node, since two dies can share one meter.
        if sum(each.metered_gpus for each in cuts) >= least * nodes:
            found["gpu_energy_joules"] = _sum(each.gpu_joules for each in cuts)
            found["idle_energy_joules"] = _sum(each.idle_joules for each in cuts)
    for name, value in found.items():
        if value is not None:
            setattr(job, name, value)
            job.from_samples += () if name in job.from_samples else (name,)


def _sum(values: Iterable[float | None]) -> float | None:
    """Rounded, since the order in which samples were added must not show."""
    known = [value for value in values if value is not None]
    return round(total, 3) if known and 0 <= (total := sum(known)) < math.inf else None
