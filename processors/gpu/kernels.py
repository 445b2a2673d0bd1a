"""Where a workload's time went: by kernel, and by minute."""

import math
from collections.abc import Sequence

import numpy as np

from batchscope.schemas.catalogue.gpu import GPU, KERNEL_SECONDS
from batchscope.schemas.statistics import MINUTE, MetricColumns, StatBatch
from batchscope.schemas.workloads import NANOSECONDS, Chunk, Kernel, WorkloadEvent


def top_kernels(chunks: Sequence[Chunk]) -> list[Kernel]:
    """Every kernel, the one with the most time first."""
    numbers: dict[str, int] = {}
    renumbered = []
    for chunk in chunks:
        renumbering = np.array([numbers.setdefault(name, len(numbers)) for name in chunk.kernel_names])
        renumbered.append(renumbering[chunk.kernel])
    kernel = np.concatenate(renumbered)
    durations = np.concatenate([chunk.duration_ns for chunk in chunks])

    order = np.lexsort((durations, kernel))
    durations = durations[order]
    used, starts, counts = np.unique(kernel[order], return_index=True, return_counts=True)
    totals = np.add.reduceat(durations, starts)
    medians = (durations[starts + (counts - 1) // 2] + durations[starts + counts // 2]) / 2

    names = list(numbers)
    rows = zip((names[number] for number in used), counts.tolist(), totals.tolist(), medians.tolist(), strict=True)
    overall = math.fsum(totals)
    return [
        Kernel(rank, name, count, total, total / count, median, 100 * total / overall if overall else None)
        for rank, (name, count, total, median) in enumerate(sorted(rows, key=lambda row: (-row[2], row[0])), 1)
    ]


def kernel_minutes(event: WorkloadEvent, chunk: Chunk) -> StatBatch:
    """The chunk's own rows, one for each GPU and minute in which a dispatch started."""
    minute = (chunk.start_ns + chunk.wall_offset_ns) // (MINUTE * NANOSECONDS) * MINUTE
    gpus, entity = np.unique(chunk.gpu, return_inverse=True)
    order = np.lexsort((minute, entity))
    minute, entity, seconds = minute[order], entity[order], chunk.duration_ns[order] / NANOSECONDS
    starts = np.flatnonzero(np.concatenate(([True], (minute[1:] != minute[:-1]) | (entity[1:] != entity[:-1]))))
    count = np.diff(starts, append=len(seconds))
    lowest, highest, sums = (merge.reduceat(seconds, starts) for merge in (np.minimum, np.maximum, np.add))
    return StatBatch(
        family=GPU.name,
        dimensions=list(GPU.dimensions),
        entities=[[event.cluster, event.job, chunk.instance, event.key, str(gpu)] for gpu in gpus.tolist()],
        entity=entity[starts],
        minute=minute[starts],
        revision=count,
        metrics={KERNEL_SECONDS.name: MetricColumns(count, lowest, highest, sums, np.empty(0))},
        part=f"{event.content_hash}/{chunk.index}",
    )
