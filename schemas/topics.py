"""The Kafka topics. A public one has an Avro schema of the same name in `avro/`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from batchscope.schemas import ads, history, job, job_facts, samples, slurm_jobs, statistics, workloads
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.stream import Record


@dataclass(frozen=True)
class Topic:
    name: str
    description: str
    # None for a changelog, whose packing is its fold's own affair.
    record: type[Record] | None
    # None is for ever. A topic that state is rebuilt from is kept for the horizon and then this long.
    retention_days: int | None
    outlasts_horizon: bool = False
    fault: Callable[[Any], str | None] | None = None
    # Set for a topic whose messages are MessagePack and not Avro: the version of their format.
    packed_version: int | None = None

    def full_name(self, prefix: str) -> str:
        return f"{prefix}.{self.name}.v1"


SAMPLES = Topic("samples", "Raw samples", samples.SampleBatch, 7, fault=samples.fault)
ADS = Topic("ads", "Raw ClassAds, poll by poll", ads.PollEvent, 1, fault=ads.fault)
HISTORY = Topic("history", "Raw records of ended jobs and runs", history.HistoryBatch, 7, fault=history.fault)
SLURM_JOBS = Topic("slurm-jobs", "Raw records of Slurm jobs", slurm_jobs.SlurmJobBatch, 7, fault=slurm_jobs.fault)
WORKLOADS = Topic("workloads", "Raw GPU dispatches", workloads.WorkloadEvent, None, fault=workloads.fault)
STATISTICS = Topic("statistics", "Per-minute statistics", statistics.StatBatch, 7, fault=statistics.fault)
POOL_POINTS = Topic("pool-points", "Polls at Fifemon's paths", PoolPoints, 7)
WORKLOAD_RESULTS = Topic(
    "workload-results", "Analysed GPU workloads", workloads.WorkloadResult, None, fault=workloads.result_fault
)
JOBS = Topic("jobs", "Finished jobs and runs", FinishedJob, 30)
LEDGER = Topic("ledger", "Jobs and runs in every state", job.Job, 30, fault=job.fault)
JOB_HOURS = Topic("job-hours", "What the samples measured of each run, by the hour", job.JobHour, 30)
DEAD_LETTERS = Topic("dead-letters", "Refused input", DeadLetter, 30)

PARTIALS = Topic(
    "internal-partials",
    "Each partition's share of a roll-up",
    statistics.StatBatch,
    1,
    outlasts_horizon=True,
    fault=statistics.fault,
)
CELLS = Topic("internal-cells", "Changelog of the minutes", None, 1, outlasts_horizon=True)
TALLIES = Topic("internal-tallies", "Changelog of the polls", None, 1)
JOB_FACTS = Topic(
    "internal-job-facts", "What the ledger is made from", job_facts.JobFacts, 7, fault=job_facts.fault, packed_version=1
)
JOB_STATE = Topic("internal-jobs", "Changelog of the ledger", None, 1, outlasts_horizon=True)

PUBLIC = (
    *(SAMPLES, ADS, HISTORY, SLURM_JOBS, WORKLOADS),
    *(STATISTICS, POOL_POINTS, WORKLOAD_RESULTS, JOBS, LEDGER, JOB_HOURS, DEAD_LETTERS),
)
ALL = (*PUBLIC, PARTIALS, CELLS, TALLIES, JOB_FACTS, JOB_STATE)

_BY_RECORD = {topic.record: topic for topic in (*PUBLIC, JOB_FACTS)}


def of(record: Record) -> Topic:
    """The topic that carries this kind of record."""
    return _BY_RECORD[type(record)]
