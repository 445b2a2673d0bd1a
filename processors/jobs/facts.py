"""Each scheduler's raw records as facts."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from batchscope.processors.jobs import condor
from batchscope.schemas.ads import JobAd
from batchscope.schemas.batching import batched
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryBatch
from batchscope.schemas.job_facts import Fact, JobFacts, NodeMinute, QueueEnd
from batchscope.schemas.slurm_jobs import Profile, SlurmJob, SlurmJobBatch, elements
from batchscope.schemas.stream import Folded

# A run's state holds several facts, and has to fit a message of the changelog.
MAX_FACT_BYTES = 60_000
# NO_VAL as a time, in any time zone: a day in 2106.
_NEVER = 2**32 - 3 * 86400

_AS_SLURM_SAYS = (
    *("qos", "pending_reason", "eligible_at", "time_limit_seconds", "failed_step", "het_job", "het_offset", "sluid"),
    *("node_count", "asked_cpus", "asked_memory_bytes", "peak_memory_low_bytes", "peak_memory_high_bytes"),
    *("cpu_is_partial", "missing_columns", "task_count", "is_exclusive", "node_energy_joules"),
)

_pack = msgspec.msgpack.Encoder().encode


class FactFold:
    """Reads the topics of ended HTCondor jobs and of Slurm jobs. It keeps no state."""

    def apply(self, records: Sequence[HistoryBatch | SlurmJobBatch]) -> Folded:
        return Folded([made for batch in records for made in of_batch(batch)])

    def expire(self, before: float) -> None:
        """There is nothing to forget."""


def of_batch(batch: HistoryBatch | SlurmJobBatch) -> Iterator[JobFacts | DeadLetter]:
    if isinstance(batch, HistoryBatch):
        yield from batches(batch.cluster, (condor.of_history(batch.cluster, ad) for ad in batch.ads))
        return
    yield from batches(batch.cluster, (of_slurm(batch.cluster, job, batch.seen_at) for job in batch.jobs))
    yield from batches(batch.cluster, (_of_profile(batch.cluster, profile) for profile in batch.profiles))
    if batch.ends_queue:
        yield JobFacts(batch.cluster, queue_end=QueueEnd("slurm", batch.seen_at))


def of_poll(cluster: str, ads: Iterable[JobAd], polled_at: int) -> Iterator[JobFacts | DeadLetter]:
    def facts() -> Iterator[Fact]:
        for ad in ads:
            fact = condor.of_queue(cluster, ad)
            fact.seen_at = polled_at
            yield fact

    return batches(cluster, facts())


def of_slurm(cluster: str, job: SlurmJob, seen_at: int) -> Fact:
    if max(seen_at, job.started_at or 0, job.ended_at or 0) >= _NEVER:
        job, seen_at = _without_no_value(job, seen_at)
    fact = Fact(
        cluster,
        job.id,
        "slurm",
        job.state,
        job.run,
        source="accounting" if job.accounted else "queue",
        name=job.name,
        user=job.user,
        group=job.group,
        account=job.account,
        partition=job.partition,
        nodes=job.nodes,
        exit_code=job.exit_code,
        exit_signal=job.exit_signal,
        submitted_at=job.submitted_at,
        # A start that is still to come is a forecast.
        started_at=None if job.state == "pending" else job.started_at,
        ended_at=job.ended_at,
        seen_at=seen_at,
        request_cpus=job.cpus,
        request_gpus=job.gpus,
        request_memory_bytes=job.memory_bytes,
        wall_seconds=job.wall_seconds,
        cpu_seconds=job.cpu_seconds,
        peak_memory_bytes=job.peak_memory_bytes,
        array_job=job.array_job,
        cores=job.cpus,
        gpus=job.gpus,
        memory_bytes=job.memory_bytes,
        **{name: getattr(job, name) for name in _AS_SLURM_SAYS},
    )
    # Such as "launch failed requeued held" and JobHoldMaxRequeue.
    if "requeue" in (reason := (job.pending_reason or "").lower()) and ("held" in reason or "hold" in reason):
        fact.held_at = job.submitted_at
    # A peak of 0 is the one peak that is also the mean. Slurm samples it, so a short run proves nothing.
    if job.gpus_were_idle and (job.wall_seconds or (job.ended_at or 0) - (job.started_at or _NEVER)) >= 600:
        fact.gpu_seconds = 0.0
    if job.array_job is not None and (tasks := job.array_tasks) is not None:
        fact.array_id = f"{job.array_job}_{tasks if tasks.isdecimal() else f'[{tasks}]'}"
        fact.elements = elements(tasks)
    return fact


def _without_no_value(job: SlurmJob, seen_at: int) -> tuple[SlurmJob, int]:
    """Release 0.1.0 stored Slurm's NO_VAL as a time, and took a saved listing's latest time as its own."""
    times = {name: getattr(job, name) or _NEVER for name in ("submitted_at", "started_at", "ended_at")}
    job = msgspec.structs.replace(job, **{name: None for name, at in times.items() if at >= _NEVER})
    return job, max((at for at in (seen_at, *times.values()) if at < _NEVER), default=1)


def _of_profile(cluster: str, profile: Profile) -> Fact:
    return Fact(
        cluster,
        profile.job,
        "slurm",
        source="samples",
        # Tells apart two files with the same samples.
        name=profile.step,
        user=profile.user,
        nodes=profile.node,
        started_at=profile.first_at,
        seen_at=profile.last_at,
        profile_checksum=profile.checksum,
    )


def batches(cluster: str, facts: Iterable[Fact], *, have_left: bool = False) -> Iterator[JobFacts | DeadLetter]:
    fitting = []
    for fact in facts:
        if (size := len(_pack(fact))) <= MAX_FACT_BYTES:
            fitting.append((fact, size))
        else:
            cause = f"the names in job {fact.job[:100]} take over {MAX_FACT_BYTES:,} bytes"
            yield refusal(BadInput(cluster, cause, "Correct its producer."))
    for some in batched(fitting, lambda sized: sized[1]):
        yield JobFacts(cluster, [fact for fact, _ in some], have_left=have_left)


def minute_batches(cluster: str, minutes: Iterable[NodeMinute]) -> Iterator[JobFacts]:
    return (JobFacts(cluster, minutes=some) for some in batched(minutes, lambda minute: len(_pack(minute))))
