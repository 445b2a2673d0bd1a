"""Slurm's queue and nodes, counted once a minute."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

QUEUE = Family(
    "queue",
    ("cluster", "partition", "account", "user", "state"),
    by_name(
        Metric("queue.jobs", "gauge", "jobs", "Slurm jobs that have not ended, each array element counted"),
        Metric("queue.allocated_cpus", "gauge", "CPUs", "CPUs of running jobs"),
        Metric("queue.allocated_gpus", "gauge", "GPUs", "GPUs of running jobs"),
        Metric("queue.allocated_memory_bytes", "gauge", "bytes", "Memory of the running jobs that state a limit"),
        Metric("queue.pending_cpus", "gauge", "CPUs", "CPUs that pending jobs ask for"),
    ),
    sampled=True,
)

NODES = Family(
    "sinfo",
    ("cluster", "state"),
    by_name(
        Metric("sinfo.nodes", "gauge", "nodes", "Slurm nodes in this state, each once whatever its partitions"),
        Metric("sinfo.cpus", "gauge", "CPUs", "All CPUs of those nodes"),
    ),
    sampled=True,
)

FAMILIES = (QUEUE, NODES)
