"""Settings of polling squeue, sacct and sinfo."""

from dataclasses import dataclass

from batchscope.runtime.settings.core import Positive


@dataclass(frozen=True, kw_only=True)
class SlurmJobSettings:
    # How long squeue, sacct or sinfo may take.
    slurm_jobs_timeout_seconds: Positive = 45
    # How far back sacct is read. Raising it later adds the earlier days.
    slurm_jobs_backfill_days: Positive = 1
