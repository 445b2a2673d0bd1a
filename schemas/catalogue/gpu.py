"""Metrics of GPU workloads."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

GPU = Family(
    "gpu",
    ("cluster", "job", "instance", "workload", "gpu"),
    by_name(Metric("gpu.kernel_seconds", "delta", "seconds", "Time in kernels; a sample is one dispatch")),
)

FAMILIES = (GPU,)
