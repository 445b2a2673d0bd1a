"""The changes to job scripts that would save most."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from batchscope.query.jobs.advice import Advice, Evidence, advise
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.schemas.documents import Store, Where
from batchscope.schemas.job import Job, node_count

JOBS_LOOKED_AT, SCRIPTS_LOOKED_AT, CHANGES = 200, 8, 3


class Change(NamedTuple):
    # The script's most wasteful job, and the advice for it.
    worst: Job
    advice: Advice
    jobs: int
    wasted_core_hours: float


def from_the_record(job: Job) -> list[Advice]:
    return advise(Evidence(job, job, [], node_count(job) or None, None, None))


def best(
    records: Store,
    where: Where,
    is_wanted: Callable[[Job], bool] = lambda _: True,
    advice_for: Callable[[Job], list[Advice]] = from_the_record,
) -> list[Change]:
    """Jobs of one name are taken to be of one script."""
    alike: defaultdict[tuple[str | None, str], list[Job]] = defaultdict(list)
    for job in records.first(LEDGER, {**where, "listed": True}, ["-wasted_core_hours"], JOBS_LOOKED_AT, Job):
        if job.in_totals and job.wasted_core_hours and is_wanted(job):
            alike[job.user, job.title].append(job)
    scripts = sorted(alike.values(), key=lambda jobs: -_wasted(jobs))[:SCRIPTS_LOOKED_AT]
    advised = (
        Change(jobs[0], advice[0], len(jobs), _wasted(jobs)) for jobs in scripts if (advice := advice_for(jobs[0]))
    )
    return list(islice(advised, CHANGES))


def _wasted(jobs: list[Job]) -> float:
    return sum(job.wasted_core_hours or 0 for job in jobs)
