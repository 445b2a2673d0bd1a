"""Settings of Slurm's profiles."""

from dataclasses import dataclass
from typing import Annotated

from batchscope.runtime.settings.core import Positive
from batchscope.schemas.patterns import matching

JobId = Annotated[str, matching(r"^[0-9]+(\.[0-9]+@\S+)?$", "a Slurm job's number, or an HTCondor job as 12.0@schedd")]


@dataclass(frozen=True, kw_only=True)
class SlurmSettings:
    # Read the tasks' GPU columns. Set it only where Slurm accounts for GPU use. Elsewhere they hold uninitialised
    # memory, some of it plausible.
    slurm_gpu_accounting: bool = False
    # The most that the tables of one HDF5 file may hold. They are read into memory.
    slurm_profile_megabytes: Positive = 1024
    # The job id of a GPU workload, or of an `sh5util` extract or merged file whose name does not give it.
    job: JobId | None = None
