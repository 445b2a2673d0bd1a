"""Which fold reads which topic."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchscope.processors.condor.fold import PollFold
from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.processors.jobs import JobFold
from batchscope.processors.minutes.fold import MinuteFold, RollupFold
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.stream import Fold
from batchscope.schemas.topics import Topic


@dataclass(frozen=True)
class Stage:
    name: str
    input: Topic
    fold: Callable[[sqlite3.Connection, Settings], Fold[Any]]
    # Without one, the state is rebuilt from the input topic.
    changelog: Topic | None = None
    # Nothing is rebuilt: it goes on from the committed offset.
    stateless: bool = False


MINUTES = Stage("minutes", topics.SAMPLES, MinuteFold, topics.CELLS)
ROLLUPS = Stage("rollups", topics.PARTIALS, RollupFold)
POLLS = Stage("polls", topics.ADS, PollFold, topics.TALLIES)
WORKLOADS = Stage("workloads", topics.WORKLOADS, WorkloadFold)
CONDOR_JOBS = Stage("condor-jobs", topics.HISTORY, lambda *_: JobFold(), stateless=True)
SLURM_JOBS = Stage("slurm-jobs", topics.SLURM_JOBS, lambda *_: JobFold(), stateless=True)

ALL = (MINUTES, ROLLUPS, POLLS, WORKLOADS, CONDOR_JOBS, SLURM_JOBS)
