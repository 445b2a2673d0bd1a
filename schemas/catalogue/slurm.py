"""Metrics of Slurm's profiles."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

TASK = Family(
    "task",
    ("cluster", "job", "step", "instance", "task"),
    by_name(
        Metric("task.cpu_seconds", "delta", "seconds", "CPU time used"),
        Metric("task.cpu_cores", "gauge", "cores", "CPU time over elapsed time; 1 is one busy core"),
        Metric("task.rss_bytes", "gauge", "bytes", "Resident memory"),
        Metric("task.vm_bytes", "gauge", "bytes", "Virtual memory"),
        Metric("task.read_bytes", "delta", "bytes", "Bytes through read calls, whatever the device"),
        Metric("task.write_bytes", "delta", "bytes", "Bytes through write calls, whatever the device"),
    ),
    sampled=True,
)

FAMILIES = (TASK,)
