import numpy as np
import pytest

from batchscope.producers.condor import files
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, samples
from batchscope.schemas.batching import MESSAGE_BYTES, batched, fitted, slices
from tests.support.flow import KAFKA_MESSAGE_BYTES
from tests.support.rocm import events_of, write_workload

HALF = MESSAGE_BYTES // 2


def test_items_are_cut_by_weight_and_by_count():
    assert list(batched([HALF, HALF, 1, 3 * HALF, 1], int)) == [[HALF, HALF], [1], [3 * HALF], [1]]
    assert list(batched([1, 2, 3], int, most=2)) == [[1, 2], [3]]
    assert list(batched([], int)) == []


def test_rows_of_one_weight_are_cut_evenly():
    assert slices(5, HALF) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert slices(2, 3 * HALF) == [slice(0, 1), slice(1, 2)]
    assert slices(0, 1) == []


def test_rows_are_cut_until_they_fit_or_stand_alone():
    weights = [1, 2, 3, 3 * HALF, HALF, HALF, HALF, 4]
    parts = list(fitted(slice(0, len(weights)), weights.__getitem__, sum))
    assert [weight for part in parts for weight in part] == weights
    assert [part for part in parts if sum(part) > MESSAGE_BYTES] == [[3 * HALF]]


@pytest.mark.parametrize(("count", "rows"), [(1, 200_000), (5000, 1)])
def test_long_series_and_many_series_fit_messages(count, rows):
    dimensions = {"cluster": "c" * 200, "instance": "i" * 200, "job": "j" * 200}
    series = samples.Series(dimensions, np.arange(rows), {"task.rss_bytes": np.ones(rows)})
    batches = list(samples.batches("task", [series] * count))
    assert max(len(codec.encode(batch)) for batch in batches) < KAFKA_MESSAGE_BYTES
    seconds = np.concatenate([piece.seconds for batch in batches for piece in batch.series])
    assert np.array_equal(seconds, np.tile(series.seconds, count))


def test_a_workload_is_cut_where_release_128a7f9_cut_it(tmp_path):
    folder = write_workload(tmp_path, [(f"{n % 300:0900}", 0, n, n + 1, n) for n in range(20_000)], ["SQ_WAVES"])
    assert [len(event.chunk.kernel) for event in events_of(folder) if event.chunk] == [7991, 7991, 4018]


def test_a_poll_from_files_that_is_cut_otherwise_than_by_128a7f9_has_another_id(tmp_path):
    ads = (
        f'MyType = "Job"\nClusterId = {n}\nProcId = 0\nServerTime = 1700000000\nGlobalJobId = "s{n % 2}#{n}.0#1"\n'
        f'JobStatus = 1\nNote = "{"x" * 2000}"\n\n'
        for n in range(600)
    )
    (tmp_path / "queue").write_text("".join(ads))
    events = list(files.read([tmp_path / "queue"], Settings()))
    sizes = [len(event.chunk.jobs) for event in events if event.chunk]
    assert sum(sizes) == 600
    # One id with two ways to cut would mix the chunks of two imports.
    assert sizes == [123, 122, 123, 122, 55, 55] or events[0].poll != "a540e9e79ff86ad69dae122cecd3073d"
