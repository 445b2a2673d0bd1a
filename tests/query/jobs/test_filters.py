import pytest

from batchscope.consumers.ledger import LedgerSink
from batchscope.query.statistics import query
from batchscope.query.viewer import ADMIN, Viewer
from batchscope.schemas.errors import WrongUsage
from batchscope.schemas.history import HistoryAd, HistoryBatch
from batchscope.schemas.job import Job
from tests.support.jobs import load, slurm_job
from tests.support.ledger import feed
from tests.support.slurm_jobs import read, stored
from tests.support.stores import T0, batch, search_store, sqlite_store


def add_rows(store, cluster, *jobs):
    rows = [((cluster, job), T0, 1, {"task.rss_bytes": [1]}) for job in jobs]
    store.put_statistics([batch(["cluster", "job"], rows)])


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    is_sqlite = request.param == "sqlite"
    with sqlite_store() if is_sqlite else search_store(request.getfixturevalue(request.param).url, prefix) as opened:
        stored(opened, read("sacct.finished.txt"))
        ad = HistoryAd(id="2.0@submit", status="completed", user="bob", group="physics", ended_at=T0, classad="{}")
        feed(opened, [HistoryBatch("mypool", "submit", [ad])])
        add_rows(opened, "mypool", "501", "503", "504", "508", "2.0@submit")
        yield opened


def jobs(store, **where):
    return [result.keys["job"] for result in query(store, "task.rss_bytes", where=where, by=["job"])]


def test_facts_select_the_jobs_of_both_schedulers(store):
    assert jobs(store, user="bob") == ["2.0@submit", "504"]
    assert jobs(store, account="physics") == ["2.0@submit", "501", "503", "508"]
    assert jobs(store, user="bob", partition="batch") == ["504"]
    assert jobs(store, user="nobody") == []
    assert jobs(store, job="503_0") == ["508"]
    assert jobs(store, job=["503_1", "501"], user="alice") == ["501", "503"]
    assert jobs(store, job="503_9") == jobs(store, job="503_0", user="bob") == []


def test_another_clusters_job_with_the_same_id_is_not_selected(store):
    add_rows(store, "other", "504", "508")
    for where in ({"user": "bob", "partition": "batch"}, {"job": "503_0"}):
        assert [result.count for result in query(store, "task.rss_bytes", where=where)] == [1]
    assert [result.count for result in query(store, "task.rss_bytes", where={"job": ["503_0", "501"]})] == [2]


def test_a_filter_tells_apart_two_clusters_that_both_have_its_jobs(store):
    slurm_job(store, "501", cluster="other", user="bob")
    add_rows(store, "other", "501", "504")
    found = query(store, "task.rss_bytes", where={"user": "bob"}, by=["cluster", "job"])
    assert [" ".join(result.keys.values()) for result in found] == ["mypool 2.0@submit", "mypool 504", "other 501"]


@pytest.mark.parametrize("viewer", [ADMIN, Viewer("ana")])
def test_an_id_that_was_used_again_gives_each_owner_their_own_time(store, viewer):
    slurm_job(store, minutes=10)
    slurm_job(store, start=T0 + 630, minutes=10, user="ben")
    load(store, [("n1", 1, 1)], minutes=21)
    found = query(store, "task.cpu_cores", where={"user": "ana"}, viewer=viewer)
    assert [result.time for result in found] == list(range(T0, T0 + 600, 60))


@pytest.mark.parametrize(("count", "viewer"), [(66_000, ADMIN), (450, Viewer("ana"))])
def test_a_filter_selects_any_number_of_jobs(store, count, viewer):
    """More ids than Elasticsearch takes in a list, and more times than it takes as clauses."""
    sampled = [str(number) for number in range(1000, 1000 + count, count // 450)][:450]
    records = [
        Job("big", str(n), "slurm", user="ana", id=str(n), in_totals=True, samples_from=T0, samples_until=T0 + 120)
        for n in range(1000, 1000 + count)
    ]
    LedgerSink(store, slurm_index=False).write(records)
    rows = [(("big", job), T0 + 60 * n, 1, {"task.rss_bytes": [2**n]}) for job in sampled for n in range(3)]
    store.put_statistics([batch(["cluster", "job"], rows)])

    [result] = query(store, "task.rss_bytes", where={"user": "ana"}, period=3600, viewer=viewer)

    minutes = [1, 2, 4] if viewer.is_admin else [1, 2]
    assert (result.sum, result.total) == pytest.approx((450 * sum(minutes), 450 * sum(minutes) / len(minutes)))


def test_grouping_by_a_fact_says_what_works():
    with sqlite_store() as store, pytest.raises(WrongUsage, match="the filter user="):
        query(store, "task.rss_bytes", by=["user"])
