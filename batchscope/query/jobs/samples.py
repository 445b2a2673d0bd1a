"""What the samples and the GPU profiles say of one run of a job."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from batchscope.processors.jobs.hours import held_memory
from batchscope.query.gpu import workloads
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.catalogue.host import JOB_HOST
from batchscope.schemas.catalogue.slurm import NODE, TASK
from batchscope.schemas.documents import Between, JobSpan, MergedMinute, MinuteSelection, Store
from batchscope.schemas.statistics import HOUR, MINUTE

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
    # A minute at its edge is left out, as another run of the job also ran in it.
    is_cut: bool = False
    # An hour, for a run whose minutes have been dropped.
    period: int = MINUTE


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


def finest(store: Store, cluster: str, job: str, window: Window) -> Window:
    """By the hour, if hours hold more of the run than the minutes that are left."""

    def minutes(metric: str, period: int) -> int:
        where, each = {"cluster": [cluster], "job": [job]}, window._replace(period=period)
        return sum(row.minutes for row in _rows(store, metric, ("cluster", "job"), where, (), each))

    is_old = (window.span.start or 0) < store.minutes_since()
    signs = ("task.rss_bytes", "job_host.cpu_used_percent", "job_gpu.busy_percent") if is_old else ()
    return window._replace(period=HOUR) if any(minutes(m, HOUR) > minutes(m, MINUTE) for m in signs) else window


def of_tasks(store: Store, cluster: str, job: str, window: Window) -> Samples:
    where = {"cluster": [cluster], "job": [job]}

    def rows(metric: str, by: tuple[str, ...] = ()) -> list[MergedMinute]:
        return _rows(store, f"task.{metric}", TASK.dimensions if by else ("cluster", "job"), where, by, window)

    held, cpu = rows("rss_bytes"), rows("cpu_seconds")
    memory, sampled = _totals(held), {row.minute: row.minutes for row in held}
    own = [JobSpan(cluster, job, window.span)]
    instances = store.dimension_values(TASK.name, "instance", {}, jobs=own) if memory else []
    width = max(len(store.dimension_values(TASK.name, "task", {}, jobs=own)), len(instances)) if memory else 0
    by = ("step", "instance", "task")
    is_detailed = 0 < width * len(memory) <= MAX_TASK_MINUTES
    memory_by_task = rows("rss_bytes", by) if is_detailed else []
    tasks = _tasks(memory_by_task, rows("cpu_seconds", by) if is_detailed else [])
    peak, node_peak, ceiling = _memory_peaks(memory_by_task) if tasks and window.period == MINUTE else (None,) * 3
    return Samples(
        cores=_totals(rows("cpu_cores")),
        memory=memory,
        read=_rates(rows("read_bytes"), sampled),
        written=_rates(rows("write_bytes"), sampled),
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
        for row in _rows(store, "gpu.kernel_seconds", GPU.dimensions, where, ("instance", "gpu"), Window(window.span)):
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
    return list(store.minutes(MinuteSelection(metric, level, where, by, window.span, window.period)))


def _totals(rows: Iterable[MergedMinute]) -> Minutes:
    return {row.minute: row.statistic.total for row in rows if row.statistic.total is not None}


def _rates(rows: Iterable[MergedMinute], minutes: Mapping[int, int]) -> Minutes:
    return {row.minute: row.statistic.sum / MINUTE / minutes.get(row.minute, row.minutes) for row in rows}


def _tasks(memory: Iterable[MergedMinute], cpu: Iterable[MergedMinute]) -> list[Task]:
    tasks: dict[tuple[str, ...], Task] = {}
    for _, keys, statistic, _, minutes in memory:
        if (task := tasks.get(keys)) is None:
            task = tasks[keys] = Task(keys[0], keys[1], keys[2], 0, None, 0)
        task.minutes += minutes
        task.peak_memory_bytes = max(task.peak_memory_bytes, statistic.max)
    for _, keys, statistic, *_ in cpu:
        if task := tasks.get(keys):
            task.cpu_seconds = (task.cpu_seconds or 0) + statistic.sum
    return sorted(tasks.values(), key=lambda task: (task.step.zfill(9), task.task.zfill(9), task.instance))


def _memory_peaks(rows: Iterable[MergedMinute]) -> tuple[float, float, float]:
    peaks = [(minute, instance, step, statistic.max) for minute, (step, instance, _), statistic, *_ in rows]
    job: defaultdict[int, float] = defaultdict(float)
    ceilings: defaultdict[tuple[int, str], float] = defaultdict(float)
    held = held_memory(peaks)
    for minute, _, amount in held:
        job[minute] += amount
    for minute, instance, _, peak in peaks:
        ceilings[minute, instance] += peak
    return max(job.values()), max(amount for _, _, amount in held), max(ceilings.values())
