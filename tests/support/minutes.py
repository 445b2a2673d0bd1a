"""Samples as plain tuples, and their statistics by the most direct computation."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from batchscope.schemas import statistics
from batchscope.schemas.samples import SampleBatch, Series
from batchscope.schemas.statistics import StatBatch

LOWEST = ("cluster", "job", "step", "instance", "task")
LEVELS = (LOWEST, ("cluster", "job"), ("cluster",))
GAUGES = {
    "host.cpu_used_percent",
    "task.rss_bytes",
    "task.vm_bytes",
    "task.cpu_cores",
    "node.power_watts",
    "node.lustre_reads_per_second",
}


class Sample(NamedTuple):
    entity: tuple  # in the order of LOWEST
    second: int
    metric: str
    value: float
    origin: str = ""


def batch_of(sample):
    dimensions = dict(zip(LOWEST, sample.entity, strict=True))
    values = {sample.metric: np.array([float(sample.value)])}
    return SampleBatch("task", [Series(dimensions, np.array([sample.second]), values, sample.origin)])


def direct(samples, levels=LEVELS, lowest=LOWEST):
    """{(dimension values, minute, metric): (count, min, max, sum, total)}. Of repeats, the first counts."""
    distinct = {}
    for sample in samples:
        if math.isfinite(sample.value):
            distinct.setdefault((sample.entity, sample.second, sample.metric, sample.origin), sample)
    members = defaultdict(lambda: defaultdict(list))
    for sample in distinct.values():
        for level in levels:
            keys = tuple(sample.entity[lowest.index(name)] for name in level)
            members[keys, sample.second // 60 * 60, sample.metric][sample.entity].append(sample.value)
    expected = {}
    for key, by_entity in members.items():
        values = [value for own in by_entity.values() for value in own]
        total = math.fsum(math.fsum(own) / len(own) for own in by_entity.values()) if key[2] in GAUGES else None
        expected[key] = (len(values), min(values), max(values), math.fsum(values), total)
    return expected


def direct_hours(samples, levels=LEVELS, lowest=LOWEST):
    """As `direct`, by the hour. The total is the mean of the minutes'."""
    minutes = defaultdict(list)
    for (keys, minute, metric), statistic in direct(samples, levels, lowest).items():
        minutes[keys, minute // 3600 * 3600, metric].append(statistic)
    expected = {}
    for key, own in minutes.items():
        counts, lows, highs, sums, totals = zip(*own, strict=True)
        total = math.fsum(totals) / len(totals) if key[2] in GAUGES else None
        expected[key] = (sum(counts), min(lows), max(highs), math.fsum(sums), total)
    return expected


def latest(records):
    """What a reader who keeps each row's highest revision ends up with, in the shape of `direct`."""
    rows = {}
    for batch in records:
        if isinstance(batch, StatBatch):
            for row in statistics.rows(batch):
                key = (tuple(row.dimensions.values()), row.minute)
                if key not in rows or row.revision >= rows[key].revision:
                    rows[key] = row
    return {(*key, metric): tuple(found) for key, row in rows.items() for metric, found in row.metrics.items()}


def assert_same(found, expected):
    """Count, min and max exactly, and sums within 1e-9."""
    assert expected
    assert found.keys() == expected.keys()
    for key, (count, low, high, *sums) in expected.items():
        assert found[key][:3] == (count, low, high), key
        for got, wanted in zip(found[key][3:], sums, strict=True):
            assert got is wanted or math.isclose(got, wanted, rel_tol=1e-9), key
