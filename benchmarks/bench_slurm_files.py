"""Profile files to encoded per-minute statistics in one process, against only loading their tables with h5py."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from batchscope.processors.minutes.fold import MinuteFold
from batchscope.producers.files import paths
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.statistics import StatBatch
from benchmarks.measure import Figure, cpu_seconds

NODES, TASKS, ROWS = 8, 16, 2880
START = 1_790_000_000
RECORDS_AT_A_TIME = 32
GOALS = {1: 2.0, 30: 5.0}
# The Tasks table of Slurm 22.05.
ROW = np.dtype(
    [
        *((name, "<u8") for name in ("ElapsedTime", "EpochTime", "CPUFrequency")),
        *((name, "<f8") for name in ("CPUTime", "CPUUtilization")),
        *((name, "<u8") for name in ("RSS", "VMSize", "Pages")),
        *((name, "<f8") for name in ("ReadMB", "WriteMB")),
    ]
)


def figures(scratch: Path) -> Iterator[Figure]:
    for interval, goal in GOALS.items():
        folder = scratch / f"every-{interval}"
        folder.mkdir()
        _write_job(folder, interval)
        floor = cpu_seconds(partial(_load, folder))
        ours = cpu_seconds(partial(_to_statistics, folder))
        work = f"{NODES} nodes x {TASKS} tasks x {ROWS:,} rows, {interval} s apart, to encoded statistics"
        yield Figure(work, ours, "CPU s", "loading the tables with h5py", floor, goal)


def _write_job(folder: Path, interval: int) -> None:
    random = np.random.default_rng(0)
    for node in range(NODES):
        name = f"node{node:02}"
        with h5py.File(folder / f"1_0_{name}.h5", "w") as file:
            group = file.create_group(name)
            group.attrs["Node Name"] = [name.encode()]
            for task in range(node * TASKS, (node + 1) * TASKS):
                table = np.zeros(ROWS, ROW)
                table["ElapsedTime"] = np.arange(1, ROWS + 1) * interval
                table["EpochTime"] = START + table["ElapsedTime"]
                for column in ("CPUTime", "ReadMB", "WriteMB"):
                    table[column][1:] = random.random(ROWS - 1) * interval
                for column in ("RSS", "VMSize", "Pages"):
                    table[column] = random.integers(0, 1000, ROWS).cumsum()
                # Stored as Slurm stores it.
                group.create_dataset(
                    f"Tasks/{task}", data=table, chunks=(10,), maxshape=(None,), compression="gzip", compression_opts=0
                )


def _load(folder: Path) -> None:
    for path in folder.iterdir():
        with h5py.File(path) as file:
            for node in file.values():
                for table in node["Tasks"].values():
                    table[()]


def _to_statistics(folder: Path) -> None:
    settings = Settings()
    records = (item for item in paths.read([folder], settings) if isinstance(item, SampleBatch))
    counted = 0
    with closing(sqlite3.connect(":memory:")) as database:
        fold = MinuteFold(database, settings, logged=False)
        while some := list(islice(records, RECORDS_AT_A_TIME)):
            for result in fold.apply(some).results:
                codec.encode(result)
                if isinstance(result, StatBatch) and "task" in result.dimensions:
                    counted += int(result.metrics["task.rss_bytes"].count.sum())
    assert counted == NODES * TASKS * ROWS, counted
