import math
import sqlite3
import time

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.processors.minutes.fold import MinuteFold, RollupFold
from batchscope.runtime import telemetry
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, samples
from batchscope.schemas.samples import Series
from batchscope.schemas.statistics import StatBatch
from tests.support.condor import only
from tests.support.minutes import LOWEST, Sample, assert_same, batch_of, direct, latest

NOON = 1_600_000_200  # the start of a ten-minute strip
TASK = ("c", "1", "0", "n1", "0")
RSS, CPU = "task.rss_bytes", "task.cpu_seconds"

some_samples = st.builds(
    Sample,
    entity=st.tuples(st.just("c"), st.sampled_from("12"), st.just("0"), st.sampled_from(["n1", "n2"]), st.just("0")),
    second=st.sampled_from([NOON + second for second in (-601, -1, 0, 1, 59, 60, 599, 600)]),
    metric=st.sampled_from([RSS, CPU]),
    value=st.one_of(st.floats(0, 1e12, allow_subnormal=False), st.just(math.nan)),
    origin=st.sampled_from(["", "a"]),
)
FIRST = Sample(TASK, NOON, RSS, 1.0)
flushes = st.lists(st.lists(some_samples, min_size=1, max_size=12), min_size=1, max_size=5).map(lambda f: [[FIRST], *f])
quickly = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def new(fold=MinuteFold):
    return fold(sqlite3.connect(":memory:"), Settings())


def apply(fold, flush):
    return fold.apply([batch_of(sample) for sample in flush])


def test_a_worked_example():
    other = ("c", "1", "0", "n1", "1")
    flush = [Sample(TASK, NOON, RSS, 10), Sample(TASK, NOON + 59, RSS, 30), Sample(other, NOON + 5, RSS, 100)]
    found = latest(apply(new(), [*flush, Sample(TASK, NOON + 60, CPU, 2)]).results)
    assert found[TASK, NOON, RSS] == (2, 10, 30, 40, 20)
    assert found[("c", "1"), NOON, RSS] == (3, 10, 100, 140, 120)
    assert found[("c",), NOON + 60, CPU] == (1, 2, 2, 2, None)
    assert (TASK, NOON, CPU) not in found


@quickly
@given(flushes)
def test_any_order_and_any_repeats_give_the_direct_result(flushes):
    fold = new()
    results = [result for flush in flushes + flushes[::-1] for result in apply(fold, flush).results]
    assert_same(latest(results), direct(sample for flush in flushes for sample in flush))


@quickly
@given(flushes, st.randoms(use_true_random=False))
def test_state_restored_from_a_shuffled_changelog_goes_on_exactly(flushes, random):
    first, successor = new(), new()
    before = [apply(first, flush) for flush in flushes[:-1]]
    changes = [change for folded in before for change in folded.changes] * 2
    random.shuffle(changes)
    for change in changes:
        successor.restore([change], time.time())
    results = [result for folded in (*before, apply(successor, flushes[-1])) for result in folded.results]
    assert_same(latest(results), direct(sample for flush in flushes for sample in flush))


@quickly
@given(flushes, st.randoms(use_true_random=False))
def test_partial_rollups_merge_to_the_direct_result_in_any_order(flushes, random):
    partials = []
    for partition, node in enumerate(["n1", "n2"]):
        fold = new()
        for flush in flushes:
            results = only(StatBatch, apply(fold, [sample for sample in flush if sample.entity[3] == node]).results)
            partials += [msgspec.structs.replace(batch, part=str(partition)) for batch in results if batch.is_rollup]
    random.shuffle(partials)
    rollups = new(RollupFold)
    results = [result for partial in partials for result in rollups.apply([partial]).results]
    everything = [sample for flush in flushes for sample in flush]
    assert_same(latest(results), direct(everything, [("cluster", "job"), ("cluster",)]))


def test_a_repeat_publishes_its_minute_again():
    fold = new()
    apply(fold, [FIRST])
    again = apply(fold, [FIRST])
    assert_same(latest(again.results), direct([FIRST]))
    assert again.changes


def test_state_expires_by_when_it_was_made_and_old_samples_are_counted():
    fold = new()
    counted = telemetry.counts["old_samples"]
    apply(fold, [FIRST])
    assert telemetry.counts["old_samples"] == counted + 1
    fold.expire(time.time() - 60)
    assert latest(apply(fold, [FIRST._replace(second=NOON + 1)]).results)[TASK, NOON, RSS][0] == 2
    fold.expire(time.time() + 3600)
    assert latest(apply(fold, [FIRST._replace(second=NOON + 2)]).results)[TASK, NOON, RSS][0] == 1


def test_a_long_profile_travels_in_messages_that_fit_the_broker():
    seconds = NOON + 30 * np.arange(60_000)
    series = Series(dict(zip(LOWEST, TASK, strict=True)), seconds, {RSS: np.ones(60_000), CPU: np.ones(60_000)})
    batches = list(samples.batches("task", [series]))
    folded = new().apply(batches)
    assert max(map(len, [*folded.changes, *map(codec.encode, batches + folded.results)])) < 900_000
    own = [batch for batch in only(StatBatch, folded.results) if not batch.is_rollup]
    assert sum(batch.metrics[CPU].sum.sum() for batch in own) == 60_000
