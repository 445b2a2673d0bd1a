"""What the host agent measured of each GPU of one run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from batchscope.query.jobs.ids import as_numbers
from batchscope.query.jobs.samples import Minutes, Window
from batchscope.schemas.catalogue.host import JOB_GPU
from batchscope.schemas.documents import JobSpan, MergedMinute, MinuteSelection, Store
from batchscope.schemas.job import Job
from batchscope.schemas.statistics import MINUTE

# Beyond this many minutes of GPUs, a report makes do with the job's totals.
MAX_GPU_MINUTES = 250_000
_DOUBTS = {
    "shared": "It shared a GPU with other jobs, and the device cannot tell whose the work was.",
    "disputed": "The GPUs that it was said to have do not agree with the processes that were on them.",
    "unmatched": "The agent could not tell which of the node's GPUs it had. `batchscope doctor host` there says why.",
}


class GpuUse(Struct):
    # Its place among the run's, as on the timeline.
    title: str
    instance: str
    gpu: str
    model: str
    # From 0 to 1.
    busy: float | None = None
    busiest_minute: float | None = None
    # The share of its multiprocessors that had work. One tiny kernel keeps a GPU busy, and this low.
    sm_active: float | None = None
    peak_memory_bytes: float | None = None
    memory_bytes: float | None = None
    energy_joules: float | None = None


class Devices(NamedTuple):
    uses: list[GpuUse]
    # Each GPU's busy percentage, by its title.
    minutes: dict[str, Minutes]
    # Why figures are missing.
    doubts: list[str]


def of(store: Store, run: Job, window: Window) -> Devices:
    where, by = {"cluster": [run.cluster], "job": [run.job]}, ("instance", "gpu", "model")
    names = store.dimension_values(JOB_GPU.name, "gpu", {}, jobs=[JobSpan(run.cluster, run.job, window.span)])
    if not names:
        return Devices([], {}, [])

    def rows(metric: str, period: int = 86400) -> Iterator[MergedMinute]:
        return store.minutes(MinuteSelection(f"job_gpu.{metric}", JOB_GPU.dimensions, where, by, window.span, period))

    def by_gpu(metric: str) -> dict[tuple[str, ...], tuple[float, float, float]]:
        """The mean, the highest and the sum."""
        found = defaultdict(list)
        for row in rows(metric):
            found[row.keys].append(row.statistic)
        sums = {keys: sum(each.sum for each in own) for keys, own in found.items()}
        return {k: (sums[k] / sum(s.count for s in own), max(s.max for s in own), sums[k]) for k, own in found.items()}

    busy, active, used, total, joules = map(
        by_gpu, ("busy_percent", "sm_active_percent", "memory_used_bytes", "memory_total_bytes", "energy_joules")
    )
    minutes: defaultdict[tuple[str, ...], Minutes] = defaultdict(dict)
    if len(names) * (run.wall_seconds or 0) / window.period <= MAX_GPU_MINUTES:
        for row in rows("busy_percent", window.period):
            minutes[row.keys][row.minute] = row.statistic.sum / row.statistic.count
    uses = {}
    for number, keys in enumerate(sorted(busy | used, key=lambda keys: (as_numbers(keys[0]), keys[1]))):
        uses[keys] = use = GpuUse(f"GPU {number + 1}", *keys[:3])  # type: ignore[arg-type]
        use.busy, use.sm_active = (each[keys][0] / 100 if keys in each else None for each in (busy, active))
        use.peak_memory_bytes, use.memory_bytes = (each[keys][1] if keys in each else None for each in (used, total))
        use.energy_joules = joules[keys][2] if keys in joules else None
        use.busiest_minute = max(minutes[keys].values()) / 100 if minutes[keys] else None
        if window.period > MINUTE and keys in busy:
            # No minute was busier than the highest sample.
            use.busiest_minute = busy[keys][1] / 100
    doubts = [text for metric, text in _DOUBTS.items() if any(rows(metric))]
    if any(use.busy is None for use in uses.values()):
        doubts.append("The device does not tell how busy it was, as a MIG slice before Hopper does not.")
    return Devices(list(uses.values()), {use.title: minutes[k] for k, use in uses.items() if minutes[k]}, doubts)
