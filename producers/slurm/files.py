"""The node-step files of Slurm's HDF5 profile plugin: one file per job, step and node."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py

from batchscope.producers.slurm import rows
from batchscope.runtime.settings import Settings
from batchscope.schemas import samples
from batchscope.schemas.catalogue.slurm import TASK
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.stream import Source

log = logging.getLogger(__name__)

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The node's name can hold underscores and dots.
FILE_NAME = re.compile(r"(?P<job>[0-9]+)_(?P<step>[0-9]+|batch|extern|interactive)_.+\.h5")
TASK_COLUMNS = ("EpochTime", "CPUTime", "ReadMB", "WriteMB", "RSS", "VMSize")
NODE_SERIES = ("Energy", "Filesystem", "Network")


class TaskTable(NamedTuple):
    node: str
    task: str
    table: rows.Table


def recognises(head: bytes) -> bool:
    """True for any HDF5 file, so that `read` can say what is wrong with one that Slurm has not finished."""
    return head.startswith(HDF5_SIGNATURE)


def read(path: Path, settings: Settings) -> Source:
    """All of the file's samples, or one refusal and none."""
    try:
        batches = _batches(path, settings.cluster)
    except BadInput as error:
        yield refusal(error)
    else:
        yield from batches


def _batches(path: Path, cluster: str) -> list[samples.SampleBatch]:
    # Content before name: renaming a damaged file would not help.
    tables = _load(path)
    name = FILE_NAME.fullmatch(path.name)
    if name is None:
        cause = "the name does not give the job and step, which Slurm records nowhere else"
        raise BadInput(path, cause, "Rename it to JOB_STEP_NODE.h5, such as 102_0_node01.h5.")
    if not tables:
        log.debug("%s has no Tasks series", path)
    step = (cluster, name["job"], name["step"])
    converted = (rows.convert("Tasks", rows.Reporter(*step, node, task), table) for node, task, table in tables)
    series = (each.series for each in converted if each.series)
    batches = list(samples.batches(TASK.name, series))
    for batch in batches:
        if fault := samples.fault(batch):
            raise BadInput(path, fault, "Check the clock of this machine and of the node, or copy the file again.")
    return batches


def _load(path: Path) -> list[TaskTable]:
    try:
        # Many cluster file systems have no locks, which must not stop a reader.
        with h5py.File(path, "r", locking="best-effort") as file:
            return list(_task_tables(path, file))
    except BlockingIOError as error:
        cause = "it is locked, because its step is still running"
        raise BadInput(path, cause, "Read it again once the step has ended.") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        fix = "Check the path. Slurm's folders are private to each user, so reading them all takes root."
        raise BadInput(path, f"cannot open it ({os.strerror(error.errno or 0)})", fix) from error
    # h5py reports damage under any of these, depending on where in the file it lies.
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, MemoryError) as error:
        if "truncated file" in str(error):
            cause = "it is truncated: its step is still running, slurmstepd was killed, or a copy was cut short"
            raise BadInput(path, cause, "Read or copy it again once the step has ended.") from error
        raise BadInput(path, f"it is damaged ({error})", "Copy it again from Slurm's ProfileHDF5Dir.") from error


def _task_tables(path: Path, file: h5py.File) -> Iterator[TaskTable]:
    if "Steps" in file:
        cause = "it is a job file merged by sh5util, which is not supported"
        raise BadInput(path, cause, "Give the node-step files, which sh5util keeps when run with -S.")
    has_rows = False
    for node in file:
        group = file[node]
        if not isinstance(group, h5py.Group) or "Node Name" not in group.attrs or "Time Series" in group:
            cause = "it is an HDF5 file, but not a profile of Slurm 15.08 or later"
            raise BadInput(path, cause, "Give the files under Slurm's ProfileHDF5Dir.")
        if "Tasks" in group:
            tasks = group["Tasks"]
            for task in tasks:
                table = _columns(path, tasks[task])
                if len(table["EpochTime"]):
                    has_rows = True
                    yield TaskTable(node, task, table)
        has_rows = has_rows or any(series in group for series in NODE_SERIES)
    if not has_rows:
        cause = "it has no tables: its step is still running, was killed, or ended before the first sample"
        fix = "Read it again once the step has ended; for short steps, lower --acctg-freq."
        raise BadInput(path, cause, fix)


def _columns(path: Path, dataset: h5py.HLObject) -> rows.Table:
    table = dataset[()]
    if missing := [column for column in TASK_COLUMNS if column not in (table.dtype.names or ())]:
        cause = f"the table {dataset.name} lacks {', '.join(missing)}"
        raise BadInput(path, cause, "Give the file as Slurm wrote it.")
    return {column: table[column] for column in TASK_COLUMNS}
