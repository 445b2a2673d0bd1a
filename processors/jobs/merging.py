"""Keeps the facts of a run, and merges them. The result does not depend on the order in which they came."""

from bisect import insort

import msgspec
from msgspec import Struct, structs

from batchscope.schemas.job import REQUEUED, UNKNOWN, Job
from batchscope.schemas.job_facts import Fact
from batchscope.schemas.slurm_jobs import UNFINISHED

# The `epoch` of anything but an HTCondor run.
NO_EPOCH = -1
# The `at` of the entry that stands for a job's samples while no scheduler has told of it.
ONLY_SAMPLES = -1
# Of one job's profile files. Beyond that its checksum fails, so that only an administrator sees its samples.
MAX_PROFILES = 500


class Entry(Struct, array_like=True):
    """All that the ledger knows under one record's id. New fields go last, as it is stored by position."""

    cluster: str
    job: str
    # The submit time, or else for Slurm the start, or else 0.
    at: int
    epoch: int
    facts: list[Fact] = []
    # The time of a whole queue that lacked it.
    missed_at: int = 0
    # What was last published, and when.
    number: int = 0
    status: str = ""
    revision: int = 0
    digest: int = 0
    published_at: float = 0
    # When an unfinished run was last logged and published whole, with its epochs and hours.
    renewed_at: float = 0
    # When it is to be published again, whether or not anything comes.
    due_at: float | None = None
    is_replaced: bool = False

    @property
    def id(self) -> str:
        at = "samples" if self.at == ONLY_SAMPLES else self.at
        return f"{self.cluster}/{self.job}#{at}" + ("" if self.epoch == NO_EPOCH else f"#{self.epoch}")

    @property
    def has_run(self) -> bool:
        return self.at != ONLY_SAMPLES and not self.is_replaced and any(fact.started_at for fact in self.facts)

    @property
    def queued_at(self) -> int | None:
        """When it was last seen waiting or running, unless it has ended or left the queue since."""
        if not self.facts or any(map(has_ended, self.facts)):
            return None
        seen_at = max(fact.seen_at or 0 for fact in self.facts)
        return seen_at if seen_at >= self.missed_at else None


def place_of(fact: Job) -> tuple[int, int]:
    """The `at` and the `epoch` of the fact's entry."""
    if fact.source == "samples":
        return ONLY_SAMPLES, NO_EPOCH
    if fact.scheduler == "htcondor":
        return fact.submitted_at or 0, NO_EPOCH if fact.run is None else fact.run
    return fact.submitted_at or fact.started_at or 0, NO_EPOCH


def has_ended(fact: Job) -> bool:
    return fact.source != "queue" if fact.scheduler == "htcondor" else fact.status not in UNFINISHED


def keep(entry: Entry, fact: Fact) -> None:
    """Of facts that say the same kinds of thing only the best is needed, so an entry stays small."""
    if entry.at == ONLY_SAMPLES:
        if fact not in entry.facts:
            insort(entry.facts, fact, key=msgspec.msgpack.encode)
            del entry.facts[MAX_PROFILES:]
        return
    for index, known in enumerate(entry.facts):
        if fact.scheduler == "htcondor" or _shape(known) == _shape(fact):
            entry.facts[index] = max(known, fact, key=_order)
            return
    entry.facts.append(fact)


def merged(facts: list[Fact], missed_at: int) -> Job:
    """The best informed fact holds, and the others fill its gaps. No figure is derived yet."""
    best, *others = sorted(facts, key=_order, reverse=True) if len(facts) > 1 else facts
    values = structs.astuple(best)
    for other in others:
        values = tuple([b if a is None else a for a, b in zip(values, structs.astuple(other), strict=True)])
    job = Job(*values)
    if others:
        _keep_together(job, [best, *others])
    if job.scheduler == "slurm":
        _complete_slurm(job, [best, *others])
    elif job.status == "running" and job.started_at and job.seen_at:
        # The fact has the time of the runs that have ended.
        job.wall_seconds = (job.wall_seconds or 0.0) + max(job.seen_at - job.started_at, 0)
    if not has_ended(job) and missed_at > (job.seen_at or 0):
        job.status = UNKNOWN
    return job


def _keep_together(job: Job, ranked: list[Fact]) -> None:
    """What qualifies a figure comes from the fact that gave the figure."""
    if fact := next((fact for fact in ranked if fact.cpu_seconds is not None), None):
        job.cpu_is_partial = fact.cpu_is_partial
    if fact := next((fact for fact in ranked if fact.peak_memory_bytes is not None), None):
        job.peak_memory_low_bytes, job.peak_memory_high_bytes = fact.peak_memory_low_bytes, fact.peak_memory_high_bytes
    job.pending_reason, job.held_at = ranked[0].pending_reason, ranked[0].held_at


def _complete_slurm(job: Job, ranked: list[Fact]) -> None:
    job.seen_at = seen_at = max([fact.seen_at or 0 for fact in ranked])
    # sacct's text shows a request of 0 as all the nodes' memory.
    if not job.request_memory_bytes or (job.source == "accounting" and 0 in [f.request_memory_bytes for f in ranked]):
        job.request_memory_bytes = job.memory_bytes = job.asked_memory_bytes = None
    if job.status == "pending":
        job.started_at = job.nodes = job.wall_seconds = None
    else:
        job.wall_seconds = _slurm_wall_seconds(job, ranked, seen_at)
    if job.wall_seconds is not None and has_ended(job):
        job.badput_seconds = job.wall_seconds if job.status in REQUEUED else 0.0


def _slurm_wall_seconds(job: Job, ranked: list[Fact], seen_at: int) -> float | None:
    """Slurm's own count leaves out suspensions, so it is preferred to the dates."""
    is_over = has_ended(job)
    for fact in ranked:
        if fact.wall_seconds is not None and has_ended(fact) == is_over:
            return fact.wall_seconds + (seen_at - (fact.seen_at or seen_at) if job.status == "running" else 0)
    return float(max((job.ended_at or seen_at) - job.started_at, 0)) if job.started_at else None


def _shape(fact: Fact) -> tuple[object, ...]:
    known = [value is None for value in structs.astuple(fact)]
    return fact.source, has_ended(fact), fact.started_at, fact.request_memory_bytes == 0, known


def _order(fact: Fact) -> tuple[bool, bool, int, bool, int, bytes]:
    """A finished run before an unfinished one, then sacct before squeue, then the newer, then the fuller."""
    ended = has_ended(fact)
    at = fact.seen_at or fact.ended_at or 0
    known = -structs.astuple(fact).count(None)
    # The bytes settle a tie the same way in every process.
    packed = msgspec.msgpack.encode(fact)
    return ended, ended and fact.source != "queue", at, fact.started_at is not None, known, packed
