import json
import sqlite3
import time

import numpy as np
import pytest
from msgspec import structs

from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, statistics, topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.statistics import StatBatch
from batchscope.schemas.workloads import WorkloadResult, removal_of
from tests.support.rocm import DATE_SECONDS, WIDE_CAPTURES, events_of, write_workload


@pytest.fixture
def fold():
    return WorkloadFold(sqlite3.connect(":memory:"), Settings())


@pytest.fixture(scope="module")
def long_names(tmp_path_factory):
    """Ten kernels whose names need three chunks. Kernel n runs once, for n + 1 microseconds."""
    dispatches = [(str(n) * 150_000, 0, n * 10**6, n * 10**6 + (n + 1) * 1000) for n in range(10)]
    return write_workload(tmp_path_factory.mktemp("long"), dispatches)


def results_of(fold, events, kind=WorkloadResult):
    return [result for result in fold.apply(events).results if isinstance(result, kind)]


def encoded(fold, events):
    sent = [structs.replace(event, sent_us=1) for event in events]
    return [codec.encode(result) for result in fold.apply(sent).results]


@pytest.mark.parametrize("capture", WIDE_CAPTURES)
def test_top_kernels_equal_those_of_the_profiler(fold, shared_data, capture):
    folder = shared_data / "rocm" / capture
    expected = json.loads((folder / "expected.json").read_text())["top_kernels"]
    kernels = [kernel for result in results_of(fold, events_of(folder)) for kernel in result.kernels]
    assert [(kernel.name, kernel.count) for kernel in kernels] == [(e["Kernel_Name"], e["Count"]) for e in expected]
    for kernel, wanted in zip(kernels, expected, strict=True):
        found = [kernel.total_ns, kernel.mean_ns, kernel.median_ns, kernel.percent]
        assert found == pytest.approx([wanted[key] for key in ("Sum(ns)", "Mean(ns)", "Median(ns)", "Pct")], abs=1e-9)


def test_kernel_time_falls_in_the_minute_of_its_start_for_each_gpu(fold, tmp_path):
    boot = 13_000_000_000_000_001
    edge = boot + 3 * 10**9  # the date is three seconds before a full minute
    starts = [(0, edge, 7001), (0, boot, 1001), (0, edge - 1, 3001), (1, boot, 5001)]
    folder = write_workload(tmp_path, [("k", gpu, start, start + length) for gpu, start, length in starts])
    (batch,) = results_of(fold, events_of(folder, team="ml", name="x", job="7"), StatBatch)
    assert statistics.fault(batch) is None
    assert batch.entities == [["mypool", "7", "gpu01", "ml/x", "1", "0", gpu] for gpu in "01"]
    rows = {(r.dimensions["gpu"], r.minute): r.metrics["gpu.kernel_seconds"] for r in statistics.rows(batch)}
    assert rows == {
        ("0", DATE_SECONDS - 57): pytest.approx((2, 1001e-9, 3001e-9, 4002e-9, None)),
        ("0", DATE_SECONDS + 3): pytest.approx((1, 7001e-9, 7001e-9, 7001e-9, None)),
        ("1", DATE_SECONDS - 57): pytest.approx((1, 5001e-9, 5001e-9, 5001e-9, None)),
    }


def test_results_wait_for_the_last_piece_in_any_order_and_fit_messages(fold, long_names):
    first, *rest = events_of(long_names)
    assert len(rest) > 1
    assert fold.apply(rest[::-1]).results == []
    messages = [codec.encode(result) for result in results_of(fold, [first])]
    assert max(map(len, messages)) < 700_000
    *pages, last = (codec.decode(topics.WORKLOAD_RESULTS, message, "test") for message in messages)
    assert [kernel.name for page in pages for kernel in page.kernels] == [str(n) * 150_000 for n in range(9, -1, -1)]
    assert (last.summary.total_ns, last.started_at) == (55_000, DATE_SECONDS)


def test_repeat_gives_the_same_results_even_under_another_job(fold, long_names, caplog):
    first = encoded(fold, events_of(long_names, job="1"))
    assert first == encoded(fold, events_of(long_names)) == encoded(fold, events_of(long_names, job="1"))
    assert "stays linked" not in caplog.text
    assert first == encoded(fold, events_of(long_names, job="2"))
    assert caplog.text.count("stays linked to job 1 of mypool. To link it to job 2") == 1


def test_added_link_outranks_the_first_import_and_adds_no_row_to_the_statistics_topic(fold, long_names):
    behind = events_of(long_names, job="7", cluster="other")
    before, after = (fold.apply(events).results for events in (events_of(long_names), behind))
    assert (after[-1].cluster, after[-1].job, after[-1].version) == ("other", "7", 1)
    assert after[-1].sent_us > before[-1].sent_us
    first, second = ([codec.encode(each) for each in found if isinstance(each, StatBatch)] for found in (before, after))
    assert first == second != []


def test_changed_content_is_a_new_version(fold, tmp_path):
    versions = [
        results_of(fold, events_of(write_workload(tmp_path, [("k", 0, 1, end)]), team=team))[-1].version
        for team, end in [("a", 2), ("a", 3), ("a", 2), ("b", 3)]
    ]
    assert versions == [1, 2, 1, 1]


def test_only_unfinished_imports_expire(fold, long_names):
    *chunks, manifest = events_of(long_names)
    fold.apply(chunks)
    fold.expire(time.time() + 1)
    assert results_of(fold, [manifest]) == []
    assert results_of(fold, chunks)
    fold.expire(time.time() + 1)
    assert results_of(fold, [manifest])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"kernel": np.array([1])}, "no kernel name"),
        ({"gpu": np.array([0, 0])}, "differ in length"),
        ({"duration_ns": np.array([np.nan])}, "duration"),
        ({"wall_offset_ns": 2**63 - 1}, "dated"),
    ],
)
def test_bad_chunk_is_refused_and_the_rest_flows(fold, tmp_path, change, reason):
    good = events_of(write_workload(tmp_path, [("k", 0, 1, 2)]))
    bad = structs.replace(good[0], chunk=structs.replace(good[0].chunk, **change))
    letter, *_, last = fold.apply([bad, *good]).results
    assert reason in letter.reason
    assert last.summary.dispatches == 1


def test_manifest_that_disagrees_is_refused_and_a_new_import_succeeds(fold, tmp_path):
    chunk, manifest = events_of(write_workload(tmp_path, [("k", 0, 1, 2)]))
    wrong = structs.replace(manifest, manifest=structs.replace(manifest.manifest, dispatches=2))
    (letter,) = results_of(fold, [chunk, wrong], (DeadLetter, WorkloadResult))
    assert "manifest says 2" in letter.reason
    assert results_of(fold, [chunk, manifest])[-1].version == 1


def test_traffic_counts_only_the_dispatches_that_have_the_counters(fold, tmp_path):
    counters = ("TCC_EA_WRREQ_sum", "TCC_EA_WRREQ_64B_sum")
    folder = write_workload(
        tmp_path, [("k", 0, 0, 9, 10, 10), ("k", 0, 9, 19, 3, 1), ("k", 0, 19, 29, "", "")], counters
    )
    (batch,) = results_of(fold, events_of(folder), StatBatch)
    (row,) = statistics.rows(batch)
    assert set(row.metrics) == {"gpu.kernel_seconds", "gpu.write_bytes"}
    assert row.metrics["gpu.write_bytes"] == (2, 64 + 2 * 32, 640, 768, None)


def test_removal_outlasts_a_replay_and_spares_a_new_import(fold, tmp_path):
    folder = write_workload(tmp_path, [("k", 0, 1, 2)])
    old, removal, new = events_of(folder, name="x"), removal_of("default", "x"), events_of(folder, name="x")
    fold.apply([*old, removal])
    (letter,) = fold.apply(old).results
    assert "before the workload was removed" in letter.reason
    assert results_of(fold, new)[-1].version == 1
    fold.apply([removal])
    assert results_of(fold, events_of(write_workload(tmp_path, [("k", 0, 1, 3)]), name="x"))[-1].version == 2


def test_removal_reaches_an_import_from_a_clock_that_is_ahead(fold, tmp_path):
    events = events_of(write_workload(tmp_path, [("k", 0, 1, 2)]), name="x")
    ahead = [structs.replace(event, sent_us=event.sent_us + 3600 * 10**6) for event in events]
    *imported, removal = results_of(fold, [*ahead, removal_of("default", "x")])
    assert removal.sent_us >= max(result.sent_us for result in imported)
    assert results_of(fold, ahead) == []


def test_results_nest_the_records_of_the_other_topics_unchanged():
    results, events, minutes = (
        json.loads((codec.AVRO_FOLDER / f"{name}.avsc").read_text())
        for name in ("workload_results", "workloads", "statistics")
    )
    types = {field["name"]: field["type"] for field in results["fields"]}
    assert (types["events"]["items"], types["minutes"]["items"]) == (events, minutes)
