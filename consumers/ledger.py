"""Writes the ledger's records to a store, as they come. It never reads the store."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from batchscope.processors.jobs import released
from batchscope.schemas.collections import slurm
from batchscope.schemas.collections.ledger import FOR_EVER, HOURS, LEDGER
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.job import Job, JobHour
from batchscope.schemas.stream import Record

_CONDOR_ID = re.compile(r"(\d+)\.(\d+)(@.*)", re.DOTALL)


class LedgerSink:
    """The store stays its owner's to close. With `slurm_index`, the `slurm-jobs` index is kept up as well."""

    def __init__(self, store: Store, *, slurm_index: bool) -> None:
        self._store = store
        self._slurm_index = slurm_index

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        jobs = [record for record in records if isinstance(record, Job)]
        hours = [record for record in records if isinstance(record, JobHour)]
        refused = self._store.put(LEDGER, [Document(job.id, job.revision, _body(job)) for job in jobs])
        refused += self._store.put(HOURS, [Document(hour.id, hour.revision, _present(hour)) for hour in hours])
        if self._slurm_index:
            runs = [job for job in jobs if job.scheduler == "slurm" and job.source != "samples"]
            kept = [Document(job.id, job.revision, released.slurm_document(job)) for job in runs if job.in_totals]
            refused += self._store.put(slurm.JOBS, kept)
            for job in runs:
                if job.replaced_by:
                    self._store.delete(slurm.JOBS, [job.id], job.revision)
        return refused

    def close(self) -> None:
        """Nothing is held back."""


def _present(record: Job | JobHour) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(record).items() if value is not None and value != ()}


def _body(job: Job) -> dict[str, Any]:
    body = _present(job)
    body["sort_id"] = _sort_id(job)
    body["open_until"] = FOR_EVER if job.is_queued else job.ended_at or job.seen_at or 0
    if end := job.ended_at or (job.started_at and job.started_at + round(min(job.wall_seconds or 0, FOR_EVER))):
        body["held_from"], body["held_until"] = min(job.started_at or end, end), end
    return body


def _sort_id(job: Job) -> str:
    """A number is led by its length, so that 999 comes before 1000."""
    condor = _CONDOR_ID.fullmatch(job.job)
    numbers, rest = (condor.groups()[:2], condor[3]) if condor else ((job.job,), "")
    natural = ".".join([f"{len(number):02}{number}" for number in numbers])
    return f"{natural}{rest} {job.cluster} {job.id.removeprefix(f'{job.cluster}/{job.job}')}"
