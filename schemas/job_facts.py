"""What the ledger is made from. These records are internal, and travel as MessagePack."""

from collections.abc import Sequence

from msgspec import Struct

from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.job import Job


class Fact(Job, array_like=True, omit_defaults=True):
    """What a scheduler said of one run at one time: the same fields as its record, with no figure derived yet.

    A `request_memory_bytes` of 0 says that the job stated no limit.
    """


class DeviceMinute(Struct, array_like=True, gc=False):
    """What the host agent gave a job of one GPU or, without a model, of its node's processors."""

    model: str
    joules: float | None
    idle_joules: float | None = None
    busy_percent: float | None = None
    memory_bytes: float | None = None
    # Some sample could not be given to the job.
    is_doubted: bool = False


class NodeMinute(Struct, array_like=True, gc=False):
    """One step of a job on one node, summed over its tasks. Or one device, whose name is then in `step`."""

    job: str
    minute: int
    instance: str
    step: str
    # Of two for the same step, node and minute, the one with more samples holds.
    samples: int
    cpu_seconds: float | None
    cores: float | None
    # The sum of the tasks' peaks.
    memory_bytes: float | None
    gpu_percent: float | None
    device: DeviceMinute | None = None


# The metric behind each of a NodeMinute's values, and the statistic of each task that is summed.
MEASURED = (
    ("task.cpu_seconds", "sum"),
    ("task.cpu_cores", "total"),
    ("task.rss_bytes", "max"),
    ("task.gpu_utilization_percent", "total"),
)


# The same for a DeviceMinute's values, by family.
_DOUBTS = [(f"job_gpu.{name}", "max") for name in ("shared", "disputed", "unmatched")]
DEVICE_MEASURED = {
    "job_energy": (("job_energy.estimated_cpu_joules", "sum"),),
    "job_gpu": (
        *(("job_gpu.energy_joules", "sum"), ("job_gpu.idle_energy_joules", "sum"), ("job_gpu.busy_percent", "total")),
        *(("job_gpu.memory_used_bytes", "max"), *_DOUBTS),
    ),
}


def device_minute(entity: Sequence[str], minute: int, samples: int, values: Sequence[float | None]) -> NodeMinute:
    """`entity` has the family's dimensions after the cluster, and `values` are those of DEVICE_MEASURED."""
    job, instance, *gpu = entity
    if gpu:
        joules, idle_joules, busy, memory, *doubts = values
        device = DeviceMinute(gpu[0], joules, idle_joules, busy, memory, any(doubts))
    else:
        device = DeviceMinute("", values[0])
    return NodeMinute(job, minute, instance, f"device {' '.join(gpu)}", samples, None, None, None, None, device)


def checksum(samples: int, memory_sum: float) -> str:
    """Of a job's samples of all task metrics. Sizes are whole KiB, so their sum is exact in any order."""
    return f"{samples}:{memory_sum:.0f}"


class QueueEnd(Struct):
    """The facts of a whole queue have all been sent. A run that was in none of them has left it."""

    scheduler: str
    seen_at: int
    # Schedds that did not answer, and whose jobs so stay as they are.
    silent: list[str] = []

    def is_silent_on(self, job: str) -> bool:
        return job.partition("@")[2] in self.silent


class JobFacts(Struct, omit_defaults=True):
    cluster: str
    facts: list[Fact] = []
    minutes: list[NodeMinute] = []
    queue_end: QueueEnd | None = None
    # For facts that are read back from a store: their runs were later missing from the queue.
    have_left: bool = False
    # Records that a store holds, of which only the identity and the revision count. The next revision is higher.
    stored: list[Fact] = []

    @property
    def key(self) -> str:
        return self.cluster


def fault(batch: JobFacts) -> str | None:
    """Why this batch cannot be folded, if it cannot."""
    for fact in (*batch.facts, *batch.stored):
        if not 0 <= fact.revision < 2**53 or fact.cluster != batch.cluster:
            return "a job's revision is out of range, or its cluster is not the batch's"
    if any(not 0 <= minute.minute < MAX_TIME for minute in batch.minutes):
        return "a job's minute is not in Unix seconds"
    return None
