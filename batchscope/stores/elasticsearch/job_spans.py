"""Selects the rows of any number of jobs, each within its own time. A query may hold only about 1,000 clauses."""

from collections import defaultdict
from collections.abc import Sequence

from batchscope.schemas.documents import Between, JobSpan
from batchscope.stores.elasticsearch import search
from batchscope.stores.elasticsearch.client import Client
from batchscope.stores.elasticsearch.indices import Json

TIME = "@timestamp"
# Each takes up to four clauses.
MAX_TIMED = 200


def queries(client: Client, pattern: str, rows: Json, jobs: Sequence[JobSpan] | None) -> list[Json]:
    """Those of the rows that are these jobs', as queries that select no row twice. Nearly always there is one."""
    if jobs is None:
        return [rows]
    whole = [job for job in jobs if job.time == Between()]
    timed = [job for job in jobs if job.time != Between()]
    if len(timed) > MAX_TIMED:
        within, timed = _sort_out(client, pattern, rows, timed)
        whole += within
    parts = [list(map(_timed, timed[first : first + MAX_TIMED])) for first in range(0, len(timed), MAX_TIMED)] or [[]]
    parts[0] += _by_id(whole)
    return [search.all_of([rows, search.any_of(part)]) for part in parts]


def _sort_out(client: Client, pattern: str, rows: Json, jobs: list[JobSpan]) -> tuple[list[JobSpan], list[JobSpan]]:
    """The jobs whose id has no row outside their time, and those whose id has. Jobs without rows are left out."""
    edges = {edge: {edge: {"field": TIME}} for edge in ("min", "max")}
    query = search.all_of([rows, search.any_of(_by_id(jobs))])
    found = {
        (bucket["key"]["cluster"], bucket["key"]["job"]): [bucket[edge]["value"] / 1000 for edge in edges]
        for bucket in search.buckets(client, pattern, query, search.values_of(["cluster", "job"]), edges)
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


def _timed(job: JobSpan) -> Json:
    return search.all_of([*_by_id([job]), search.between(TIME, job.time, is_date=True)])
