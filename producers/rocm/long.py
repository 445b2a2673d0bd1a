"""Layouts C, D and E: a row per dispatch and counter, or in a kernel trace a row per dispatch and no counters."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchscope.producers.rocm import tables, vocabulary
from batchscope.producers.rocm.names import as_written
from batchscope.producers.rocm.tables import Table
from batchscope.producers.rocm.vocabulary import (
    COUNTER,
    DISPATCH,
    DISPATCH_COLUMNS,
    GPU,
    KERNEL,
    LAUNCH_SIZES,
    PROCESS,
    START,
    VALUE,
)
from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.dispatches import Workload

DURATION = "duration"
FILE = "file"
NO_COUNTER = -1
# The rows that agree in these, in whichever pass, are one dispatch.
IDENTITY = (PROCESS, FILE, DISPATCH, GPU, KERNEL, "Grid_Size", "Workgroup_Size", "LDS_Per_Workgroup")
# A trace gives these for each axis.
AXES = {size: [f"{size}_{axis}" for axis in "XYZ"] for size in ("Grid_Size", "Workgroup_Size")}

Rows = dict[str, NDArray[Any]]


def read(files: list[Table], wanted: Collection[str] | None, *, are_passes: bool) -> Workload:
    """The files are the passes of one program, or else hold processes, which become ranks in the order of their ids.

    The result has no system information.
    """
    for file in files:
        is_trace = not are_passes and as_written(file.path).endswith("kernel_trace.csv")
        file.require(*DISPATCH_COLUMNS, *(() if is_trace else (COUNTER, VALUE)))
    kernels: dict[str, int] = {}
    counter_numbers: dict[str, int] = {}
    parts = [
        _rows(file, kernels, counter_numbers, None if are_passes else number)
        for number, file in enumerate(files)
        if not file.is_empty
    ]
    if not parts:
        raise tables.NoDispatches(files[0].path.parent)
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    rows = {name: np.concatenate([part.pop(name) for part in parts]) for name in shared}

    order, firsts = _grouped(rows)
    counts = np.diff(firsts, append=len(order))
    dispatch_of_row = np.empty(len(order), np.int64)
    dispatch_of_row[order] = np.repeat(np.arange(len(firsts)), counts)
    # Each pass has its own times. As upstream does, take the median over the rows.
    middle = [rows[DURATION][order[firsts + place]] for place in ((counts - 1) // 2, counts // 2)]
    one_row = order[firsts]
    counters = {name: rows[name][one_row] for name in LAUNCH_SIZES if name in rows}
    counters = {name: values for name, values in counters.items() if wanted is None or name in wanted}
    numbers = {name: number for name, number in counter_numbers.items() if wanted is None or name in wanted}
    return Workload(
        kernel_names=list(kernels),
        kernel=rows[KERNEL][one_row],
        dispatch=rows[DISPATCH][one_row],
        gpu=rows[GPU][one_row],
        rank=_ranks(rows[PROCESS][one_row], rows[FILE][one_row]),
        start_ns=np.minimum.reduceat(rows[START][order], firsts),
        duration_ns=(middle[0] + middle[1]) / 2,
        counters=counters | _pivoted(rows, dispatch_of_row, len(firsts), numbers),
        system={},
    )


def _rows(file: Table, kernels: dict[str, int], counters: dict[str, int], process: int | None) -> Rows:
    """Adds to `kernels` and `counters`, which number the names of all files."""
    known = (
        *DISPATCH_COLUMNS,
        PROCESS,
        COUNTER,
        VALUE,
        *LAUNCH_SIZES,
        *(axis for xyz in AXES.values() for axis in xyz),
    )
    file.load([name for name in known if name in file.names])
    rows: Rows = {DISPATCH: file.ids(DISPATCH), GPU: file.ids(GPU), KERNEL: _numbered(file, KERNEL, kernels, str)}
    rows[START], rows[DURATION] = file.times()
    # Each pass is a new process, so there the id tells nothing apart.
    has_ids = process is not None and PROCESS in file.names
    rows[PROCESS] = file.ids(PROCESS) if has_ids else np.full(file.rows, process or 0)
    # Processes on two hosts, or in two containers, can have one id.
    rows[FILE] = np.full(file.rows, process or 0, np.int32)
    if {COUNTER, VALUE} <= file.names and (values := file.numbers(VALUE)) is not None:
        rows[COUNTER], rows[VALUE] = _numbered(file, COUNTER, counters, vocabulary.column_name), values
    else:
        rows[COUNTER], rows[VALUE] = np.full(file.rows, NO_COUNTER), np.zeros(file.rows)
    for size in LAUNCH_SIZES:
        names = [size] if size in file.names else [axis for axis in AXES.get(size, ()) if axis in file.names]
        if factors := [factor for name in names if (factor := file.numbers(name)) is not None]:
            rows[size] = np.prod(factors, axis=0)
    return rows


def _numbered(file: Table, column: str, numbers: dict[str, int], name_of: Callable[[str], str]) -> Integers:
    texts, indexes = file.labels(column)
    return np.array([numbers.setdefault(name_of(text), len(numbers)) for text in texts], np.int64)[indexes]


def _grouped(rows: Rows) -> tuple[Integers, Integers]:
    """An order of the rows by dispatch and then duration, and where in it each dispatch begins."""
    keys = [np.nan_to_num(rows[name]) for name in IDENTITY if name in rows]
    order = np.lexsort([rows[DURATION], *reversed(keys)])
    differs = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    return order, np.flatnonzero(np.concatenate([[True], differs]))


def _ranks(process: Integers, file: Integers) -> Integers:
    """The dispatches are in the order of their process and file."""
    return np.cumsum(np.concatenate([[False], (np.diff(process) != 0) | (np.diff(file) != 0)]), dtype=np.int64)


def _pivoted(
    rows: Rows, dispatch_of_row: Integers, dispatches: int, numbers: dict[str, int]
) -> dict[str, Integers | Floats]:
    order = np.argsort(rows[COUNTER], kind="stable")
    ordered = rows[COUNTER][order]
    columns = {}
    for name, number in numbers.items():
        first, last = np.searchsorted(ordered, [number, number + 1])
        # Reversed, so that of a repeated counter the last value is the one found.
        own = order[first:last][::-1]
        measured, found = np.unique(dispatch_of_row[own], return_index=True)
        column = np.full(dispatches, np.nan)
        column[measured] = rows[VALUE][own[found]]
        columns[name] = tables.narrowed(column)
    return columns
