"""Frames as bytes, for SQLite and the changelog, and as the public statistics records."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from batchscope.processors.minutes.frame import CELL_PLANES, PLANES, ROW_PLANES, Entities, Frame
from batchscope.schemas import batching, catalogue, statistics
from batchscope.schemas.arrays import Integers
from batchscope.schemas.statistics import MetricColumns, StatBatch


def entry_type(planes: Sequence[str], metric_count: int) -> np.dtype[Any]:
    """A stored entry, little-endian and unpadded."""
    per_metric = [(name, PLANES[name].dtype, (metric_count,)) for name in planes]
    return np.dtype([("minute", "<i8"), ("origin", "<i8"), *per_metric])


def to_entries(frame: Frame, planes: Sequence[str]) -> NDArray[Any]:
    entries = np.empty(len(frame), entry_type(planes, len(frame.metrics)))
    entries["minute"], entries["origin"] = frame.minute, frame.origin
    for name in planes:
        entries[name] = frame.planes[name].T
    return entries


def from_entries(packed: bytes, planes: Sequence[str], metrics: Sequence[str], entity: Integers) -> Frame:
    entries = np.frombuffer(packed, entry_type(planes, len(metrics)))
    unpacked = {name: np.ascontiguousarray(entries[name].T) for name in planes}
    return Frame(tuple(metrics), entity, entries["minute"].copy(), entries["origin"].copy(), unpacked)


class Change(msgspec.Struct):
    """A message of the cells' changelog, in MessagePack. The topic's name carries the format's version."""

    family: str
    metrics: tuple[str, ...]
    entities: list[tuple[str, ...]]
    entity: bytes
    entries: bytes


def to_changes(cells: Frame, entities: Entities) -> Iterator[bytes]:
    for cut in batching.slices(len(cells), entry_type(CELL_PLANES, len(cells.metrics)).itemsize + 8):
        yield from batching.fitted(cut, lambda rows: _change(cells.take(rows), entities), len)


def _change(cells: Frame, entities: Entities) -> bytes:
    used, entity = np.unique(cells.entity, return_inverse=True)
    values = [entities.values[number] for number in used.tolist()]
    entries = to_entries(cells, CELL_PLANES).tobytes()
    return msgspec.msgpack.encode(
        Change(entities.family, cells.metrics, values, entity.astype("<i4").tobytes(), entries)
    )


def from_change(change: Change, entities: Entities) -> Frame:
    entity = entities.numbers(change.entities)[np.frombuffer(change.entity, "<i4")]
    return from_entries(change.entries, CELL_PLANES, change.metrics, entity)


def to_batches(rows: Frame, entities: Entities) -> Iterator[StatBatch]:
    family = catalogue.FAMILIES[entities.family]
    count = rows.planes["count"]
    metrics = {}
    for line, name in enumerate(rows.metrics):
        present = count[line] > 0
        # After a downgrade the state can hold a metric that this release does not know.
        if present.any() and name in family.metrics:
            low, high = (np.where(present, rows.planes[plane][line], 0.0) for plane in ("min", "max"))
            total = rows.planes["total"][line] if family.metrics[name].kind == "gauge" else np.empty(0)
            metrics[name] = MetricColumns(count[line], low, high, rows.planes["sum"][line], total)
    revision = rows.revisions()
    if metrics:
        values = [list(values) for values in entities.values]
        whole = StatBatch(family.name, list(entities.dimensions), values, rows.entity, rows.minute, revision, metrics)
        yield from statistics.split(statistics.take(whole, np.flatnonzero(revision)))


def from_batch(batch: StatBatch, entities: Entities, origin: int) -> Frame:
    size = len(batch.minute)
    columns = batch.metrics.values()
    present = np.array([column.count > 0 for column in columns])
    planes = {}
    for name in ROW_PLANES:
        lines = [line if len(line := getattr(column, name)) else np.zeros(size) for column in columns]
        planes[name] = np.where(present, lines, PLANES[name].empty)
    frame = Frame(tuple(batch.metrics), batch.entity, batch.minute, np.full(size, origin), planes)
    return replace(frame, entity=entities.numbers(batch.entities)[batch.entity])
