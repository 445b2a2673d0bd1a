from operator import attrgetter

import pytest
from msgspec import structs

from batchscope.processors.jobs.facts import FactFold
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support import history, slurm_jobs
from tests.support.condor import only
from tests.support.history import T0, ended
from tests.support.ledger import Ledger

EVICTED = {"JobStatus": 2, "RunInstanceID": 0, "JobCurrentStartDate": T0 + 100, "EpochWriteDate": T0 + 1000}
LAST = {"JobStatus": 2, "RunInstanceID": 1, "JobCurrentStartDate": T0 + 1000, "EpochWriteDate": T0 + 3700}
RUNS = [ended(**EVICTED, ExitCode=None), ended(**LAST)]


def jobs_of(items):
    return only(FinishedJob, Ledger().apply(*items))


def best(jobs):
    return {job.id: job for job in sorted(jobs, key=attrgetter("revision"))}


def test_a_condor_job_has_the_derived_fields_and_agrees_with_its_document():
    [job] = jobs_of(history.items_of(ended()))
    assert (job.queue_wait_seconds, job.core_hours, job.cpu_efficiency, job.wasted_core_hours) == (100, 2, 0.5, 1)
    [body] = history.bodies_of(ended())
    for name in set(FinishedJob.__struct_fields__) - {"id", "revision", "in_totals", "cluster"}:
        assert getattr(job, name) == body.get(name), name


@pytest.mark.parametrize("runs", [[], RUNS[:1], RUNS])
def test_a_condor_job_counts_once_whatever_runs_its_schedd_keeps(runs):
    jobs = best(jobs_of(history.items_of(*runs, ended(), ended()))).values()
    assert [job.core_hours for job in jobs if job.in_totals] == [2]
    assert [(job.run, job.core_hours) for job in jobs if not job.in_totals] == [(0, 0.5), (1, 1.5)][: len(runs)]


def test_slurm_gives_each_finished_run_once_and_sacct_holds_against_a_later_squeue():
    queue = slurm_jobs.read("squeue.finished.txt")
    for batch in only(SlurmJobBatch, queue):
        batch.seen_at += 3600
    items = [*slurm_jobs.read("squeue.running.txt"), *slurm_jobs.read("sacct.finished.txt"), *queue]
    jobs = sorted(best(jobs_of(items)).values(), key=attrgetter("id"))
    assert [(job.job, job.status) for job in jobs] == [
        ("501", "completed"),
        ("502", "completed"),
        ("503", "completed"),
        ("504", "failed"),
        ("505", "requeued"),
        ("505", "completed"),
        ("507", "cancelled"),
        ("508", "completed"),
    ]
    assert jobs[0].cpu_efficiency == pytest.approx(3.038 / (2 * 12))
    assert jobs[4].badput_core_hours == pytest.approx(6 / 3600)


def test_a_record_too_large_for_a_message_is_refused_and_the_next_flows():
    good = SlurmJob(id="1", state="failed", submitted_at=T0)
    batch = SlurmJobBatch("c", T0, [structs.replace(good, user="x" * 2**20), good])
    letter, facts = FactFold().apply([batch]).results
    [job] = jobs_of([facts])
    assert isinstance(letter, DeadLetter)
    assert job.id == f"c/1#{T0}"
