"""What the samples measured of a run, an hour at a time, so that a long run costs little to bring up to date."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec import Struct

from batchscope.processors.jobs import devices, figures
from batchscope.processors.jobs.devices import DeviceCut
from batchscope.schemas.job import HOUR, Job, JobHour, node_count
from batchscope.schemas.job_facts import NodeMinute
from batchscope.schemas.statistics import MINUTE


class Cut(Struct, array_like=True):
    """The samples of one job id from `start` up to `end`, within one hour."""

    start: int
    end: int
    minutes: int = 0
    cpu_minutes: int = 0
    nodes: int = 0
    last_memory_minute: int | None = None
    cpu_seconds: float | None = None
    cores: float | None = None
    peak_memory_bytes: float | None = None
    node_peak_memory_bytes: float | None = None
    gpus: float | None = None
    gpu_minutes: int = 0
    devices: DeviceCut | None = None
    last_minute: int | None = None
    last_node_memory_bytes: float | None = None
    node_minutes: int = 0


class Hour(Struct, array_like=True):
    """One hour of a job id. New fields go last, as it is stored by position."""

    cluster: str
    job: str
    hour: int
    # How many samples the cuts were made from.
    samples: int = 0
    # By the id of the record that each is for.
    cuts: dict[str, Cut] = {}
    # Of the JobHours that were published from it.
    revision: int = 0


def cut(minutes: Sequence[NodeMinute], start: int, end: int) -> Cut:
    """`minutes` also has the minute on each side, which tells what steps went on beyond the edge."""
    inside = [each for each in minutes if start <= each.minute < end]
    cpu = [each.cpu_seconds for each in inside if each.cpu_seconds is not None]
    cores = [(each.minute, each.cores) for each in inside if each.cores is not None]
    gpus = [(each.minute, each.gpu_percent / 100) for each in inside if each.gpu_percent is not None]
    memory = [(m.minute, m.instance, m.step, m.memory_bytes) for m in minutes if m.memory_bytes is not None]
    held = [each for each in held_memory(memory) if start <= each[0] < end]
    by_minute: defaultdict[int, float] = defaultdict(float)
    for minute, _, amount in held:
        by_minute[minute] += amount
    return Cut(
        start,
        end,
        minutes=len({each.minute for each in inside}),
        cpu_minutes=len({minute for minute, _ in cores}),
        nodes=len({instance for _, instance, _ in held}),
        last_memory_minute=max(by_minute, default=None),
        cpu_seconds=_finite(sum(cpu)) if cpu else None,
        cores=_mean_of_minutes(cores),
        peak_memory_bytes=_finite(max(by_minute.values(), default=math.inf)),
        node_peak_memory_bytes=max((amount for _, _, amount in held), default=None),
        gpus=_mean_of_minutes(gpus),
        gpu_minutes=len({minute for minute, _ in gpus}),
        devices=devices.cut(inside),
        last_minute=max((each.minute for each in inside), default=None),
        last_node_memory_bytes=max(((minute, amount) for minute, _, amount in held), default=(0, None))[1],
        node_minutes=len({(each.minute, each.instance) for each in inside if each.cores is not None}),
    )


def held_memory(peaks: Iterable[tuple[int, str, str, float]]) -> list[tuple[int, str, float]]:
    """From the minute, node, step and peak of tasks, the most that each node held at once in each minute."""
    nodes: defaultdict[tuple[int, str], dict[str, float]] = defaultdict(dict)
    for minute, instance, step, peak in peaks:
        steps = nodes[minute, instance]
        steps[step] = steps.get(step, 0) + peak
    return [
        (at, node, _held_at_once(steps, nodes.get((at - MINUTE, node), ()), nodes.get((at + MINUTE, node), ())))
        for (at, node), steps in nodes.items()
    ]


def _held_at_once(steps: Mapping[str, float], before: Container[str], after: Container[str]) -> float:
    """Steps that cross the same edge of a minute ran together. One that ends in it may have made way for the next."""
    if len(steps) == 1:
        return next(iter(steps.values()))
    at_start = sum(peak for step, peak in steps.items() if step in before)
    at_end = sum(peak for step, peak in steps.items() if step in after)
    throughout = sum(peak for step, peak in steps.items() if step in before and step in after)
    within = [peak for step, peak in steps.items() if step not in before and step not in after]
    return max(at_start, at_end, throughout + max(within, default=0))


def _mean_of_minutes(values: list[tuple[int, float]]) -> float | None:
    return _finite(sum(value for _, value in values) / len({minute for minute, _ in values})) if values else None


def _finite(value: float) -> float | None:
    """Damaged samples can add up to more than a float holds."""
    return value if math.isfinite(value) else None


def span_of(job: Job) -> tuple[int, float]:
    """The minutes whose samples the record may use."""
    if (start := job.samples_from) is None:
        return 0, 0
    end = math.inf if job.samples_until is None else job.samples_until
    return start + MINUTE * (start in job.shared_minutes), end - MINUTE * (end - MINUTE in job.shared_minutes)


def add_usage(job: Job, cuts: Sequence[Cut]) -> None:
    """Samples fill the gaps in the scheduler's record, and replace what it is known to count too low."""
    last = max((each.last_memory_minute for each in cuts if each.last_memory_minute is not None), default=None)
    if job.wall_seconds is not None and job.seen_at and job.status == "running" and last is not None:
        job.wall_seconds += max(last - job.seen_at, 0)
    _add_tasks(job, cuts)
    devices.add_usage(job, [each.devices for each in cuts if each.devices], node_count(job) or 1)


def _add_tasks(job: Job, cuts: Sequence[Cut]) -> None:
    cpu = [each.cpu_seconds for each in cuts if each.cpu_seconds is not None]
    minutes = sum(each.cpu_minutes for each in cuts)
    if not minutes or figures.shortfall(job, minutes, max(each.nodes for each in cuts), sum(cpu)):
        return
    wall = job.wall_seconds or 0
    # Minutes without samples were not idle, so they count as the mean of the others.
    if cpu and (measured := _tidy(sum(cpu) * max(wall / (minutes * MINUTE), 1))) is not None:
        _add_cpu(job, measured, sum(cpu))
    if peaks := [each.peak_memory_bytes for each in cuts if each.peak_memory_bytes is not None]:
        _add_peak(job, max(peaks))
    gpu_minutes = sum(each.gpu_minutes for each in cuts if each.gpus is not None)
    if job.gpus and gpu_minutes and gpu_minutes * MINUTE >= figures.COVERAGE * wall:
        mean = sum((each.gpus or 0) * each.gpu_minutes for each in cuts) / gpu_minutes
        if (busy := _tidy(mean * wall)) is not None:
            job.gpu_seconds = busy
            job.from_samples += ("gpu_seconds",)


def _add_cpu(job: Job, measured: float, seen: float) -> None:
    """`seen` is the part of `measured` that samples hold. They can miss CPU time, and cannot invent it."""
    recorded = job.cpu_seconds
    is_far_more = recorded is not None and seen - recorded > max((1 - figures.COVERAGE) * seen, MINUTE)
    if recorded is None or is_far_more or (measured > recorded and (job.cpu_is_partial or job.ended_at is None)):
        job.cpu_seconds = measured
        job.from_samples += ("cpu_seconds",)
    job.cpu_is_partial = False


def _add_peak(job: Job, measured: float) -> None:
    recorded = job.peak_memory_bytes
    if recorded is None or (job.ended_at is None and measured > recorded):
        job.peak_memory_bytes = measured
        job.from_samples += ("peak_memory_bytes",)
    elif measured > (job.peak_memory_high_bytes or recorded):
        job.peak_memory_high_bytes = measured


def _tidy(value: float) -> float | None:
    """Rounded, since the order in which samples were added must not show."""
    return _finite(round(value, 6))


def published(hour: Hour, record: str, measured: Cut | None) -> JobHour:
    """Without a cut, this withdraws the hour."""
    measured = measured or Cut(hour.hour, hour.hour + HOUR)
    agent = measured.devices if measured.devices and measured.devices.measured else None
    return JobHour(
        id=f"{record}@{hour.hour}",
        revision=hour.revision,
        record=record,
        cluster=hour.cluster,
        job=hour.job,
        hour=hour.hour,
        minutes=measured.minutes,
        cores=measured.cores,
        peak_memory_bytes=measured.peak_memory_bytes,
        node_peak_memory_bytes=measured.node_peak_memory_bytes,
        gpus=agent.busy_gpus if agent else measured.gpus,
        last_minute=measured.last_minute,
        last_node_memory_bytes=measured.last_node_memory_bytes,
        node_minutes=measured.node_minutes,
        gpu_minutes=agent.measured // agent.gpus if agent else measured.gpu_minutes,
        measured_gpus=agent.gpus if agent else None,
    )
