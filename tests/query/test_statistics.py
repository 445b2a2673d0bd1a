import pytest

from batchscope.query.statistics import query
from batchscope.schemas.errors import WrongUsage
from tests.support.stores import T0, TASK_LEVEL, batch, sqlite_store

RSS = "task.rss_bytes"


@pytest.fixture
def store():
    with sqlite_store() as opened:
        yield opened


def test_a_period_merges_samples_and_averages_the_totals_of_the_minutes_that_exist(store):
    first, second = (["c", "7", "0", "n", task] for task in "01")
    rows = [(first, T0, 3, {RSS: [1, 2, 3]}), (second, T0, 1, {RSS: [10]}), (first, T0 + 240, 1, {RSS: [4]})]
    store.put_statistics([batch(TASK_LEVEL, [*rows, (first, T0 + 900, 1, {RSS: [7]})])])
    assert list(query(store, RSS, by=["step"], period=300)) == [
        (T0, {"step": "0"}, 1, 20 / 5, 10, 20, 5, (2 + 10 + 4) / 2, False),
        (T0 + 900, {"step": "0"}, 7, 7, 7, 7, 1, 7, False),
    ]
    assert [row.time for row in query(store, RSS, by=["step"], start=T0 + 270, end=T0 + 900)] == [T0 + 240]


def test_the_coarsest_level_with_all_the_keys_is_read(store):
    for depth in (1, 2, 5):
        values = ["c", "7", "0", "n", "0"][:depth]
        store.put_statistics([batch(TASK_LEVEL[:depth], [(values, T0, 1, {RSS: [depth]})])])
    assert [row.sum for row in query(store, RSS, by=["cluster"])] == [1]
    assert [row.sum for row in query(store, RSS, where={"job": "7"})] == [2]
    assert [row.sum for row in query(store, RSS, where={"instance": "n"}, by=["job"])] == [5]


def test_a_bare_condor_id_finds_its_job_or_lists_the_matches(store):
    jobs = [("c", "2.0@a"), ("c", "2.01@a"), ("d", "2.0@b")]
    store.put_statistics([batch(["cluster", "job"], [(job, T0, 1, {RSS: [1]}) for job in jobs])])
    [row] = query(store, RSS, where={"job": "2.0", "cluster": "c"}, by=["job"])
    assert row.keys == {"job": "2.0@a"}
    with pytest.raises(WrongUsage, match=r"2\.0@a, 2\.0@b"):
        query(store, RSS, where={"job": "2.0"})
