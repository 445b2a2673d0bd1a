import sqlite3
import urllib.request
from contextlib import closing

import pytest

from batchscope.consumers.elasticsearch.store import ElasticsearchStore
from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.consumers.sqlite.store import SqliteStore
from batchscope.query import workloads
from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.documents import Between, MinuteSelection
from batchscope.schemas.errors import BatchscopeError
from tests.support.rocm import DATE_SECONDS, results_of_import, write_workload


@pytest.fixture(params=["sqlite", pytest.param("opensearch", marks=pytest.mark.slow)])
def store(request, prefix):
    if request.param == "sqlite":
        yield SqliteStore(sqlite3.connect(":memory:"))
        return
    url = request.getfixturevalue("opensearch").url
    with closing(ElasticsearchStore(Settings(elasticsearch=url, prefix=prefix))) as store:
        yield store
    with urllib.request.urlopen(f"{url}/_cat/indices/{prefix}-*?h=index") as listing:
        made = [*listing.read().decode().split(), f"_index_template/{prefix}-*"]
    for path in made:
        urllib.request.urlopen(urllib.request.Request(f"{url}/{path}", method="DELETE")).close()


def test_workload_is_listed_once_whole_and_a_replay_changes_nothing(store, tmp_path):
    # Names that take three chunks, and are too long for a keyword.
    dispatches = [(str(n) * 150_000, 0, n * 10**6, n * 10**6 + (n + 1) * 1000) for n in range(10)]
    folder = write_workload(tmp_path, dispatches)
    *early, listing = results_of_import(sqlite3.connect(":memory:"), (folder, {"name": "long"}))
    sink = WorkloadSink(store, Settings())

    assert sink.write(early) == []
    assert workloads.latest_versions(store, {}) == []
    assert sink.write([listing]) == sink.write([*early, listing]) == []

    (workload,) = workloads.latest_versions(store, {})
    assert (workload.workload, workload.started_at, workload.total_ns) == ("default/long", DATE_SECONDS, 55_000)
    kernels = workloads.top_kernels(store, workload, 2)
    assert [(kernel.name, kernel.total_ns) for kernel in kernels] == [("9" * 150_000, 10_000), ("8" * 150_000, 9000)]
    (minute,) = store.minutes(MinuteSelection("gpu.kernel_seconds", GPU.dimensions, {}, (), Between()))
    assert minute.statistic[:4] == pytest.approx((10, 1e-6, 10e-6, 55e-6))


def test_kernels_that_are_missing_from_the_store_are_reported(tmp_path):
    store = SqliteStore(sqlite3.connect(":memory:"))
    *_, listing = results_of_import(sqlite3.connect(":memory:"), (write_workload(tmp_path, [("k", 0, 1, 2)]), {}))
    WorkloadSink(store, Settings()).write([listing])
    with pytest.raises(BatchscopeError, match="only 0 of its top 1 kernels"):
        workloads.top_kernels(store, workloads.named(store, tmp_path.name))
