"""Metrics of GPU workloads. A sample is one dispatch, in the minute of its start."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

KERNEL_SECONDS = Metric(
    "gpu.kernel_seconds", "delta", "seconds", "Time in kernels; a sample is one dispatch, in the minute of its start"
)
FLOAT_OPERATIONS = Metric("gpu.float_operations", "delta", "operations", "Floating-point operations of kernels")
READ_BYTES = Metric("gpu.read_bytes", "delta", "bytes", "Read by kernels from beyond the L2 cache")
WRITE_BYTES = Metric("gpu.write_bytes", "delta", "bytes", "Written by kernels to beyond the L2 cache")

GPU = Family(
    "gpu",
    ("cluster", "job", "instance", "workload", "version", "rank", "gpu"),
    by_name(KERNEL_SECONDS, FLOAT_OPERATIONS, READ_BYTES, WRITE_BYTES),
)

FAMILIES = (GPU,)
