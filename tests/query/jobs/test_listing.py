import pytest

from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs.listing import JobFilter, find
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.schemas.errors import WrongUsage
from tests.support.jobs import condor_job, queued_condor_job, slurm_job
from tests.support.stores import T0, search_store, sqlite_store

RECENT = ["9", "8", "2.0@s", "2.1@s", "2.2@s", "3.0@s", "7", "20.0@s", "6"]


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        slurm_job(opened, "6", submitted_at=None, cluster="beta")
        slurm_job(opened, "7", name="Fold Proteins", cpu_seconds=1234.5)
        slurm_job(opened, "8", start=T0 + 7200, array_job="5", array_tasks="0", cpu_seconds=7 * 3600)
        slurm_job(opened, "9", start=T0 + 9000, state="running")
        for job in ("2.0@s", "2.1@s", "2.2@s"):
            condor_job(opened, job, cpu_seconds=5000, command="/bin/fold")
        condor_job(opened, "20.0@s", status="failed")
        queued_condor_job(opened, "2.0@s", status="running")
        queued_condor_job(opened, "3.0@s", status="held")
        yield opened


def listed(store, viewer=ADMIN, **filters):
    found, after = [], None
    while True:
        page = find(store, viewer, JobFilter(**filters, after=after))
        assert len(page.jobs) <= filters.get("limit", 50)
        found += [job.job for job in page.jobs]
        if (after := page.next) is None:
            return found


def test_pages_of_any_size_list_each_job_once_through_ties_and_missing_values(store, monkeypatch):
    wasteful = ["7", "2.0@s", "2.1@s", "2.2@s", "8", "3.0@s", "6", "9", "20.0@s"]
    for limit in (1, 2, 50):
        assert listed(store, limit=limit) == RECENT
        assert listed(store, limit=limit, sort="waste") == wasteful


def test_a_job_that_arrives_between_pages_moves_no_other(store):
    first = find(store, ADMIN, JobFilter(limit=4))
    condor_job(store, "1.0@s")
    rest = find(store, ADMIN, JobFilter(after=first.next))
    assert [job.job for job in first.jobs + rest.jobs] == RECENT


def test_filters(store):
    assert listed(store, user="ana", cluster="alpha") == ["9", "8", "7"]
    assert listed(store, status="RUNNING") == ["9"]
    assert listed(store, scheduler="htcondor", status="failed") == ["20.0@s"]
    assert listed(store, since=T0 + 3601) == ["9", "8", "3.0@s"]
    assert listed(store, until=T0, scheduler="slurm") == ["7"]
    assert listed(store, text="2", limit=1) == ["2.0@s", "2.1@s", "2.2@s"]
    assert listed(store, text="2.1") == ["2.1@s"]
    assert listed(store, text="5") == listed(store, text="5_0") == ["8"]


def test_a_search_for_text_reads_a_bounded_number_and_goes_on(store, monkeypatch):
    monkeypatch.setattr(jobs, "TEXT_SEARCH_JOBS", 2)
    first = find(store, ADMIN, JobFilter(text="fold"))
    assert first.jobs == []
    assert first.next
    assert listed(store, text="fold") == ["2.0@s", "2.1@s", "2.2@s", "7"]
    assert listed(store, text="proteins FOLD") == ["7"]


def test_a_viewer_sees_only_their_own(store):
    assert listed(store, Viewer("ana")) == ["9", "8", "7", "6"]
    assert listed(store, Viewer("ana"), user="ben") == listed(store, Viewer("ana"), text="2.0") == []
    assert listed(store, Viewer()) == []


@pytest.mark.parametrize(
    "wrong",
    [{"limit": 0}, {"limit": 1001}, {"after": "é"}, {"after": "e30="}, {"scheduler": "pbs"}, {"since": 2, "until": 1}],
)
def test_a_wrong_filter_is_named(wrong):
    with sqlite_store() as store, pytest.raises(WrongUsage) as refused:
        find(store, ADMIN, JobFilter(**wrong))
    assert refused.value.place in wrong
