"""Runs benchmarks in turns with those of an earlier commit, and compares each figure with its own."""

import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import Figure

ROOT = Path(__file__).resolve().parents[1]
GOAL = 1.1
_FIGURE = re.compile(r"(?m)^(?!==)(.*?): ([-+\d.,e]+) ([^;\n]*)")


@contextmanager
def tree_of(commit: str) -> Iterator[Path]:
    """With it in PYTHONPATH, a process runs that commit's code."""
    with tempfile.TemporaryDirectory(prefix="batchscope-earlier-") as scratch:
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive.stdout, check=True)
        # Ours too, as an installed one is, or PYTHONDONTWRITEBYTECODE would have it compiled at every start.
        ours = [ROOT / name for name in ("batchscope", "producers", "processors", "consumers", "schemas")]
        subprocess.run([sys.executable, "-m", "compileall", "-q", scratch, *ours], check=True)
        yield Path(scratch)


def figures(commit: str, name: str, rounds: int) -> Iterator[Figure]:
    """Each side's least value counts. Both run on this interpreter and its libraries."""
    with tree_of(commit) as scratch:
        least: dict[Path, dict[tuple[str, str], float]] = {scratch: {}, ROOT: {}}
        for _ in range(rounds):
            for tree, values in least.items():
                for work, value, unit in _FIGURE.findall(_output(tree, name)):
                    values[work, unit] = min(float(value.replace(",", "")), values.get((work, unit), math.inf))
    earlier, ours = least.values()
    if not ours.keys() & earlier.keys():
        raise RuntimeError(f"{name} gave no figure on both sides")
    for (work, unit), value in ours.items():
        # A figure such as growth can be zero or less, and has no ratio.
        if earlier.get((work, unit), 0) > 0:
            yield Figure(work, value, unit, commit, earlier[work, unit], GOAL)


def _output(tree: Path, name: str) -> str:
    # The path comes before the editable install, in the processes that the benchmark starts too.
    env = {**os.environ, "PYTHONPATH": str(tree)}
    command = [sys.executable, "-m", "benchmarks", name]
    return subprocess.run(command, cwd=tree, env=env, stdout=subprocess.PIPE, text=True).stdout
