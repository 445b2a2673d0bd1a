"""The clusters' current figures, as gauges with a bounded number of series."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from batchscope.query import alerts, overview, statistics, usage
from batchscope.query.jobs import ledger
from batchscope.query.statistics import Result, Wanted
from batchscope.query.viewer import Viewer
from batchscope.schemas.documents import Store
from batchscope.schemas.errors import Forbidden
from batchscope.schemas.job import HOUR
from batchscope.schemas.statistics import MINUTE

MAX_CLUSTERS, MAX_SERIES = 50, 200
# A minute of samples is whole this long after its start. One that is older than the second says nothing of now.
SETTLED_SECONDS, STALE_SECONDS = 90, 600
HELP = {
    "jobs": "Jobs in the queue. One that waits for several partitions counts in each.",
    "nodes": "Slurm's nodes.",
    "slots": "HTCondor's slots.",
    "allocated_cores": "Cores that running jobs hold.",
    "allocated_gpus": "GPUs that running jobs hold.",
    "busy_cores": "Cores that the sampled jobs keep busy.",
    "busy_gpus": "GPUs that are busy, on the nodes that have an agent.",
    "last_day_core_seconds": "Core time of the last 24 hours: held, the part whose waste is known, and wasted.",
    "last_day_gpu_seconds": "GPU time of the last 24 hours: held, the part whose waste is known, and wasted.",
    "user_jobs": "Jobs in the queue, of the users who have the most.",
    "data_age_seconds": "The time since the start of the newest minute from each source.",
    "alerts": "Alerts that are raised. Absent while the alert service does not run.",
    "alert_service_up": "1 if the alert service has lately gone through its rules.",
}
# Each gauge with the scheduler, the metric, its filter, and the dimensions by their labels.
_OF_POLLS: Sequence[tuple[str, str | None, str, Wanted, dict[str, str]]] = (
    ("jobs", "slurm", "queue.jobs", {}, {"state": "state", "partition": "partition"}),
    ("jobs", "htcondor", "jobs.count", {}, {"state": "status"}),
    ("nodes", None, "sinfo.nodes", {}, {"state": "state"}),
    ("slots", None, "slots.count", {}, {"type": "type", "state": "state"}),
    ("allocated_cores", "slurm", "queue.allocated_cpus", {}, {}),
    ("allocated_cores", "htcondor", "slots.cpus", {"state": "Claimed"}, {}),
    ("allocated_gpus", "slurm", "queue.allocated_gpus", {}, {}),
    ("allocated_gpus", "htcondor", "slots.gpus", {"state": "Claimed"}, {}),
)
_OF_USERS = (("slurm", "queue.jobs", "state"), ("htcondor", "jobs.count", "status"))
_OF_SAMPLES = (("busy_cores", "task.cpu_cores", 1), ("busy_gpus", "host_gpu.busy_percent", 100))
# By family, the source and a metric that each of its minutes has.
_SOURCES = {
    "queue": ("slurm_queue", "queue.jobs"),
    "sinfo": ("slurm_nodes", "sinfo.nodes"),
    "jobs": ("htcondor_queue", "jobs.count"),
    "slots": ("htcondor_slots", "slots.count"),
    "host": ("agents", "host.cpu_used_percent"),
    "task": ("job_samples", "task.cpu_cores"),
}


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def current(store: Store, viewer: Viewer, now: float, users: int, rules: Sequence[str]) -> Iterator[Sample]:
    """What the viewer may not see is left out."""
    spans = overview.spans(store)
    clusters = sorted(spans, key=lambda name: -spans[name].end)[:MAX_CLUSTERS]
    for cluster in clusters:
        for name, labels, value in _of_cluster(store, viewer, cluster, now, users):
            yield Sample(name, {"cluster": cluster, **labels}, value)
    if viewer.is_admin:
        yield from _of_last_day(store, now)
    is_running = alerts.service(store, now).is_running
    yield Sample("alert_service_up", {}, is_running)
    if is_running:
        counts = Counter(alert.rule for alert in alerts.raised(store, viewer))
        yield from (Sample("alerts", {"rule": rule}, counts[rule]) for rule in rules)


def _of_cluster(store: Store, viewer: Viewer, cluster: str, now: float, users: int) -> Iterator[Sample]:
    def rows(metric: str, where: Wanted, by: Sequence[str], start: float, end: float) -> list[Result]:
        filters = {**where, "cluster": cluster}
        try:
            return list(statistics.query(store, metric, where=filters, by=by, start=start, end=end, viewer=viewer))
        except Forbidden:
            return []

    def latest(metric: str, where: Wanted, by: Sequence[str]) -> list[Result]:
        minute = newest.get(metric.partition(".")[0])
        return [] if minute is None else rows(metric, where, by, minute, minute + MINUTE)

    newest = {}
    for family, (source, metric) in _SOURCES.items():
        if span := statistics.data_span(store, metric, {"cluster": cluster}, viewer=viewer):
            newest[family] = span[1]
            yield Sample("data_age_seconds", {"source": source}, max(now - span[1], 0))
    for name, scheduler, metric, where, by in _OF_POLLS:
        found = sorted(latest(metric, where, list(by.values())), key=lambda row: -(row.total or 0))
        own = {"scheduler": scheduler} if scheduler else {}
        for row in found[:MAX_SERIES]:
            yield Sample(name, own | {label: row.keys[key] for label, key in by.items()}, row.total or 0)
        if rest := found[MAX_SERIES:]:
            yield Sample(name, own | dict.fromkeys(by, overview.OTHERS), sum(row.total or 0 for row in rest))
        # A poll with no claimed slot has measured that there is none.
        if where and not found and "slots" in newest:
            yield Sample(name, own, 0)
    for scheduler, metric, state in _OF_USERS if users else ():
        found = latest(metric, {} if viewer.is_admin else {"user": viewer.user or ""}, ["user", state])
        totals = Counter[str]()
        for row in found:
            totals[row.keys["user"]] += round(row.total or 0)
        most = dict(totals.most_common(users))
        for row in (row for row in found if row.keys["user"] in most):
            labels = {"scheduler": scheduler, "user": row.keys["user"], "state": row.keys[state]}
            yield Sample("user_jobs", labels, row.total or 0)
    for name, metric, unit in _OF_SAMPLES:
        if found := rows(metric, {}, [], now - STALE_SECONDS, now - SETTLED_SECONDS):
            yield Sample(name, {}, (found[-1].total or 0) / unit)


def _of_last_day(store: Store, now: float) -> Iterator[Sample]:
    found = usage.totals(ledger.of(store), {}, ["cluster"], [int(now) - 24 * HOUR, int(now)], now=0)
    for _, (cluster,), amounts in list(found)[:MAX_CLUSTERS]:
        for unit in ("core", "gpu"):
            for part, start in {"held": "", "measured": "measured_", "wasted": "wasted_"}.items():
                if (hours := amounts.get(f"{start}{unit}_hours")) is not None:
                    yield Sample(f"last_day_{unit}_seconds", {"cluster": cluster or "", "part": part}, hours * HOUR)
