import pytest

from batchscope.query.jobs import listing as jobs
from batchscope.query.jobs.listing import JobFilter, find
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.schemas.errors import WrongUsage
from tests.support.jobs import condor_job, queued_condor_job, slurm_job
from tests.support.stores import T0, sqlite_store

RECENT = ["9", "8", "2.0@s", "2.1@s", "2.2@s", "3.0@s", "7", "20.0@s", "6"]


@pytest.fixture
def store(each_store):
    slurm_job(each_store, "6", submitted_at=None, cluster="beta")
    slurm_job(each_store, "7", name="Fold Proteins", cpu_seconds=1234.5)
    slurm_job(each_store, "8", start=T0 + 7200, array_job="5", array_tasks="0", cpu_seconds=7 * 3600)
    slurm_job(each_store, "9", start=T0 + 9000, state="running")
    for job in ("2.0@s", "2.1@s", "2.2@s"):
        condor_job(each_store, job, cpu_seconds=5000, command="/bin/fold")
    condor_job(each_store, "20.0@s", status="failed")
    queued_condor_job(each_store, "2.0@s", status="running")
    queued_condor_job(each_store, "3.0@s", status="held")
    return each_store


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


def test_jobs_are_found_by_where_they_ran_and_why_they_wait(each_store):
    slurm_job(each_store, "1", account="lab", partition="long", qos="high", nodes="n[08-11],gpu-1")
    slurm_job(each_store, "2", state="pending", partition="short,long", pending_reason="QOSMaxJobsPerUserLimit")
    slurm_job(each_store, "50", array_job="5", array_tasks="0", nodes="n1,gpu-10")
    slurm_job(each_store, "51", array_job="50", array_tasks="0", nodes="n2")
    condor_job(each_store, "5.0@s", group="lab", ad={"LastRemoteHost": "slot1@n10.example.org", "DAGManJobId": 3})
    queued_condor_job(each_store, "6.0@s", status="held", hold_reason="Job has gone over its memory limit")
    wanted = [
        ({"account": "lab"}, ["1", "5.0@s"]),
        ({"partition": "long"}, ["1", "2"]),
        ({"qos": "high"}, ["1"]),
        ({"node": "n10"}, ["1", "5.0@s"]),
        ({"node": "n10.example.org", "scheduler": "htcondor"}, ["5.0@s"]),
        ({"node": "gpu-1"}, ["1"]),
        ({"reason": "qosmaxjobsperuserlimit"}, ["2"]),
        ({"reason": "Memory limit"}, ["6.0@s"]),
        ({"array": "5"}, ["5.0@s", "50"]),
        ({"array": "5@s"}, ["5.0@s"]),
        *(({"dag": dag}, ["5.0@s"]) for dag in ("3", "3.0", "3.0@s")),
        ({"dag": "30"}, []),
    ]
    assert [(filters, sorted(listed(each_store, **filters))) for filters, _ in wanted] == wanted


def test_an_export_has_the_lists_jobs_in_its_order(store, monkeypatch):
    monkeypatch.setattr(jobs, "EXPORT_PAGE", 2)
    assert [job.job for job in jobs.every(store, ADMIN, JobFilter())] == RECENT
    assert [job.job for job in jobs.every(store, ADMIN, JobFilter(), 3)] == RECENT[:3]
