"""The ledger's records, for both schedulers. `avro/ledger.avsc` and `avro/job_hours.avsc` describe each field."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, islice, product

from msgspec import Struct

from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.slurm_jobs import UNFINISHED

HOUR = 3600
SCHEDULERS = {"htcondor": "HTCondor", "slurm": "Slurm"}
# The status of a run that left the queue before its end was seen, and of a job that is known only from samples.
UNKNOWN = "unknown"
# How a Slurm run ends when its job goes back into the queue.
REQUEUED = ("requeued", "preempted", "node_fail")
# How a job ends when something went wrong that its owner did not ask for.
FAILURES = ("failed", "out_of_memory", "timeout", "node_fail", "boot_fail", "deadline")
STATUSES = (
    *("running", "idle", "pending", "held", "suspended", "completed", "cancelled", "removed", *FAILURES),
    *("requeued", "preempted", "configuring", "completing", "stopped", "resizing", "transferring", UNKNOWN),
)
# The `universe` of an HTCondor job that only mirrors the job which the job router made of it.
ROUTED = "routed"
_MAX_NODES = 100_000
_PART = re.compile(r"\[\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*\]|[^,\[]+|,")


class Job(Struct, gc=False):
    """One run of a job or, from HTCondor, also a job over all its runs. What is not known is None.

    New fields go last: this is the order of the API's CSV columns, and facts are stored by position.
    """

    cluster: str
    job: str
    scheduler: str
    status: str = UNKNOWN
    run: int | None = None
    array_id: str | None = None
    name: str | None = None
    command: str | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    partition: str | None = None
    nodes: str | None = None
    slot: str | None = None
    starts: int | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_code: int | None = None
    hold_reason: str | None = None
    remove_reason: str | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    seen_at: int | None = None
    request_cpus: float | None = None
    request_gpus: float | None = None
    request_memory_bytes: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: float | None = None
    queue_wait_seconds: float | None = None
    core_hours: float | None = None
    gpu_hours: float | None = None
    cpu_efficiency: float | None = None
    memory_efficiency: float | None = None
    badput_core_hours: float | None = None
    wasted_core_hours: float | None = None
    id: str = ""
    revision: int = 0
    in_totals: bool = False
    replaced_by: str | None = None
    source: str = "samples"
    array_job: str | None = None
    elements: int | None = None
    cores: float | None = None
    badput_seconds: float | None = None
    from_samples: tuple[str, ...] = ()
    samples_from: int | None = None
    samples_until: int | None = None
    shared_minutes: tuple[int, ...] = ()
    qos: str | None = None
    pending_reason: str | None = None
    eligible_at: int | None = None
    time_limit_seconds: float | None = None
    failed_step: str | None = None
    het_job: str | None = None
    het_offset: int | None = None
    sluid: str | None = None
    node_count: int | None = None
    asked_cpus: float | None = None
    asked_memory_bytes: float | None = None
    peak_memory_low_bytes: float | None = None
    peak_memory_high_bytes: float | None = None
    cpu_is_partial: bool = False
    missing_columns: tuple[str, ...] = ()
    gpus: float | None = None
    memory_bytes: float | None = None
    universe: str | None = None
    dag: str | None = None
    dag_node: str | None = None
    first_started_at: int | None = None
    gpu_seconds: float | None = None
    gpu_efficiency: float | None = None
    wasted_gpu_hours: float | None = None
    eligible_wait_seconds: float | None = None
    time_limit_used: float | None = None
    profile_checksum: str | None = None
    task_count: int | None = None
    has_later_run: bool = False
    run_times: tuple[int, ...] = ()
    gpu_model: str | None = None
    peak_gpu_memory_bytes: float | None = None
    is_exclusive: bool | None = None
    node_energy_joules: float | None = None
    gpu_energy_joules: float | None = None
    cpu_energy_joules: float | None = None
    idle_energy_joules: float | None = None
    energy_joules: float | None = None
    held_at: int | None = None

    @property
    def key(self) -> str:
        return self.id

    @property
    def label(self) -> str:
        """The id that its owner knows it by."""
        return self.array_id or (self.job if self.het_offset is None else f"{self.het_job}+{self.het_offset}")

    @property
    def title(self) -> str:
        return self.name or (self.command or "").rpartition("/")[2]

    @property
    def memory_limit(self) -> float | None:
        """What it was given or, where that is not known, what it asked for."""
        return self.memory_bytes or self.request_memory_bytes

    @property
    def estimated_energy_joules(self) -> float | None:
        """The part of its energy that no meter gave it."""
        return None if self.energy_joules == self.node_energy_joules else self.cpu_energy_joules

    @property
    def ends_job(self) -> bool:
        """Whether the job ended with this record. A heterogeneous job ends with its first part."""
        goes_on = self.has_later_run or self.status in ("requeued", "resizing", "held", "interrupted", UNKNOWN)
        return self.in_totals and self.ended_at is not None and not (goes_on or self.is_queued or self.het_offset)

    @property
    def is_listed(self) -> bool:
        """People also look for two kinds that are in no total: a job known from its profiles, and a routed one."""
        if self.source == "samples":
            return self.profile_checksum is not None and not self.replaced_by
        return self.in_totals or (self.universe == ROUTED and self.run is None)

    @property
    def is_queued(self) -> bool:
        """Whether it waited or ran when it was last seen."""
        if self.status == UNKNOWN or self.replaced_by:
            return False
        return self.source == "queue" if self.scheduler == "htcondor" else self.status in UNFINISHED


class JobHour(Struct, kw_only=True):
    """What the samples measured of one run in one hour."""

    id: str
    revision: int
    record: str
    cluster: str
    job: str
    hour: int
    minutes: int
    cores: float | None = None
    peak_memory_bytes: float | None = None
    node_peak_memory_bytes: float | None = None
    gpus: float | None = None
    last_minute: int | None = None
    last_node_memory_bytes: float | None = None
    node_minutes: int = 0
    gpu_minutes: int = 0
    measured_gpus: int | None = None

    @property
    def key(self) -> str:
        return self.record


def scheduler_of(job: str) -> str:
    return "htcondor" if "@" in job else "slurm"


def is_same_job(earlier: Job, later: Job) -> bool:
    """Whether two runs that follow one another under one id are one job. Otherwise the id was used again."""
    if later.scheduler == "htcondor":
        return earlier.submitted_at == later.submitted_at
    if not has_same_owner(earlier, later):
        return False
    if earlier.status in (*REQUEUED, "resizing"):
        return True
    # Where the earlier run's end was not seen, only Slurm's count of restarts can speak against a requeue.
    return earlier.status in (*UNFINISHED, UNKNOWN) if later.run is None else later.run > (earlier.run or 0)


def has_same_owner(one: Job, other: Job) -> bool:
    """Saved output may lack the owner."""
    return one.user == other.user or None in (one.user, other.user)


def nodes_of(run: Job) -> list[str]:
    """From Slurm's `node[01-03,07],gpu1` or HTCondor's `slot1@node01.example.org`."""
    if run.slot:
        return [run.slot.rpartition("@")[2].partition(".")[0]]
    return host_names(run.nodes or "")


def host_names(text: str) -> list[str]:
    if "[" not in text:
        return list(filter(None, text.split(",")))
    names = ("".join(parts) for pattern in _patterns(text) for parts in product(*map(_spelt, pattern)))
    return list(islice(names, _MAX_NODES))


def node_count(run: Job) -> int:
    """Without spelling out the names."""
    if run.node_count:
        return run.node_count
    patterns = _patterns(run.nodes or "")
    counts = (math.prod(sum(map(len, _ranges(part))) if part[0] == "[" else 1 for part in each) for each in patterns)
    return 1 if run.slot else min(sum(counts), _MAX_NODES)


def _patterns(text: str) -> Iterator[list[str]]:
    """Each name in the list as its parts, which are texts and brackets of numbers."""
    for is_comma, parts in groupby(_PART.findall(text), key=lambda part: part == ","):
        if not is_comma:
            yield list(parts)


def _ranges(bracket: str) -> Iterator[range]:
    for low, _, high in (span.partition("-") for span in bracket[1:-1].split(",")):
        yield range(int(low), int(high or low) + 1)


def _spelt(part: str) -> list[str]:
    if part[0] != "[":
        return [part]
    widths = (len(span.partition("-")[0]) for span in part[1:-1].split(","))
    numbers = (f"{number:0{width}}" for width, span in zip(widths, _ranges(part), strict=True) for number in span)
    return list(islice(numbers, _MAX_NODES))


def fault(job: Job) -> str | None:
    """Why this record cannot be stored, if it cannot."""
    if not (job.id and job.cluster and job.job) or job.revision < 0:
        return "a job's record lacks its id, its cluster or its revision"
    if any(not 0 <= (at or 0) < MAX_TIME for at in (job.submitted_at, job.started_at, job.ended_at, job.seen_at)):
        return "a job's time is not in Unix seconds"
    return None
