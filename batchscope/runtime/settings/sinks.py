"""Settings of the sinks."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SinkSettings:
    # With None, `run` writes nothing there and queries read the data folder. A consumer then uses localhost.
    elasticsearch: str | None = None
    graphite: str | None = None
    backfill: bool = False
