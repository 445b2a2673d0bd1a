"""Replays Nextflow's traces of real tasks through `size`: how many would be killed, and how much memory is saved.

SIZING_TRACES names the trace files, with colons between. Each process is an array. A task takes the request that is
advised when it starts, from the tasks that have ended or still run by then. Without advice it keeps its own.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from batchscope.processors.jobs import figures as job_figures
from batchscope.query.jobs import sizing
from batchscope.query.jobs.sizing.members import Whole
from batchscope.schemas.job import Job
from benchmarks.measure import Figure


def figures(scratch: Path) -> Iterator[Figure]:
    if not (traces := os.environ.get("SIZING_TRACES")):
        print("Set SIZING_TRACES to the trace files of Nextflow to replay.")
    for path in map(Path, filter(None, (traces or "").split(":"))):
        killed = tasks = 0
        # In bytes and in byte-seconds: what was saved, and what each process's largest peak would have saved.
        saved, best = [0.0, 0.0], [0.0, 0.0]
        for members in _arrays(path):
            largest = max(task.peak_memory_bytes or 0 for task in members)
            for task in members:
                own, seconds = task.request_memory_bytes or 0, task.wall_seconds or 0
                request = _advised(task, members) or own
                is_killed = request != own and (task.peak_memory_bytes or 0) > request
                tasks, killed = tasks + 1, killed + is_killed
                for index, weight in enumerate((1, seconds)):
                    saved[index] += 0 if is_killed else (own - request) * weight
                    best[index] += (own - largest) * weight
        yield Figure(f"{path.name}: of {tasks:,} tasks, killed", 100 * killed / tasks, "%", goal=1)
        yield Figure(f"{path.name}: of the possible saving, missed", 100 * (1 - saved[0] / best[0]), "%", goal=50)
        yield Figure(f"{path.name}: the same, weighted by run time", 100 * (1 - saved[1] / best[1]), "%")


def _arrays(path: Path) -> Iterator[list[Job]]:
    processes: defaultdict[str, list[Job]] = defaultdict(list)
    with path.open() as file:
        for row in csv.DictReader(file):
            if row["status"] == "COMPLETED" and row["peak_rss"].isdecimal():
                members = processes[row["process"]]
                task = Job("trace", row["task_id"], "slurm", "completed", array_id=f"1_{len(members)}")
                task.started_at, task.ended_at = int(row["start"]) // 1000, int(row["complete"]) // 1000
                task.wall_seconds, task.peak_memory_bytes = int(row["realtime"]) / 1000, float(row["peak_rss"])
                task.request_memory_bytes = task.memory_bytes = float(row["memory"])
                members.append(structs.replace(task, **job_figures.derived(task)))
    yield from processes.values()


def _advised(task: Job, members: list[Job]) -> float | None:
    now = task.started_at or 0
    known = [Job("trace", "1", "slurm", "pending", array_id=task.array_id, request_memory_bytes=task.memory_bytes)]
    for other in members:
        if other is not task and (other.ended_at or 0) <= now:
            known.append(other)
        elif (other.started_at or 0) < now:
            so_far = {"wall_seconds": now - (other.started_at or 0), "ended_at": None, "peak_memory_bytes": None}
            known.append(structs.replace(other, status="running", **so_far))
    [kind] = sizing.of(Whole("1", "array", known)).kinds
    return kind.advised.memory_bytes if kind.advised else None
