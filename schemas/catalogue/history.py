"""Metrics of HTCondor's history. A sample is one job or run, at the second when it ended."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

HISTORY = Family(
    "history",
    ("cluster", "schedd", "group", "user"),
    by_name(
        Metric("history.completed_jobs", "delta", "jobs", "Jobs that exited with code 0"),
        Metric("history.failed_jobs", "delta", "jobs", "Jobs that ended with another code, or by a signal"),
        Metric("history.removed_jobs", "delta", "jobs", "Jobs that were removed"),
        Metric("history.core_seconds", "delta", "seconds", "Cores times wall time of ended jobs, over all their runs"),
        Metric("history.badput_core_seconds", "delta", "seconds", "The core-seconds whose work was thrown away"),
        Metric("history.cpu_seconds", "delta", "seconds", "CPU time of ended jobs, over all their runs"),
        Metric("history.runs", "delta", "runs", "Run attempts that ended, from the epoch history"),
    ),
    sampled=True,
)

FAMILIES = (HISTORY,)
