"""Keeps a document for each run of a Slurm job."""

from collections import defaultdict
from collections.abc import Sequence

from batchscope.consumers.slurm import runs
from batchscope.schemas.collections.slurm import JOBS
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Between, Store, Where
from batchscope.schemas.slurm_jobs import UNFINISHED, SlurmJobBatch
from batchscope.schemas.stream import Record


class SlurmJobSink:
    """A cluster's batches share a partition, so one sink at a time merges them. The store stays its owner's."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        refused = []
        for batch in records:
            if not isinstance(batch, SlurmJobBatch):
                continue
            if batch.jobs:
                refused += self._merge(batch)
            if batch.ends_queue:
                refused += self._mark_missing(batch)
        return refused

    def close(self) -> None:
        """Nothing is held back."""

    def _merge(self, batch: SlurmJobBatch) -> list[DeadLetter]:
        by_job: defaultdict[str, list[runs.Run]] = defaultdict(list)
        where: Where = {"cluster": batch.cluster, "job": sorted({job.id for job in batch.jobs})}
        for document in self._store.find(JOBS, where, fields=["merged"]):
            run = runs.stored(document)
            by_job[run.job.id].append(run)
        for job in batch.jobs:
            known, new = by_job[job.id], runs.first_seen(batch.cluster, job, batch.seen_at)
            same = next((index for index, run in enumerate(known) if runs.is_same(run.job, job)), None)
            if same is None:
                known.append(new)
            else:
                known[same] = runs.merge(known[same], new)
        documents = []
        for known in by_job.values():
            # Older releases of sacct do not count restarts: there a run follows the one before it.
            number = -1
            for run in sorted(known, key=lambda run: run.job.submitted_at or run.job.started_at or 0):
                number = number + 1 if run.job.run is None else run.job.run
                documents.append(runs.document(batch.cluster, run, number))
        return self._store.put(JOBS, documents)

    def _mark_missing(self, batch: SlurmJobBatch) -> list[DeadLetter]:
        where: Where = {"cluster": batch.cluster, "status": list(UNFINISHED), "seen_at": Between(end=batch.seen_at)}
        documents = []
        for document in self._store.find(JOBS, where, fields=["merged", "run"]):
            run = runs.stored(document)
            run.missed_at = batch.seen_at
            documents.append(runs.document(batch.cluster, run, document.body["run"]))
        return self._store.put(JOBS, documents)
