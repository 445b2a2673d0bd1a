"""What version 0.1.0 stored must stay readable. tests/data/format-1/README.md says what went in."""

import gzip
import json
import sqlite3
from pathlib import Path

import pytest
from msgspec import structs

from batchscope.processors.minutes.fold import MinuteFold
from batchscope.runtime.settings import Settings
from tests.support import captures
from tests.support.condor import new_fold, points_in, poll_of
from tests.support.minutes import Sample, assert_same, batch_of, direct, latest
from tests.support.processes import batchscope
from tests.support.reading import command, query

STORED = Path(__file__).parent / "data/format-1"
PROFILES = [Path(__file__).parents[1] / f"batchscope/samples/slurm/alice/102_0_node0{n}.h5" for n in (1, 2)]
AT = 1_600_000_200
ANNS_IDLE_JOBS = "jobs.users.ann.idle.totals.count"


@pytest.fixture
def store(tmp_path):
    (tmp_path / "batchscope.sqlite").write_bytes(gzip.decompress((STORED / "batchscope.sqlite.gz").read_bytes()))
    return ["--data", tmp_path]


def assert_memory_is_that_of(profiles, store):
    samples = [sample for sample in captures.task_samples(profiles, "mypool") if sample.metric == "task.rss_bytes"]
    rows = query(store, "task.rss_bytes", "--by", "job")
    columns = ("count", "min", "max", "sum", "total")
    found = {((row["job"],), row["time"], "task.rss_bytes"): tuple(row[name] for name in columns) for row in rows}
    assert_same(found, direct(samples, [("job",)]))


def test_the_data_folder_gives_its_minutes_jobs_and_workload(store):
    assert_memory_is_that_of(PROFILES[:1], store)
    listed = command("jobs", "--format", "jsonl", *store).splitlines()
    hours = {job["job"]: job.get("core_hours") for job in map(json.loads, listed)}
    assert (hours["1.0@s"], hours["501"]) == (2, pytest.approx(24 / 3600))
    kernels = json.loads(command("gpu", "show", "tiny", "--format", "json", *store))["kernels"]
    assert [(each["name"], each["count"], each["total_ns"]) for each in kernels] == [("add", 2, 400), ("mul", 1, 50)]


def test_a_run_goes_on_from_the_data_folders_state(store):
    assert batchscope("run", PROFILES[1], *store).returncode == 0
    assert_memory_is_that_of(PROFILES, store)


def restored(fold, *names):
    fold.restore([(STORED / f"{name}.msgpack").read_bytes() for name in names], AT)
    return fold


def test_logged_cells_keep_their_samples_and_know_a_repeat():
    samples = [Sample(("c", "1", "0", "n1", "0"), AT + n, "task.rss_bytes", 2**n) for n in range(4)]
    fold = restored(MinuteFold(sqlite3.connect(":memory:"), Settings()), "cells")
    assert_same(latest(fold.apply([batch_of(sample) for sample in samples[2:]]).results), direct(samples))


def logged_poll():
    return [structs.replace(event, poll="p1") for event in poll_of(AT, {"s": ["ann"]})]


def test_a_logged_tally_lets_the_manifest_finish_its_poll():
    assert points_in(restored(new_fold(), "tallied").apply(logged_poll()[-1:]).results)[ANNS_IDLE_JOBS] == 1


def test_a_logged_publication_has_the_next_poll_zero_what_left():
    assert points_in(restored(new_fold(), "published").apply(poll_of(AT + 60, {"s": []})).results)[ANNS_IDLE_JOBS] == 0


def test_the_manifest_of_a_poll_logged_as_finished_is_passed_over():
    assert new_fold().apply(logged_poll()[-1:]).results
    assert restored(new_fold(), "finished").apply(logged_poll()[-1:]).results == []
