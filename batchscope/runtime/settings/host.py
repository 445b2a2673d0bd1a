"""Settings of the host agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

Name = Annotated[str, Meta(min_length=1, max_length=200)]


@dataclass(frozen=True, kw_only=True)
class HostSettings:
    # The group of nodes that this one is in (`--group`).
    host_group: Name = "default"
    # The node's name, as the scheduler has it (`--instance`). None is the host name up to its first dot.
    host_instance: Name | None = None
    # A folder on the system disk.
    host_system_disk: Path = Path("/")
    # A folder on the data disk (`--data-disk`).
    host_data_disk: Path | None = None
    # From one sample to the next. Each divides a minute, so that all minutes have as many samples.
    host_sample_seconds: Literal[1, 2, 5, 10, 15, 20, 30, 60] = 10
    # Whether to report what a Slurm job itself uses, which Slurm's profiles may report too.
    host_slurm_usage: Literal["auto", "always", "never"] = "auto"
    # Whether to read the GPUs. While the agent has NVIDIA's driver open, that cannot be unloaded.
    host_gpus: bool = True
    # Where the node's `/proc` is mounted.
    host_proc: Path = Path("/proc")
    # Where the node's `/sys` is mounted.
    host_sys: Path = Path("/sys")
