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
        Metric("task.major_faults", "delta", "faults", "Page faults that read from disk; short when a child exits"),
        Metric("task.gpu_memory_bytes", "gauge", "bytes", "GPU memory in use"),
        Metric("task.gpu_utilization_percent", "gauge", "percent", "GPU use; 100 is one busy GPU"),
    ),
    sampled=True,
)

# The whole node, whatever runs on it. A sample's origin is the step that recorded it, as JOB.STEP.
NODE = Family(
    "node",
    ("cluster", "instance"),
    by_name(
        Metric("node.power_watts", "gauge", "watts", "Power drawn by the node"),
        Metric("node.gpu_power_watts", "gauge", "watts", "Power drawn by all the node's GPUs"),
        Metric("node.lustre_reads_per_second", "gauge", "reads per second", "Reads on all Lustre mounts"),
        Metric("node.lustre_writes_per_second", "gauge", "writes per second", "Writes on all Lustre mounts"),
        Metric("node.lustre_read_bytes_per_second", "gauge", "bytes per second", "Data read from Lustre"),
        Metric("node.lustre_write_bytes_per_second", "gauge", "bytes per second", "Data written to Lustre"),
        Metric("node.network_received_bytes_per_second", "gauge", "bytes per second", "Data from the interconnect"),
        Metric("node.network_sent_bytes_per_second", "gauge", "bytes per second", "Data to the interconnect"),
        Metric("node.network_received_packets_per_second", "gauge", "packets per second", "Packets received"),
        Metric("node.network_sent_packets_per_second", "gauge", "packets per second", "Packets sent"),
    ),
    sampled=True,
)

FAMILIES = (TASK, NODE)
