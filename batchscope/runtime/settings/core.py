"""Settings that several commands share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from batchscope.schemas.patterns import matching

Positive = Annotated[float, Meta(gt=0)]
Prefix = Annotated[str, matching(r"^[a-z0-9][a-z0-9_-]{0,63}$", "up to 64 lower-case letters, digits, _ and -")]
Url = Annotated[str, matching(r"^https?://[^/\s]", "an http:// or https:// URL")]


@dataclass(frozen=True, kw_only=True)
class CoreSettings:
    cluster: Annotated[str, Meta(min_length=1, max_length=200)] = "mypool"
    data: Path = Path("batchscope-data")
    # Starts the name of every topic, consumer group and index. Elasticsearch allows no upper case.
    prefix: Prefix = "batchscope"
    horizon_days: Positive = 7
    publish_seconds: Positive = 10
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def horizon_seconds(self) -> float:
        return self.horizon_days * 86400

    @property
    def settle_seconds(self) -> float:
        """How long a written minute is left alone before it is merged into its hour: two minutes by default."""
        return 12 * self.publish_seconds


@dataclass(frozen=True, kw_only=True)
class KafkaSettings:
    kafka: str = "localhost:9092"
    kafka_partitions: Annotated[int, Meta(ge=1, le=1024)] = 8
    # None leaves it to the broker's default.
    kafka_replication: Annotated[int, Meta(ge=1)] | None = None
    # The retention of the topics ledger and job-hours, when they are created.
    ledger_topic_days: Annotated[float, Meta(gt=0, le=36500)] = 30
    kafka_timeout_seconds: Positive = 30
    kafka_session_seconds: Positive = 45
    schema_registry: Url | None = field(default=None, repr=False)
    kafka_create_topics: bool = True
    kafka_security: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] = "plaintext"
    # None trusts the system's authorities.
    kafka_ca: Path | None = None
    kafka_certificate: Path | None = None
    kafka_key: Path | None = None
    kafka_key_password: str | None = field(default=None, repr=False)
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_user: str | None = None
    kafka_password: str | None = field(default=None, repr=False)
