"""Metrics of GPU workloads."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

KERNEL_SECONDS = Metric(
    "gpu.kernel_seconds", "delta", "seconds", "Time in kernels; a sample is one dispatch, in the minute of its start"
)

GPU = Family("gpu", ("cluster", "job", "instance", "workload", "gpu"), by_name(KERNEL_SECONDS))

FAMILIES = (GPU,)
