"""Layouts A and B: a row per dispatch and a column per counter."""

import logging
from collections.abc import Collection, Iterable

import numpy as np

from batchscope.producers.rocm import tables, vocabulary
from batchscope.producers.rocm.names import as_written
from batchscope.producers.rocm.tables import Table
from batchscope.producers.rocm.vocabulary import DISPATCH, DISPATCH_COLUMNS, END, GPU, KERNEL, LEVEL_TOTAL, START
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.dispatches import Workload
from batchscope.schemas.errors import BadInput

log = logging.getLogger(__name__)


def has_times(table: Table) -> bool:
    return table.lack(START, END) is None


def read(joined: Table, timed: Table, levels: list[Table], wanted: Collection[str] | None) -> Workload:
    """`timed` is the file with the times, most often `joined` itself. The result has no system information."""
    joined.require(KERNEL, DISPATCH, GPU)
    timed.require(START, END)
    if joined.is_empty:
        raise tables.NoDispatches(joined.path.parent)
    names = [name for name in joined.names if vocabulary.is_measurement(name) and name != LEVEL_TOTAL]
    names = [name for name in names if wanted is None or name in wanted]
    joined.load([*(name for name in DISPATCH_COLUMNS if name in joined.names), *names])
    if timed is not joined:
        timed.load([START, END])
        if timed.rows != joined.rows:
            raise BadInput(timed.path, f"it has {timed.rows} rows for {joined.rows} dispatches", tables.FIX)
    kernel_names, kernel = joined.labels(KERNEL)
    start_ns, duration_ns = timed.times()
    counters = _numbers(joined, {name: name for name in names})
    for level in levels:
        counters |= _level_counters(level, joined.rows, wanted)
    rank = np.zeros(joined.rows, np.int64)
    return Workload(
        kernel_names, kernel, joined.ids(DISPATCH), joined.ids(GPU), rank, start_ns, duration_ns, counters, {}
    )


def _level_counters(level: Table, rows: int, wanted: Collection[str] | None) -> dict[str, Integers | Floats]:
    stem = as_written(level.path).removesuffix(".csv")
    names = {name if "/" in name else f"{stem}/{name}": name for name in _counters_among(level.names)}
    names = {full: name for full, name in names.items() if wanted is None or full in wanted}
    if not names:
        return {}
    level.load(names.values())
    # Only its position ties a row to a dispatch.
    if level.rows != rows:
        log.warning("%s: it has %d rows for %d dispatches, so it is left out", level.path, level.rows, rows)
        return {}
    return _numbers(level, names)


def _counters_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if vocabulary.is_measurement(name) and name not in vocabulary.LAUNCH_SIZES]


def _numbers(table: Table, names: dict[str, str]) -> dict[str, Integers | Floats]:
    return {full: values for full, name in names.items() if (values := table.numbers(name)) is not None}
