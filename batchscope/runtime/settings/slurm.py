"""Settings of Slurm's profiles."""

from dataclasses import dataclass
from typing import Annotated

from batchscope.runtime.settings.core import Positive
from batchscope.schemas.patterns import matching

JobId = Annotated[str, matching(r"^[0-9]+(\.[0-9]+@\S+)?$", "a Slurm job's number, or an HTCondor job as 12.0@schedd")]


@dataclass(frozen=True, kw_only=True)
class SlurmSettings:
    # Without GPU accounting, Slurm fills the GPU columns with uninitialised memory, some of it plausible.
    slurm_gpu_accounting: bool = False
    slurm_profile_megabytes: Positive = 1024
    # The job of a GPU workload, or of an sh5util extract or merged file whose name does not give it.
    job: JobId | None = None
