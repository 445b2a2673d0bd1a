"""Sends refused messages back to where they were. A consumer group's offsets record how far that has got."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Consumer, TopicPartition

from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import BadInput

GROUP = "replay"
# In a letter's origin, as `Message.place` writes it.
_PARTITION = re.compile(r"topic \S+, partition (\d+), offset \d+")


class Replayed(NamedTuple):
    # The origins of what was sent.
    sent: list[str]
    left: list[BadInput]


def replay(settings: Settings) -> Replayed:
    """Takes the letters that came since the last replay. Each reader of a message writes one, and they count once."""
    layout = admin.ensure_topics(settings, admin.Needs(read=[topics.DEAD_LETTERS], group=GROUP))
    publisher = Publisher(settings, layout, retry=False)
    name = topics.DEAD_LETTERS.full_name(settings.prefix)
    outcome = Replayed([], [])
    with closing(Reader(settings, GROUP)) as reader:
        bounds = [reader.bounds(name, number) for number in range(layout.partitions[topics.DEAD_LETTERS])]
        starts = [min(max(first, reader.committed(name, number)), end) for number, (first, end) in enumerate(bounds)]
        seen = {
            _identity(letter)
            for number, (first, _) in enumerate(bounds)
            for letter in _letters(settings, reader, number, first, starts[number])
        }
        for number, (_, end) in enumerate(bounds):
            for letter in _letters(settings, reader, number, starts[number], end):
                if (identity := _identity(letter)) in seen:
                    continue
                seen.add(identity)
                try:
                    _send(settings, publisher, letter)
                    outcome.sent.append(letter.origin)
                except BadInput as error:
                    outcome.left.append(error)
    publisher.confirm()
    with closing(Consumer(client.consumer_config(settings, GROUP))) as consumer, client.reaching(settings):
        ends = [TopicPartition(name, number, end) for number, (_, end) in enumerate(bounds)]
        consumer.commit(offsets=ends, asynchronous=False)
    return outcome


def _letters(settings: Settings, reader: Reader, partition: int, start: int, end: int) -> Iterator[DeadLetter]:
    for messages in reader.read(topics.DEAD_LETTERS.full_name(settings.prefix), partition, start, end):
        records, unreadable = client.decode_all(((topics.DEAD_LETTERS, message) for message in messages), settings)
        yield from (record for record in (*records, *unreadable) if isinstance(record, DeadLetter))


def _identity(letter: DeadLetter) -> tuple[str, bytes | int]:
    return letter.origin, letter.refused_at if letter.value is None else hashlib.sha256(letter.value).digest()


def _send(settings: Settings, publisher: Publisher, letter: DeadLetter) -> None:
    if letter.topic is None:
        cause = f"not replayed, as only Kafka messages are kept ({letter.reason})"
        raise BadInput(letter.origin, cause, "Load it again once that is corrected.")
    topic = next((known for known in topics.ALL if known.full_name(settings.prefix) == letter.topic), None)
    partition = _PARTITION.search(letter.origin)
    if topic is None or topic is topics.DEAD_LETTERS or partition is None:
        raise BadInput(letter.origin, "not replayed, as it names no partition of an input", "Send it yourself.")
    if letter.value is None:
        cause = "not replayed, as it was empty or too large to keep"
        raise BadInput(letter.origin, cause, "Have its producer send it again.")
    publisher.send_bytes(topic, letter.value, letter.key, int(partition[1]))
