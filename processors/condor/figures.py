"""What a poll has to say, and the records that say it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeVar

import numpy as np
from msgspec import Struct

from batchscope.schemas import catalogue, statistics
from batchscope.schemas.batching import batched
from batchscope.schemas.pool_points import PoolPoints
from batchscope.schemas.statistics import MINUTE, MetricColumns, StatBatch

# A metric's name, then the values of its family's dimensions after `cluster`.
Series = tuple[str, ...]
Key = TypeVar("Key")
# What Avro needs for a point apart from its path.
_POINT_BYTES = 10
KIB = 2**10
MIB = 2**20
_UNSAFE_IN_NODE = re.compile(r"[^\w-]")


class Figures(Struct):
    rows: dict[Series, float] = {}
    # By path below the pool's namespace.
    points: dict[str, float] = {}

    def update(self, other: "Figures") -> None:
        self.rows.update(other.rows)
        self.points.update(other.points)


@lru_cache(maxsize=65536)
def node(name: str) -> str:
    """A name as one level of a Graphite path."""
    return _UNSAFE_IN_NODE.sub("_", name.replace("@", "-")) or "_"


def sums(amounts: Iterable[tuple[Key, float]]) -> dict[Key, float]:
    summed: dict[Key, float] = defaultdict(float)
    for key, amount in amounts:
        summed[key] += amount
    return dict(summed)


def batches(rows: dict[Series, float], cluster: str, polled_at: int, *, partial: bool) -> Iterator[StatBatch]:
    by_family: dict[str, dict[tuple[str, ...], dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for (metric, *keys), value in sorted(rows.items()):
        by_family[metric.partition(".")[0]][cluster, *keys][metric] = value
    for family, entities in by_family.items():
        names = sorted({name for values in entities.values() for name in values})
        batch = StatBatch(
            family,
            list(catalogue.FAMILIES[family].dimensions),
            [list(entity) for entity in entities],
            entity=np.arange(len(entities), dtype=np.int64),
            minute=np.full(len(entities), polled_at - polled_at % MINUTE, dtype=np.int64),
            revision=np.full(len(entities), polled_at, dtype=np.int64),
            metrics={name: _columns([values.get(name) for values in entities.values()]) for name in names},
            # A row of `daemon` is exact whichever other daemon failed.
            partial=partial and family != "daemon",
        )
        yield from statistics.split(batch)


def _columns(values: list[float | None]) -> MetricColumns:
    count = np.array([value is not None for value in values], dtype=np.int64)
    levels = np.array([value or 0 for value in values], dtype=np.float64)
    return MetricColumns(count, levels, levels, levels, levels)


def pool_points(
    points: dict[str, float], cluster: str, polled_at: int, next_poll_at: int | None
) -> Iterator[PoolPoints]:
    for part in batched(sorted(points.items()), lambda point: len(point[0].encode()) + _POINT_BYTES):
        yield PoolPoints(cluster, "pool", polled_at, {path: float(value) for path, value in part}, next_poll_at)
