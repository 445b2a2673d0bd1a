import time
from contextlib import closing
from unittest import mock

import pytest

from batchscope.consumers.store import StoreSink
from batchscope.query.gpu import workloads
from batchscope.query.jobs.report import SeveralJobs, UnknownJob, report
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime import database
from batchscope.runtime.settings import Settings
from batchscope.schemas.job import Job, nodes_of
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.jobs import GIB, condor_job, load, measure, queued_condor_job, slurm_job
from tests.support.processes import batchscope
from tests.support.rocm import write_workload
from tests.support.stores import T0, TASK_LEVEL, batch, search_store, sqlite_store


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        yield opened


def tracks(made):
    return {track.name: track for track in made.tracks}


def test_usage_that_the_record_lacks_comes_from_samples_and_power_is_the_nodes(store):
    slurm_job(store, nodes="n[1-2]")
    load(store, [("n1", 1, 2), ("n2", 3, 1)])
    power = [
        (("alpha", node), at, 1, {"node.power_watts": [200]}) for node in ("n1", "n2", "n3") for at in (T0 - 60, T0)
    ]
    store.put_statistics([batch(["cluster", "instance"], power)])
    made = report(store, ADMIN, "7")
    assert (made.run.cpu_seconds, made.run.cpu_efficiency, made.run.peak_memory_bytes) == (4 * 3600, 0.5, 3 * GIB)
    assert made.from_samples == ["cpu_seconds", "peak_memory_bytes"]
    assert (made.start, made.end) == (T0, T0 + 3600)
    assert tracks(made)["node_power"].minutes == {T0: 400}
    assert [track.name for track in made.tracks if track.whole_nodes] == ["node_power"]


def test_either_half_alone_says_what_is_missing(store):
    slurm_job(store)
    load(store, [("n1", 1, 2)], "2.0@s")
    recorded, sampled = report(store, ADMIN, "7"), report(store, ADMIN, "2.0")
    assert (recorded.tracks, recorded.advice, recorded.run.cpu_efficiency) == ([], [], None)
    assert "no samples" in recorded.notes[0]
    assert (sampled.has_record, sampled.run.cpu_seconds, sampled.advice) == (False, 3600, [])
    assert "no record of it from HTCondor" in sampled.notes[0]


def test_runs_are_kept_apart_and_a_minute_of_both_goes_to_neither(store):
    slurm_job(store, start=T0 + 10, minutes=30, state="requeued")
    slurm_job(store, start=T0 + 1840, minutes=30)
    load(store, [("n1", 8, 2)], minutes=30)
    load(store, [("n1", 1, 2)], start=T0 + 1800, minutes=31)
    first, last = report(store, ADMIN, "7", run=0), report(store, ADMIN, "7")
    assert tracks(first)["cpu"].minutes == dict.fromkeys(range(T0, T0 + 1800, 60), 8)
    assert tracks(last)["cpu"].minutes == dict.fromkeys(range(T0 + 1860, T0 + 3660, 60), 1)
    assert [run.status for run in last.runs] == ["requeued", "completed"]
    with pytest.raises(UnknownJob, match="Its runs are: 0, 1"):
        report(store, ADMIN, "7", run=2)


def test_a_running_condor_job_is_measured_over_all_its_runs(store):
    condor_job(store, run=0, minutes=30, status="interrupted", lost=True)
    ad = {"RemoteWallClockTime": 1800, "CommittedTime": 0, "JobStartDate": T0}
    queued_condor_job(store, status="running", started_at=T0 + 3600, starts=2, polled_at=T0 + 6000, ad=ad)
    load(store, [("n1", 4, 2)], "2.0@s", minutes=30)
    load(store, [("n1", 1, 2)], "2.0@s", start=T0 + 3600, minutes=40)
    made = report(store, ADMIN, "2.0")
    assert [(run.run, run.status) for run in made.runs] == [(0, "interrupted"), (1, "running")]
    assert (made.run.wall_seconds, made.run.cpu_seconds, made.run.badput_core_hours) == (4200, 7200 + 2400, 2)
    assert set(tracks(report(store, ADMIN, "2.0", run=1))["cpu"].minutes.values()) == {1}


def test_ids_and_who_may_see_them(store):
    slurm_job(store, array_job="5", array_tasks="0")
    slurm_job(store, cluster="beta", user="ben")
    condor_job(store, "2.0@s")
    load(store, [("n1", 1, 1)], "2.0@t", minutes=1)
    assert report(store, ADMIN, "5_0").job.job == "7"
    assert report(store, ADMIN, "7", "beta").job.user == report(store, Viewer("ben"), "7").job.user == "ben"
    for typed, meant in {"7": ["7", "7"], "2.0": ["2.0@s", "2.0@t"]}.items():
        with pytest.raises(SeveralJobs) as several:
            report(store, ADMIN, typed)
        assert [job.job for job in several.value.matches] == meant
    for viewer, typed in [(Viewer("ana"), "2.0@s"), (Viewer("ana"), "2.0@t"), (Viewer(), "7"), (ADMIN, "\udcff")]:
        with pytest.raises(UnknownJob):
            report(store, viewer, typed)


def test_steps_that_follow_one_another_within_a_minute_do_not_add_up(store):
    load(store, [("n1", 1, 3)], minutes=2)
    rows = [(("alpha", "7", "1", "n1", "0"), at, 1, {"task.rss_bytes": [2 * GIB]}) for at in (T0 + 60, T0 + 120)]
    store.put_statistics([batch(TASK_LEVEL, rows)])
    measure(store)
    assert report(store, ADMIN, "7").run.peak_memory_bytes == 3 * GIB


def test_slurms_lists_of_nodes():
    job = Job(cluster="alpha", job="7", scheduler="slurm", nodes="n[08-10,12],gpu,r[1-2]c[3]")
    assert nodes_of(job) == ["n08", "n09", "n10", "n12", "gpu", "r1c3", "r2c3"]


@pytest.mark.slow
def test_kernels_of_a_short_profile_are_shown_to_its_team_and_prove_nothing(tmp_path):
    profile = write_workload(tmp_path / "train", [("gemm", 0, 10**9, 3 * 10**9), ("norm", 0, 4 * 10**9, 5 * 10**9)])
    batchscope("run", profile, "--job", 7, "--cluster", "alpha", "--data", tmp_path)
    with closing(database.connect(tmp_path / database.STORE_FILE)) as connection:
        store = SqliteStore(connection)
        [version] = workloads.all_versions(store, {})
        slurm_job(store, start=version.started_at - 600, gpus=1)
        made = report(store, Viewer("ana", frozenset([version.team])), "7")
        outsiders = report(store, Viewer("ana"), "7")
    assert sum(tracks(made)["gpu_kernels"].minutes.values()) * 60 == pytest.approx(3)
    assert [each.workload for each in made.gpu_profiles] == [version.workload]
    assert made.advice == []
    assert any("only part of the run" in note for note in made.notes)
    assert outsiders.gpu_profiles == outsiders.tracks == []
    assert "team that you are not in" in outsiders.notes[-1]


def test_a_job_whose_minutes_have_gone_keeps_its_figures_and_an_hourly_chart(each_store):
    with mock.patch("time.time", return_value=time.time() - 20 * 86400):
        slurm_job(each_store, minutes=150, start=T0 + 600)
        load(each_store, [("n1", 3, 2**30)], minutes=150, start=T0 + 600)
    before = report(each_store, ADMIN, "7")
    for _ in range(3):
        StoreSink(each_store, Settings(minute_retention_days=14)).write([])
    after = report(each_store, ADMIN, "7")
    assert after.run == before.run and after.run.cpu_seconds == pytest.approx(3 * 150 * 60)
    assert [(task.minutes, task.cpu_seconds) for task in after.tasks] == [(150, pytest.approx(3 * 150 * 60))]
    [cpu] = [track for track in after.tracks if track.name == "cpu"]
    assert (cpu.period, cpu.minutes) == (3600, {T0 + 3600 * hour: pytest.approx(3) for hour in range(3)})
    assert (after.start, after.end) == (T0 + 600, T0 + 600 + 150 * 60)
    assert any("hourly means" in note for note in after.notes)
