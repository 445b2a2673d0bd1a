"""Where the time of the dispatches at `rows` went: by kernel, dispatch, GPU and rank."""

import math
import re

import numpy as np

from batchscope.schemas.arrays import Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.gpu_analysis import DispatchTime, KernelTime, Total

TOP_DISPATCHES = 100
_TOOL_SUFFIX = re.compile(r"( \[clone \.kd\]| \(\.kd\)|\.kd)$")


def plain_name(kernel: str) -> str:
    """Without the ending that each version of rocprof spells differently."""
    return _TOOL_SUFFIX.sub("", kernel.strip())


def top_kernels(workload: Workload, rows: Integers) -> list[KernelTime]:
    """Every kernel, the one with the most time first."""
    kernel, durations = workload.kernel[rows], np.nan_to_num(workload.duration_ns[rows])
    order = np.lexsort((durations, kernel))
    durations = durations[order]
    used, starts, counts = np.unique(kernel[order], return_index=True, return_counts=True)
    totals = np.add.reduceat(durations, starts)
    medians = (durations[starts + (counts - 1) // 2] + durations[starts + counts // 2]) / 2

    names = [workload.kernel_names[number] for number in used]
    overall = math.fsum(totals)
    kernels = [
        KernelTime(name, count, total, total / count, median, 100 * total / overall if overall else None)
        for name, count, total, median in zip(names, counts.tolist(), totals.tolist(), medians.tolist(), strict=True)
    ]
    return sorted(kernels, key=lambda kernel: (-kernel.total_ns, kernel.name))


def top_dispatches(workload: Workload, rows: Integers) -> list[DispatchTime]:
    durations = np.nan_to_num(workload.duration_ns[rows])
    order = np.lexsort((workload.dispatch[rows], workload.rank[rows], -durations))[:TOP_DISPATCHES]
    return [
        DispatchTime(
            int(workload.dispatch[row]),
            workload.kernel_names[workload.kernel[row]],
            int(workload.gpu[row]),
            int(workload.rank[row]),
            float(duration),
        )
        for row, duration in zip(rows[order], durations[order], strict=True)
    ]


def totals(workload: Workload, rows: Integers) -> tuple[list[Total], list[Total]]:
    """By GPU, and by rank."""
    by_gpu, by_rank = [], []
    ranks = workload.rank[rows]
    for rank in np.unique(ranks).tolist():
        of_rank = rows[ranks == rank]
        gpus, durations = workload.gpu[of_rank], np.nan_to_num(workload.duration_ns[of_rank])
        by_rank.append(Total(rank, None, len(durations), float(durations.sum())))
        for gpu in np.unique(gpus).tolist():
            of_gpu = durations[gpus == gpu]
            by_gpu.append(Total(rank, gpu, len(of_gpu), float(of_gpu.sum())))
    return by_gpu, by_rank
