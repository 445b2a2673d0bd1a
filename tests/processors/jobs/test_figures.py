"""Expected figures are worked out by hand. The properties are checked on seeded random runs."""

import random
import re

import pytest
from msgspec import structs

from batchscope.query.jobs.report import report
from batchscope.query.viewer import ADMIN
from batchscope.schemas.slurm_jobs import SlurmJob, SlurmJobBatch
from tests.support.facts import GIB, HOUR, T0, sampled, slurm
from tests.support.jobs import load, slurm_job
from tests.support.ledger import Ledger
from tests.support.stores import sqlite_store

AN_HOUR = {"start": T0, "end": T0 + HOUR, "accounted": True}
ENDS = ("completed", "failed", "cancelled", "timeout", "out_of_memory", "requeued", "node_fail", "preempted")


def record(*items):
    ledger = Ledger()
    ledger.settle(*items)
    [job] = ledger.jobs()
    return job


@pytest.mark.parametrize(
    ("state", "fields", "efficiency", "badput", "wasted"),
    [
        ("cancelled", {"cpu_seconds": 4 * HOUR}, 1, 0, 0),
        ("timeout", {"cpu_seconds": HOUR}, 0.25, 0, 3),
        ("node_fail", {}, None, 4, 4),
        ("preempted", {"cpu_seconds": 4 * HOUR}, 1, 4, 4),
        ("completed", {}, None, 0, None),
        ("timeout", {"cpu_seconds": 0.05, "cpu_is_partial": True}, None, 0, None),
        ("timeout", {"cpu_seconds": HOUR, "cpu_is_partial": True}, 0.25, 0, None),
        ("cancelled", {"cpu_seconds": 3 * HOUR, "cpu_is_partial": True}, 0.75, 0, 1),
    ],
)
def test_waste_of_four_cores_for_an_hour(state, fields, efficiency, badput, wasted):
    job = record(slurm(T0 + HOUR, state, **AN_HOUR, **fields))
    assert (job.cpu_efficiency, job.badput_core_hours, job.wasted_core_hours) == (efficiency, badput, wasted)


@pytest.mark.parametrize("is_partial", [True, False])
def test_samples_restore_the_cpu_time_that_the_scheduler_lost(is_partial):
    job = record(slurm(T0 + HOUR, "timeout", cpu_seconds=1, cpu_is_partial=is_partial, **AN_HOUR), sampled(T0, 60, 4))
    assert (job.cpu_efficiency, job.wasted_core_hours, job.cpu_is_partial) == (1, 0, False)


def test_a_running_job_wastes_what_its_samples_show_and_minutes_without_any_are_not_idle():
    running = slurm(T0 + HOUR, "running", start=T0)
    assert record(running, sampled(T0, 60, 1)).wasted_core_hours == 3
    assert record(running, sampled(T0, 50, 4)).wasted_core_hours == 0
    assert record(running, sampled(T0, 40, 1)).wasted_core_hours is None


def test_gpu_use_is_a_mean_over_the_run():
    minutes = sampled(T0, 60, 4)
    for index, minute in enumerate(minutes.minutes):
        minute.gpu_percent = 200.0 if index < 15 else 0.0
    job = record(slurm(T0 + HOUR, "completed", gpus=2, **AN_HOUR), minutes)
    assert (job.gpu_hours, job.gpu_efficiency, job.wasted_gpu_hours) == (2, 0.25, 1.5)
    assert "gpu_seconds" in job.from_samples


def test_the_elapsed_time_of_a_running_job_goes_on_from_slurms_count_and_is_not_that_of_its_end():
    suspended_an_hour = slurm(T0 + 2 * HOUR, "running", start=T0, wall_seconds=HOUR, accounted=True)
    assert record(suspended_an_hour, slurm(T0 + 3 * HOUR, "running", start=T0)).wall_seconds == 2 * HOUR
    ended = slurm(T0 + 5 * HOUR, "completed", start=T0, end=T0 + 4 * HOUR)
    assert record(suspended_an_hour, ended).wall_seconds == 4 * HOUR


def random_usage(chance):
    peak = chance.choice([None, chance.uniform(0.01, 40) * GIB])
    usage = {
        "cpu_seconds": chance.choice([None, chance.uniform(0, 12 * HOUR)]),
        "cpu_is_partial": chance.random() < 0.3,
        "peak_memory_bytes": peak,
        "peak_memory_high_bytes": peak and chance.choice([None, peak * chance.uniform(1, 4)]),
        "peak_memory_low_bytes": peak and chance.choice([None, peak * chance.random()]),
        "failed_step": chance.choice([None, None, "0"]),
    }
    return usage | {"gpus": chance.choice([None, 1, 4]), "memory_bytes": chance.choice([None, 2 * GIB, 32 * GIB])}


@pytest.mark.parametrize("seed", range(100))
def test_facts_in_any_order_give_one_record_that_wastes_no_more_than_it_held(seed):
    chance = random.Random(seed)
    usual = {"id": "7", "user": "ana", "cpus": 4, "submitted_at": T0 - 60}
    started = {**usual, "started_at": T0, "nodes": "n1"}
    ended = {**started, "state": chance.choice(ENDS), "ended_at": T0 + HOUR}
    jobs = [
        (T0 - 30, SlurmJob(state="pending", pending_reason="Priority", qos="normal", **usual)),
        (T0 + 600, SlurmJob(state="running", wall_seconds=chance.choice([None, 500]), **started)),
        (T0 + HOUR, SlurmJob(**ended)),
        *(
            (T0 + HOUR + chance.choice([0, 60]), SlurmJob(accounted=True, **ended, **random_usage(chance)))
            for _ in range(chance.randrange(4))
        ),
    ]
    items = [SlurmJobBatch("c", at, [job]) for at, job in jobs]
    items += [sampled(T0, chance.randint(30, 60), chance.uniform(0, 5))] * chance.randrange(2)
    one, other = (record(*chance.sample(items, len(items))) for _ in range(2))
    assert structs.replace(one, revision=0) == structs.replace(other, revision=0)
    assert (one.pending_reason, one.qos, one.core_hours) == (None, "normal", 4)
    assert one.badput_core_hours <= (4 if one.wasted_core_hours is None else one.wasted_core_hours) <= 4
    assert 0 <= (one.wasted_gpu_hours or 0) <= (one.gpu_hours or 0)


def test_no_advice_asks_for_less_than_a_peak_that_the_evidence_allows():
    chance, advised = random.Random(1), 0
    with sqlite_store() as store:
        for number in range(1, 301):
            usage, nodes = random_usage(chance), chance.choice([1, 1, 2])
            state = chance.choice(["completed", "completed", *ENDS])
            slurm_job(store, str(number), minutes=12, state=state, nodes=f"n[1-{nodes}]", accounted=True, **usage)
            total = max(usage["peak_memory_bytes"] or 0, usage["peak_memory_high_bytes"] or 0)
            limit = usage["memory_bytes"] or 0
            # All of it may have been on one node, unless that would have broken a limit that the total kept.
            allowed = min(total, limit / nodes) if total <= limit else total
            if number % 10 == 0:
                held = chance.uniform(0.1, 15)
                load(store, [(f"n{node + 1}", 1, held) for node in range(nodes)], str(number), minutes=12)
                allowed = max(held * GIB, total - (nodes - 1) * held * GIB if nodes > 1 else total)
            for advice in report(store, ADMIN, str(number)).advice:
                if asked := re.search(r"--mem=(\d+)([MG])", advice.request or ""):
                    advised += 1
                    assert int(asked[1]) * {"M": 2**20, "G": GIB}[asked[2]] >= allowed, (number, advice)
    assert advised > 40
