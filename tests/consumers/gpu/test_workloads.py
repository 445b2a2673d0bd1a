import csv
import sqlite3
import urllib.request
from contextlib import closing

import pytest

from batchscope.cli import gpu_removal
from batchscope.consumers.gpu.workloads import WorkloadSink
from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.query.gpu import workloads
from batchscope.runtime.settings import Settings
from batchscope.schemas.catalogue.gpu import GPU
from batchscope.schemas.collections.gpu import EVENTS, KERNELS, WORKLOADS
from batchscope.schemas.documents import Between, MinuteSelection
from batchscope.schemas.errors import BatchscopeError
from batchscope.schemas.workloads import removal_of
from batchscope.stores.elasticsearch.store import ElasticsearchStore
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.rocm import DATE_SECONDS, events_of, results_of_import, write_workload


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


def test_what_is_missing_from_the_store_is_reported(tmp_path):
    store = SqliteStore(sqlite3.connect(":memory:"))
    *_, listing = results_of_import(sqlite3.connect(":memory:"), (write_workload(tmp_path, [("k", 0, 1, 2)]), {}))
    WorkloadSink(store, Settings()).write([listing])
    with pytest.raises(BatchscopeError, match="kernels are missing"):
        workloads.top_kernels(store, workloads.named(store, tmp_path.name), 1)
    with pytest.raises(BatchscopeError, match="dispatches are missing"):
        workloads.load(store, workloads.named(store, tmp_path.name), ())


def stored(store):
    """The workloads that have any document, and the kernel nanoseconds by workload and version."""
    owners = {each.body["workload"] for kind in (WORKLOADS, KERNELS, EVENTS) for each in store.find(kind, {})}
    selection = MinuteSelection("gpu.kernel_seconds", GPU.dimensions, {}, ("workload", "version"), Between())
    return owners, {row.keys: round(row.statistic.sum * 1e9) for row in store.minutes(selection)}


def test_removal_is_whole_outlasts_replays_and_allows_a_new_import(store, tmp_path):
    fold, sink = WorkloadFold(sqlite3.connect(":memory:"), Settings()), WorkloadSink(store, Settings())

    def imported(name, nanoseconds):
        return fold.apply(events_of(write_workload(tmp_path, [("k", 0, 0, nanoseconds)]), name=name)).results

    old = imported("x", 10) + imported("x", 20) + imported("other", 5)
    sink.write(old)
    other = {("default/other", "1"): 5}
    assert stored(store)[1] == {("default/x", "1"): 10, ("default/x", "2"): 20, **other}

    removal = fold.apply([removal_of("default", "x")]).results
    for batch in (removal, old, old[::-1]):
        assert sink.write(batch) == []
        assert stored(store) == ({"default/other"}, other)

    new = imported("x", 20)
    for batch in (new, old, removal, [*new, *removal, *old]):
        assert sink.write(batch) == []
        assert stored(store)[1] == {("default/x", "1"): 20, **other}
        (version,) = workloads.versions_of(store, "x")
        assert workloads.load(store, version, ()).duration_ns.tolist() == [20]


def test_removal_from_a_server_alone_allows_the_same_content_again(store, tmp_path):
    state, sink = sqlite3.connect(":memory:"), WorkloadSink(store, Settings())
    folder = (write_workload(tmp_path, [("k", 0, 0, 7)]), {"name": "x"})
    sink.write(old := results_of_import(state, folder))
    gpu_removal.from_server(store, Settings(), removal_of("default", "x"))
    sink.write(old)
    assert stored(store) == (set(), {})
    sink.write(results_of_import(state, folder))
    assert stored(store) == ({"default/x"}, {("default/x", "1"): 7})


def test_documents_have_speed_of_light_as_flat_numbers(store, shared_data):
    folder = shared_data / "rocm/mi200-vcopy"
    WorkloadSink(store, Settings()).write(results_of_import(sqlite3.connect(":memory:"), (folder, {})))
    with (folder / "pmc_perf.csv").open() as file:
        rows = list(csv.DictReader(file))
    hits, misses = (sum(float(row[name]) for row in rows) for name in ("TCC_HIT_sum", "TCC_MISS_sum"))
    for collection in (WORKLOADS, KERNELS):
        (document,) = store.find(collection, {})
        assert document.body["speed_of_light"]["l2_cache_hit_rate"] == pytest.approx(100 * hits / (hits + misses))


def test_link_that_is_added_later_moves_the_minutes_and_outlasts_replays(store, tmp_path):
    state, sink = sqlite3.connect(":memory:"), WorkloadSink(store, Settings())
    folder = write_workload(tmp_path, [("k", 0, 0, 7), ("k", 0, 10, 15)])
    sink.write(old := results_of_import(state, (folder, {"name": "x"})))
    new = results_of_import(state, (folder, {"name": "x", "job": "103"}))
    for batch in (new, old, [*new, *old], results_of_import(state, (folder, {"name": "x"}))):
        assert sink.write(batch) == []
        assert [(each.version, each.job) for each in workloads.versions_of(store, "x")] == [(1, "103")]
        assert {each.body["job"] for each in store.find(KERNELS, {})} == {"103"}
        for period in (60, 3600):
            selection = MinuteSelection("gpu.kernel_seconds", GPU.dimensions, {}, ("job",), Between(), period=period)
            (row,) = store.minutes(selection)
            assert (row.keys, row.statistic[:4]) == (("103",), pytest.approx((2, 5e-9, 7e-9, 12e-9)))
