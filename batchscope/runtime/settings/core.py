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
    # The name that a source gives its cluster.
    cluster: Annotated[str, Meta(min_length=1, max_length=200)] = "mypool"
    # The folder of the embedded store, of a producer's positions and of a worker's cache.
    data: Path = Path("batchscope-data")
    # Starts the name of every topic, consumer group and index. Elasticsearch allows no upper case.
    prefix: Prefix = "batchscope"
    # How long a worker keeps a minute's state, and an ended run's. Set it to your longest job.
    horizon_days: Positive = 7
    # How often open minutes are published.
    publish_seconds: Positive = 10
    # `debug` adds the libraries' own logs.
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
    # Brokers, comma-separated.
    kafka: str = "localhost:9092"
    # Of each new topic. It cannot change later.
    kafka_partitions: Annotated[int, Meta(ge=1, le=1024)] = 8
    # Of each new topic. None leaves it to the broker.
    kafka_replication: Annotated[int, Meta(ge=1)] | None = None
    # The retention that the topics `ledger` and `job-hours` are created with, and that `doctor` expects.
    ledger_topic_days: Annotated[float, Meta(gt=0, le=36500)] = 30
    # How long Kafka may be silent before that is reported.
    kafka_timeout_seconds: Positive = 30
    # How long after a worker or consumer dies its partitions go to another.
    kafka_session_seconds: Positive = 45
    # The URL of a schema registry, or of each replica with commas. Messages then have Confluent's framing.
    schema_registry: Url | None = field(default=None, repr=False)
    # The PEM file of the authority that signed its certificate.
    schema_registry_ca: Path | None = None
    # For Basic authentication. It outranks a user in the URL.
    schema_registry_user: str | None = None
    # Of that user.
    schema_registry_password: str | None = field(default=None, repr=False)
    # When false, only `setup` creates topics. Other commands wait for a missing one, or report it.
    kafka_create_topics: bool = True
    # How to reach the brokers. docs/security.md says what each needs.
    kafka_security: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] = "plaintext"
    # The PEM file of the authority that signed the brokers' certificates. None trusts the system's.
    kafka_ca: Path | None = None
    # The PEM file of this client's certificate, for mutual TLS.
    kafka_certificate: Path | None = None
    # The PEM file of its key.
    kafka_key: Path | None = None
    # If that key is encrypted.
    kafka_key_password: str | None = field(default=None, repr=False)
    # For SASL.
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    # For SASL.
    kafka_user: str | None = None
    # For SASL.
    kafka_password: str | None = field(default=None, repr=False)
