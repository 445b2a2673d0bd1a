"""What the benchmarks share: a figure with its goal, and ways to measure CPU and memory."""

import os
import resource
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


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
    with subprocess.Popen(command, env={**os.environ, **(env or {})}, cwd=cwd, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, output.decode())
