"""The one table shape of the minute folds, and the few operations on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchscope.schemas.arrays import Integers

Flags = NDArray[np.bool_]


class Plane(NamedTuple):
    dtype: str
    empty: float
    merge: np.ufunc


PLANES = {
    "seen": Plane("<u8", 0, np.bitwise_or),  # bit n: the sample of second n is in
    "count": Plane("<i8", 0, np.add),
    "min": Plane("<f8", np.inf, np.minimum),
    "max": Plane("<f8", -np.inf, np.maximum),
    "sum": Plane("<f8", 0, np.add),
    "total": Plane("<f8", 0, np.add),
}
# A cell is one origin's share of an entity's minute. A row is the whole minute, or a roll-up of rows.
CELL_PLANES = ("seen", "min", "max", "sum")
ROW_PLANES = ("count", "min", "max", "sum", "total")


class Entities:
    """Numbers for the entities of one level of a family, so that frames can sort and match them as integers."""

    def __init__(self, family: str, dimensions: Sequence[str]) -> None:
        self.family = family
        self.dimensions = tuple(dimensions)
        self.values: list[tuple[str, ...]] = []
        self._numbers: dict[tuple[str, ...], int] = {}

    def number(self, values: tuple[str, ...]) -> int:
        number = self._numbers.get(values)
        if number is None:
            number = self._numbers[values] = len(self.values)
            self.values.append(values)
        return number

    def numbers(self, all_values: Sequence[Sequence[str]]) -> Integers:
        return np.array([self.number(tuple(values)) for values in all_values], dtype=np.int64)


@dataclass(frozen=True)
class Frame:
    """Entries keyed by entity, minute and origin. A plane has a line per metric and a column per entry."""

    metrics: tuple[str, ...]
    entity: Integers
    minute: Integers
    origin: Integers
    planes: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.entity)

    @property
    def keys(self) -> tuple[Integers, Integers, Integers]:
        return self.entity, self.minute, self.origin

    def counts(self) -> Integers:
        if "count" in self.planes:
            return self.planes["count"]
        return np.asarray(np.bitwise_count(self.planes["seen"]), dtype=np.int64)

    def revisions(self) -> Integers:
        revisions: Integers = self.counts().sum(axis=0)
        return revisions

    def take(self, chosen: Integers | slice) -> "Frame":
        planes = {name: plane[:, chosen] for name, plane in self.planes.items()}
        return Frame(self.metrics, self.entity[chosen], self.minute[chosen], self.origin[chosen], planes)

    def without_origin(self) -> "Frame":
        return replace(self, origin=np.zeros_like(self.origin))

    def widened(self, metrics: tuple[str, ...]) -> "Frame":
        if metrics == self.metrics:
            return self
        lines = [metrics.index(metric) for metric in self.metrics]
        planes = {}
        for name, plane in self.planes.items():
            planes[name] = np.full((len(metrics), len(self)), PLANES[name].empty, dtype=plane.dtype)
            planes[name][lines] = plane
        return replace(self, metrics=metrics, planes=planes)


def empty(planes: Sequence[str]) -> Frame:
    none = np.empty(0, dtype=np.int64)
    return Frame((), none, none, none, {name: np.empty((0, 0), PLANES[name].dtype) for name in planes})


def concat(frames: Sequence[Frame]) -> Frame:
    filled = [frame for frame in frames if len(frame)] or [frames[0]]
    if len(filled) == 1:
        return filled[0]
    metrics = tuple(sorted({metric for frame in filled for metric in frame.metrics}))
    filled = [frame.widened(metrics) for frame in filled]
    entity, minute, origin = (np.concatenate(column) for column in zip(*(f.keys for f in filled), strict=True))
    planes = {name: np.concatenate([frame.planes[name] for frame in filled], axis=1) for name in filled[0].planes}
    return Frame(metrics, entity, minute, origin, planes)


def order_by(*columns: Integers) -> Integers | slice:
    """A stable order. Profiles arrive sorted, and then it is a slice that copies nothing."""
    tied = np.ones(max(len(columns[0]) - 1, 0), dtype=bool)
    for column in columns:
        if (tied & (column[1:] < column[:-1])).any():
            return np.lexsort(columns[::-1])
        tied &= column[1:] == column[:-1]
    return slice(None)


def run_starts(*columns: Integers) -> Flags:
    """Which entries of sorted columns differ from the one before."""
    starts = np.zeros(len(columns[0]), dtype=bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def merged(frame: Frame) -> Frame:
    """One sorted entry per key, which holds all that its entries held."""
    frame = frame.take(order_by(*frame.keys))
    starts = np.flatnonzero(run_starts(*frame.keys))
    if len(starts) == len(frame):
        return frame
    planes = {name: PLANES[name].merge.reduceat(plane, starts, axis=1) for name, plane in frame.planes.items()}
    return Frame(frame.metrics, frame.entity[starts], frame.minute[starts], frame.origin[starts], planes)


def fullest(frame: Frame) -> Frame:
    """One sorted entry per key: the one with the most samples."""
    frame = frame.take(order_by(*frame.keys, -frame.revisions()))
    starts = run_starts(*frame.keys)
    return frame if starts.all() else frame.take(np.flatnonzero(starts))


def in_minutes_of(frame: Frame, other: Frame) -> Frame:
    """The entries whose entity and minute occur in the other frame, whatever their origin."""
    if frame is other or not len(frame):
        return frame
    # Minutes are under 2^33, which `fault` holds.
    wanted = np.isin(frame.entity << 33 | frame.minute, other.entity << 33 | other.minute)
    return frame if wanted.all() else frame.take(np.flatnonzero(wanted))


def positions_in(frame: Frame, keys: Sequence[Integers]) -> Integers:
    """Where each of these distinct keys stands in a frame of distinct keys, or -1."""
    both = [np.concatenate(pair) for pair in zip(frame.keys, keys, strict=True)]
    order = np.lexsort(both[::-1])
    repeats = np.flatnonzero(~run_starts(*(column[order] for column in both)))
    positions = np.full(len(keys[0]), -1)
    positions[order[repeats] - len(frame)] = order[repeats - 1]
    return positions
