"""Slurm's HDF5 profiles, which exist for the runs that have ended."""

from pathlib import Path

import h5py
import numpy as np

from batchscope.demo.model import GIB, METERED, NODES, NOW, Day, Job, Run, tasks_on, transfers
from batchscope.producers.slurm import files
from batchscope.runtime.settings import Settings
from batchscope.schemas.arrays import Floats
from batchscope.schemas.stream import Source

IDLE_WATTS, WATTS_PER_CORE, WATTS_PER_GPU = 140, 9, 280
FRACTIONAL = ("CPUTime", "ReadMB", "WriteMB", "GPUUtilization")


def records(day: Day, folder: Path, settings: Settings) -> Source:
    for node in (node for node in NODES if node.scheduler == "slurm"):
        cores, _, gpus = day.load(node)
        watts = IDLE_WATTS + WATTS_PER_CORE * cores + WATTS_PER_GPU * gpus
        for job, run in day.runs_on(node):
            if not job.sampled or run.end > NOW:
                continue
            path = folder / f"{job.id}_0_{node.name}.h5"
            with h5py.File(path, "w") as file:
                group = file.create_group(node.name)
                group.attrs["Node Name"] = [node.name.encode()]
                _add_table(group, "Energy", day.second(run.start), {"Power": watts[run.start : run.end]}, {})
                for task in tasks_on(job, run, node):
                    _add_table(group, f"Tasks/{task}", day.second(run.start), *_task(job, run, task))
            yield from files.read(path, settings)


def _task(job: Job, run: Run, task: int) -> tuple[dict[str, Floats], dict[str, Floats]]:
    cores, kib = run.cores[task], 1024 * run.memory[task]
    read, written = transfers(cores)
    levels = {"RSS": kib, "VMSize": 1.3 * kib}
    if job.gpus and METERED not in run.nodes:
        # The GPUs wait whenever the task does. Slurm adds up a task's GPUs.
        levels["GPUUtilization"] = 100 * job.gpus * job.gpu_busy * cores / cores.max()
        levels["GPUMemMB"] = np.full(len(cores), 56 * GIB * job.gpus * job.gpu_busy)
    return levels, {"CPUTime": 60 * cores, "ReadMB": read, "WriteMB": written}


def _add_table(
    group: h5py.Group, name: str, started_at: int, levels: dict[str, Floats], amounts: dict[str, Floats]
) -> None:
    """A first row without amounts, as Slurm writes it, and then one at the end of each minute."""
    columns = {column: np.append(values[0], values) for column, values in levels.items()}
    columns |= {column: np.append(0, values) for column, values in amounts.items()}
    elapsed = 60.0 * np.arange(len(next(iter(columns.values()))))
    columns = {"ElapsedTime": elapsed, "EpochTime": started_at - 1 + np.maximum(elapsed, 1), **columns}
    table = np.zeros(len(elapsed), [(column, "<f8" if column in FRACTIONAL else "<u8") for column in columns])
    for column, values in columns.items():
        table[column] = values
    group.create_dataset(name, data=table)
