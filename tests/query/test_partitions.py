import pytest

from batchscope.query.statistics import data_span, query
from batchscope.schemas.statistics import StatBatch
from tests.support.condor import only
from tests.support.flow import flow
from tests.support.slurm_jobs import read
from tests.support.stores import sqlite_store


@pytest.fixture
def store(shared_data):
    """Two jobs wait for short or long, and one for long."""
    with sqlite_store() as opened:
        items = read(shared_data / "job-faults/slurm-several-partitions.squeue.txt")
        opened.put_statistics(only(StatBatch, flow(items)))
        yield opened


@pytest.mark.parametrize(
    ("by", "partitions", "right"),
    [
        (["partition"], [], [("long", 3), ("short", 2)]),
        (["user", "partition", "state"], ["short"], [("alice", "short", "pending", 2)]),
        ([], [], [(3,)]),
        (["state"], [], [("pending", 3)]),
        ([], ["short"], [(2,)]),
        ([], ["short", "long"], [(3,)]),
        (["partition"], ["short,long"], [("short,long", 2)]),
        (["partition"], ["other"], []),
    ],
)
def test_a_job_counts_in_each_of_its_partitions_and_once_in_a_total(store, by, partitions, right):
    where = {"partition": partitions} if partitions else {}
    results = query(store, "queue.jobs", by=by, where=where)
    assert [(*result.keys.values(), result.total) for result in results] == right
    assert (data_span(store, "queue.jobs", where) is not None) == bool(right)
