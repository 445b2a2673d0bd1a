"""Merges what the commands say of one run of a job, in whatever order it comes, and makes its document."""

from typing import Any

import msgspec
from msgspec import Struct, structs

from batchscope.schemas import usage
from batchscope.schemas.documents import Document
from batchscope.schemas.slurm_jobs import UNFINISHED, VANISHED, SlurmJob

_COPIED = (
    *("name", "user", "group", "account", "partition", "nodes", "array_job", "accounted"),
    *("submitted_at", "started_at", "ended_at", "exit_code", "exit_signal", "cpu_seconds", "peak_memory_bytes"),
)


class Run(Struct):
    """Kept in the document as `merged`, for the next record to be merged into."""

    document_id: str
    job: SlurmJob
    seen_at: int
    # The time of a whole queue that lacked it.
    missed_at: int = 0


def first_seen(cluster: str, job: SlurmJob, seen_at: int) -> Run:
    return Run(f"{cluster}/{job.identity}", job, seen_at)


def stored(document: Document) -> Run:
    return msgspec.convert(document.body["merged"], Run)


def is_same(one: SlurmJob, other: SlurmJob) -> bool:
    """Requeueing renews the submit time, which so names a run even while it waits. Saved output may lack it."""
    if one.submitted_at and other.submitted_at:
        return one.submitted_at == other.submitted_at
    if one.started_at and other.started_at:
        return one.started_at == other.started_at
    waiting, rest = (one, other) if one.started_at is None else (other, one)
    return rest.started_at is None or rest.started_at >= (waiting.submitted_at or 0)


def merge(one: Run, other: Run) -> Run:
    """The better informed record holds, and the other fills its gaps."""
    worse, better = sorted((one, other), key=_authority)
    known = {name: value for name, value in structs.asdict(better.job).items() if value is not None}
    job = structs.replace(worse.job, **known)
    # sacct's text shows a request of 0 as all the nodes' memory.
    if worse.job.memory_bytes == 0 and better.job.accounted:
        job.memory_bytes = 0.0
    if job.state == "pending":
        job.started_at = job.nodes = None
    return Run(one.document_id, job, max(one.seen_at, other.seen_at), max(one.missed_at, other.missed_at))


def _authority(run: Run) -> tuple[bool, bool, int, bool]:
    has_ended = run.job.state not in UNFINISHED
    return has_ended, has_ended and run.job.accounted, run.seen_at, run.job.started_at is not None


def document(cluster: str, run: Run, number: int) -> Document:
    job = run.job
    body: dict[str, Any] = {name: getattr(job, name) for name in _COPIED}
    body |= {
        "cluster": cluster,
        "scheduler": "slurm",
        "job": job.id,
        "run": number,
        "array_id": _array_id(job),
        "status": VANISHED if job.state in UNFINISHED and run.missed_at > run.seen_at else job.state,
        "request_cpus": job.cpus,
        "request_gpus": job.gpus,
        "request_memory_bytes": job.memory_bytes or None,
        "seen_at": run.seen_at,
        "merged": msgspec.to_builtins(run),
    }
    body |= usage.of_slurm(job, run.seen_at)
    present = {name: value for name, value in body.items() if value is not None}
    return Document(run.document_id, max(run.seen_at, run.missed_at), present)


def _array_id(job: SlurmJob) -> str | None:
    if job.array_job is None or job.array_tasks is None:
        return None
    return f"{job.array_job}_{job.array_tasks if job.array_tasks.isdecimal() else f'[{job.array_tasks}]'}"
