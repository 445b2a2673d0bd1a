import pytest

from batchscope.query.statistics import query
from batchscope.schemas.collections.condor import HISTORY
from batchscope.schemas.documents import Document
from batchscope.schemas.errors import WrongUsage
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
        body = {"cluster": "mypool", "job": "2.0@submit", "user": "bob", "group": "physics"}
        opened.put(HISTORY, [Document("2.0", 1, body)])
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
    with pytest.raises(WrongUsage, match="several clusters"):
        jobs(store, job=["503_0", "501"])


def test_grouping_by_a_fact_says_what_works():
    with sqlite_store() as store, pytest.raises(WrongUsage, match="the filter user="):
        query(store, "task.rss_bytes", by=["user"])
