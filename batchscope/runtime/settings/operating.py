"""Settings for those who keep the processes and the stores running."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from batchscope.schemas.errors import WrongUsage

Days = Annotated[float, Meta(gt=0, le=36500)]


@dataclass(frozen=True, kw_only=True)
class OperatingSettings:
    health_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    health_bind: str = "127.0.0.1"
    health_stuck_seconds: Annotated[float, Meta(ge=2)] = 600
    log_format: Literal["text", "json"] = "text"
    # None keeps everything. The first stands for any of the others that is not set.
    retention_days: Days | None = None
    minute_retention_days: Days | None = None
    hour_retention_days: Days | None = None
    job_retention_days: Days | None = None
    elasticsearch_templates: bool = True

    def kept_days(self) -> tuple[float | None, float | None, float | None]:
        """Of minutes, hours and jobs."""
        own = (self.minute_retention_days, self.hour_retention_days, self.job_retention_days)
        minutes, hours, jobs = (days or self.retention_days for days in own)
        if hours and not (minutes and minutes <= hours):
            cause = f"minutes would be kept for longer than their hours, which go after {hours:g} days"
            raise WrongUsage("minute_retention_days", cause, "Set it to no more than that, or keep hours for longer.")
        return minutes, hours, jobs
