"""What all Kafka clients share: their configuration, their errors and the shape of a message."""

import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from batchscope.runtime.kafka import security
from batchscope.runtime.kafka.registry import registry_of
from batchscope.runtime.settings import Settings
from batchscope.schemas import codec
from batchscope.schemas.dead_letters import DeadLetter, refusal
from batchscope.schemas.errors import BadInput, BatchscopeError, Unavailable, UnknownFormat
from batchscope.schemas.stream import Record
from batchscope.schemas.topics import Topic

# A dead letter holds its message only if both still fit the broker's default limit.
MAX_DEAD_LETTER_BYTES = 950_000
# It differs from that of release 0.1.0, so that a group's members show whether they have been upgraded.
CLIENT_ID = "batchscope-2"
# The Kafka header of each record that batchscope encodes. A reader waits only at messages that have it, so that another
# program's mistake cannot block a partition.
OWN_HEADER = ("batchscope", b"1")


class Message(NamedTuple):
    topic: str
    partition: int
    offset: int
    sent_at: float
    key: bytes | None
    value: bytes | None
    is_own: bool = False

    @property
    def place(self) -> str:
        return f"topic {self.topic}, partition {self.partition}, offset {self.offset}"


class NewerRelease(BatchscopeError):
    """Leave this message, and those after it in its partition, to an upgraded reader."""

    def __init__(self, message: Message, cause: str) -> None:
        super().__init__(message.place, f"a newer batchscope wrote it ({cause})", "Upgrade this one.")
        self.where = message.topic, message.partition
        self.offset = message.offset


def message_of(raw: confluent_kafka.Message) -> Message:
    topic, partition, offset = raw.topic(), raw.partition(), raw.offset()
    assert topic is not None and partition is not None and offset is not None
    return Message(topic, partition, offset, raw.timestamp()[1] / 1000, raw.key(), raw.value(), _is_own(raw))


def _is_own(raw: confluent_kafka.Message) -> bool:
    try:
        return OWN_HEADER in (raw.headers() or ())
    # The client fails on a header whose name is not UTF-8.
    except (UnicodeDecodeError, SystemError):
        return False


def decode_all(
    messages: Iterable[tuple[Topic, Message]], settings: Settings, *, skip_newer: bool = False
) -> tuple[list[Record], list[DeadLetter]]:
    """The records of the good messages, and a dead letter that holds each bad one.

    Raises NewerRelease at a newer release's message, or with skip_newer=True gives a letter that says so. Raises
    Unavailable if the schema registry is needed and down.
    """
    registry = registry_of(settings)
    records, letters = [], []
    for topic, message in messages:
        try:
            records.append(codec.decode(topic, message.value, message.place, registry.schema if registry else None))
        except BadInput as error:
            if not (message.is_own and isinstance(error, UnknownFormat)):
                letters.append(_dead_letter(error, message))
            elif skip_newer:
                letters.append(refusal(NewerRelease(message, error.cause)))
            else:
                raise NewerRelease(message, error.cause) from error
    return records, letters


def _dead_letter(error: BadInput, message: Message) -> DeadLetter:
    letter = refusal(error)
    letter.topic = message.topic
    if len(message.key or b"") + len(message.value or b"") <= MAX_DEAD_LETTER_BYTES:
        letter.key, letter.value = message.key, message.value
    return letter


def partition_for(key: bytes, partitions: int) -> int:
    """CRC-32, as librdkafka's default partitioner. State lives with its partition, so this must never change."""
    return zlib.crc32(key) % partitions


def config(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap.servers": settings.kafka,
        "client.id": CLIENT_ID,
        "logger": logging.getLogger("librdkafka"),
        "reconnect.backoff.max.ms": 2000,
        # What it raises comes out of the client's next poll or flush.
        "error_cb": partial(raise_if_refused, settings),
        **security.librdkafka_config(settings),
    }


def raise_if_refused(settings: Settings, error: KafkaError) -> None:
    """librdkafka would try a wrong password for ever, as it does a broker that is down."""
    if refused := security.refusal(settings, error):
        raise refused


def consumer_config(settings: Settings, group: str) -> dict[str, Any]:
    return {
        **config(settings),
        "group.id": group_name(settings, group),
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        # Of compressed data, which can unpack to ten times as much.
        "queued.max.messages.kbytes": 16384,
        "fetch.max.bytes": 4 * 2**20,
        "fetch.queue.backoff.ms": 20,
    }


def commit(settings: Settings, group: str, topic: str, offsets: Sequence[int]) -> None:
    """Records an offset for each partition, in a group that has no members."""
    with closing(Consumer(consumer_config(settings, group))) as consumer, reaching(settings):
        positions = [TopicPartition(topic, number, offset) for number, offset in enumerate(offsets)]
        consumer.commit(offsets=positions, asynchronous=False)


def group_name(settings: Settings, group: str) -> str:
    return f"{settings.prefix}.{group}"


def unavailable(settings: Settings, cause: str) -> Unavailable:
    return Unavailable(f"Kafka at {settings.kafka}", cause, "Start it, or name its brokers with --kafka HOST:PORT.")


@contextmanager
def reaching(settings: Settings) -> Iterator[None]:
    """Turns the client's failures into one line."""
    try:
        yield
    except KafkaException as error:
        raise_if_refused(settings, error.args[0])
        raise unavailable(settings, error.args[0].str()) from error
