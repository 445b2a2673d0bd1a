"""Raw samples. `avro/samples.avsc` describes each field."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from msgspec import Struct

from batchscope.schemas import batching, catalogue
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.errors import UnknownName

# In a message: a value or a second, a column's name, and a series' dimensions and origin.
_VALUE_BYTES, _NAME_BYTES, _SERIES_BYTES = 8, 40, 600
MAX_DIMENSION_LENGTH = 512
# An hour allows for a node's drifting clock. Beyond it the time is damaged.
MAX_SECONDS_AHEAD = 3600


class Series(Struct):
    dimensions: dict[str, str]
    seconds: Integers
    values: dict[str, Floats]
    origin: str = ""


class SampleBatch(Struct):
    family: str
    series: list[Series]

    @property
    def key(self) -> str:
        return reporter(self.series[0])


def reporter(series: Series) -> str:
    """The Kafka key. It is made of the entity's own dimensions, so an entity always meets the same worker."""
    dimensions = series.dimensions
    return f"{dimensions['cluster']}/{dimensions.get('instance') or dimensions.get('schedd', '')}"


def batches(family: str, all_series: Iterable[Series]) -> Iterator[SampleBatch]:
    """Pack series of any length into batches that each fit a message and have one reporter."""
    for _, own in groupby(all_series, reporter):
        for packed in batching.batched(_pieces(own), _weight):
            yield SampleBatch(family, packed)


def _pieces(all_series: Iterable[Series]) -> Iterator[Series]:
    for series in all_series:
        # A live sample is one row.
        if (rows := len(series.seconds)) == 1 or len(cuts := batching.slices(rows, _row_bytes(series))) == 1:
            yield series
        else:
            yield from (_slice(series, cut) for cut in cuts)


def _row_bytes(series: Series) -> int:
    return _VALUE_BYTES * (len(series.values) + 1)


def _weight(series: Series) -> int:
    return _SERIES_BYTES + _NAME_BYTES * len(series.values) + _row_bytes(series) * len(series.seconds)


def _slice(series: Series, rows: slice) -> Series:
    values = {name: column[rows] for name, column in series.values.items()}
    return Series(series.dimensions, series.seconds[rows], values, series.origin)


def fault(batch: SampleBatch, clock: Callable[[], float] = time.time) -> str | None:
    """Why this batch cannot be folded, if it cannot."""
    family = catalogue.FAMILIES.get(batch.family)
    if family is None or not family.sampled:
        return UnknownName(f"{batch.family!r} is not a family of sampled metrics")
    if not batch.series:
        return "the batch has no series"
    dimensions = set(family.dimensions)
    latest = clock() + MAX_SECONDS_AHEAD
    for series in batch.series:
        if series.dimensions.keys() != dimensions:
            return f"{family.name} has the dimensions {sorted(dimensions)}, not {sorted(series.dimensions)}"
        if max(map(len, series.dimensions.values())) > MAX_DIMENSION_LENGTH:
            return f"a dimension is longer than {MAX_DIMENSION_LENGTH} characters"
        if series is not batch.series[0] and reporter(series) != batch.key:
            return f"the batch mixes the reporters {batch.key} and {reporter(series)}"
        rows = len(series.seconds)
        if not rows or not series.values:
            return "a series has no samples"
        # A live sample is one row, and two calls into numpy would be a tenth of its cost.
        first, last = (series.seconds.item(),) * 2 if rows == 1 else (series.seconds.min(), series.seconds.max())
        if first < 0 or last > latest:
            return "a sample is dated before 1970 or over an hour in the future"
        for name, column in series.values.items():
            if name not in family.metrics:
                return UnknownName(f"{name!r} is not a metric of the family {family.name}")
            if len(column) != rows:
                return f"{name} has {len(column)} values for {rows} seconds"
    return None
