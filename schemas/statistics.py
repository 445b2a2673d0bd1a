"""Per-minute statistics. `avro/statistics.avsc` describes each field."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from batchscope.schemas import batching, catalogue
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import UnknownName

MINUTE = 60
HOUR = 3600


class MetricColumns(Struct):
    count: Integers
    min: Floats
    max: Floats
    sum: Floats
    total: Floats  # empty for a delta


class StatBatch(Struct):
    family: str
    dimensions: list[str]
    entities: list[list[str]]
    entity: Integers
    minute: Integers
    revision: Integers
    metrics: dict[str, MetricColumns]
    part: str = ""
    partial: bool = False

    @property
    def is_rollup(self) -> bool:
        return tuple(self.dimensions) in catalogue.FAMILIES[self.family].rollups


class Statistic(NamedTuple):
    count: int  # type: ignore[assignment]  # the field's public name hides tuple.count
    min: float
    max: float
    sum: float
    total: float | None


class Row(NamedTuple):
    """One entity's minute. With the batch's family and part, `dimensions` and `minute` identify it."""

    dimensions: dict[str, str]
    minute: int
    revision: int
    metrics: dict[str, Statistic]


def rows(batch: StatBatch) -> Iterator[Row]:
    """The batch row by row, without the metrics that a row has no sample of."""
    entities = [dict(zip(batch.dimensions, values, strict=True)) for values in batch.entities]
    names = list(batch.metrics)
    by_metric = [_statistics(columns) for columns in batch.metrics.values()]
    keys = zip(batch.entity.tolist(), batch.minute.tolist(), batch.revision.tolist(), strict=True)
    for (entity, minute, revision), statistics in zip(keys, zip(*by_metric, strict=True), strict=True):
        metrics = {name: found for name, found in zip(names, statistics, strict=True) if found.count}
        yield Row(entities[entity], minute, revision, metrics)


def _statistics(columns: MetricColumns) -> Iterator[Statistic]:
    totals = columns.total.tolist() or [None] * len(columns.count)
    plain = (columns.count.tolist(), columns.min.tolist(), columns.max.tolist(), columns.sum.tolist())
    return map(Statistic, *plain, totals)


def take(batch: StatBatch, chosen: Integers) -> StatBatch:
    """The chosen rows, with only the entities that they use."""
    used, entity = np.unique(batch.entity[chosen], return_inverse=True)
    metrics = {
        name: MetricColumns(
            c.count[chosen], c.min[chosen], c.max[chosen], c.sum[chosen], c.total[chosen] if len(c.total) else c.total
        )
        for name, c in batch.metrics.items()
    }
    return structs.replace(
        batch,
        entities=[batch.entities[index] for index in used.tolist()],
        entity=entity,
        minute=batch.minute[chosen],
        revision=batch.revision[chosen],
        metrics=metrics,
    )


def split(batch: StatBatch) -> Iterator[StatBatch]:
    """Batches that each fit a message."""
    whole = slice(0, len(batch.minute))

    def part(rows: slice) -> StatBatch:
        return batch if rows == whole else take(batch, np.arange(rows.start, rows.stop))

    return batching.fitted(whole, part, _weight)


def _weight(batch: StatBatch) -> int:
    """The most that Avro needs."""
    names_bytes = sum(len(value.encode()) + 2 for values in batch.entities for value in values)
    return names_bytes + len(batch.minute) * (16 + 36 * len(batch.metrics))


def fault(batch: StatBatch) -> str | None:
    """Why this batch cannot be stored, if it cannot."""
    family = catalogue.FAMILIES.get(batch.family)
    if family is None:
        return UnknownName(f"{batch.family!r} is not a family of metrics")
    if "cluster" not in batch.dimensions or any(len(values) != len(batch.dimensions) for values in batch.entities):
        return "the entities do not match the dimensions"
    row_count = len(batch.minute)
    if not row_count or not batch.metrics:
        return "the batch has no rows"
    columns: list[Floats | Integers] = [batch.entity, batch.revision]
    for name, c in batch.metrics.items():
        if family.metric(name) is None:
            return UnknownName(f"{name!r} is not a metric of the family {family.name}")
        columns += [c.count, c.min, c.max, c.sum, c.total if len(c.total) else c.sum]
    if any(len(column) != row_count for column in columns):
        return "the columns differ in length"
    if batch.entity.min() < 0 or batch.entity.max() >= len(batch.entities):
        return "a row points at no entity"
    if batch.revision.min() < 0 or batch.minute.min() < 0 or batch.minute.max() >= 2**33:
        return "a revision or a minute is out of range"
    return None
