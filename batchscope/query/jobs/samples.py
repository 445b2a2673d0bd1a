"""What the samples and the GPU profiles say of one run of a job."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from batchscope.query.gpu import workloads
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.catalogue.host import JOB_HOST
from batchscope.schemas.catalogue.slurm import NODE, TASK
from batchscope.schemas.documents import Between, MergedMinute, MinuteSelection, Store
from batchscope.schemas.statistics import MINUTE

# Beyond this many rows of a task and a minute, a report makes do with the job's totals.
MAX_TASK_MINUTES = 250_000
TOP_KERNELS = 5

# Values by the start of their minute.
Minutes = dict[int, float]
Filters = Mapping[str, Sequence[str]]


class Task(Struct):
    step: str
    instance: str
    task: str
    minutes: int
    cpu_seconds: float | None
    peak_memory_bytes: float


class KernelTime(Struct):
    name: str
    count: int
    seconds: float
    percent: float | None


class GpuProfile(Struct):
    workload: str
    version: int
    gpu_model: str
    # How its times were tied to wall time. Only "same_boot" is exact.
    clock: str
    dispatches: int
    kernel_seconds: float
    kernels: list[KernelTime]


class Window(NamedTuple):
    span: Between
    # Minutes in which another run of the job also ran, and whose rows so mix the two.
    shared: Container[int] = ()


class Samples(NamedTuple):
    """Sums over the job's tasks. Rates are per second."""

    cores: Minutes
    memory: Minutes
    read: Minutes
    written: Minutes
    gpu_percent: Minutes
    cpu_seconds: float | None
    instances: list[str]
    tasks: list[Task]
    # The most that the whole job, and any one of its nodes, held at once.
    peak_memory: float | None
    node_peak_memory: float | None
    # No node can have held more than this when sampled, even if every step of a minute peaked together.
    node_memory_ceiling: float | None


class Kernels(NamedTuple):
    seconds: Minutes
    gpus: int


def of_tasks(store: Store, cluster: str, job: str, window: Window) -> Samples:
    where = {"cluster": [cluster], "job": [job]}

    def rows(metric: str, by: tuple[str, ...] = ()) -> list[MergedMinute]:
        return _rows(store, f"task.{metric}", TASK.dimensions if by else ("cluster", "job"), where, by, window)

    memory, cpu = _totals(rows("rss_bytes")), rows("cpu_seconds")
    instances = store.dimension_values(TASK.name, "instance", where) if memory else []
    width = max(len(store.dimension_values(TASK.name, "task", where)), len(instances)) if memory else 0
    by = ("step", "instance", "task")
    is_detailed = 0 < width * len(memory) <= MAX_TASK_MINUTES
    memory_by_task = rows("rss_bytes", by) if is_detailed else []
    tasks = _tasks(memory_by_task, rows("cpu_seconds", by) if is_detailed else [])
    peak, node_peak, ceiling = _memory_peaks(memory_by_task) if tasks else (None, None, None)
    return Samples(
        cores=_totals(rows("cpu_cores")),
        memory=memory,
        read=_rates(rows("read_bytes")),
        written=_rates(rows("write_bytes")),
        gpu_percent=_totals(rows("gpu_utilization_percent")),
        cpu_seconds=sum(row.statistic.sum for row in cpu) if cpu else None,
        instances=sorted({task.instance for task in tasks}) or instances,
        tasks=tasks,
        peak_memory=peak,
        node_peak_memory=node_peak,
        node_memory_ceiling=ceiling,
    )


def node_power(store: Store, cluster: str, instances: Sequence[str], window: Window) -> Minutes:
    where = {"cluster": [cluster], "instance": instances}
    return _totals(_rows(store, "node.power_watts", NODE.dimensions, where, (), window)) if instances else {}


def node_cpu(store: Store, cluster: str, job: str, window: Window) -> Minutes:
    where = {"cluster": [cluster], "job": [job]}
    rows = _rows(store, f"{JOB_HOST.name}.cpu_used_percent", ("cluster", "job"), where, (), window)
    return {row.minute: row.statistic.sum / row.statistic.count for row in rows}


def kernel_time(store: Store, versions: Sequence[workloads.Version], window: Window) -> Kernels:
    seconds: defaultdict[int, float] = defaultdict(float)
    gpus = set()
    for version in versions:
        where = {"workload": [version.workload], "version": [str(version.version)]}
        for row in _rows(store, "gpu.kernel_seconds", GPU.dimensions, where, ("instance", "gpu"), window):
            seconds[row.minute] += row.statistic.sum
            gpus.add(row.keys)
    return Kernels(dict(sorted(seconds.items())), len(gpus))


def gpu_profile(store: Store, version: workloads.Version) -> GpuProfile:
    top = workloads.top_kernels(store, version, TOP_KERNELS)
    kernels = [KernelTime(kernel.name, kernel.count, kernel.total_ns / 1e9, kernel.percent) for kernel in top]
    seconds = version.total_ns / 1e9
    return GpuProfile(
        version.workload, version.version, version.gpu_model, version.clock, version.dispatches, seconds, kernels
    )


def _rows(
    store: Store, metric: str, level: tuple[str, ...], where: Filters, by: tuple[str, ...], window: Window
) -> list[MergedMinute]:
    rows = store.minutes(MinuteSelection(metric, level, where, by, window.span))
    return [row for row in rows if row.minute not in window.shared]


def _totals(rows: Iterable[MergedMinute]) -> Minutes:
    return {row.minute: row.statistic.total for row in rows if row.statistic.total is not None}


def _rates(rows: Iterable[MergedMinute]) -> Minutes:
    return {row.minute: row.statistic.sum / MINUTE for row in rows}


def _tasks(memory: Iterable[MergedMinute], cpu: Iterable[MergedMinute]) -> list[Task]:
    tasks: dict[tuple[str, ...], Task] = {}
    for _, keys, statistic, _ in memory:
        if (task := tasks.get(keys)) is None:
            task = tasks[keys] = Task(keys[0], keys[1], keys[2], 0, None, 0)
        task.minutes += 1
        task.peak_memory_bytes = max(task.peak_memory_bytes, statistic.max)
    for _, keys, statistic, _ in cpu:
        if task := tasks.get(keys):
            task.cpu_seconds = (task.cpu_seconds or 0) + statistic.sum
    return sorted(tasks.values(), key=lambda task: (task.step.zfill(9), task.task.zfill(9), task.instance))


def _memory_peaks(rows: Iterable[MergedMinute]) -> tuple[float, float, float]:
    nodes: defaultdict[str, dict[int, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for minute, (step, instance, _), statistic, _ in rows:
        steps = nodes[instance][minute]
        steps[step] = steps.get(step, 0) + statistic.max
    job: defaultdict[int, float] = defaultdict(float)
    node_peak = ceiling = 0.0
    for minutes in nodes.values():
        for minute, steps in minutes.items():
            held = _held_at_once(steps, minutes.get(minute - MINUTE, ()), minutes.get(minute + MINUTE, ()))
            job[minute] += held
            node_peak, ceiling = max(node_peak, held), max(ceiling, sum(steps.values()))
    return max(job.values()), node_peak, ceiling


def _held_at_once(steps: Mapping[str, float], before: Container[str], after: Container[str]) -> float:
    """Steps that cross the same edge of a minute ran together. One that ends in it may have made way for the next."""
    at_start = sum(peak for step, peak in steps.items() if step in before)
    at_end = sum(peak for step, peak in steps.items() if step in after)
    throughout = sum(peak for step, peak in steps.items() if step in before and step in after)
    within = [peak for step, peak in steps.items() if step not in before and step not in after]
    return max(at_start, at_end, throughout + max(within, default=0))
