"""Sends messages, and says whether the broker has them."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec import structs

from batchscope.runtime import health, logs, telemetry
from batchscope.runtime.database import Positions, connect
from batchscope.runtime.kafka import client, security
from batchscope.runtime.kafka.admin import Layout, Needs, ensure_topics
from batchscope.runtime.kafka.registry import registry_of
from batchscope.runtime.lifecycle import retry_until_available, stopping
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec, topics
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, BatchscopeError
from batchscope.schemas.job import Job, JobHour
from batchscope.schemas.jobs import FinishedJob
from batchscope.schemas.stream import RawRecord, Record
from batchscope.schemas.topics import Topic

log = logging.getLogger(__name__)

SECONDS_TO_WAIT_WHEN_STOPPING = 10
# The client's limit of 1,000,000, less the framing.
MAX_MESSAGE_BYTES = 999_000


class Publisher:
    """With retry=True it waits out an outage of any length. Otherwise it gives up after `kafka_timeout_seconds`."""

    def __init__(self, settings: Settings, layout: Layout, *, retry: bool, command: str | None = None) -> None:
        self._command = command
        self._settings = settings
        self._layout = layout
        self._retry = retry
        self._registry = registry_of(settings)
        self._schema_ids: dict[Topic, int] = {}
        self._failure: BatchscopeError | None = None
        self._offsets: list[int] = []
        self._producer = Producer(
            {
                **client.config(settings),
                # Retries then keep their order and add no copies.
                "enable.idempotence": True,
                # If a partition's new leader refuses a first batch and takes the second, both count as delivered.
                "max.in.flight": 1,
                "message.timeout.ms": 0,
                "compression.type": "zstd",
                "compression.level": 3,
                # Large batches compress better. Nothing waits this long, since each checkpoint flushes.
                "linger.ms": 1000,
                "queue.buffering.max.kbytes": 65536,
            }
        )

    def send(self, record: Record, partition: int | None = None, topic: Topic | None = None) -> None:
        """A raw record or a job goes to the partition of its key. Another result goes to that of its input."""
        if isinstance(record, DeadLetter):
            record = structs.replace(record, refused_by=self._command)
        topic = topic or topics.of(record)
        key = record.key.encode() if isinstance(record, RawRecord | Job | JobHour | FinishedJob) else None
        value = codec.encode(record, self._schema_id(topic))
        if len(value) + len(key or b"") <= MAX_MESSAGE_BYTES or isinstance(record, DeadLetter):
            return self.send_bytes(topic, value, key, None if key else partition, is_own=True)
        # Failing would stop the process at the same input for ever.
        cause = f"a record of {len(value):,} bytes does not fit a message"
        letter = refusal(BadInput(f"topic {topic.name}", cause, "Have the producer of its input send smaller pieces."))
        report(letter)
        return self.send(letter)

    def _schema_id(self, topic: Topic) -> int | None:
        """The internal topics stay out of the registry."""
        if self._registry and topic not in self._schema_ids and topic in topics.PUBLIC:
            register = partial(
                self._registry.register, topic.full_name(self._settings.prefix), codec.schema_text(topic)
            )
            self._schema_ids[topic] = retry_until_available(register) if self._retry else register()
        return self._schema_ids.get(topic)

    def send_bytes(
        self, topic: Topic, value: bytes | None, key: bytes | None, partition: int | None, *, is_own: bool = False
    ) -> None:
        """is_own=True says that this release can read the value, so that an older reader waits at it."""
        name = topic.full_name(self._settings.prefix)
        count = self._layout.partitions[topic]
        partition = client.partition_for(key or b"", count) if partition is None else partition % count
        headers: list[tuple[str, str | bytes | None]] = [client.OWN_HEADER] if is_own else []
        while True:
            try:
                return self._producer.produce(name, value, key, partition, on_delivery=self._delivered, headers=headers)
            except BufferError:
                self._drain()
            except KafkaException as failure:
                raise _rejected(name, failure.args[0]) from failure

    def confirm(self) -> list[int]:
        """Wait until the broker has acknowledged all that was sent since the last call, and return its offsets."""
        self._drain()
        failure, self._failure = self._failure, None
        offsets, self._offsets = self._offsets, []
        if failure:
            raise failure
        telemetry.count("records_out", len(offsets))
        return offsets

    def _drain(self) -> None:
        with health.NotReady(is_outage=True) as outage:
            self._flush(outage)

    def _flush(self, outage: health.NotReady) -> None:
        waiting, progressed_at, warned = len(self._producer), time.monotonic(), False
        while left := self._producer.flush(0.5):
            if left < waiting:
                waiting, progressed_at = left, time.monotonic()
            stalled = time.monotonic() - progressed_at
            overdue = stalled > self._settings.kafka_timeout_seconds
            error = client.unavailable(self._settings, f"{left} messages went unacknowledged for {stalled:.0f} s")
            if (overdue and not self._retry) or (stopping.is_set() and stalled > SECONDS_TO_WAIT_WHEN_STOPPING):
                raise error
            if overdue and not warned:
                log.warning("%s Waiting for it.", error)
                outage.begin(str(error))
                warned = True

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            self._failure = security.lacking(self._settings, "Write", f"topic {message.topic()}")
        elif error:
            self._failure = self._failure or _rejected(message.topic(), error)
        else:
            self._offsets.append(message.offset() or 0)


def _rejected(topic: str | None, error: KafkaError) -> BatchscopeError:
    fix = "Check that the topic exists, takes messages of 1 MB and may be written by this user."
    return BatchscopeError(f"topic {topic}", f"Kafka rejected a message ({error.str()})", fix)


class KafkaDestination:
    """Where a producer's sources go. Positions are kept in the data folder, which is made only if there are any."""

    def __init__(self, settings: Settings, *, retry: bool) -> None:
        self._settings = settings
        self._retry = retry
        self._path = settings.data / f"positions-{settings.prefix}.sqlite"

    def connect(self) -> None:
        """Comes before the first checkpoint."""
        ensure = partial(ensure_topics, self._settings, Needs(write=[topics.DEAD_LETTERS]))
        layout = retry_until_available(ensure) if self._retry else ensure()
        self._publisher = Publisher(self._settings, layout, retry=self._retry, command="produce")

    def saved(self, key: str) -> str | None:
        if not self._path.exists():
            return None
        with closing(connect(self._path)) as database:
            return Positions(database).get(key)

    def checkpoint(self, records: Sequence[RawRecord | DeadLetter], positions: Mapping[str, str]) -> None:
        for record in records:
            self._publisher.send(record)
        self._publisher.confirm()
        if self._retry and not all(isinstance(record, DeadLetter) for record in records):
            logs.once("The first records have reached Kafka.")
        if positions:
            with closing(connect(self._path)) as database, database:
                saved = Positions(database)
                for key, value in positions.items():
                    saved.put(key, value)
