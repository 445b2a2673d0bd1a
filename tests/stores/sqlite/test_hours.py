"""Long periods, which are read from merged hours, against the samples that were put in."""

import random
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

from batchscope.schemas.documents import Between, MinuteSelection
from batchscope.stores.sqlite.store import SqliteStore
from tests.support.stores import T0, batch

LEVEL = ("cluster", "job")
CPU, RSS, VM = "task.cpu_seconds", "task.rss_bytes", "task.vm_bytes"


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:")) as opened:
        yield opened


def expected(kept, by, period, start, end):
    groups = defaultdict(list)
    for (job, minute), (_, metrics, partial) in kept.items():
        if metrics.get(RSS) and start <= minute < end:
            groups[minute // period * period, (job,) if by else ()].append((minute, metrics[RSS], partial))
    for key, members in sorted(groups.items()):
        minutes, lists, partials = zip(*members, strict=True)
        samples = [sample for each in lists for sample in each]
        total = sum(sum(each) / len(each) for each in lists) / len(set(minutes))
        yield *key, (len(samples), min(samples), max(samples), sum(samples), pytest.approx(total)), any(partials)


def check(store, kept):
    for by in ((), ("job",)):
        for period in (1800, 3600, 5400, 7200, 86400):
            for start, end in ((T0, T0 + 86400), (T0 + 60, T0 + 4 * 3600 - 60)):
                found = store.minutes(MinuteSelection(RSS, LEVEL, {}, by, Between(start, end), period))
                assert list(map(tuple, found)) == list(expected(kept, by, period, start, end))


@pytest.mark.parametrize("seed", range(3))
def test_periods_stay_exact_as_minutes_are_added_replaced_and_deleted(database, seed):
    chance, store, kept = random.Random(seed), SqliteStore(database), {}
    for turn in range(12):
        names = chance.choice([[RSS], [CPU, RSS], [RSS, VM], [VM]])
        rows, partial = [], turn % 5 == 4
        for job in "123":
            for minute in chance.sample(range(T0, T0 + 5 * 3600, 60), 4 if partial else 60):
                metrics = {name: chance.sample(range(-9, 99), chance.randrange(3)) for name in names}
                revision = chance.randrange(3)
                rows.append((["c", job], minute, revision, metrics))
                if revision >= kept.get((job, minute), [0])[0]:
                    kept[job, minute] = revision, metrics, partial
        store.put_statistics([batch(LEVEL, rows, partial=partial)])
        if turn % 3 == 2:
            check(store, kept)
    assert database.execute("SELECT count(*) FROM store_hours").fetchone()[0] > 10

    gone = (T0, T0 + 3 * 3600 - 60)
    database.execute("DELETE FROM store_minutes WHERE minute IN (?, ?)", gone)
    check(store, {key: row for key, row in kept.items() if key[1] not in gone})


def test_a_deleted_series_leaves_no_hour_for_the_next_one_with_its_id(database):
    store = SqliteStore(database)
    store.put_statistics([batch(LEVEL, [(["c", "1"], T0 + 3540, 1, {RSS: [5]})])])
    store.delete_statistics("task", {"job": ["1"]})
    store.put_statistics([batch(LEVEL, [(["c", "2"], T0 + minute, 1, {RSS: [7]}) for minute in (0, 3600)])])
    found = store.minutes(MinuteSelection(RSS, LEVEL, {}, (), Between(), 3600))
    assert [each.statistic.sum for each in found] == [7, 7]
