from itertools import permutations

import pytest

from batchscope.schemas.slurm_jobs import SlurmJobBatch
from tests.support.slurm_jobs import MIB, read, stored
from tests.support.stores import search_store, sqlite_store

IN_ORDER = ["squeue.running.txt", "squeue.requeued.txt", "sacct.finished.txt", "squeue.finished.txt"]


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        yield opened


def check(runs):
    assert len(runs) == 9
    assert runs["501", 0]["cpu_efficiency"] == pytest.approx(3 / (2 * 12), abs=0.005)
    assert runs["501", 0]["memory_efficiency"] == pytest.approx(200 / 500, abs=0.03)
    assert runs["501", 0]["request_memory_bytes"] == 500 * MIB
    assert not {"request_memory_bytes", "memory_efficiency"} & runs["502", 0].keys()
    assert [runs["505", run]["status"] for run in (0, 1)] == ["requeued", "completed"]
    assert runs["505", 0]["ended_at"] <= runs["505", 1]["started_at"]
    assert (runs["508", 0]["array_id"], runs["506", 0]["array_id"]) == ("503_0", "506_[1-5%2]")
    assert runs["507", 0]["status"] == "cancelled"
    assert "started_at" not in runs["507", 0]


def test_each_run_has_one_document(store):
    check(stored(store, *map(read, IN_ORDER * 2)))


def test_the_order_of_arrival_does_not_matter():
    for listings in permutations(map(read, IN_ORDER)):
        with sqlite_store() as store:
            check(stored(store, *listings))


def test_sacct_alone_shows_every_attempt(store):
    runs = stored(store, read("sacct.finished.json"))
    assert [runs["505", run]["wall_seconds"] for run in (0, 1)] == [6, 12]


def test_missing_usage_is_not_zero_efficiency(store):
    for body in stored(store, read("sacct.running.txt"), read("squeue.finished.txt")).values():
        assert body["job"] == "504" or not {"cpu_seconds", "cpu_efficiency", "wasted_core_hours"} & body.keys()


def test_a_job_that_left_the_queue_unseen_stops_running_until_sacct_knows_more(store):
    running = read("squeue.running.txt")
    emptied = [SlurmJobBatch("mypool", 1798195100, [], ends_queue=True)]
    runs = stored(store, running, emptied, running)
    assert {body["status"] for body in runs.values()} == {"unknown", "failed"}
    assert stored(store, read("sacct.finished.txt"))["501", 0]["status"] == "completed"


def test_output_without_submit_times_tells_runs_by_their_start(shared_data):
    names = ["squeue-format.txt", "squeue-format.finished.txt"]
    with sqlite_store() as store:
        runs = stored(store, *(read(shared_data / "slurm/cli" / name) for name in names))
    assert sorted(run for job, run in runs if job == "107") == [0, 1]
    assert [body["status"] for (job, _), body in runs.items() if job == "102"] == ["completed"]
