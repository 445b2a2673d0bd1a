"""How long `batchscope --help` keeps a user waiting."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Figure, usage_of

REPEATS = 7


def figures(scratch: Path) -> Iterator[Figure]:
    command = Path(sys.executable).with_name("batchscope")
    runs = [usage_of([command, "--help"], cwd=scratch) for _ in range(REPEATS)]
    if not all("process" in run.stdout for run in runs):
        raise RuntimeError("the help does not list the commands")
    yield Figure("batchscope --help", min(run.cpu_seconds for run in runs), "CPU s", goal=0.3)
    bare = min(usage_of([sys.executable, "-c", "pass"]).cpu_seconds for _ in range(REPEATS))
    yield Figure("Python alone", bare, "CPU s")
