"""Metrics of the host agent. What a job itself uses goes into the `task` family."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

PERCENTAGES = {
    "cpu_load_percent": "One-minute load average over the number of CPUs; it can pass 100",
    "cpu_idle_percent": "CPU time idle or waiting for I/O",
    "cpu_used_percent": "CPU time not idle",
    "memory_used_percent": "Memory that is not available to new programs",
    "system_disk_used_percent": "Space used on the system disk",
    "data_disk_used_percent": "Space used on the data disk",
}
RATES = {
    "network_received_bytes_per_second": "Received by the network interfaces",
    "network_sent_bytes_per_second": "Sent by the network interfaces",
    "disk_read_bytes_per_second": "Read from the local disks",
    "disk_write_bytes_per_second": "Written to the local disks",
}

HOST = Family(
    "host",
    ("cluster", "group", "instance"),
    by_name(
        *(Metric(f"host.{name}", "gauge", "percent", text) for name, text in PERCENTAGES.items()),
        *(Metric(f"host.{name}", "gauge", "bytes per second", text) for name, text in RATES.items()),
    ),
    sampled=True,
)

JOB_HOST = Family(
    "job_host",
    ("cluster", "job", "instance"),
    by_name(
        *(
            Metric(f"job_host.{name}", "gauge", "percent", f"{text}. Of the whole node, while the job ran there")
            for name, text in PERCENTAGES.items()
        )
    ),
    sampled=True,
)

# The `step` and `task` of a job's own use. Slurm's steps are numbers, `batch`, `extern` or `interactive`.
AGENT_STEP = "host"
AGENT_TASK = "all"

FAMILIES = (HOST, JOB_HOST)
