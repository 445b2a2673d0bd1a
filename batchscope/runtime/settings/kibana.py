"""Settings of `dashboards kibana`."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class KibanaSettings:
    # `http://[USER:PASSWORD@]HOST:5601`, where `dashboards kibana` installs.
    kibana: str | None = field(default=None, repr=False)
    # An encoded API key, in place of a user and password.
    kibana_api_key: str | None = field(default=None, repr=False)
