"""Rows go by what jobs hold, and Fifemon's paths by what they request."""

import json

import pytest

from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.ads import PollEvent
from tests.support.condor import drain, new_fold, only, points_in, rows_in
from tests.support.history import T0, ended

ANN = ("s", "none", "ann")


def polled(folder, *jobs):
    usual = {"MyType": "Job", "JobStatus": 2, "JobCurrentStartDate": T0, "ServerTime": T0 + 100, "CommittedTime": 0}
    ads = [ended(**{"number": number} | usual | job) for number, job in enumerate(jobs)]
    (folder / "queue.json").write_text(json.dumps(ads))
    return new_fold().apply(only(PollEvent, drain(files.read([folder / "queue.json"], Settings())))).results


# A note of that size puts each job in a chunk of its own.
@pytest.mark.parametrize("note", [0, 450_000])
def test_rows_leave_out_jobs_that_hold_nothing(tmp_path, note):
    jobs = [{}, {"JobUniverse": 12}, {"RoutedToJobId": "9.0"}, {"CpusProvisioned": 8}, {}]
    results = polled(tmp_path, *(job | {"Note": "x" * note} for job in jobs))
    rows = {
        name: rows_in(results, f"jobs.{name}")[*ANN, "running"] for name in ("count", "request_cpus", "core_seconds")
    }
    assert rows == {"count": 5, "request_cpus": 6, "core_seconds": (2 + 8 + 2) * 100}
    assert points_in(results)["jobs.totals.running.totals.walltime"] == 5 * 2 * 100


def test_a_saved_queue_tells_of_the_jobs_that_a_factory_has_yet_to_create(tmp_path):
    factory = {"number": 4, "JobMaterializeNextProcId": 2, "TotalSubmitProcs": 10}
    results = polled(tmp_path, factory, factory | {"ProcId": 1})
    assert rows_in(results, "jobs.count") == {(*ANN, "running"): 2, (*ANN, "idle"): 8}
    assert rows_in(results, "jobs.request_cpus")[*ANN, "idle"] == 16
