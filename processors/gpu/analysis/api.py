"""What the rest of the program asks of GPU analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from batchscope.schemas.arrays import Floats
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.gpu_analysis import Analysis, Average, Comparison, Normalise


@dataclass(frozen=True)
class Options:
    """An empty filter passes everything."""

    # Each is a kernel's whole name in any tool's spelling or, failing that, a part of some names.
    kernels: tuple[str, ...] = ()
    dispatches: tuple[int, ...] = ()
    gpus: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    normalise: Normalise = "kernel"
    average: Average = "sums"
    # sysinfo.csv fields. They go over those given at import. The warnings call the flag `--set FIELD=VALUE`.
    overrides: Mapping[str, str] = field(default_factory=dict)
    definitions: Path | None = None


def counters_needed(options: Options) -> set[str]:
    """The keys of `Workload.counters` that any function here may read, on any architecture."""
    raise NotImplementedError


def analyse(workload: Workload, options: Options) -> Analysis:
    """Raises BadInput for no dispatches, and WrongUsage for a bad override or filters that pass nothing."""
    raise NotImplementedError


def by_kernel(workload: Workload, options: Options, top: int) -> dict[str, Analysis]:
    """For each of the `top` kernels by time, what `analyse` gives when filtered to that kernel."""
    raise NotImplementedError


def compare(current: Analysis, baseline: Analysis, fail_over: float | None = None) -> Comparison:
    """`fail_over` is the percentage by which a kernel's time per call must grow to be a regression."""
    raise NotImplementedError


def rates(workload: Workload) -> dict[str, Floats]:
    """Each dispatch's "flops", "read_bytes" and "written_bytes", NaN where a counter is missing."""
    raise NotImplementedError
