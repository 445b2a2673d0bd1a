"""Each kernel's floating-point rate and arithmetic intensity, which are ratios of sums under either averaging."""

import math
import re

import numpy as np

from batchscope.processors.gpu.analysis.evaluator import Evaluator
from batchscope.schemas.arrays import Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.gpu_analysis import KernelTime, Roofline, RooflinePoint

_LEVELS = ("hbm", "l2", "l1", "lds")
_COMPUTE_CEILING = re.compile(r"(MFMA)?_?(\w+?)(?:Flops|Ops)")


def roofline(workload: Workload, rows: Integers, evaluator: Evaluator, kernels: list[KernelTime]) -> Roofline:
    ceilings = _ceilings(workload)
    bandwidth = {level: ceilings[column] for level in _LEVELS if (column := f"{level.upper()}Bw") in ceilings}
    compute = {
        " ".join(filter(None, match.groups())): ceiling
        for column, ceiling in ceilings.items()
        if (match := _COMPUTE_CEILING.fullmatch(column))
    }
    return Roofline(_points(workload, rows, evaluator, kernels), bandwidth, compute)


def _points(workload: Workload, rows: Integers, evaluator: Evaluator, kernels: list[KernelTime]) -> list[RooflinePoint]:
    flops, kernel = evaluator.amounts("flops"), workload.kernel[rows]
    if np.isnan(flops).all():
        return []
    numbers = {name: number for number, name in enumerate(workload.kernel_names)}
    order = [numbers[each.name] for each in kernels]

    def flops_per(variable: str) -> list[float | None]:
        amounts = evaluator.amounts(variable)
        both = np.isfinite(flops + amounts)
        above, below = (np.bincount(kernel[both], x[both], len(workload.kernel_names))[order] for x in (flops, amounts))
        return [x / y if y else None for x, y in zip(above.tolist(), below.tolist(), strict=True)]

    gflops = flops_per("ns")
    intensity = {level: flops_per(f"{level}_bytes") for level in _LEVELS}
    return [
        RooflinePoint(each.name, gflops[place], {level: intensity[level][place] for level in _LEVELS})
        for place, each in enumerate(kernels)
    ]


def _ceilings(workload: Workload) -> dict[str, float]:
    """The first device's, as a dispatch's GPU number need not be the device number of roofline.csv."""
    first = workload.ceilings[0] if workload.ceilings else {}
    return {column: ceiling for column, ceiling in sorted(first.items()) if 0 < ceiling < math.inf}
