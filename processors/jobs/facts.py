"""Each scheduler's raw records as facts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from batchscope.schemas.ads import JobAd
from batchscope.schemas.batching import batched
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.job_facts import Fact, JobFacts, NodeMinute, QueueEnd
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch, elements
from batchscope.schemas.stream import Folded

# Lucene refuses a document that has a keyword of over 32,766 bytes.
MAX_TEXT_LENGTH = 4000
# A run's state holds several facts, and has to fit a message of the changelog.
MAX_FACT_BYTES = 60_000

_AS_SLURM_SAYS = (
    *("qos", "pending_reason", "eligible_at", "time_limit_seconds", "failed_step", "het_job", "het_offset", "sluid"),
    *("node_count", "asked_cpus", "asked_memory_bytes", "peak_memory_low_bytes", "peak_memory_high_bytes"),
    *("cpu_is_partial", "missing_columns"),
)

_pack = msgspec.msgpack.Encoder().encode


class _Details(Struct, rename="pascal"):
    """The attributes that a job's header lacks. Decoding only these skips the rest of the ad."""

    cmd: Any = None
    hold_reason: Any = None
    remove_reason: Any = None
    remote_host: Any = None
    last_remote_host: Any = None
    job_start_date: Any = None


_DETAILS = msgspec.json.Decoder(_Details)


class FactFold:
    """Reads the topics of ended HTCondor jobs and of Slurm jobs. It keeps no state."""

    def apply(self, records: Sequence[HistoryBatch | SlurmJobBatch]) -> Folded:
        return Folded([made for batch in records for made in of_batch(batch)])

    def expire(self, before: float) -> None:
        """There is nothing to forget."""


def of_batch(batch: HistoryBatch | SlurmJobBatch) -> Iterator[JobFacts | DeadLetter]:
    if isinstance(batch, HistoryBatch):
        yield from batches(batch.cluster, (_with_details(of_history(batch.cluster, ad), ad) for ad in batch.ads))
        return
    yield from batches(batch.cluster, (of_slurm(batch.cluster, job, batch.seen_at) for job in batch.jobs))
    if batch.ends_queue:
        yield JobFacts(batch.cluster, queue_end=QueueEnd("slurm", batch.seen_at))


def of_poll(cluster: str, ads: Iterable[JobAd], polled_at: int) -> Iterator[JobFacts | DeadLetter]:
    def facts() -> Iterator[Fact]:
        for ad in ads:
            details = _details(ad.classad)
            fact = of_queue(cluster, ad, details.job_start_date)
            fact.seen_at, fact.slot = polled_at, text(details.remote_host)
            yield _described(fact, details)

    return batches(cluster, facts())


def of_slurm(cluster: str, job: SlurmJob, seen_at: int) -> Fact:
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
    if job.array_job is not None and (tasks := job.array_tasks) is not None:
        fact.array_id = f"{job.array_job}_{tasks if tasks.isdecimal() else f'[{tasks}]'}"
        fact.elements = elements(tasks)
    return fact


def of_history(cluster: str, ad: HistoryAd) -> Fact:
    fact = _of_condor(cluster, ad, ad.status, "history" if ad.run is None else "epochs")
    fact.run, fact.ended_at, fact.exit_code, fact.exit_signal = ad.run, ad.ended_at, ad.exit_code, ad.exit_signal
    fact.wall_seconds, fact.cpu_seconds, fact.peak_memory_bytes = ad.wall_seconds, ad.cpu_seconds, ad.memory_bytes
    fact.cores = ad.cores
    if ad.cores is not None and ad.wall_seconds is not None and ad.badput_seconds is not None:
        fact.badput_seconds = min(ad.badput_seconds, ad.wall_seconds)
    return fact


def of_queue(cluster: str, ad: JobAd, first_start: object) -> Fact:
    """`first_start` is the ad's JobStartDate. Nothing here grows with the clock."""
    fact = _of_condor(cluster, ad, ad.status_name, "queue")
    fact.hold_code, fact.cores = ad.hold_code, ad.request_cpus
    # Until a job runs, its ad holds zeros and guesses.
    if ad.started_at is not None:
        if ad.cpu_user_seconds is not None:
            fact.cpu_seconds = ad.cpu_user_seconds + (ad.cpu_system_seconds or 0)
        fact.peak_memory_bytes = ad.memory_bytes or None
        if ad.submitted_at is not None:
            first = first_start if type(first_start) is int and 0 < first_start < ad.started_at else ad.started_at
            fact.queue_wait_seconds = float(max(first - ad.submitted_at, 0))
    return fact


def text(value: object) -> str | None:
    return value[:MAX_TEXT_LENGTH] if isinstance(value, str) else None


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


def _of_condor(cluster: str, ad: JobAd | HistoryAd, status: str, source: str) -> Fact:
    return Fact(
        cluster,
        ad.id,
        "htcondor",
        status,
        source=source,
        user=ad.user,
        group=ad.group,
        starts=ad.starts,
        submitted_at=ad.submitted_at,
        started_at=ad.started_at,
        request_cpus=ad.request_cpus,
        request_gpus=ad.request_gpus,
        request_memory_bytes=ad.request_memory_bytes,
    )


def _details(classad: str) -> _Details:
    try:
        return _DETAILS.decode(classad)
    # The sink of whole ads refuses such an ad. Its header still stands.
    except (msgspec.DecodeError, RecursionError):
        return _Details()


def _with_details(fact: Fact, ad: HistoryAd) -> Fact:
    details = _details(ad.classad)
    fact.slot = text(details.remote_host or details.last_remote_host)
    return _described(fact, details)


def _described(fact: Fact, details: _Details) -> Fact:
    fact.command, fact.hold_reason = text(details.cmd), text(details.hold_reason)
    fact.remove_reason = text(details.remove_reason)
    return fact
