"""What Slurm says of its jobs. `avro/slurm_jobs.avsc` describes each field."""

import re
from operator import attrgetter

from msgspec import Struct

from batchscope.schemas.ads import MAX_NAME_LENGTH, MAX_TIME

# A run in any other state is over.
UNFINISHED = ("pending", "configuring", "running", "suspended", "stopped", "completing")
ONLY_AFTER_A_RUN = ("completed", "timeout", "out_of_memory")
# A plain id or, from saved output that lacks it, that of an array's element or a SLUID.
_ID = re.compile(r"\d{1,20}|\d{1,10}_\d{1,10}|s[0-9A-Z]{13}")
_CHECKSUM = re.compile(r"[0-9]{1,18}:[0-9]{1,30}")
_INDICES = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")


class SlurmJob(Struct, kw_only=True):
    id: str
    state: str
    accounted: bool = False
    array_job: str | None = None
    array_tasks: str | None = None
    run: int | None = None
    name: str | None = None
    user: str | None = None
    group: str | None = None
    account: str | None = None
    partition: str | None = None
    nodes: str | None = None
    submitted_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    cpus: float | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    wall_seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory_bytes: float | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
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
    task_count: int | None = None
    is_exclusive: bool | None = None
    node_energy_joules: float | None = None
    gpus_were_idle: bool = False


_numbers = attrgetter(*(name for name, kind in SlurmJob.__annotations__.items() if kind in (int | None, float | None)))


class Profile(Struct, kw_only=True):
    """A file of a job's samples, found in a user's folder."""

    job: str
    user: str
    step: str
    node: str
    first_at: int
    last_at: int
    checksum: str


class SlurmNode(Struct, kw_only=True, frozen=True):
    node: str
    state: str
    cpus: float
    reason: str | None = None
    since: int | None = None
    gpus: float | None = None
    memory_bytes: float | None = None
    allocated_cpus: float | None = None
    allocated_gpus: float | None = None
    allocated_memory_bytes: float | None = None


class SlurmJobBatch(Struct):
    cluster: str
    seen_at: int
    jobs: list[SlurmJob]
    ends_queue: bool = False
    profiles: list[Profile] = []
    nodes: list[SlurmNode] = []

    @property
    def key(self) -> str:
        return self.cluster


def elements(array_tasks: str | None) -> int:
    """How many jobs a record stands for: 5 for "1-5%2", and 3 for "0-4:2"."""
    return sum(map(len, index_ranges(array_tasks or ""))) or 1


def index_ranges(array_tasks: str) -> list[range]:
    spans = ((int(a), int(b or a), int(step or 1)) for a, b, step in _INDICES.findall(array_tasks.partition("%")[0]))
    return [range(min(first, last), max(first, last) + 1, step) for first, last, step in spans]


def fault(batch: SlurmJobBatch) -> str | None:
    """Why this batch cannot be stored, if it cannot."""
    if not 0 < len(batch.cluster) <= MAX_NAME_LENGTH:
        return "the cluster's name is empty or too long"
    if not 0 < batch.seen_at < MAX_TIME:
        return "the batch's time is not in Unix seconds"
    if cause := next(filter(None, map(node_fault, batch.nodes)), None):
        return cause
    for profile in batch.profiles:
        has_times = 0 < profile.first_at <= profile.last_at < MAX_TIME
        if not (_ID.fullmatch(profile.job) and _CHECKSUM.fullmatch(profile.checksum) and has_times):
            return "a profile lacks its job's id, its checksum or its times"
        if max(len(profile.user), len(profile.step), len(profile.node)) > MAX_NAME_LENGTH:
            return "a name in a profile is too long"
    return next(filter(None, map(job_fault, batch.jobs)), None)


def job_fault(job: SlurmJob) -> str | None:
    if not (_ID.fullmatch(job.id) and 0 < len(job.state) <= MAX_NAME_LENGTH):
        return "a job lacks its plain id or its state"
    for at in (job.submitted_at, job.eligible_at, job.started_at, job.ended_at):
        if at is not None and not 0 < at < MAX_TIME:
            return "a job's time is not in Unix seconds"
    for value in _numbers(job):
        if value is not None and not 0 <= value < 2**63:
            return "a job's number is negative or out of range"
    return None


def node_fault(node: SlurmNode) -> str | None:
    sizes = (
        node.cpus,
        node.gpus,
        node.memory_bytes,
        node.allocated_cpus,
        node.allocated_gpus,
        node.allocated_memory_bytes,
    )
    if not (0 < len(node.state) <= MAX_NAME_LENGTH and all(0 <= (size or 0) < 2**63 for size in sizes)):
        return "a node lacks its state or its number of CPUs"
    if not (0 < len(node.node) <= MAX_NAME_LENGTH and 0 <= (node.since or 0) < MAX_TIME):
        return "a node's name is empty or too long, or its time is not in Unix seconds"
    return None
