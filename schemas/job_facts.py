"""What the ledger is made from. These records are internal, and travel as MessagePack."""

from msgspec import Struct

from batchscope.schemas.ads import MAX_TIME
from batchscope.schemas.job import Job


class Fact(Job, array_like=True, omit_defaults=True):
    """What a scheduler said of one run at one time: the same fields as its record, with no figure derived yet.

    A `request_memory_bytes` of 0 says that the job stated no limit.
    """


class NodeMinute(Struct, array_like=True, gc=False):
    """One step of a job on one node, summed over its tasks."""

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


# The metric behind each of a NodeMinute's values, and the statistic of each task that is summed.
MEASURED = (
    ("task.cpu_seconds", "sum"),
    ("task.cpu_cores", "total"),
    ("task.rss_bytes", "max"),
    ("task.gpu_utilization_percent", "total"),
)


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
