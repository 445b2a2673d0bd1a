"""What advice is made from, and what it looks like."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from batchscope.query.jobs.devices import GpuUse
from batchscope.query.jobs.samples import Kernels, Samples
from batchscope.schemas.job import Job

# Starting up dominates anything shorter.
SHORTEST_SECONDS = 600

AdviceKind = Literal[
    "idle_cores", "unused_memory", "memory_exhausted", "unbalanced_tasks", "idle_gpu", "smaller_gpu", "lost_runs"
]


class Advice(Struct):
    kind: AdviceKind
    headline: str
    text: str
    # A line for the submit file or the batch script, if a request can help.
    request: str | None = None


class Evidence(NamedTuple):
    # With the gaps in its usage filled from the samples, if they are whole.
    run: Job
    # The job as a whole, and each of its runs.
    job: Job
    runs: Sequence[Job]
    node_count: int | None
    # None unless they cover the run.
    samples: Samples | None
    kernels: Kernels | None
    # What the host agent measured.
    gpus: Sequence[GpuUse] = ()
