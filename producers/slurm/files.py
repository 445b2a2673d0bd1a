"""The HDF5 files of Slurm's profile plugin, one per job, step and node, and the job files that sh5util merges."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import h5py

from batchscope.producers.files.opening import Input
from batchscope.producers.slurm import owners, rows, tables
from batchscope.producers.slurm.tables import Run
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import refusal
from batchscope.schemas.errors import BadInput
from batchscope.schemas.samples import SampleBatch
from batchscope.schemas.slurm_jobs import SlurmJobBatch
from batchscope.schemas.stream import Source

HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The node's name can hold underscores and dots.
FILE_NAME = re.compile(r"(?P<job>[0-9]+)_(?P<step>-?[0-9]+|batch|extern|interactive)_.+\.h5")
_OLD_STEP = re.compile(r"Step_[0-9]+")


class Unfinished(BadInput):
    """The file may be readable once it has changed."""


class Locked(Unfinished):
    """The file may become readable without changing."""


class Inaccessible(BadInput):
    """The fault lies with the reader's rights or the file system, and not with the content."""


def recognises(head: bytes) -> bool:
    """True for any HDF5 file, so that `read` can say what is wrong with one that Slurm has not finished."""
    return head.startswith(HDF5_SIGNATURE)


def read(path: Path, settings: Settings, given: Path | None = None) -> Source:
    """All of the file's samples, or one refusal and none."""
    try:
        found = batches(path, settings, given or path)
    except BadInput as error:
        yield refusal(error)
    else:
        yield from found


def read_input(file: Input, settings: Settings) -> Source:
    """HDF5 cannot be read in order, so it takes a file."""
    file.close()
    if file.is_pipe:
        yield refusal(BadInput(file.name, "this Slurm data cannot be read from a pipe", "Name the file itself."))
    else:
        yield from read(file.path, settings, file.given)


def batches(path: Path, settings: Settings, given: Path) -> list[SampleBatch | SlurmJobBatch]:
    """`given` is the path that the command named."""
    name = FILE_NAME.fullmatch(path.name)
    # Content before name: renaming a damaged file would not help.
    is_merged, runs = _load(path, name["step"] if name else "", settings.slurm_profile_megabytes)
    if name is None and not is_merged:
        cause = "the name does not give the job and step, which Slurm records nowhere else"
        raise BadInput(path, cause, "Rename it to JOB_STEP_NODE.h5, such as 102_0_node01.h5.")
    found = tables.batches(path, name["job"] if name else tables.job_of(str(path), settings), runs, settings)
    # A merged file lies wherever someone ran sh5util.
    return [*found, *owners.claims(None if is_merged else owners.user_of(path, given), found)]


def _load(path: Path, step: str, most_megabytes: float) -> tuple[bool, list[Run]]:
    try:
        # Many cluster file systems have no locks, which must not stop a reader.
        with h5py.File(path, "r", locking="best-effort") as file:
            is_merged = "Steps" in file
            steps = (
                {name: group.get("Nodes", {}) for name, group in file["Steps"].items()} if is_merged else {step: file}
            )
            found = [
                each
                for name, nodes in steps.items()
                for node in nodes
                for each in _tables(path, name, node, nodes[node])
            ]
            # By what they declare, which can be far more than the file's size.
            if (megabytes := sum(dataset.nbytes for *_, dataset in found) / 2**20) > most_megabytes:
                cause = f"its tables hold {megabytes:,.0f} MB, and the limit is {most_megabytes:,.0f}"
                raise BadInput(path, cause, "Raise slurm_profile_megabytes, or sample less often with --acctg-freq.")
            runs = [run for each in found for run in _runs(path, *each)]
    except MemoryError as error:
        raise BadInput(path, "it does not fit in memory", "Allow more, or give the files of single nodes.") from error
    except BlockingIOError as error:
        cause = "it is locked, because its step is still running"
        raise Locked(path, cause, "Read it again once the step has ended.") from error
    # h5py reports damage under any of these, depending on where in the file it lies.
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise _explained(path, error) from error
    if not runs and is_merged:
        cause = "it has no tables: its job was still running when it was merged, or ended before the first sample"
        raise BadInput(path, cause, "Merge it again once the job has ended; for short jobs, lower --acctg-freq.")
    if not runs:
        cause = "it has no tables: its step is still running, was killed, or ended before the first sample"
        raise Unfinished(path, cause, "Read it again once the step has ended; for short steps, lower --acctg-freq.")
    return is_merged, runs


def _explained(path: Path, error: Exception) -> BadInput:
    if isinstance(error, OSError) and error.errno:
        fix = "Check the path. Slurm's folders are private to each user, so reading them all takes root."
        return Inaccessible(path, f"cannot open it ({os.strerror(error.errno)})", fix)
    # A file that was only just created has no signature yet.
    if "truncated file" in str(error) or "signature not found" in str(error):
        cause = "it is truncated: its step is still running, slurmstepd was killed, or a copy was cut short"
        return Unfinished(path, cause, "Read or copy it again once the step has ended.")
    return BadInput(path, f"it is damaged ({error})", "Copy it again from Slurm's ProfileHDF5Dir.")


def _tables(path: Path, step: str, node: str, group: h5py.HLObject) -> Iterator[tuple[str, str, str, h5py.Dataset]]:
    is_group = isinstance(group, h5py.Group)
    if is_group and ("Time Series" in group or _OLD_STEP.fullmatch(node)):
        cause = "it has the layout of Slurm before 15.08, which is not supported"
        raise BadInput(path, cause, "Leave it out, and profile with a later Slurm.")
    if not is_group or "Node Name" not in group.attrs:
        cause = "it is an HDF5 file, but not a profile of Slurm"
        raise BadInput(path, cause, "Give the files under Slurm's ProfileHDF5Dir.")
    for series in rows.KINDS:
        if series in group:
            for task, dataset in group[series].items() if series == "Tasks" else [("", group[series])]:
                yield step, node, task, dataset


def _runs(path: Path, step: str, node: str, task: str, dataset: h5py.Dataset) -> Iterator[Run]:
    table = dataset[()]
    columns = table.dtype.names or ()
    kind = tables.checked_kind(f"{path}: {dataset.name}", columns)
    if len(table):
        yield Run(kind, step, node, task, {column: table[column] for column in columns})
