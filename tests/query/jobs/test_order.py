"""Lists in every order, a page at a time, against Python's own sort."""

import random

import pytest

from batchscope.query.jobs import listing
from batchscope.query.jobs.listing import COLUMNS, JobFilter
from batchscope.query.viewer import ADMIN
from tests.support.jobs import queued_condor_job, slurm_job
from tests.support.stores import T0


def test_every_order_gives_every_job_once_with_the_unknown_last(each_store, monkeypatch):
    monkeypatch.setattr(listing, "EXPORT_PAGE", 4)
    chance, numbers = random.Random(1), list(range(992, 1005))
    for number in numbers:
        known = {"name": chance.choice(["a", "b", None]), "cpu_seconds": chance.choice([60, 600.5, None])}
        slurm_job(each_store, str(number), start=T0 + chance.randrange(3), user=chance.choice("uv"), **known)
    jobs = sorted(listing.every(each_store, ADMIN, JobFilter()), key=lambda job: int(job.job))
    assert [int(job.job) for job in jobs] == numbers
    for column in COLUMNS:
        values = {job.job: int(job.job) if column == "job" else getattr(job, column) for job in jobs}
        for sign in ("", "-"):
            known = sorted((job for job in values if values[job] is not None), key=values.get, reverse=bool(sign))
            expected = known + [job for job in values if values[job] is None]
            assert [job.job for job in listing.every(each_store, ADMIN, JobFilter(sort=sign + column))] == expected
    by_user = listing.every(each_store, ADMIN, JobFilter(sort="user", user="u"))
    assert [job.job for job in by_user] == [job.job for job in jobs if job.user == "u"]


def test_totals_are_of_the_whole_list(each_store):
    slurm_job(each_store, "1", cpus=2, minutes=30, cpu_seconds=1800)
    slurm_job(each_store, "2", cpus=4, minutes=60, start=T0 + 7200)
    slurm_job(each_store, "3", state="pending", array_job="3", array_tasks="0-9")
    totals = listing.totals(each_store, ADMIN, JobFilter(limit=1))
    assert (totals["members"], totals["core_hours"], totals["wasted_core_hours"]) == pytest.approx((12, 5, 0.5))
    assert listing.totals(each_store, ADMIN, JobFilter(was="running", until=T0 + 60))["members"] == 1
    assert listing.totals(each_store, ADMIN, JobFilter(user="nobody")) == {"members": 0}


def test_a_held_job_ran_only_until_it_was_held(each_store):
    queued_condor_job(each_store, "1.0@s", status="held", polled_at=T0 + 7200, ad={"RemoteWallClockTime": 600})
    queued_condor_job(each_store, "2.0@s", status="running", polled_at=T0 + 7200)

    def ran(since):
        found = listing.every(each_store, ADMIN, JobFilter(was="running", since=since, until=since + 60, sort="job"))
        return [job.job for job in found]

    assert (ran(T0 + 300), ran(T0 + 3600)) == (["1.0@s", "2.0@s"], ["2.0@s"])


def test_a_status_narrows_the_failures(each_store):
    for job, state in enumerate(("completed", "failed", "timeout"), 1):
        slurm_job(each_store, str(job), state=state)
    for status, expected in ((None, ["2", "3"]), ("timeout", ["3"]), ("completed", [])):
        found = listing.every(each_store, ADMIN, JobFilter(has="failed", status=status, sort="job"))
        assert [job.job for job in found] == expected
