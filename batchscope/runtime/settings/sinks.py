"""Settings of the sinks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta


@dataclass(frozen=True, kw_only=True)
class SinkSettings:
    # The server's URL, which may hold a password. When set, `run` also writes there and queries read there. Without it,
    # a consumer uses localhost.
    elasticsearch: str | None = field(default=None, repr=False)
    # The PEM file of the authority that signed the server's certificate.
    elasticsearch_ca: Path | None = None
    # For Basic authentication. It outranks a user in the URL.
    elasticsearch_user: str | None = None
    # Of that user.
    elasticsearch_password: str | None = field(default=None, repr=False)
    # An encoded API key, in place of a user and password.
    elasticsearch_api_key: str | None = field(default=None, repr=False)
    # Of each new index.
    elasticsearch_shards: Annotated[int, Meta(ge=1, le=1024)] = 1
    # carbon, as HOST[:PORT]. When set, `run` also writes there. Without it, a consumer uses localhost.
    graphite: str | None = None
    # None is plaintext on port 2003 and pickle on any other. carbon drops the wrong one in silence.
    graphite_protocol: Literal["pickle", "plaintext"] | None = None
    # The start of each path.
    graphite_namespace: str = "clusters.{cluster}"
    # The same for figures about the polling itself.
    graphite_meta_namespace: str = "probes.condor-{cluster}"
    # Also write series per job. Each is a file on the server.
    graphite_per_job: bool = False
    # How long carbon may take to put a point on disk.
    graphite_settle_seconds: Annotated[float, Meta(ge=0, le=3600)] = 30
    # Also send roll-ups older than the horizon, which can be short.
    backfill: bool = False
