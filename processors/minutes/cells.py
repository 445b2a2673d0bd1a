"""The arithmetic of a minute: samples into cells, and cells into rows."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from batchscope.processors.minutes import frame as frames
from batchscope.processors.minutes.frame import PLANES, Entities, Flags, Frame
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.samples import Series
from batchscope.schemas.statistics import MINUTE


class Samples(NamedTuple):
    """Sorted by cell and second; repeats keep their order of arrival. `values` has a line per metric."""

    metrics: tuple[str, ...]
    entity: Integers
    minute: Integers
    origin: Integers
    second: Integers
    values: Floats


def gather(all_series: Sequence[Series], entities: Entities) -> Samples:
    metrics = tuple(sorted({metric for series in all_series for metric in series.values}))
    lengths = [len(series.seconds) for series in all_series]
    numbers = [entities.number(tuple(map(series.dimensions.__getitem__, entities.dimensions))) for series in all_series]
    entity = np.repeat(numbers, lengths)
    origin = np.repeat([_origin_number(series.origin) for series in all_series], lengths)
    time = np.concatenate([series.seconds for series in all_series])
    second = time % MINUTE
    minute = time - second
    absent = np.full(max(lengths), np.nan)
    values = np.empty((len(metrics), len(time)))
    for line, metric in zip(values, metrics, strict=True):
        np.concatenate(
            [s.values[metric] if metric in s.values else absent[: len(s.seconds)] for s in all_series], out=line
        )
    order = frames.order_by(entity, minute, origin, second)
    return Samples(metrics, entity[order], minute[order], origin[order], second[order], values[:, order])


def _origin_number(origin: str) -> int:
    """Stored in cells, so it must never change."""
    return int.from_bytes(blake2b(origin.encode(), digest_size=8).digest(), "little", signed=True) if origin else 0


def with_samples(stored: Frame, samples: Samples) -> Frame:
    """Each cell that the samples touch, with those of them that it had not seen."""
    opens_cell = frames.run_starts(samples.entity, samples.minute, samples.origin)
    starts = np.flatnonzero(opens_cell)
    keys = (samples.entity[starts], samples.minute[starts], samples.origin[starts])
    bit = np.uint64(1) << samples.second.astype(np.uint64)
    fresh = _first_of_repeats(np.isfinite(samples.values), opens_cell | frames.run_starts(samples.second))

    earlier = stored
    if len(stored):
        position = frames.positions_in(stored, keys)
        known = np.flatnonzero(position >= 0)
        earlier = stored.take(position[known])
        seen = np.zeros((len(samples.metrics), len(starts)), dtype=np.uint64)
        for line, metric in enumerate(samples.metrics):
            if metric in earlier.metrics:
                seen[line, known] = earlier.planes["seen"][earlier.metrics.index(metric)]
        fresh &= seen[:, np.cumsum(opens_cell) - 1] & bit == 0

    planes = {}
    for name in frames.CELL_PLANES:
        plane = PLANES[name]
        amounts = np.where(fresh, bit if name == "seen" else samples.values, plane.empty)
        planes[name] = plane.merge.reduceat(amounts, starts, axis=1)
    return frames.merged(frames.concat([earlier, Frame(samples.metrics, *keys, planes)]))


def _first_of_repeats(present: Flags, opens_second: Flags) -> Flags:
    if opens_second.all():
        return present
    present_before: Integers = np.cumsum(present, axis=1) - present
    first_of_second = np.flatnonzero(opens_second)[np.cumsum(opens_second) - 1]
    first: Flags = present & (present_before == present_before[:, first_of_second])
    return first


def rows_of(cells: Frame) -> Frame:
    """Each entity's minute over all its origins. More origins raise the count, and not the level."""
    planes = {"count": cells.counts(), **{name: cells.planes[name] for name in ("min", "max", "sum")}}
    rows = frames.merged(replace(cells, planes=planes).without_origin())
    total = rows.planes["sum"] / np.maximum(rows.planes["count"], 1)
    return replace(rows, planes={**rows.planes, "total": total})


def withdrawn(rows: Frame) -> Frame:
    """Merged into a roll-up, this takes the rows out again. Their extremes stay, as their successors have them too."""
    return replace(rows, planes={**rows.planes, **{name: -rows.planes[name] for name in ("count", "sum", "total")}})
