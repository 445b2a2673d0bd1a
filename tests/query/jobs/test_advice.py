import pytest

from batchscope.query.jobs.advice import Evidence, advise
from batchscope.query.jobs.report import report
from batchscope.query.jobs.samples import Kernels
from batchscope.query.viewer import ADMIN
from batchscope.schemas.job import Job
from tests.support.jobs import GIB, condor_job, load, queued_condor_job, slurm_job
from tests.support.stores import T0, sqlite_store

ONE_TASK = "#SBATCH --ntasks=1 --cpus-per-task="
TWO_NODES = {"nodes": "n[1-2]"}
# The record's differences from 8 cores and 16 GiB for an hour, the load, and the advice with its requests.
CASES = {
    "well sized": ({}, {"tasks": [("n1", 7, 12)]}, {}),
    "too large": ({}, {"tasks": [("n1", 2, 4)]}, {"idle_cores": f"{ONE_TASK}2", "unused_memory": "#SBATCH --mem=5G"}),
    "too short": ({"minutes": 9}, {"tasks": [("n1", 2, 4)], "minutes": 9}, {}),
    "sampled in part": ({}, {"tasks": [("n1", 2, 4)], "minutes": 40}, {}),
    "a node unsampled": (TWO_NODES, {"tasks": [("n1", 2, 1)]}, {}),
    "a step unsampled": ({"cpu_seconds": 7 * 3600}, {"tasks": [("n1", 0.01, 0.1)]}, {}),
    "failed before its peak": ({"state": "failed"}, {"tasks": [("n1", 7, 1)]}, {}),
    "running": ({"state": "running"}, {"tasks": [("n1", 7, 1)]}, {}),
    "a peak between samples": ({"peak_memory_bytes": 12 * GIB}, {"tasks": [("n1", 7, 1)]}, {}),
    "memory per node": (TWO_NODES, {"tasks": [("n1", 4, 3), ("n2", 4, 1)]}, {"unused_memory": "#SBATCH --mem=4G"}),
    "one node full": (
        TWO_NODES,
        {"tasks": [("n1", 4, 7.5), ("n2", 4, 0.1)]},
        {"memory_exhausted": "#SBATCH --mem=10G"},
    ),
    "killed": ({"state": "out_of_memory", "minutes": 1}, None, {"memory_exhausted": "#SBATCH --mem=32G"}),
    "record alone": ({"cpu_seconds": 9000}, None, {"idle_cores": f"{ONE_TASK}3"}),
    "threads unused": ({}, {"tasks": [("n1", 1, 6)] * 2}, {"idle_cores": "#SBATCH --ntasks=2 --cpus-per-task=1"}),
    "unbalanced": ({"cpus": 2}, {"tasks": [("n1", 1, 6), ("n1", 0.1, 6)]}, {"unbalanced_tasks": None}),
    "idle gpu": ({"gpus": 1}, {"tasks": [("n1", 7, 12)], "gpu_percent": 3}, {"idle_gpu": None}),
    "busy gpu": ({"gpus": 1}, {"tasks": [("n1", 7, 12)], "gpu_percent": 80}, {}),
    "unmeasured gpu": ({"gpus": 1}, {"tasks": [("n1", 7, 12)]}, {}),
}


def requests(store, job):
    return {each.kind: each.request for each in report(store, ADMIN, job).advice}


@pytest.mark.parametrize("case", CASES)
def test_slurm(case):
    record, samples, expected = CASES[case]
    with sqlite_store() as store:
        slurm_job(store, **record)
        if samples:
            load(store, **samples)
        assert requests(store, "7") == expected


def test_cores_that_a_stage_needs_are_not_taken_away():
    with sqlite_store() as store:
        slurm_job(store)
        load(store, [("n1", 1, 12)], minutes=50)
        load(store, [("n1", 8, 12)], start=T0 + 3000, minutes=10)
        assert requests(store, "7") == {"idle_cores": None}


def test_htcondor_gets_its_own_syntax():
    with sqlite_store() as store:
        condor_job(store, cpu_seconds=3600, memory_bytes=GIB)
        assert requests(store, "2.0") == {"idle_cores": "request_cpus = 1", "unused_memory": "request_memory = 1280MB"}
        reason = "Job has gone over cgroup memory limit"
        queued_condor_job(store, "3.0@s", status="held", hold_code=34, hold_reason=reason)
        assert requests(store, "3.0") == {"memory_exhausted": "request_memory = 16GB"}


def test_lost_runs_are_added_up():
    with sqlite_store() as store:
        for hour, state in enumerate(["preempted", "node_fail", "completed"]):
            slurm_job(store, start=T0 + hour * 3600, minutes=30, state=state)
        assert [each.headline for each in report(store, ADMIN, "7").advice] == ["8 core-hours were lost to restarts"]


@pytest.mark.parametrize(
    ("minutes", "profiled_gpus", "is_idle"),
    [(range(60), 2, True), (range(5), 2, False), ([0, 59], 2, False), (range(60), 1, False)],
)
def test_kernels_prove_an_idle_gpu_only_if_they_cover_the_run_and_its_gpus(minutes, profiled_gpus, is_idle):
    run = Job(cluster="alpha", job="7", scheduler="slurm", gpus=2, wall_seconds=3600)
    kernels = Kernels({T0 + minute * 60: 1.2 for minute in minutes}, profiled_gpus)
    headlines = [each.headline for each in advise(Evidence(run, run, [], 1, None, kernels))]
    assert headlines == (["Its GPUs were idle 99% of the time"] if is_idle else [])
