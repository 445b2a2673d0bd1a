"""Writes the ledger's records to a store, as they come. It never reads the store."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from batchscope.processors.jobs import released
from batchscope.schemas.collections import slurm
from batchscope.schemas.collections.ledger import FOR_EVER, HOURS, LEDGER, QUEUED_UNSEEN_SECONDS, sort_id
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.documents import Document, Store
from batchscope.schemas.job import FAILURES, HOUR, Job, JobHour, nodes_of
from batchscope.schemas.stream import Record


class LedgerSink:
    """The store stays its owner's to close. With `slurm_index`, the `slurm-jobs` index is kept up as well."""

    def __init__(self, store: Store, *, slurm_index: bool) -> None:
        self._store = store
        self._slurm_index = slurm_index

    def write(self, records: Sequence[Record]) -> list[DeadLetter]:
        jobs = [record for record in records if isinstance(record, Job)]
        hours = [record for record in records if isinstance(record, JobHour)]
        refused = self._store.put(LEDGER, [Document(job.id, job.revision, _body(job)) for job in jobs])
        refused += self._store.put(HOURS, [Document(hour.id, hour.revision, _hour_body(hour)) for hour in hours])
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


def _hour_body(hour: JobHour) -> dict[str, Any]:
    is_number = hour.job.isascii() and hour.job.isdecimal() and len(hour.job) < 16
    return _present(hour) | ({"job_number": int(hour.job)} if is_number else {})


def _present(record: Job | JobHour) -> dict[str, Any]:
    return {name: value for name, value in structs.asdict(record).items() if value is not None and value != ()}


def _body(job: Job) -> dict[str, Any]:
    body = _present(job)
    body["sort_id"], body["listed"], body["queued"] = sort_id(job), job.is_listed, job.is_queued
    body["members"] = job.elements or 1
    start, end = _held(job)
    if end and job.in_totals:
        _add_usage(body, job, start, end)
    if job.nodes or job.slot:
        body["node_names"] = nodes_of(job)
    if job.partition:
        body["partitions"] = job.partition.split(",")
    if job.pending_reason or (job.hold_reason and job.status in ("held", "removed")):
        body["reason"] = f"{job.pending_reason or ''} {job.hold_reason or ''}"
    if not job.is_queued:
        body["open_until"] = job.ended_at or job.seen_at or end
    elif job.scheduler == "htcondor" and job.status != "running":
        body["open_until"] = FOR_EVER
    else:
        body["open_until"] = max(job.seen_at or 0, end) + QUEUED_UNSEEN_SECONDS
    return body


def _add_usage(body: dict[str, Any], job: Job, start: int, end: int) -> None:
    """The record's figures in the form that a store can add up."""
    body["held_from"], body["held_until"] = start, end
    if job.run_times:
        body["held_from"], body["held_until"] = min(start, job.run_times[0]), max(end, job.run_times[-1])
        body["placed_until"] = body["held_until"]
    if job.memory_bytes and job.wall_seconds is not None:
        body["memory_gb_hours"] = job.memory_bytes / 2**30 * job.wall_seconds / HOUR
    if job.wasted_core_hours is not None:
        body["measured_core_hours"] = job.core_hours
    if job.wasted_gpu_hours is not None:
        body["measured_gpu_hours"] = job.gpu_hours
    if job.energy_joules is not None:
        body["metered_core_hours"] = job.core_hours or 0.0
        body["estimated_energy_joules"] = job.estimated_energy_joules or 0.0
    lacks_hours = job.core_hours is None and (job.scheduler == "slurm" or job.cores is not None)
    if (job.started_at or job.wall_seconds) and (lacks_hours or "AllocTRES" in job.missing_columns):
        body["incomplete_runs"] = 1
    if job.ends_job:
        body["jobs"] = job.elements or 1
        if job.status in FAILURES:
            body["failed_jobs"] = body["jobs"]
        if job.queue_wait_seconds is not None:
            body["started_jobs"], body["wait_seconds"] = 1, job.queue_wait_seconds


def _held(job: Job) -> tuple[int, int]:
    """When it first started, and when it last held anything. Saved output may have only the elapsed time."""
    wall = round(min(job.wall_seconds or 0, FOR_EVER))
    start = job.first_started_at or job.started_at
    if job.ended_at:
        return min(start or max(job.ended_at - wall, 0), job.ended_at), job.ended_at
    if start is None and not (wall and job.submitted_at):
        return 0, 0
    start = start or job.submitted_at or 0
    # An HTCondor job that has started again has also waited in between.
    return start, max(start + wall, (job.seen_at or 0) if job.first_started_at else 0)
