"""Metrics of an HTCondor pool."""

from batchscope.schemas.catalogue.model import Family, Metric, by_name

JOBS = Family(
    "jobs",
    ("cluster", "schedd", "group", "user", "status"),
    by_name(Metric("jobs.count", "gauge", "jobs", "Jobs in the queue")),
)

SLOTS = Family(
    "slots",
    ("cluster", "type", "state", "group", "user"),
    by_name(Metric("slots.count", "gauge", "slots", "Slots that the collector lists")),
)

DAEMON = Family(
    "daemon",
    ("cluster", "type", "name"),
    by_name(Metric("daemon.up", "gauge", "", "1 if the daemon answered the poll, and 0 if it did not")),
)

FAMILIES = (JOBS, SLOTS, DAEMON)
