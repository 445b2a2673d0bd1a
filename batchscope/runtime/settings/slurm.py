"""Settings of Slurm's profiles."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class SlurmSettings:
    # Without GPU accounting, Slurm fills the GPU columns with uninitialised memory, some of it plausible.
    slurm_gpu_accounting: bool = False
    # The job of a GPU workload, or of an sh5util extract or merged file whose name does not give it.
    job: Annotated[str, Meta(pattern=r"^[0-9]+(\.[0-9]+@\S+)?$")] | None = None
