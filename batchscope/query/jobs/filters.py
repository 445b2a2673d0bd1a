"""Turns filters on what only the ledger knows into the jobs whose rows are wanted."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from batchscope.query.jobs import ids, ledger
from batchscope.schemas.catalogue import Family
from batchscope.schemas.documents import Between, JobSpan, Store, Where
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.job import Job

Filters = Mapping[str, list[str]]

FACTS = ("user", "account", "partition")
IDS_AT_ONCE = 20_000
_FIELDS = ("id", "array_id", "samples_from", "samples_until")


class Selected(NamedTuple):
    """By the family's dimensions alone, and within that by these jobs, if any are given."""

    where: Filters
    jobs: list[JobSpan] | None = None


def facts_of(family: Family) -> tuple[str, ...]:
    """The keys that this family can be filtered by besides its dimensions."""
    return tuple(fact for fact in FACTS if "job" in family.dimensions and fact not in family.dimensions)


def resolve(store: Store, family: Family, filters: Filters, span: Between, *, timed: bool = False) -> Selected | None:
    """None if no job matches.

    A job whose id was used again gets only the rows of its own time. With `timed` every job does, since an id can
    be used again by a job that the ledger does not have.
    """
    facts = {name: values for name, values in filters.items() if name in facts_of(family)}
    where = {name: values for name, values in filters.items() if name not in facts}
    if not all(filters.values()):
        return None
    typed = where.pop("job", []) if facts or any(map(ids.is_alias, where.get("job", ()))) else []
    if not (facts or typed):
        if "job" in where:
            where["job"] = [_sampled_id(store, family, job, where) for job in where["job"]]
        return Selected(where)

    jobs = ledger.of(store)
    # Without facts, only ids such as 103_0 need their records.
    plain = [] if facts else [job for job in typed if not ids.is_alias(job)]
    records = recorded(jobs, facts, where.get("cluster"), [job for job in typed if job not in plain], span)
    reused = {(job.cluster, job.job) for job in records} if timed else _reused(jobs, records)
    spans = [JobSpan(job.cluster, job.job) for job in records if (job.cluster, job.job) not in reused]
    spans += [
        JobSpan(job.cluster, job.job, Between(job.samples_from, job.samples_until))
        for job in records
        if (job.cluster, job.job) in reused and job.samples_from is not None
    ]
    for job in (_sampled_id(store, family, job, where) for job in plain):
        spans += [JobSpan(name, job) for name in store.dimension_values(family.name, "cluster", {"job": [job]})]
    return Selected(where, joined) if (joined := list(_joined(spans))) else None


def recorded(jobs: Store, facts: Filters, clusters: list[str] | None, typed: Sequence[str], span: Between) -> list[Job]:
    """The records that match, and have one of the typed ids if there are any."""
    common: Where = {"in_totals": True, **({"cluster": clusters} if clusters else {})}
    if span.start is not None:
        common = {**common, "open_until": Between(span.start)}
    found: dict[str, Job] = {}
    for text, id_ in [(text, ids.exactly(text)) for text in typed] or [("", {})]:
        own = list(ledger.records(jobs, {**common, **facts, **id_}, _FIELDS))
        if ids.is_bare(text):
            _only_one(text, sorted({job.job for job in own}))
        found |= {job.id: job for job in own}
    return list(found.values())


def _reused(jobs: Store, records: list[Job]) -> set[tuple[str, str]]:
    """The clusters and ids under which the ledger also has a record that is not among these."""
    chosen, names = {job.id for job in records}, sorted({job.job for job in records})
    return {
        (other.cluster, other.job)
        for first in range(0, len(names), IDS_AT_ONCE)
        for other in ledger.records(jobs, {"job": names[first : first + IDS_AT_ONCE], "in_totals": True}, ["id"])
        if other.id not in chosen
    }


def _joined(spans: Iterable[JobSpan]) -> Iterator[JobSpan]:
    """Two runs of a job can share a minute, which must count once."""
    by_job: defaultdict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for cluster, job, (start, end) in spans:
        by_job[cluster, job].append((start or 0, math.inf if end is None else end))
    for (cluster, job), times in by_job.items():
        joined: list[tuple[float, float]] = []
        for start, end in sorted(times):
            if joined and start <= joined[-1][1]:
                joined[-1] = joined[-1][0], max(end, joined[-1][1])
            elif start < end:
                joined.append((start, end))
        yield from (JobSpan(cluster, job, Between(a or None, None if b == math.inf else b)) for a, b in joined)


def _sampled_id(store: Store, family: Family, job: str, where: Filters) -> str:
    if not ids.is_bare(job):
        return job
    others = {name: values for name, values in where.items() if name != "job"}
    return _only_one(job, store.dimension_values(family.name, "job", others, starting=f"{job}@"))


def _only_one(job: str, matches: list[str]) -> str:
    if len(matches) > 1:
        raise WrongUsage(f"job {job}", "several schedds have such a job", f"Name one of {', '.join(matches)}.")
    return matches[0] if matches else job
