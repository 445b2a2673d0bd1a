"""A workload folder to encoded messages, against only reading its large CSV file with pyarrow."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pyarrow import csv

from batchscope.producers.rocm import workload
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.workloads import WorkloadEvent
from benchmarks import gpu_input
from benchmarks.measure import Figure, cpu_seconds


def figures(scratch: Path) -> Iterator[Figure]:
    folder = gpu_input.write(scratch / "large")
    joined = folder / "pmc_perf.csv"
    floor = cpu_seconds(partial(csv.read_csv, joined))
    ours = cpu_seconds(partial(_to_messages, folder))
    work = f"{gpu_input.DISPATCHES:,} dispatches, a {joined.stat().st_size / 1e6:.0f} MB CSV, to encoded messages"
    yield Figure(work, ours, "CPU s", "reading that CSV with pyarrow", floor, goal=5)


def _to_messages(folder: Path) -> None:
    dispatches = 0
    for event in workload.read(folder, Settings()):
        assert isinstance(event, WorkloadEvent), event
        codec.encode(event)
        dispatches += len(event.chunk.kernel) if event.chunk else 0
    assert dispatches == gpu_input.DISPATCHES, dispatches
