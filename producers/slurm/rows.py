"""Slurm's rows as final samples. Nothing here knows what file or line the rows came from."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from batchscope.schemas.arrays import Floats, Integers
from batchscope.schemas.catalogue.slurm import NODE, TASK
from batchscope.schemas.samples import Series

# Columns of equal length, under Slurm's names for them. NaN is a value that is missing.
Table = Mapping[str, NDArray[Any]]
SeriesType = Literal["Tasks", "Energy", "Filesystem", "Network"]
KINDS: tuple[SeriesType, ...] = get_args(SeriesType)
# What the next piece of a series needs of the last row. It can be stored as JSON.
Context = dict[str, float]
Columns = dict[str, Floats]

KIB = 2.0**10
MIB = 2.0**20
TIME = "EpochTime"

# Slurm's column, its metric, and the factor to the metric's unit.
TASK_AMOUNTS = (
    ("CPUTime", "task.cpu_seconds", 1.0),
    ("ReadMB", "task.read_bytes", MIB),
    ("WriteMB", "task.write_bytes", MIB),
)
TASK_LEVELS = (("RSS", "task.rss_bytes", KIB), ("VMSize", "task.vm_bytes", KIB))
LUSTRE_TOTALS = (
    ("Reads", "node.lustre_reads_per_second", 1.0),
    ("Writes", "node.lustre_writes_per_second", 1.0),
    ("ReadMB", "node.lustre_read_bytes_per_second", MIB),
    ("WriteMB", "node.lustre_write_bytes_per_second", MIB),
)
# These also have the most that can be true of 64 GPUs, as Slurm before 23.02.4 stored nonsense even with accounting on.
GPU_LEVELS = (
    ("GPUMemMB", "task.gpu_memory_bytes", MIB, 64 * 2**20),
    ("GPUUtilization", "task.gpu_utilization_percent", 1.0, 64 * 100),
)
# The whole node's power, as the plugins name it. IPMI's other labels are parts of it.
POWER_COLUMNS = ("Power", "NodePower", "CurrPower")
# Slurm's mark for "no value", and all that is above it.
NO_VALUE = 2**32 - 2
SYSFS_PACKETS_PER_MB = 2.0**16

# Slurm writes its special steps as numbers near 2^32, signed or not. -2 and -1 are those of releases up to 20.02.
_SPECIAL = {-2: "batch", -1: "extern", -5: "batch", -4: "extern", -6: "interactive"}
SPECIAL_STEPS = {str(number + offset): name for number, name in _SPECIAL.items() for offset in (0, 2**32)}


class Reporter(NamedTuple):
    """Who wrote a series. Only Tasks has a `task`."""

    cluster: str
    job: str
    step: str
    node: str
    task: str = ""


class Converted(NamedTuple):
    family: str
    # None when the rows give no sample.
    series: Series | None
    context: Context


def step_name(written: str) -> str:
    return SPECIAL_STEPS.get(written, written)


def kind_of(columns: Collection[str]) -> SeriesType | None:
    """Told by the columns, since a CSV does not name its series and early releases called Lustre's "Network"."""
    if "CPUTime" in columns:
        return "Tasks"
    if "Reads" in columns:
        return "Filesystem"
    if "PacketsIn" in columns:
        return "Network"
    return "Energy" if any(column.endswith("Power") for column in columns) else None


def convert(
    kind: SeriesType, reporter: Reporter, table: Table, *, gpu_accounting: bool = False, context: Context | None = None
) -> Converted:
    """At most one sample a second, from one or more rows of one run of one series, in the order Slurm wrote them.

    The table needs `EpochTime`. Any other column may be absent, and its metric then is too.

    A stream passes each piece with the `context` that the previous piece returned, and None with a run's first piece.
    The context stands for the last row, so do not repeat that row in the table. It also holds the amounts of rows
    whose second had already been sent, which go into the next sample. Without it a piece loses its first rate (for
    Lustre, two) and counts nothing twice.
    """
    before = context or {}
    after: Context = {}
    amounts, levels = _READERS[kind](table, before, after)
    if kind == "Tasks" and gpu_accounting:
        levels |= _gpu_levels(table)
    seconds, amounts, levels = _one_per_second(table[TIME].astype(np.int64), amounts, levels)

    sent = int(seconds.searchsorted(before[TIME], "right")) if before else 0
    if before:
        for metric, column in amounts.items():
            owed = before.get(metric, 0.0) + float(np.nansum(column[:sent]))
            if sent < len(seconds):
                column[sent] += owed
            else:
                after[metric] = owed
    after[TIME] = max(float(seconds[-1]), before.get(TIME, 0.0))
    seconds = seconds[sent:]
    amounts = {metric: column[sent:] for metric, column in amounts.items()}
    levels = {metric: column[sent:] for metric, column in levels.items()}
    elapsed = _rises(seconds, before.get(TIME))

    cluster, job, step, node, task = reporter
    if kind == "Tasks":
        values = {**amounts, **levels}
        if not before:
            # The first row has nothing to be a difference from, so its zeros are no measurements.
            for column in amounts.values():
                if column[0] == 0:
                    column[0] = np.nan
        if "task.cpu_seconds" in amounts:
            # Slurm's own CPUUtilization is 0 on the rows that repeat a second.
            values["task.cpu_cores"] = amounts["task.cpu_seconds"] / elapsed
        dimensions = {"cluster": cluster, "job": job, "step": step_name(step), "instance": node, "task": task}
        family, series = TASK, Series(dimensions, seconds, values)
    else:
        values = {**{metric: column / elapsed for metric, column in amounts.items()}, **levels}
        # Every step on the node records its own copy. As origins of one gauge, the copies are averaged and not added.
        family, series = (
            NODE,
            Series({"cluster": cluster, "instance": node}, seconds, values, f"{job}.{step_name(step)}"),
        )
    has_samples = any(np.isfinite(column).any() for column in values.values())
    return Converted(family.name, series if has_samples else None, after)


def _one_per_second(seconds: Integers, amounts: Columns, levels: Columns) -> tuple[Integers, Columns, Columns]:
    """Slurm adds rows as tasks exit, up to three in a second, and a node's clock can be set back."""
    if (seconds[1:] > seconds[:-1]).all():
        return seconds, amounts, levels
    order = seconds.argsort(kind="stable")
    seconds = seconds[order]
    starts = np.flatnonzero(np.concatenate(([True], seconds[1:] != seconds[:-1])))
    return (
        seconds[starts],
        {metric: np.add.reduceat(column[order], starts) for metric, column in amounts.items()},
        {metric: np.fmax.reduceat(column[order], starts) for metric, column in levels.items()},
    )


def _rises(column: NDArray[Any], previous: float | None) -> Floats:
    rises = column.astype(np.float64)
    rises[1:] -= column[:-1]
    rises[:1] -= np.nan if previous is None else previous
    return rises


def _scaled(table: Table, columns: tuple[tuple[str, str, float], ...]) -> Columns:
    return {metric: table[column] * factor for column, metric, factor in columns if column in table}


def _remember(after: Context, column: str, value: float) -> None:
    if np.isfinite(value):
        after[column] = float(value)


def _tasks(table: Table, before: Context, after: Context) -> tuple[Columns, Columns]:
    amounts = _scaled(table, TASK_AMOUNTS)
    if "Pages" in table:
        # A running count over the living processes, so it falls when a child exits.
        amounts["task.major_faults"] = np.maximum(_rises(table["Pages"], before.get("Pages")), 0)
        _remember(after, "Pages", table["Pages"][-1])
    return amounts, _scaled(table, TASK_LEVELS)


def _gpu_levels(table: Table) -> Columns:
    return {
        metric: np.where((table[column] >= 0) & (table[column] <= most), table[column], np.nan) * factor
        for column, metric, factor, most in GPU_LEVELS
        if column in table
    }


def _energy(table: Table, before: Context, after: Context) -> tuple[Columns, Columns]:
    def watts(column: str) -> Floats:
        return np.where(table[column] < NO_VALUE, table[column], np.nan)

    levels = {}
    if whole := [watts(column) for column in POWER_COLUMNS if column in table]:
        levels["node.power_watts"] = whole[0]
    if gpus := [watts(column) for column in table if column.startswith("GPU") and column.endswith("Power")]:
        levels["node.gpu_power_watts"] = np.sum(gpus, axis=0)
    # A plugin writes 0 until it has a reading.
    return {}, {metric: np.where(column > 0, column, np.nan) for metric, column in levels.items()}


def _filesystem(table: Table, before: Context, after: Context) -> tuple[Columns, Columns]:
    amounts = {}
    for metric, totals in _scaled(table, LUSTRE_TOTALS).items():
        if not before:
            # A run starts with a row of zeros. Up to 25.05 the rows after it count from when Lustre was mounted.
            totals[0] = np.nan
        rises = _rises(totals, before.get(f"total {metric}"))
        # After a fall, the counter was reset or a mount has gone, and the use in between is unknown.
        amounts[metric] = np.where(rises >= 0, rises, np.nan)
        _remember(after, f"total {metric}", totals[-1])
    return amounts, {}


def _network(table: Table, before: Context, after: Context) -> tuple[Columns, Columns]:
    amounts = {}
    for side, verb in (("In", "received"), ("Out", "sent")):
        if f"Packets{side}" in table and f"{side}MB" in table:
            count, megabytes = table[f"Packets{side}"] * 1.0, table[f"{side}MB"]
            # The sysfs plugin swaps bytes and packets. It is not named, but no real packet is smaller than a byte.
            swapped = megabytes * MIB < count
            packets = np.rint(megabytes * SYSFS_PACKETS_PER_MB)
            packets[packets == 0] = np.nan  # rounded away by the two decimals of the InfluxDB plugin
            amounts[f"node.network_{verb}_bytes_per_second"] = np.where(swapped, count, megabytes * MIB)
            amounts[f"node.network_{verb}_packets_per_second"] = np.where(swapped, packets, count)
    return amounts, {}


# Each gives the rows' amounts and levels by metric, and notes in `after` the running counts that it will need again.
_READERS: dict[SeriesType, Callable[[Table, Context, Context], tuple[Columns, Columns]]] = {
    "Tasks": _tasks,
    "Energy": _energy,
    "Filesystem": _filesystem,
    "Network": _network,
}
