"""Metrics of an HTCondor pool."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

JOBS = Family(
    "jobs",
    ("cluster", "schedd", "group", "user", "status"),
    by_name(Metric("jobs.count", "gauge", "jobs", "Jobs in the queue")),
)

FAMILIES = (JOBS,)
