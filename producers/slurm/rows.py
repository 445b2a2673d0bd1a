"""Slurm's rows as final samples. Nothing here knows what file or line the rows came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchscope.schemas.samples import Series

# Columns of equal length, under Slurm's names for them.
Table = Mapping[str, NDArray[Any]]

KIB = 2.0**10
MIB = 2.0**20

# Slurm's column, its metric, and the factor to the metric's unit.
TASK_AMOUNTS = (
    ("CPUTime", "task.cpu_seconds", 1.0),
    ("ReadMB", "task.read_bytes", MIB),
    ("WriteMB", "task.write_bytes", MIB),
)
TASK_LEVELS = (("RSS", "task.rss_bytes", KIB), ("VMSize", "task.vm_bytes", KIB))
TASK_COLUMNS = ("EpochTime", *(column for column, _, _ in (*TASK_AMOUNTS, *TASK_LEVELS)))

# Slurm writes its special steps as numbers near 2^32. The first two are those of releases up to 20.02.
SPECIAL_STEPS = {
    "4294967294": "batch",
    "4294967295": "extern",
    "4294967291": "batch",
    "4294967292": "extern",
    "4294967290": "interactive",
}


def step_name(written: str) -> str:
    return SPECIAL_STEPS.get(written, written)


def task_series(dimensions: dict[str, str], table: Table) -> Series:
    """One sample a second from all the rows of one run of a task. There must be at least one."""
    seconds = table["EpochTime"].astype(np.int64)
    amounts = {metric: table[column] * factor for column, metric, factor in TASK_AMOUNTS}
    levels = {metric: table[column] * factor for column, metric, factor in TASK_LEVELS}

    # Slurm adds rows as tasks exit, up to three in a second, and a node's clock can be set back.
    if (seconds[1:] <= seconds[:-1]).any():
        order = seconds.argsort(kind="stable")
        seconds = seconds[order]
        starts = np.flatnonzero(np.concatenate(([True], seconds[1:] != seconds[:-1])))
        seconds = seconds[starts]
        amounts = {metric: np.add.reduceat(column[order], starts) for metric, column in amounts.items()}
        levels = {metric: np.fmax.reduceat(column[order], starts) for metric, column in levels.items()}

    # The first row has nothing to be a difference from, so its zeros are no measurements.
    for column in amounts.values():
        if column[0] == 0:
            column[0] = np.nan

    # Slurm's own CPUUtilization is 0 on the rows that repeat a second.
    cores = np.full(len(seconds), np.nan)
    cores[1:] = amounts["task.cpu_seconds"][1:] / (seconds[1:] - seconds[:-1])
    return Series(dimensions, seconds, {**amounts, "task.cpu_cores": cores, **levels})
