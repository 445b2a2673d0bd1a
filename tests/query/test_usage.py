from datetime import datetime

import pytest

from batchscope.query.jobs.selection import Selection
from batchscope.query.usage import UsageQuestion, usage
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.runtime.settings import Settings
from batchscope.schemas.errors import WrongUsage
from tests.support.jobs import GIB, condor_job, slurm_job
from tests.support.stores import sqlite_store

HOUR = 3600


def at(text):
    return int(datetime.fromisoformat(f"{text}+00:00").timestamp())


NOW = at("2026-12-01T12:00")


def ask(store, viewer=ADMIN, now=NOW, **question):
    return usage(store, viewer, UsageQuestion(**question), now, Settings(co2_grams_per_kwh=400))


def figures(store, *names, **question):
    return [tuple(row[name] for name in names) for row in ask(store, **question).rows]


def test_a_run_is_divided_at_a_months_boundary_and_counted_where_it_ends(each_store):
    # 8 cores from 22:00 to 03:00, a quarter of them busy.
    slurm_job(each_store, start=at("2026-10-31T22:00"), minutes=300, cpu_seconds=10 * HOUR, gpus=1)
    names = ("time", "jobs", "core_hours", "gpu_hours", "memory_gb_hours", "wasted_core_hours", "mean_wait_seconds")
    assert figures(each_store, *names, period="month", start="2026-10", end="2026-12") == [
        ("2026-10-01T00:00:00+00:00", 0, 16, 2, 32, 12, None),
        ("2026-11-01T00:00:00+00:00", 1, 24, 3, 48, 18, 60),
    ]
    # In Berlin, November begins an hour earlier.
    assert figures(each_store, "time", "core_hours", period="month", start="2026-10", timezone="Europe/Berlin") == [
        ("2026-10-01T00:00:00+02:00", 8),
        ("2026-11-01T00:00:00+01:00", 32),
    ]


@pytest.mark.parametrize(("first", "hours"), [("2026-10-24", [24, 25, 24]), ("2026-03-28", [24, 23, 24])])
def test_a_day_on_which_the_clocks_change_has_its_true_length(each_store, first, hours):
    slurm_job(each_store, start=at("2026-03-01T00:00"), minutes=250 * 1440, cpus=1)
    days = figures(each_store, "core_hours", period="day", start=first, timezone="Europe/Berlin")
    assert days[:3] == [(pytest.approx(each),) for each in hours]


def test_weeks_start_on_monday_and_a_span_may_start_within_one(each_store):
    slurm_job(each_store, start=at("2026-11-01T00:00"), minutes=10 * 1440, cpus=1)
    found = figures(each_store, "time", "core_hours", period="week", start="2026-11-04", end="2026-11-10")
    assert found == [
        ("2026-11-02T00:00:00+00:00", pytest.approx(120)),
        ("2026-11-09T00:00:00+00:00", pytest.approx(24)),
    ]


def test_a_requeued_job_counts_once_and_each_of_its_runs_counts(each_store):
    start = at("2026-11-02T00:00")
    slurm_job(each_store, start=start, state="node_fail")
    slurm_job(each_store, start=start + 2 * HOUR, cpu_seconds=8 * HOUR)
    slurm_job(each_store, "8", start=start, state="node_fail")
    names = ("jobs", "failed_jobs", "core_hours", "badput_core_hours", "wasted_core_hours")
    assert figures(each_store, *names) == [(2, 1, 24, 16, 16)]


def test_waste_that_nothing_measured_is_absent_and_the_measured_share_says_so(each_store):
    start = at("2026-11-02T00:00")
    slurm_job(each_store, "1", start=start, cpu_seconds=2 * HOUR, account="lab")
    slurm_job(each_store, "2", start=start, minutes=180, account="lab")
    slurm_job(each_store, "3", start=start, user="ben")
    slurm_job(each_store, "4", start=start, user="cem", cpus=None)
    names = ("user", "account", "core_hours", "gpu_hours", "wasted_core_hours", "measured_share", "incomplete_runs")
    assert figures(each_store, *names, by=("user", "account")) == [
        ("ana", "lab", 32, 0, 6, 0.25, 0),
        ("ben", None, 8, 0, None, 0, 0),
        ("cem", None, None, None, None, None, 1),
    ]


def test_a_running_job_counts_up_to_now_unless_it_has_long_not_been_seen(each_store):
    slurm_job(each_store, start=NOW - 2 * HOUR, minutes=90, state="running", memory_bytes=GIB)
    names = ("jobs", "core_hours", "memory_gb_hours")
    assert figures(each_store, *names) == [(0, 16, 2)]
    assert figures(each_store, *names, start="2026-12-01T11:45") == [(0, 2, 0.25)]
    assert figures(each_store, *names, jobs=Selection(status="completed")) == []
    assert figures(each_store, *names, now=NOW + 24 * HOUR, start="2026-12-01", end="2027-01-01") == [(0, 12, 1.5)]


@pytest.mark.parametrize(("has_epochs", "days"), [(True, [4, 0, 8]), (False, [12 / 27, 288 / 27, 24 / 27])])
def test_epochs_place_an_htcondor_jobs_hours_and_do_not_add_to_them(each_store, has_epochs, days):
    first, second = at("2026-11-01T23:00"), at("2026-11-03T00:00")
    condor_job(each_store, start=first, minutes=27 * 60, wall_seconds=3 * HOUR, submitted_at=first, starts=2)
    if has_epochs:
        condor_job(each_store, start=first, run=0, lost=True, status="interrupted", submitted_at=first)
        condor_job(each_store, start=second, minutes=120, run=1, submitted_at=first)
    found = dict(figures(each_store, "time", "core_hours", period="day", start="2026-11-01", end="2026-11-04"))
    assert [found.get(f"2026-11-0{day}T00:00:00+00:00", 0) for day in (1, 2, 3)] == pytest.approx(days, abs=1e-5)
    assert figures(each_store, "jobs", "core_hours") == [(1, 12)]


def test_a_total_holds_only_the_jobs_that_the_viewer_may_see(each_store):
    for job, (user, account) in enumerate([("ana", "lab"), ("ana", "own"), ("ben", "lab"), ("ben", "secret")], 1):
        slurm_job(each_store, str(job), start=NOW - 5 * HOUR, user=user, account=account)

    def seen(viewer, **filters):
        return figures(each_store, "user", "account", by=("user", "account"), viewer=viewer, jobs=Selection(**filters))

    leader = Viewer("ana", accounts=frozenset({"lab"}))
    assert seen(Viewer("ana")) == [("ana", "lab"), ("ana", "own")]
    assert seen(leader) == [("ana", "lab"), ("ana", "own"), ("ben", "lab")]
    assert seen(leader, user="ben") == [("ben", "lab")]
    assert seen(leader, account="secret") == seen(Viewer("ana"), user="ben") == seen(Viewer()) == []
    assert figures(each_store, "core_hours", by=("cluster",), viewer=Viewer("ana")) == [(16,)]
    assert "only your own jobs, and those of lab" in ask(each_store, leader).notes[-1]


def test_without_arguments_it_covers_the_last_30_days_of_the_data_by_user():
    with sqlite_store() as store:
        slurm_job(store, "1", start=at("2025-01-10T00:00"))
        slurm_job(store, "2", start=at("2025-03-31T00:00"), user="ben")
        found = ask(store)
        assert (found.start, found.end) == ("2025-03-02T00:00:00+00:00", "2025-03-31T01:00:01+00:00")
        assert [(row["user"], row["jobs"]) for row in found.rows] == [("ben", 1)]
        assert found.notes == ["The data goes back to 2025-01-10T01:00:00+00:00. Give a start for more."]
        assert "The data begins at 2025-01-10T01:00:00+00:00" in ask(store, start="2024-01-01").notes[0]
        assert ask(store, start="2025-02-01").notes == []


@pytest.mark.parametrize(
    ("question", "said"),
    [
        ({"by": ("acount",)}, "Did you mean account"),
        ({"by": ("month",)}, "--period month"),
        ({"timezone": "Berlin"}, "Did you mean Europe/Berlin"),
        ({"timezone": "../../etc/passwd"}, "not a time zone"),
        ({"start": "1M"}, "minutes or months"),
        ({"start": "2026-02", "end": "2026-01"}, "not before the end"),
        ({"start": "2000-01-01", "period": "day"}, "limit of 1,000 periods"),
        ({"start": "0001-01-01"}, "before 1970"),
    ],
)
def test_a_wrong_question_is_named(question, said):
    with sqlite_store() as store, pytest.raises(WrongUsage, match=said):
        ask(store, **question)
