"""Settings of the host agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

Name = Annotated[str, Meta(min_length=1, max_length=200)]


@dataclass(frozen=True, kw_only=True)
class HostSettings:
    host_group: Name = "default"
    # None is the host name up to its first dot, as Slurm names nodes.
    host_instance: Name | None = None
    host_system_disk: Path = Path("/")
    host_data_disk: Path | None = None
    # Each divides a minute, so that every minute has as many samples as the next.
    host_sample_seconds: Literal[1, 2, 5, 10, 15, 20, 30, 60] = 10
    # Whether to report what a Slurm job itself uses, which Slurm's profiles may report too.
    host_slurm_usage: Literal["auto", "always", "never"] = "auto"
    # While the agent has NVIDIA's driver open, that cannot be unloaded.
    host_gpus: bool = True
    host_proc: Path = Path("/proc")
    host_sys: Path = Path("/sys")
