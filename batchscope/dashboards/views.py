"""Sets of indices. Each is a data view in Kibana, and those that a panel reads are data sources in Grafana."""

from typing import NamedTuple

from batchscope.schemas.collections import condor, gpu, ledger, nodes, slurm


class View(NamedTuple):
    name: str
    collections: tuple[str, ...]
    # Without one, Kibana's time picker hides nothing.
    time_field: str | None = None

    def pattern(self, prefix: str) -> str:
        # With a wildcard, the index of a scheduler that the site does not have is no error.
        return ",".join(f"{prefix}-{collection}-v1*" for collection in self.collections)


STATISTICS = View("statistics", ("statistics",), "@timestamp")
JOBS = View("jobs", (condor.JOBS.name, condor.HISTORY.name, slurm.JOBS.name))
# HTCondor's runs are left out, as its history includes them.
ENDED_JOBS = View("ended-jobs", (condor.HISTORY.name, slurm.JOBS.name), "ended_at")
RUNS = View("condor-runs", (condor.RUNS.name,), "ended_at")
SLOTS = View("condor-slots", (condor.SLOTS.name,))
WORKLOADS = View("gpu-workloads", (gpu.WORKLOADS.name,))
KERNELS = View("gpu-kernels", (gpu.KERNELS.name,))
LEDGER = View("ledger", (ledger.LEDGER.name,))
ENDED_RUNS = View("ledger-ended", (ledger.LEDGER.name,), "ended_at")
JOB_HOURS = View("job-hours", (ledger.HOURS.name,), "last_minute")
NODES = View("nodes", (nodes.NODES.name,))

ALL = (STATISTICS, JOBS, ENDED_JOBS, RUNS, SLOTS, WORKLOADS, KERNELS, LEDGER, ENDED_RUNS, JOB_HOURS, NODES)
