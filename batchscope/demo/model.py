"""The made-up cluster and its jobs. Times are minutes since the day began, and sizes are MiB."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from batchscope.schemas.arrays import Floats

CLUSTER = "synthetic"
DOMAIN = "synthetic.example"
NOW = 24 * 60
GIB = 1024
GROUPS = {"ana": "physics", "ben": "physics", "chen": "biology", "dara": "biology", "emil": "ml", "farah": "ml"}

Scheduler = Literal["htcondor", "slurm"]
Ending = Literal["completed", "failed", "out_of_memory", "evicted"]


class Node(NamedTuple):
    name: str
    scheduler: Scheduler
    cpus: int
    memory: int
    gpus: int = 0


# The only node whose agent reads its GPUs and its energy.
METERED = Node("gpu03", "slurm", 32, 512 * GIB, 4)
NODES = (
    *(Node(f"htc{number:02}", "htcondor", 16, 64 * GIB) for number in range(1, 7)),
    *(Node(f"cpu{number:02}", "slurm", 32, 128 * GIB) for number in range(1, 5)),
    *(Node(f"gpu{number:02}", "slurm", 32, 256 * GIB, 2) for number in range(1, 3)),
    METERED,
)


class Run(NamedTuple):
    start: int
    # The first minute after it, which may still be to come.
    end: int
    nodes: tuple[Node, ...]
    ending: Ending
    # A row for each task and a column for each minute.
    cores: Floats
    memory: Floats


class Hold(NamedTuple):
    code: int
    reason: str


@dataclass
class Job:
    scheduler: Scheduler
    user: str
    name: str
    submitted: int
    minutes: int
    # The request, for each node.
    cpus: int
    memory: int
    gpus: int = 0
    nodes: int = 1
    # The share of its cores that each task of a node keeps busy.
    busy: tuple[float, ...] = (0.94,)
    # Shares of the request.
    peak_memory: float = 0.7
    gpu_busy: float = 0.85
    # How many of its GPUs it uses, if not all, and the share of their memory.
    used_gpus: int | None = None
    gpu_memory: float = 0.7
    ending: Ending = "completed"
    # The lengths of the runs that are evicted before the last one.
    lost_runs: tuple[int, ...] = ()
    # Why HTCondor never starts it.
    hold: Hold | None = None
    sampled: bool = True
    number: int = 0
    # For an element of a Slurm array: the array's id, and the element's index.
    element: tuple[int, int] | None = None
    runs: list[Run] = field(default_factory=list)

    @property
    def group(self) -> str:
        return GROUPS[self.user]

    @property
    def schedd(self) -> str:
        return f"submit{1 if self.group == 'physics' else 2}.{DOMAIN}"

    @property
    def id(self) -> str:
        return str(self.number) if self.scheduler == "slurm" else f"{self.number}.0@{self.schedd}"

    def run_at(self, minute: int) -> Run | None:
        return next((run for run in self.runs if run.start <= minute < run.end), None)

    def ended_runs(self, minute: int) -> list[Run]:
        return [run for run in self.runs if run.end <= minute]

    def has_ended(self, minute: int) -> bool:
        return bool(self.runs) and self.runs[-1].end <= minute

    def waiting_since(self, minute: int) -> int:
        return max((run.end for run in self.ended_runs(minute)), default=self.submitted)


@dataclass
class Day:
    began_at: int
    jobs: list[Job]

    def second(self, minute: int) -> int:
        return self.began_at + 60 * minute

    def jobs_of(self, scheduler: Scheduler) -> list[Job]:
        return [job for job in self.jobs if job.scheduler == scheduler]

    def polls(self) -> list[int]:
        """One in each ten minutes of the clock, which a day's chart needs, and every minute of the last hour."""
        return [minute for minute in range(NOW + 1) if minute >= NOW - 60 or self.second(minute) % 600 == 0]

    def runs_on(self, node: Node) -> Iterator[tuple[Job, Run]]:
        return ((job, run) for job in self.jobs for run in job.runs if node in run.nodes and run.start < NOW)

    def load(self, node: Node) -> tuple[Floats, Floats, Floats]:
        """The cores, the memory and the GPUs that are in use in each minute."""
        cores, memory, gpus = np.zeros((3, NOW))
        for job, run in self.runs_on(node):
            minutes, tasks = slice(run.start, run.end), tasks_on(job, run, node)
            cores[minutes] += run.cores[tasks, : NOW - run.start].sum(axis=0)
            memory[minutes] += run.memory[tasks, : NOW - run.start].sum(axis=0)
            gpus[minutes] += (job.used_gpus or job.gpus) * job.gpu_busy
        return cores, memory, gpus


def tasks_on(job: Job, run: Run, node: Node) -> range:
    first = run.nodes.index(node) * len(job.busy)
    return range(first, first + len(job.busy))


def transfers(cores: Floats) -> tuple[Floats, Floats]:
    """MiB read and written in each minute: input at the start, a trickle, and a checkpoint every quarter hour."""
    minute = np.arange(len(cores))
    return cores * np.where(minute < 3, 400, 12), cores * np.where(minute % 15 == 14, 150, 3)
