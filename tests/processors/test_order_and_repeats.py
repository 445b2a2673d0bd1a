"""The poll and workload folds under at-least-once delivery. Those of the minutes are in minutes/test_fold.py."""

import sqlite3
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchscope.processors.gpu.fold import WorkloadFold
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.job_facts import JobFacts
from batchscope.schemas.workloads import WorkloadResult
from tests.support.condor import new_fold, only, poll_of, rows_in
from tests.support.rocm import events_of, write_workload

seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)
queues = st.dictionaries(st.sampled_from("ab"), st.sets(st.sampled_from(["ann", "bob", "cy"]), min_size=1), min_size=1)


def delivered(data, events):
    """Each at least once, in any order."""
    repeats = data.draw(st.lists(st.integers(0, len(events) - 1), max_size=4))
    return [events[at] for at in data.draw(st.permutations([*range(len(events)), *repeats]))]


@seeded
@given(queues, st.data())
def test_a_poll_counts_each_job_once(schedds, data):
    *chunks, manifest = poll_of(60, {name: sorted(users) for name, users in schedds.items()})
    expected = Counter((name, "none", user, "idle") for name, users in schedds.items() for user in users)
    fold = new_fold()
    # A manifest follows its chunks on one partition. After it, anything may come again.
    events = [*delivered(data, chunks), manifest, *delivered(data, [*chunks, manifest])]
    applied = ([each for each in fold.apply([event]).results if not isinstance(each, JobFacts)] for event in events)
    outputs = list(filter(None, applied))
    assert outputs
    for results in outputs:
        assert not only(DeadLetter, results)
        assert rows_in(results, "jobs.count") == expected


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    """Names so long that they need several chunks. Kernel n runs once, for n + 1 microseconds."""
    dispatches = [(str(n) * 150_000, 0, n * 10**6, n * 10**6 + (n + 1) * 1000) for n in range(6)]
    events = events_of(write_workload(tmp_path_factory.mktemp("long"), dispatches))
    assert len(events) > 2
    return events


@settings(seeded, max_examples=10)
@given(data=st.data())
def test_a_workload_counts_each_dispatch_once(workload, data):
    fold = WorkloadFold(sqlite3.connect(":memory:"), Settings())
    results = fold.apply(delivered(data, workload)).results
    assert not only(DeadLetter, results)
    results = only(WorkloadResult, results)
    assert {(r.version, r.summary.dispatches, r.summary.total_ns) for r in results if r.summary} == {(1, 6, 21_000)}
    kernels = {(kernel.name[0], kernel.count, kernel.total_ns) for result in results for kernel in result.kernels}
    assert kernels == {(str(n), 1, (n + 1) * 1000) for n in range(6)}
