"""Settings for those who keep the processes and the stores running."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class OperatingSettings:
    health_port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    health_bind: str = "127.0.0.1"
    health_stuck_seconds: Annotated[float, Meta(ge=2)] = 600
    log_format: Literal["text", "json"] = "text"
    # None keeps everything.
    retention_days: Annotated[float, Meta(gt=0, le=36500)] | None = None
    elasticsearch_templates: bool = True
