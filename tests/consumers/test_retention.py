import sqlite3
import time
from contextlib import closing, contextmanager
from unittest import mock

import pytest

from batchscope import embedded
from batchscope.consumers.store import StoreSink
from batchscope.runtime.settings import Settings
from batchscope.schemas.collections import condor, gpu, ledger, slurm
from batchscope.schemas.documents import Between, Document, MinuteSelection
from batchscope.stores import progress
from batchscope.stores.elasticsearch import retention
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.jobs import condor_job, queued_condor_job, slurm_job
from tests.support.jobs import load as add_load
from tests.support.minutes import Sample, batch_of
from tests.support.stores import T0, batch, rest, search_store, sqlite_store

DAY = 86400
WEEK = 7 * DAY


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("opensearch", "elastic"))])
def store(request, prefix):
    is_embedded = request.param == "sqlite"
    with sqlite_store() if is_embedded else search_store(request.getfixturevalue(request.param).url, prefix) as store:
        yield store


@contextmanager
def days_ago(days):
    with mock.patch("time.time", return_value=time.time() - days * DAY):
        yield


def row(job, minute, metric="task.rss_bytes"):
    return batch(["cluster", "job"], [(["c", job], minute, 1, {metric: [1]})])


def expire(store, days=30, *, is_migrated=True):
    progress.save(store, progress.Progress(done=is_migrated))
    StoreSink(store, Settings(retention_days=days)).write([])


def test_nothing_goes_until_the_migration_has_read_it(store):
    with days_ago(31):
        store.put_statistics([row("old", T0)])
    expire(store, is_migrated=False)
    assert store.dimension_values("task", "job", {}) == ["old"]
    expire(store)
    assert store.dimension_values("task", "job", {}) == []


def test_only_statistics_and_ended_jobs_that_were_written_long_ago_go(store):
    lasting = (condor.JOBS, condor.SLOTS, gpu.WORKLOADS)
    with days_ago(31):
        store.put_statistics([row("old", T0), row("alone", T0 - WEEK), row("old", T0 + WEEK)])
        store.put_statistics([row("profiled", T0 + WEEK, "gpu.kernel_seconds")])
        for collection in (*lasting, condor.HISTORY, condor.RUNS, slurm.JOBS):
            store.put(collection, [Document("old", 1, {"status": "completed"})])
        store.put(slurm.JOBS, [Document("running", 1, {"status": "running"})])
    with days_ago(29):
        store.put_statistics([row("archive", T0)])
        store.put(condor.HISTORY, [Document("archive", 1, {"status": "completed", "ended_at": T0})])
    expire(store, days=None)
    assert store.dimension_values("task", "job", {}) == ["alone", "archive", "old"]

    expire(store)
    assert store.dimension_values("task", "job", {}) == ["archive"]
    assert store.dimension_values("gpu", "job", {}) == ["profiled"]
    left = [[each.id for each in store.find(kind, {})] for kind in (*lasting, condor.HISTORY, condor.RUNS, slurm.JOBS)]
    assert left == [["old"], ["old"], ["old"], ["archive"], [], ["running"]]
    store.put_statistics([row("again", T0 - WEEK)])
    assert store.dimension_values("task", "job", {}) == ["again", "archive"]


def test_a_large_week_waits_to_be_dropped_whole(opensearch, prefix, monkeypatch):
    monkeypatch.setattr(retention, "MANY_ROWS", 0)
    with search_store(opensearch.url, prefix) as store:
        for days in (31, 29):
            with days_ago(days):
                store.put_statistics([row(str(days), T0)])
        expire(store)
        assert store.dimension_values("task", "job", {}) == ["29", "31"]
        expire(store, days=28)
        assert rest(f"{opensearch.url}/{prefix}-statistics-*") == {}


def load(folder, samples):
    embedded.run(Settings(data=folder, retention_days=3), lambda _: [iter(map(batch_of, samples))])


def test_the_data_folder_stops_growing(tmp_path):
    sizes = []
    for day in range(12):
        with days_ago(12 - day):
            tasks = [("c", f"{day}-{job}", "0", "n", "0") for job in range(15)]
            load(tmp_path, [Sample(task, T0 + day * DAY, "task.rss_bytes", 1) for task in tasks])
        with closing(sqlite3.connect(tmp_path / "batchscope.sqlite")) as database:
            tables = ("store_minutes", "store_series", "minute_strips", "minute_spans")
            counts = [database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
        sizes.append((counts, (tmp_path / "batchscope.sqlite").stat().st_size))
    assert sizes[-1][0] == sizes[5][0]
    assert sizes[-1][1] <= sizes[5][1] * 1.1


def test_a_minutes_state_lasts_as_long_as_its_results(tmp_path):
    # The state is older than the retention from the third load on, and the roll-up never is.
    for task, days in enumerate((6, 4, 2, 0)):
        with days_ago(days):
            load(tmp_path, [Sample(("c", "1", "0", "n", str(task)), T0, "task.rss_bytes", 1)])
    with closing(sqlite3.connect(tmp_path / "batchscope.sqlite")) as database:
        [rollup] = SqliteStore(database).minutes(MinuteSelection("task.rss_bytes", ("cluster",), {}, (), Between()))
    assert rollup.statistic.count == 4


def test_the_ledger_keeps_what_waits_or_runs_and_drops_the_rest_with_its_hours(store):
    with days_ago(31):
        slurm_job(store, "1")
        slurm_job(store, "2", state="running")
        condor_job(store, "3.0@s", run=0, status="held")
        queued_condor_job(store, "4.0@s", status="held")
        add_load(store, [("n1", 1, 1)], "1")
    assert [hour.body["job"] for hour in store.find(ledger.HOURS, {})] == ["1"]
    expire(store)
    assert sorted(record.body["job"] for record in store.find(ledger.LEDGER, {})) == ["2", "4.0@s"]
    assert list(store.find(ledger.HOURS, {})) == []
