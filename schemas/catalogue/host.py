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
        Metric("host.cpu_energy_joules", "delta", "joules", "Used by the processors and the memory, by RAPL"),
        Metric("host.gpu_energy_joules", "delta", "joules", "Used by all the GPUs"),
        Metric("host.unassigned_energy_joules", "delta", "joules", "The part of those two that went to no job"),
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


def _of_a_gpu(family: str) -> list[Metric]:
    return [
        Metric(f"{family}.busy_percent", "gauge", "percent", "Time in which any kernel ran"),
        Metric(f"{family}.sm_active_percent", "gauge", "percent", "Multiprocessors that had work; Hopper and later"),
        Metric(f"{family}.memory_used_bytes", "gauge", "bytes", "GPU memory in use"),
        Metric(f"{family}.memory_total_bytes", "gauge", "bytes", "GPU memory in all"),
        Metric(f"{family}.power_watts", "gauge", "watts", "Power drawn by the GPU"),
        Metric(f"{family}.energy_joules", "delta", "joules", "Energy used by the GPU"),
    ]


HOST_GPU = Family(
    "host_gpu",
    ("cluster", "group", "instance", "model", "gpu"),
    by_name(
        *_of_a_gpu("host_gpu"),
        Metric("host_gpu.sm_occupancy_percent", "gauge", "percent", "Warps that were active; Hopper and later"),
        Metric("host_gpu.tensor_active_percent", "gauge", "percent", "Time in tensor operations; Hopper and later"),
        Metric("host_gpu.memory_active_percent", "gauge", "percent", "Use of the memory's bandwidth"),
    ),
    sampled=True,
)

# A sample has either the GPU's figures, or one of the three reasons why they are not the job's.
JOB_GPU = Family(
    "job_gpu",
    ("cluster", "job", "instance", "model", "gpu"),
    by_name(
        *_of_a_gpu("job_gpu"),
        Metric("job_gpu.idle_energy_joules", "delta", "joules", "The GPU's energy, times the share of time it idled"),
        Metric("job_gpu.shared", "gauge", "GPUs", "1 while other jobs have the GPU too"),
        Metric("job_gpu.disputed", "gauge", "GPUs", "1 while the job's claim and the GPUs' processes disagree"),
        Metric("job_gpu.unmatched", "gauge", "GPUs", "1 while a GPU of the job cannot be told among the node's"),
    ),
    sampled=True,
)

JOB_ENERGY = Family(
    "job_energy",
    ("cluster", "job", "instance"),
    by_name(
        Metric(
            "job_energy.estimated_cpu_joules", "delta", "joules", "host.cpu_energy_joules, shared out by CPU time used"
        )
    ),
    sampled=True,
)

# The `step` and `task` of a job's own use. Slurm's steps are numbers, `batch`, `extern` or `interactive`.
AGENT_STEP = "host"
AGENT_TASK = "all"

FAMILIES = (HOST, JOB_HOST, HOST_GPU, JOB_GPU, JOB_ENERGY)
