"""The table of stages. The worker, the embedded runner and the tests all run from it, and none names a stage."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from batchscope.processors.condor.fold import PollFold
from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.processors.jobs.facts import FactFold
from batchscope.processors.jobs.fold import LedgerFold
from batchscope.processors.jobs.state import State as LedgerState
from batchscope.processors.minutes.fold import MinuteFold, RollupFold, expire_unused, partials
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.documents import Expiry
from batchscope.schemas.stream import Fold, Record
from batchscope.schemas.topics import Topic


@dataclass(frozen=True)
class Stage:
    name: str
    input: Topic
    # Any stage can also refuse a record.
    outputs: tuple[Topic, ...]
    # The flag says whether the changes that it gives will be logged.
    fold: Callable[[sqlite3.Connection, Settings, bool], Fold[Any]]
    # Without one, the state is rebuilt from the input topic.
    changelog: Topic | None = None
    # Nothing is rebuilt: it goes on from the committed offset.
    stateless: bool = False
    # It gathers input for all of `publish_seconds`. The later stages add their wait to that one, so theirs is short.
    gathers: bool = False
    # Set if its state is by minute and can be restored in any order. It gives the earliest time in an input record, so
    # that new input need not wait for the state of older minutes.
    first_minute: Callable[[Any], int] | None = None
    # Its fold is a TimedFold.
    timed: bool = False
    # Set for a stage that is needed only across partitions, which `run` skips. Given an earlier stage's result, its
    # partition and this stage's number of partitions, it says what this stage gets and where, or None for nothing.
    shares: Callable[[Record, int, int], list[tuple[Record, int]] | None] | None = None
    # Set if `run` keeps the state as long as the results, and not for the horizon.
    expire_with_results: Callable[[sqlite3.Connection, Expiry], None] | None = None


# Each comes after those that feed it.
ALL = (
    Stage(
        "minutes",
        topics.SAMPLES,
        (topics.STATISTICS, topics.PARTIALS, topics.JOB_FACTS),
        lambda database, settings, logged: MinuteFold(database, settings, logged=logged),
        topics.CELLS,
        gathers=True,
        first_minute=lambda batch: min(int(series.seconds.min()) for series in batch.series),
        expire_with_results=expire_unused,
    ),
    Stage(
        "rollups",
        topics.PARTIALS,
        (topics.STATISTICS,),
        lambda database, settings, _: RollupFold(database, settings),
        first_minute=lambda batch: int(batch.minute.min()),
        shares=partials,
    ),
    Stage(
        "polls",
        topics.ADS,
        (topics.STATISTICS, topics.POOL_POINTS, topics.JOB_FACTS),
        lambda database, settings, _: PollFold(database, settings),
        topics.TALLIES,
    ),
    Stage(
        "workloads",
        topics.WORKLOADS,
        (topics.STATISTICS, topics.WORKLOAD_RESULTS),
        lambda database, settings, _: WorkloadFold(database, settings),
    ),
    Stage("condor-jobs", topics.HISTORY, (topics.JOB_FACTS,), lambda *_: FactFold(), stateless=True),
    Stage("slurm-jobs", topics.SLURM_JOBS, (topics.JOB_FACTS,), lambda *_: FactFold(), stateless=True),
    Stage(
        "jobs",
        topics.JOB_FACTS,
        (topics.LEDGER, topics.JOB_HOURS, topics.JOBS),
        lambda database, settings, logged: LedgerFold(database, settings, logged=logged),
        topics.JOB_STATE,
        timed=True,
        expire_with_results=lambda database, expiry: LedgerState(database).expire(
            expiry.jobs_before, expiry.minutes_before
        ),
    ),
)
IN_ONE_PROCESS = tuple(stage for stage in ALL if not stage.shares)

READS = (*(stage.input for stage in ALL), *(stage.changelog for stage in ALL if stage.changelog))
# The topics whose keys must stay in their partitions.
KEYED = tuple(stage.input for stage in ALL if not stage.stateless)
WRITES = tuple(
    dict.fromkeys([*(t for stage in ALL for t in (*stage.outputs, stage.changelog) if t), topics.DEAD_LETTERS])
)


def chain(folds: Mapping[Stage, Fold[Any]], records: Iterable[Record]) -> list[Record]:
    """The results of each fold in turn, on these records and on the results of the folds before it."""
    flowing = list(records)
    given = len(flowing)
    for stage, fold in folds.items():
        inputs = [record for record in flowing if topics.of(record) is stage.input]
        if inputs or stage.timed:
            flowing += fold.apply(inputs).results
    return flowing[given:]
