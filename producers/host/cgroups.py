"""Finds the cgroup that a scheduler made for a job, in version 1 or 2, and reads it."""

import glob
import os
import re
from pathlib import Path
from typing import NamedTuple

from batchscope.producers.host.procfs import read

# Each matches from the root down to the job's own cgroup.
# v1: /slurm/uid_1000/job_7/step_0/task_0. v2: /system.slice/slurmstepd.scope/job_7/step_0/user/task_0, where
# 26.05 puts the job's SLUID in the place of job_7. The job's id is never taken from here, but from slurmstepd's title.
SLURM = re.compile(r".*?(?:/uid_\d+/job_\d+|slurmstepd\.scope/[^/]+)(?=/step_)")
# The execute folder with underscores for slashes, then the slot: /htcondor/condor_var_lib_condor_execute_slot1_1@node.
CONDOR = re.compile(r".*?/[^/]*_[^/]*@[^/]+")


class Counter(NamedTuple):
    """Lines of a cgroup's file that add up to one figure. Without keys the file is the figure."""

    path: str
    keys: tuple[bytes, ...]
    scale: float

    def read(self) -> float | None:
        words = (read(self.path) or b"").split()
        if not words or not all(key in words for key in self.keys):
            return None
        places = [words.index(key) + 1 for key in self.keys] or [0]
        return sum(int(words[place]) for place in places) * self.scale


class Cgroup(NamedTuple):
    cpu_seconds: Counter | None
    # Anonymous and mapped pages, as in a process's RSS. The cgroup's own total would add the page cache.
    rss_bytes: Counter | None


def of_job(sysfs: Path, membership: bytes, layout: re.Pattern[str]) -> Cgroup:
    """`membership` is /proc/PID/cgroup of a process in the job."""
    own, root = {}, f"{sysfs}/fs/cgroup"
    for line in os.fsdecode(membership).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        climbed = re.sub(r"^(/\.\.)+", "", path)
        if match := layout.match(climbed):
            for name in controllers.split(","):
                own[name] = match[0] if climbed == path else _from_the_root(Path(root, name), match[0])
    cpu = memory = None
    if "" in own:
        cpu = Counter(f"{root}{own['']}/cpu.stat", (b"usage_usec",), 1e-6)
        memory = Counter(f"{root}{own['']}/memory.stat", (b"anon", b"file_mapped"), 1)
    if "cpuacct" in own:
        cpu = Counter(f"{root}/cpuacct{own['cpuacct']}/cpuacct.usage", (), 1e-9)
    if "memory" in own:
        memory = Counter(f"{root}/memory{own['memory']}/memory.stat", (b"total_rss", b"total_mapped_file"), 1)
    return Cgroup(cpu, memory)


def _from_the_root(hierarchy: Path, path: str) -> str:
    """In a cgroup namespace a path starts where the reader's branch meets the job's: for Docker, system.slice."""
    if (hierarchy / path[1:]).is_dir():
        return path
    found = list(hierarchy.glob(f"*{glob.escape(path)}"))
    return f"/{found[0].relative_to(hierarchy)}" if len(found) == 1 else path


def total(counters: frozenset[Counter | None]) -> float | None:
    """None unless every one is there and can be read."""
    values = [value for counter in counters if counter and (value := counter.read()) is not None]
    return sum(values) if values and len(values) == len(counters) else None
