"""Settings of the listener for Slurm's InfluxDB plugin."""

from dataclasses import dataclass, field

from batchscope.runtime.settings.core import Positive


@dataclass(frozen=True, kw_only=True)
class SlurmLiveSettings:
    # Where to listen for Slurm, as `[HOST:]PORT` (`--listen` of `produce slurm`). A port alone is on loopback.
    slurm_listen: str | None = None
    # When set, requests must carry this user and the password.
    slurm_listen_user: str | None = None
    # Of that user.
    slurm_listen_password: str | None = field(default=None, repr=False)
    # How many MiB of requests may wait on disk.
    slurm_spool_megabytes: Positive = 1024
