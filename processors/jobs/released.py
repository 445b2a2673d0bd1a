"""The shapes that jobs had before the ledger, and that other programs rely on. Both are made here from its record."""

from typing import Any

from msgspec import convert, structs

from batchscope.schemas.collections import slurm
from batchscope.schemas.job import UNKNOWN, Job
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.slurm_jobs import UNFINISHED

_SLURM_FIELDS = frozenset(slurm.JOBS.fields)
_NOT_OVER = (*UNFINISHED, UNKNOWN)


def finished(job: Job) -> FinishedJob | None:
    """The record of the `jobs` topic, if the scheduler has said that the job or run is over."""
    if job.scheduler == "slurm":
        is_over = job.status not in _NOT_OVER
    else:
        is_over = job.source == ("history" if job.run is None else "epochs")
    return convert(job, FinishedJob, from_attributes=True) if is_over else None


def slurm_document(job: Job) -> dict[str, Any]:
    """The body in the `slurm-jobs` index."""
    body = {name: value for name, value in structs.asdict(job).items() if value is not None and name in _SLURM_FIELDS}
    return body | {"accounted": job.source == "accounting"}
