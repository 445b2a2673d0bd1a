"""The whole `gpu show` command on a large folder, against a process that only reads its CSV file with pyarrow."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Figure, Usage, usage_of

REPEATS = 3
WRITE = """import pathlib, sys
from benchmarks import gpu_input
gpu_input.write(pathlib.Path(sys.argv[1]))
print(gpu_input.DISPATCHES)"""
READ = "import sys; from pyarrow import csv; csv.read_csv(sys.argv[1])"
BATCHSCOPE = (sys.executable, "-m", "batchscope")


def figures(scratch: Path) -> Iterator[Figure]:
    folder, data = scratch / "large", scratch / "data"
    # In a process of its own, since a child's peak memory starts at its parent's.
    dispatches = int(subprocess.check_output([sys.executable, "-c", WRITE, folder]))
    floor = _least(sys.executable, "-c", READ, folder / "pmc_perf.csv")
    shown = _least(*BATCHSCOPE, "gpu", "show", folder, "--format", "json")
    report = json.loads(shown.stdout)
    assert report["dispatches"] == dispatches
    assert report["speed_of_light"]["L2 Cache Hit Rate"]["value"] is not None
    work, against = f"gpu show of a folder with {dispatches:,} dispatches", "a process that reads its CSV with pyarrow"
    yield Figure(work, shown.cpu_seconds, "CPU s", against, floor.cpu_seconds, goal=1.5)
    yield Figure(f"{work}, peak memory", shown.peak_bytes / 1e6, "MB", goal=250)

    imported = usage_of([*BATCHSCOPE, "run", folder, "--data", data])
    yield Figure("run of that folder, analysed and stored", imported.cpu_seconds, "CPU s", against, floor.cpu_seconds)
    yield Figure("run of that folder, peak memory", imported.peak_bytes / 1e6, "MB")
    yield Figure("its data folder", sum(file.stat().st_size for file in data.iterdir()) / 1e6, "MB")
    stored = _least(*BATCHSCOPE, "gpu", "show", folder.name, "--format", "json", "--data", data)
    assert stored.stdout == shown.stdout
    yield Figure("gpu show from the data folder", stored.cpu_seconds, "CPU s", against, floor.cpu_seconds, goal=1.5)
    yield Figure("gpu show from the data folder, peak memory", stored.peak_bytes / 1e6, "MB", goal=250)


def _least(*command: str | Path) -> Usage:
    # numpy's idle threads would add to the floor's CPU time, and the command turns them off.
    return min(usage_of(command, {"OPENBLAS_NUM_THREADS": "1"}) for _ in range(REPEATS))
