"""What the benchmarks share: a figure with its goal, and ways to measure CPU and memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process of its own starts the one that is measured.
_LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(used.ru_utime + used.ru_stime, used.ru_maxrss, file=report)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Figure:
    work: str
    ours: float
    unit: str
    # The peer or floor, measured in the same run. Without one the goal is for `ours` itself.
    against: str = ""
    theirs: float | None = None
    # The most that ours / theirs may be. None is a figure for information.
    goal: float | None = None

    @property
    def score(self) -> float:
        return self.ours if self.theirs is None else self.ours / self.theirs

    @property
    def missed(self) -> bool:
        return self.goal is not None and self.score > self.goal

    def __str__(self) -> str:
        text = f"{self.work}: {self.ours:,.4g} {self.unit}"
        if self.theirs is not None:
            text += f"; {self.against}: {self.theirs:,.4g}; ratio {self.score:.3g}"
        if self.goal is not None:
            text += f"; goal at most {self.goal:g}: {'MISSED' if self.missed else 'met'}"
        return text


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of several runs, counting all threads and the child processes that have ended."""
    runs = []
    for _ in range(repeats):
        before = _cpu_so_far()
        work()
        runs.append(_cpu_so_far() - before)
    return min(runs)


def _cpu_so_far() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def usage_of(command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Usage:
    """Of a whole command, start-up and children included."""
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *command]
        done = subprocess.run(launch, env={**os.environ, **(env or {})}, cwd=cwd, stdout=subprocess.PIPE, check=True)
        seconds, kibibytes = report.read().split()
    return Usage(float(seconds), int(kibibytes) * 1024, done.stdout.decode())
