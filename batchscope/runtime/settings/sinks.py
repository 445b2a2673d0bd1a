"""Settings of the sinks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class SinkSettings:
    # With None, `run` writes nothing there and queries read the data folder. A consumer then uses localhost.
    elasticsearch: str | None = field(default=None, repr=False)  # may hold a password
    elasticsearch_ca: Path | None = None
    elasticsearch_user: str | None = None
    elasticsearch_password: str | None = field(default=None, repr=False)
    elasticsearch_api_key: str | None = field(default=None, repr=False)
    elasticsearch_shards: Annotated[int, Meta(ge=1, le=1024)] = 1
    graphite: str | None = None
    # None is plaintext on port 2003 and pickle on any other.
    graphite_protocol: Literal["pickle", "plaintext"] | None = None
    graphite_namespace: str = "clusters.{cluster}"
    graphite_meta_namespace: str = "probes.condor-{cluster}"
    graphite_per_job: bool = False
    # How long carbon may take to put a point on disk.
    graphite_settle_seconds: Annotated[float, Meta(ge=0, le=3600)] = 30
    backfill: bool = False
