import pytest

from batchscope.query.statistics import dimension_values, query
from batchscope.query.viewer import Viewer
from batchscope.schemas.catalogue import FAMILIES
from batchscope.schemas.errors import Forbidden
from tests.support.slurm_jobs import read, stored
from tests.support.stores import batch, sqlite_store

RSS, QUEUE, KERNELS = "task.rss_bytes", "queue.jobs", "gpu.kernel_seconds"
WHILE_THEY_RAN = 1798194960
ALICE = Viewer("alice", frozenset({"vision"}))


@pytest.fixture
def store():
    levels = {
        (RSS, 1): {"mypool": 1000},
        (RSS, 2): {"mypool 501": 1, "mypool 508": 2, "mypool 504": 4, "other 501": 8},
        (QUEUE, 5): {"mypool batch physics alice running": 1, "mypool batch biology bob running": 2},
        (KERNELS, 7): {"mypool 504 n vision/a 1 0 0": 1, "mypool 504 n speech/a 1 0 0": 2},
    }
    with sqlite_store() as opened:
        stored(opened, read("sacct.finished.txt"))
        for (metric, depth), values in levels.items():
            rows = [(entity.split(), WHILE_THEY_RAN, 1, {metric: [value]}) for entity, value in values.items()]
            opened.put_statistics([batch(FAMILIES[metric.partition(".")[0]].dimensions[:depth], rows)])
        yield opened


@pytest.mark.parametrize(
    ("metric", "where", "by", "sums"),
    [
        (RSS, {}, ["cluster"], [1000]),
        (RSS, {"job": "501"}, [], [1]),
        (RSS, {"job": "503_0"}, [], [2]),
        (RSS, {"user": "alice"}, ["job"], [1, 2]),
        (QUEUE, {}, ["state"], [3]),
        (QUEUE, {"user": "alice"}, ["account"], [1]),
        (KERNELS, {"workload": "vision/a"}, ["rank"], [1]),
    ],
)
def test_a_person_sees_their_own_their_teams_and_totals(store, metric, where, by, sums):
    assert [row.sum for row in query(store, metric, where=where, by=by, viewer=ALICE)] == sums


@pytest.mark.parametrize(
    ("metric", "where", "by"),
    [
        (RSS, {}, ["job"]),
        (RSS, {"job": ["501", "504"]}, []),
        (RSS, {"job": "501", "cluster": "other"}, []),
        (RSS, {"job": "999"}, []),
        (RSS, {"user": ["alice", "bob"]}, []),
        (RSS, {"account": "biology"}, []),
        (RSS, {"instance": "n"}, []),
        (QUEUE, {}, ["user"]),
        (KERNELS, {"workload": ["vision/a", "speech/a"]}, []),
        ("counters.x", {"user": "alice"}, []),
    ],
)
def test_anything_else_is_refused(store, metric, where, by):
    with pytest.raises(Forbidden):
        query(store, metric, where=where, by=by, viewer=ALICE)


def test_dimension_values_follow_the_same_rule(store):
    assert dimension_values(store, RSS, "job", {"user": "alice"}, viewer=ALICE) == ["501", "508"]
    with pytest.raises(Forbidden):
        dimension_values(store, RSS, "job", viewer=ALICE)
