"""Settings of the InfluxDB sink."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class InfluxSettings:
    # With None, `run` writes nothing there. A consumer then uses localhost.
    influxdb: str | None = field(default=None, repr=False)  # may hold a password
    influxdb_database: Annotated[str, Meta(min_length=1)] = "batchscope"
    influxdb_token: str | None = field(default=None, repr=False)
    influxdb_tags: dict[str, str] = field(default_factory=dict)
    influxdb_per_job: bool = False
