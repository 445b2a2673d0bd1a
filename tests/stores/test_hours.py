"""Long periods, which are read from merged hours, against the samples that were put in."""

import random
import time
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import pytest

from batchscope.consumers.store import StoreSink
from batchscope.query import statistics
from batchscope.runtime.settings import Settings
from batchscope.schemas.documents import Between, JobSpan, MinuteSelection
from batchscope.schemas.errors import WrongUsage
from batchscope.stores import progress, turns
from batchscope.stores.elasticsearch import bulk
from tests.support.stores import T0, TASK_LEVEL, batch, rest, search_store, sqlite_store

CPU, RSS, VM = "task.cpu_seconds", "task.rss_bytes", "task.vm_bytes"
HOUR, DAY = 3600, 86400
LEVEL = tuple(TASK_LEVEL)


@pytest.fixture(params=["sqlite", *(pytest.param(name, marks=pytest.mark.slow) for name in ("opensearch", "elastic"))])
def store(request, prefix):
    is_embedded = request.param == "sqlite"
    with sqlite_store() if is_embedded else search_store(request.getfixturevalue(request.param).url, prefix) as store:
        yield store


@pytest.fixture(autouse=True)
def one_turn_does_all(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 600)


@contextmanager
def days_ago(days):
    with mock.patch("time.time", return_value=time.time() - days * DAY):
        yield


def task(job):
    return ["c", job, "0", "n", "0"]


def put(store, job, minutes, value=1, samples=1):
    rows = [(task(job), T0 + 60 * minute, samples, {RSS: [value] * samples}) for minute in minutes]
    assert store.put_statistics([batch(LEVEL, rows)]) == []


def keep(store, **days):
    progress.save(store, progress.Progress(done=True))
    StoreSink(store, Settings(**days)).write([])


def read(store, period=HOUR, time=(None, None), **more):
    found = store.minutes(MinuteSelection(RSS, LEVEL, {}, (), Between(*time), period, **more))
    return [((row.minute - T0) // 60, row.statistic.count, row.statistic.sum) for row in found]


def expected(kept, by, period, start, end):
    groups = defaultdict(list)
    for (job, minute), (_, metrics, partial) in kept.items():
        if metrics.get(RSS) and start <= minute < end:
            groups[minute // period * period, (job,) if by else ()].append((minute, metrics[RSS], partial))
    for key, members in sorted(groups.items()):
        minutes, lists, partials = zip(*members, strict=True)
        samples = [sample for each in lists for sample in each]
        total = sum(sum(each) / len(each) for each in lists) / len(set(minutes))
        statistic = len(samples), min(samples), max(samples), sum(samples), pytest.approx(total)
        yield *key, statistic, any(partials), len(set(minutes))


def check(store, kept):
    for by in ((), ("job",)):
        for period in (60, 5400, 3600, 7200, 86400):
            for start, end in ((T0, T0 + 86400), (T0 + 60, T0 + 4 * 3600 - 60)):
                found = store.minutes(MinuteSelection(RSS, LEVEL, {}, by, Between(start, end), period))
                assert list(map(tuple, found)) == list(expected(kept, by, period, start, end))


@pytest.mark.parametrize("seed", range(2))
def test_periods_stay_exact_as_minutes_are_added_replaced_merged_and_dropped(store, seed):
    chance, kept = random.Random(seed), {}
    for turn in range(6):
        names = chance.choice([[RSS], [CPU, RSS], [RSS, VM], [VM]])
        rows, partial = [], turn % 5 == 4
        for job in "123":
            for minute in chance.sample(range(T0, T0 + 5 * HOUR, 60), 4 if partial else 100):
                metrics = {name: chance.sample(range(-9, 99), chance.randrange(3)) for name in names}
                revision = chance.randrange(3)
                rows.append((task(job), minute, revision, metrics))
                if revision >= kept.get((job, minute), [0])[0]:
                    kept[job, minute] = revision, metrics, partial
        with days_ago(40 - turn):
            store.put_statistics([batch(LEVEL, rows, partial=partial)])
            # On a server, this turn's minutes are too new to be merged.
            assert store.merge_hours()
        if turn % 3 == 2:
            check(store, kept)

    keep(store, minute_retention_days=14)
    assert read(store, 60) == []
    assert store.minutes_since() == T0 + 5 * HOUR
    for by in ((), ("job",)):
        for period in (HOUR, DAY):
            found = store.minutes(MinuteSelection(RSS, LEVEL, {}, by, Between(), period))
            # A server keeps one flag for all of an hour's metrics.
            direct = expected(kept, by, period, 0, 2**33)
            assert [(*row[:3], row[4]) for row in found] == [(*row[:3], row[4]) for row in direct]


def test_hours_have_their_own_retention_and_nothing_goes_unasked(store):
    for job, days in (("1", 400), ("2", 20), ("3", 10)):
        with days_ago(days):
            put(store, job, [60 * int(job) + 1, 60 * int(job) + 7])
    keep(store, job_retention_days=1)
    assert len(read(store, 60)) == 6
    assert store.minutes_since() == 0

    keep(store, minute_retention_days=14, hour_retention_days=365)
    assert read(store, 60) == [(181, 1, 1), (187, 1, 1)]
    assert read(store) == [(120, 2, 2), (180, 2, 2)]
    assert store.dimension_values("task", "job", {}) == ["2", "3"]
    selection = MinuteSelection(RSS, LEVEL, {}, (), Between())
    assert store.minute_span(selection) == (T0 + 181 * 60, T0 + 187 * 60)
    assert store.minute_span(selection._replace(period=HOUR)) == (T0 + 121 * 60, T0 + 187 * 60)


def test_hours_cannot_be_kept_for_less_than_their_minutes():
    with sqlite_store() as store, pytest.raises(WrongUsage, match="minutes would be kept for longer"):
        keep(store, hour_retention_days=365)


def test_late_minutes_never_make_an_hour_poorer_or_count_twice(store):
    def late(days, *arguments, **more):
        with days_ago(days):
            put(store, "1", *arguments, **more)
        with days_ago(days - 15):
            keep(store, minute_retention_days=14)
        assert read(store, 60) == []
        return read(store)

    assert late(100, [0, 1, 2], samples=2) == [(0, 6, 6)]
    assert late(80, [1]) == [(0, 6, 6)]
    assert late(60, [2, 3], value=10) == [(0, 7, 16)]
    # As of a roll-up's late member: there are more samples, but those of 1 and of 10 are not among them.
    assert late(45, [0, 1, 2, 3], value=5, samples=3) == [(0, 7, 16)]
    with days_ago(20):
        put(store, "1", [0, 1, 2], samples=2)
        put(store, "1", [3], value=10, samples=4)
    keep(store, minute_retention_days=14)
    assert read(store) == [(0, 10, 46)]


def test_late_minutes_that_are_still_kept_do_not_hide_the_hour_that_they_are_no_part_of(store):
    with days_ago(20):
        put(store, "1", range(60), value=6000)
    keep(store, minute_retention_days=14)
    put(store, "1", range(60), samples=2)
    assert read(store) == [(0, 60, 360_000)]


def test_an_archive_that_is_loaded_among_dropped_minutes_shows_at_once(store):
    with days_ago(20):
        put(store, "1", [600])
    keep(store, minute_retention_days=14)
    put(store, "2", [0, 1])
    assert read(store) == [(0, 2, 2), (600, 1, 1)]


def test_an_hour_that_two_jobs_with_one_id_share_is_given_to_neither(store):
    with days_ago(20):
        put(store, "1", [10, 70, 100, 130])
    keep(store, minute_retention_days=14)
    earlier, later = (JobSpan("c", "1", Between(T0 + 60 * a, T0 + 60 * b)) for a, b in ((5, 80), (90, 140)))
    assert read(store, jobs=[earlier]) == [(0, 1, 1)]
    assert read(store, jobs=[later]) == [(120, 1, 1)]
    assert store.dimension_values("task", "job", {}, jobs=[earlier]) == ["1"]
    assert store.dimension_values("task", "job", {}, jobs=[JobSpan("c", "1", Between(T0 + 660, T0 + 3000))]) == []


def test_a_query_takes_whole_hours_where_minutes_have_gone_and_says_so(store):
    with days_ago(20):
        put(store, "1", [10, 50])
        store.put_statistics([batch(["cluster", "job"], [(["c", "1"], T0 + 60 * n, 1, {RSS: [1]}) for n in (10, 50)])])
    keep(store, minute_retention_days=14)
    tier = statistics.tier(RSS, None, T0 + 1800, store.minutes_since())
    assert tier[:2] == ("hours", HOUR)
    assert tier.note.startswith("Before 2024-03-04T00:00:00Z only hours are kept.")
    [row] = statistics.query(store, RSS, where={"job": "1"}, period=HOUR, start=T0 + 1800)
    assert (row.time, row.count, row.total) == (T0, 2, 1)
    assert "A period of 1h or more" in statistics.tier(RSS, 60, T0, store.minutes_since()).note
    assert statistics.tier(RSS, None, T0 + HOUR, store.minutes_since()) == ("minutes", 60, None)


def test_a_deleted_series_leaves_no_hour_for_the_next_one(store):
    with days_ago(1):
        put(store, "1", [59])
    assert store.merge_hours()
    store.delete_statistics("task", {"job": ["1"]})
    put(store, "2", [0, 60], value=7)
    assert read(store) == [(0, 1, 7), (60, 1, 7)]


def test_minutes_stay_if_someone_has_deleted_their_hours(opensearch, prefix, caplog):
    with search_store(opensearch.url, prefix) as store:
        with days_ago(20):
            put(store, "1", [0, 1])
        keep(store)
        rest(f"{opensearch.url}/{prefix}-hours-v1-2024.03", "DELETE")
        keep(store, minute_retention_days=14)
        assert len(read(store, 60)) == 2
        assert "some of their hours are missing" in caplog.text
        keep(store, minute_retention_days=14)
        assert (read(store, 60), read(store)) == ([], [(0, 2, 2)])


def test_a_write_that_stalled_is_stamped_again_and_so_reaches_its_hour(opensearch, prefix, monkeypatch):
    """The process is stopped for a day between making its documents and sending them."""
    clock, send = [time.time() - 2 * DAY], bulk.send

    def stalled(client, actions):
        made = list(actions)
        monkeypatch.setattr(bulk, "send", send)
        clock[0] += DAY
        assert store.merge_hours()
        return send(client, made)

    with search_store(opensearch.url, prefix) as store:
        with mock.patch("time.time", lambda: clock[0]), mock.patch("time.monotonic", lambda: clock[0]):
            put(store, "1", [0])
            monkeypatch.setattr(bulk, "send", stalled)
            put(store, "1", [1])
        keep(store, minute_retention_days=0.5)
        assert (read(store, 60), read(store)) == ([], [(0, 2, 2)])
