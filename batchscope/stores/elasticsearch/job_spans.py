"""Selects the rows of any number of jobs, each within its own time. A query may hold only about 1,000 clauses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from batchscope.schemas.documents import Between, JobSpan
from batchscope.stores.elasticsearch import search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import Json

TIME = "@timestamp"
# Each takes up to five clauses.
MAX_TIMED = 160


class Tier(NamedTuple):
    """Where minutes or hours are."""

    client: Client
    pattern: str
    # The fields of a document's first and last minute.
    first: str = TIME
    last: str = TIME

    def within(self, time: Between) -> list[Json]:
        if self.first == self.last:
            return [search.between(TIME, time, is_date=True)]
        edges = ((self.first, Between(time.start)), (self.last, Between(end=time.end)))
        return [search.between(name, edge, is_date=True) for name, edge in edges if edge != Between()]

    def edges(self) -> Json:
        """As aggregations."""
        return {"min": {"min": {"field": self.first}}, "max": {"max": {"field": self.last}}}


def queries(tier: Tier, rows: Json, jobs: Sequence[JobSpan] | None) -> list[Json]:
    """Those of the rows that are these jobs', as queries that select no row twice. Nearly always there is one."""
    if jobs is None:
        return [rows]
    whole = [job for job in jobs if job.time == Between()]
    timed = [job for job in jobs if job.time != Between()]
    if len(timed) > MAX_TIMED:
        within, timed = _sort_out(tier, rows, timed)
        whole += within
    clauses = [search.all_of([*_by_id([job]), *tier.within(job.time)]) for job in timed]
    parts = [clauses[first : first + MAX_TIMED] for first in range(0, len(timed), MAX_TIMED)] or [[]]
    parts[0] += _by_id(whole)
    return [search.all_of([rows, search.any_of(part)]) for part in parts]


def _sort_out(tier: Tier, rows: Json, jobs: list[JobSpan]) -> tuple[list[JobSpan], list[JobSpan]]:
    """The jobs whose id has no row outside their time, and those whose id has. Jobs without rows are left out."""
    edges = tier.edges()
    query = search.all_of([rows, search.any_of(_by_id(jobs))])
    found = {
        (bucket["key"]["cluster"], bucket["key"]["job"]): [bucket[edge]["value"] / 1000 for edge in edges]
        for bucket in search.buckets(tier.client, tier.pattern, query, search.values_of(["cluster", "job"]), edges)
    }
    within, timed = [], []
    for job in jobs:
        if times := found.get((job.cluster, job.job)):
            start, end = job.time.start or 0, float("inf") if job.time.end is None else job.time.end
            if start <= times[0] and times[1] < end:
                within.append(job)
            elif start <= times[1] and times[0] < end:
                timed.append(job)
    return within, timed


def _by_id(jobs: Sequence[JobSpan]) -> list[Json]:
    by_cluster: defaultdict[str, list[str]] = defaultdict(list)
    for job in jobs:
        by_cluster[job.cluster].append(job.job)
    return [
        search.all_of([{"term": {"cluster": name}}, search.any_term("job", ids)]) for name, ids in by_cluster.items()
    ]
