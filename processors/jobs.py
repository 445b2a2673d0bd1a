"""Turns each scheduler's records of what has ended into the records of the `jobs` topic."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from batchscope.schemas import usage
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJobBatch
from batchscope.schemas.stream import Folded, Record

# Added to a revision. It is above any time, so that sacct's record holds against a later one of squeue's.
ACCOUNTED = 10**12
# In characters. A record that Kafka would reject must not reach the publisher, where it would stop the worker.
MAX_TEXT_LENGTH = 50_000


class JobFold:
    """Keeps no state, so it passes on every repeat. Revisions let the subscriber choose."""

    def apply(self, records: Sequence[HistoryBatch | SlurmJobBatch]) -> Folded:
        results: list[Record] = []
        for batch in records:
            for job in _of_condor(batch) if isinstance(batch, HistoryBatch) else _of_slurm(batch):
                if sum(len(value) for value in structs.astuple(job) if isinstance(value, str)) <= MAX_TEXT_LENGTH:
                    results.append(job)
                else:
                    cause = f"the names in job {job.job[:100]} have over {MAX_TEXT_LENGTH} characters"
                    results.append(refusal(BadInput(batch.key, cause, "Correct its producer.")))
        return Folded(results)

    def expire(self, before: float) -> None:
        """There is nothing to forget."""


def _of_condor(batch: HistoryBatch) -> Iterator[FinishedJob]:
    for ad in batch.ads:
        derived: dict[str, Any] = usage.of_condor(ad)
        yield FinishedJob(
            id=f"{batch.cluster}/{ad.identity}",
            revision=ad.ended_at,
            # Every schedd keeps a job's final record, which covers all its runs. Only some keep the runs too.
            in_totals=ad.run is None,
            cluster=batch.cluster,
            scheduler="htcondor",
            job=ad.id,
            status=ad.status,
            run=ad.run,
            user=ad.user,
            group=ad.group,
            submitted_at=ad.submitted_at,
            started_at=ad.started_at,
            ended_at=ad.ended_at,
            exit_code=ad.exit_code,
            exit_signal=ad.exit_signal,
            request_cpus=ad.request_cpus,
            request_gpus=ad.request_gpus,
            request_memory_bytes=ad.request_memory_bytes,
            wall_seconds=ad.wall_seconds,
            cpu_seconds=ad.cpu_seconds,
            peak_memory_bytes=ad.memory_bytes,
            **derived,
        )


def _of_slurm(batch: SlurmJobBatch) -> Iterator[FinishedJob]:
    for job in batch.jobs:
        if job.state in UNFINISHED:
            continue
        yield FinishedJob(
            id=f"{batch.cluster}/{job.identity}",
            revision=batch.seen_at + (ACCOUNTED if job.accounted else 0),
            in_totals=True,
            cluster=batch.cluster,
            scheduler="slurm",
            job=job.id,
            status=job.state,
            run=job.run,
            user=job.user,
            group=job.group,
            account=job.account,
            partition=job.partition,
            submitted_at=job.submitted_at,
            started_at=job.started_at,
            ended_at=job.ended_at,
            exit_code=job.exit_code,
            exit_signal=job.exit_signal,
            request_cpus=job.cpus,
            request_gpus=job.gpus,
            request_memory_bytes=job.memory_bytes or None,
            cpu_seconds=job.cpu_seconds,
            peak_memory_bytes=job.peak_memory_bytes,
            **usage.of_slurm(job, batch.seen_at),
        )
