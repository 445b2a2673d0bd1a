"""Settings of the listener for Slurm's InfluxDB plugin."""

from dataclasses import dataclass, field

from batchscope.runtime.settings.core import Positive


@dataclass(frozen=True, kw_only=True)
class SlurmLiveSettings:
    slurm_listen: str | None = None
    slurm_listen_user: str | None = None
    slurm_listen_password: str | None = field(default=None, repr=False)
    slurm_spool_megabytes: Positive = 1024
