"""A job's minutes for the ledger: the tasks of each step on each node, added up.

All of a node's samples meet in one partition, so these are whole without a roll-up across partitions.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from batchscope.processors.jobs.facts import minute_batches
from batchscope.processors.minutes import cells
from batchscope.processors.minutes import frame as frames
from batchscope.processors.minutes.frame import CELL_PLANES, Entities, Frame
from batchscope.processors.minutes.state import SPAN, MinuteState
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.job_facts import DEVICE_MEASURED, MEASURED, JobFacts, NodeMinute, device_minute


def facts(state: MinuteState, tasks: Entities, touched: Frame) -> Iterator[JobFacts]:
    """For the minutes of these rows of tasks, which have been saved."""
    others = _other_rows(state, tasks, touched)
    nodes = Entities(tasks.family, tasks.dimensions[:-1])
    parent = nodes.numbers([values[:-1] for values in tasks.values])
    touched, others = (replace(rows, entity=parent[rows.entity]) for rows in (touched, others))
    rows = frames.concat([touched, frames.in_minutes_of(others, touched)])
    if not (present := [(name, plane) for name, plane in MEASURED if name in rows.metrics]):
        return
    lines = [rows.metrics.index(name) for name, _ in present]
    count = rows.planes["count"][lines]
    values = np.array([rows.planes[plane][line] for line, (_, plane) in zip(lines, present, strict=True)])
    planes = {"count": count, "sum": np.where(count > 0, values, 0.0)}
    summed = frames.merged(Frame(tuple(name for name, _ in present), *rows.keys, planes))

    columns = dict(zip(summed.metrics, _known(summed.planes["count"], summed.planes["sum"]), strict=True))
    measured = zip(*(columns.get(name, [None] * len(summed)) for name, _ in MEASURED), strict=True)
    keys = zip(summed.entity.tolist(), summed.minute.tolist(), summed.revisions().tolist(), strict=True)
    by_cluster: defaultdict[str, list[NodeMinute]] = defaultdict(list)
    for (node, minute, samples), amounts in zip(keys, measured, strict=True):
        if samples:
            cluster, job, step, instance = nodes.values[node]
            by_cluster[cluster].append(NodeMinute(job, minute, instance, step, samples, *amounts))
    for cluster, minutes in by_cluster.items():
        yield from minute_batches(cluster, minutes)


def device_facts(devices: Entities, rows: Frame) -> Iterator[JobFacts]:
    """For these rows of a family of DEVICE_MEASURED."""
    measured = DEVICE_MEASURED[devices.family]
    lines = {name: rows.metrics.index(name) for name, _ in measured if name in rows.metrics}
    count, absent = rows.planes["count"], [None] * len(rows)
    columns = [
        _known(count[lines[name]], rows.planes[plane][lines[name]]) if name in lines else absent
        for name, plane in measured
    ]
    keys = zip(
        rows.entity.tolist(), rows.minute.tolist(), count[list(lines.values())].sum(axis=0).tolist(), strict=True
    )
    by_cluster: defaultdict[str, list[NodeMinute]] = defaultdict(list)
    for (entity, minute, samples), values in zip(keys, zip(*columns, strict=True), strict=True):
        if samples:
            cluster, *rest = devices.values[entity]
            by_cluster[cluster].append(device_minute(rest, minute, samples, values))
    for cluster, minutes in by_cluster.items():
        yield from minute_batches(cluster, minutes)


def _known(count: Integers, values: Floats) -> list[Any]:
    """With None where there is no sample."""
    known: list[Any] = np.where(count > 0, values, np.array(None)).tolist()
    return known


def _other_rows(state: MinuteState, tasks: Entities, touched: Frame) -> Frame:
    """The rows of the same steps and nodes that these samples did not touch. There are seldom any."""
    entity, start = state.siblings(tasks, touched.entity, touched.minute)
    parent = Entities(tasks.family, tasks.dimensions[:-1]).numbers([values[:-1] for values in tasks.values])
    # A strip is needed unless its task was touched in every minute in which its node was.
    minutes_of_node = _per_strip(np.unique(parent[touched.entity] << 33 | touched.minute), parent[entity], start)
    is_needed = _per_strip(touched.entity << 33 | touched.minute, entity, start) < minutes_of_node
    if not is_needed.any():
        return touched.take(slice(0))
    stored = cells.rows_of(state.load(tasks, CELL_PLANES, entity[is_needed], start[is_needed]))
    return stored.take(np.flatnonzero(frames.positions_in(touched, stored.keys) < 0))


def _per_strip(sorted_keys: Integers, entity: Integers, start: Integers) -> Integers:
    """How many of these entity-minutes lie in each strip."""
    first = entity << 33 | start
    return np.searchsorted(sorted_keys, first + SPAN) - np.searchsorted(sorted_keys, first)
