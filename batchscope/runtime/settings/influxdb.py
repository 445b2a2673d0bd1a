"""Settings of the InfluxDB sink."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class InfluxSettings:
    # http://[USER:PASSWORD@]HOST:8086. When set, `run` also writes there. Without it, a consumer uses localhost.
    influxdb: str | None = field(default=None, repr=False)
    # It must exist.
    influxdb_database: Annotated[str, Meta(min_length=1)] = "batchscope"
    # In place of a user and password. A JSON web token is sent as Bearer, and any other as Token.
    influxdb_token: str | None = field(default=None, repr=False)
    # Tags to add to every point. A dimension outranks a tag of the same name.
    influxdb_tags: dict[str, str] = field(default_factory=dict)
    # Also write series per job. Each stays for good.
    influxdb_per_job: bool = False
