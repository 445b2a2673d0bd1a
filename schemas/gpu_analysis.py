"""The results of analysing a GPU workload. None is a blank; no number here is ever NaN or infinite."""

from typing import Literal

from msgspec import Struct

Average = Literal["sums", "mean"]
Normalise = Literal["kernel", "wave", "cycle", "second"]

SPEED_OF_LIGHT = "2.1"


class KernelTime(Struct):
    name: str
    count: int
    total_ns: float
    mean_ns: float
    median_ns: float
    percent: float | None


class DispatchTime(Struct):
    dispatch: int
    kernel: str
    gpu: int
    rank: int
    duration_ns: float


class Total(Struct):
    """One GPU of one rank, or with `gpu` None all the GPUs of the rank."""

    rank: int
    gpu: int | None
    dispatches: int
    total_ns: float


class Metric(Struct):
    name: str
    value: float | None
    # Over the dispatches.
    min: float | None
    max: float | None
    unit: str
    peak: float | None
    percent_of_peak: float | None
    # Further columns of a loaded definition, such as quartiles, by their label.
    other: dict[str, float | None] = {}


class Table(Struct):
    # The profiler's number for it, as in "17.1".
    id: str
    title: str
    metrics: list[Metric]


class RooflinePoint(Struct):
    kernel: str
    gflops: float | None
    # Operations per byte at "hbm", "l2", "l1" and "lds".
    intensity: dict[str, float | None]


class Roofline(Struct):
    # In the order of the top kernels. Empty without floating-point counters.
    points: list[RooflinePoint]
    # Measured ceilings, empty without a roofline.csv: GB/s by the levels of `intensity`, and 10^9 operations a second
    # by type, as in "FP32" and "MFMA F16".
    bandwidth: dict[str, float]
    compute: dict[str, float]


class Doubt(Struct):
    """A reason to distrust some of the numbers."""

    cause: str
    fix: str


class Analysis(Struct):
    average: Average
    normalise: Normalise
    # With the overrides applied.
    system: dict[str, str]
    # These and all that follows cover the dispatches that pass the filters.
    dispatches: int
    total_ns: float
    # Every kernel, the one with the most time first.
    kernels: list[KernelTime]
    top_dispatches: list[DispatchTime]
    gpus: list[Total]
    ranks: list[Total]
    tables: list[Table]
    roofline: Roofline
    warnings: list[Doubt]
    # A line for each definition that could not be used, with the reason.
    skipped: list[str]


class Change(Struct):
    """A side that lacks the metric is None, and so is `percent`."""

    name: str
    unit: str
    current: float | None
    baseline: float | None
    percent: float | None


class TableChange(Struct):
    id: str
    title: str
    metrics: list[Change]


class Comparison(Struct):
    average: Average
    normalise: Normalise
    # Mean nanoseconds per call.
    kernels: list[Change]
    tables: list[TableChange]
    # The kernels that slowed down by more than the limit, the worst first.
    regressions: list[Change]
    warnings: list[Doubt]
