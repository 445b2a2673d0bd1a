"""Settings for those who keep the processes and the stores running."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from batchscope.schemas.errors import WrongUsage

Days = Annotated[float, Meta(gt=0, le=36500)]


@dataclass(frozen=True, kw_only=True)
class OperatingSettings:
    # Where a long-running command answers `/healthz`, `/readyz` and `/metrics`. 0 takes a free port.
    health_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    # The address of that port.
    health_bind: str = "127.0.0.1"
    # How long a loop may make no progress before `/healthz` fails.
    health_stuck_seconds: Annotated[float, Meta(ge=2)] = 600
    # With `json`, a line has `time`, `level`, `logger` and `message`. An error in the settings is still plain text.
    log_format: Literal["text", "json"] = "text"
    # Stands for each of the next three that is not set. With none, nothing is dropped.
    retention_days: Days | None = None
    # How long minutes are kept after they were written. They go only once their hours are stored.
    minute_retention_days: Days | None = None
    # The same for hours. No shorter than for minutes.
    hour_retention_days: Days | None = None
    # The same for ended jobs with their hours, and for ended alerts.
    job_retention_days: Days | None = None
    # When false, no index template is installed: the site does that.
    elasticsearch_templates: bool = True

    def kept_days(self) -> tuple[float | None, float | None, float | None]:
        """Of minutes, hours and jobs."""
        own = (self.minute_retention_days, self.hour_retention_days, self.job_retention_days)
        minutes, hours, jobs = (days or self.retention_days for days in own)
        if hours and not (minutes and minutes <= hours):
            cause = f"minutes would be kept for longer than their hours, which go after {hours:g} days"
            raise WrongUsage("minute_retention_days", cause, "Set it to no more than that, or keep hours for longer.")
        return minutes, hours, jobs
