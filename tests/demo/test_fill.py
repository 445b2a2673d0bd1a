"""The day as the real readers and the store give it back."""

from contextlib import closing
from typing import get_args

import pytest

from batchscope.demo import story
from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs.advice.evidence import AdviceKind
from batchscope.query.jobs.report import report
from batchscope.query.statistics import query
from batchscope.query.viewer import ADMIN
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections import condor
from batchscope.schemas.collections.ledger import LEDGER
from batchscope.stores.opening import open_store
from tests.support.processes import batchscope

pytestmark = pytest.mark.slow


@pytest.fixture
def store(demo_data):
    with closing(open_store(Settings(data=demo_data))) as opened:
        yield opened


def bodies(store, collection, **where):
    return [document.body for document in store.find(collection, where)]


@pytest.mark.parametrize("metric", ["jobs.count", "slots.cpus", "queue.jobs", "sinfo.nodes", "host.cpu_used_percent"])
def test_charts_have_no_gaps(store, metric):
    periods = [row.time for row in query(store, metric, where={"cluster": "synthetic"}, period=600)]
    assert len(periods) >= 144
    assert periods == list(range(periods[0], periods[-1] + 1, 600))
    minutes = [row.time for row in query(store, metric)]
    assert minutes[-1] - minutes[-61] == 3600


def test_samples_add_up_to_what_the_schedulers_recorded(store):
    recorded = {}
    for run in bodies(store, LEDGER, in_totals=True, source=["accounting", "history"]):
        if "cpu_seconds" in run and "cpu_seconds" not in run.get("from_samples", ()):
            recorded[run["job"]] = recorded.get(run["job"], 0) + run["cpu_seconds"]
    sampled = dict.fromkeys(recorded, 0)
    for row in query(store, "task.cpu_seconds", by=["job"], period=86400):
        if row.keys["job"] in sampled:
            sampled[row.keys["job"]] += row.sum
    unsampled = [job.id for job in story.day(0).jobs if not job.sampled and job.id in recorded]
    assert len(recorded) > 100
    assert sampled == pytest.approx(recorded | dict.fromkeys(unsampled, 0), abs=2)


def test_claimed_slots_match_running_jobs_except_while_one_schedd_is_down(store):
    down = [row for row in query(store, "daemon.up", by=["name"]) if not row.total]
    assert [row.keys["name"] for row in down] == ["submit2.synthetic.example"] * 3
    claimed = {row.time: row.total for row in query(store, "slots.cpus", where={"state": "Claimed"})}
    running = list(query(store, "jobs.request_cpus", where={"status": "running"}))
    assert [row.time for row in running if row.partial] == [row.time for row in down]
    assert all(row.total == claimed[row.time] for row in running if not row.partial)


def test_jobs_are_held_killed_and_requeued(store):
    assert {job["hold_code"] for job in bodies(store, condor.JOBS, status="held")} == {1, 6, 13, 34}
    assert ["memory limit" in job["hold_reason"] for job in bodies(store, condor.HISTORY, status="removed")] == [True]
    states = {job["status"] for job in bodies(store, LEDGER, scheduler="slurm")}
    assert states == {"pending", "running", "completed", "failed", "out_of_memory", "requeued"}


def test_the_second_version_of_the_workload_is_a_regression(demo_data):
    done = batchscope("gpu", "compare", "synthetic-training", "--fail-over", 50, "--data", demo_data, expect=1)
    assert "attention_forward" in done.stderr
    assert "gemm_f16" not in done.stderr
    assert "of peak" not in done.stderr


def report_of(store, name):
    """Of the latest job of that name."""
    found = jobs.find(store, ADMIN, jobs.JobFilter(text=name)).jobs
    return report(store, ADMIN, next(job.job for job in found if job.title == name))


def test_every_kind_of_advice_shows_on_the_job_that_was_made_for_it(store):
    wanted = {
        "assemble-genome": {"idle_cores", "unused_memory"},
        "align-reads": {"idle_cores", "unused_memory"},
        "unprofiled-blast": {"idle_cores"},
        "fold-proteins": {"unused_memory"},
        "lattice-large": {"memory_exhausted"},
        "merge-variants": {"memory_exhausted"},
        "merge-events": {"memory_exhausted"},
        "index-genome": {"memory_exhausted"},
        "mesh-solver": {"unbalanced_tasks"},
        "tune-embeddings": {"idle_gpu"},
        "train-on-four": {"idle_gpu"},
        "embed-queries": {"smaller_gpu"},
        "climate-ensemble": {"lost_runs"},
        "fit-spectra": {"lost_runs"},
        "lattice-tuned": set(),
        "train-model": set(),
    }
    assert {name: {each.kind for each in report_of(store, name).advice} for name in wanted} == wanted
    assert set().union(*wanted.values()) == set(get_args(AdviceKind))


def test_timelines_have_every_minute(store):
    training = report_of(store, "train-model")
    minutes = {track.name: len(track.minutes) for track in training.tracks}
    assert minutes["node_power"] == 52
    assert len(training.gpu_profiles) == 1
    assert {len(track.minutes) for track in report_of(store, "align-reads").tracks} == {230}
    assert all(track.whole_nodes for track in report_of(store, "unprofiled-blast").tracks)


def test_the_array_asks_for_far_too_much(store):
    [waiting] = jobs.find(store, ADMIN, jobs.JobFilter(text="scan-couplings", status="pending")).jobs
    [kind] = report(store, ADMIN, waiting.job).sizing.kinds
    assert kind.members == 400
    assert [each.job for each in kind.outliers] == [f"{waiting.job}_11"]
    assert kind.command.endswith("MinMemoryNode=5120 CPUsPerTask=1 MinCPUsNode=1 NumCPUs=1")
    assert kind.request_lines[-1] == "#SBATCH --time=1:00:00"
