"""Settings of `dashboards kibana`."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class KibanaSettings:
    kibana: str | None = field(default=None, repr=False)  # may hold a password
    kibana_api_key: str | None = field(default=None, repr=False)
