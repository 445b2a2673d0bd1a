"""Reads a given range of a partition, outside any group's assignment."""

import time
from collections.abc import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from batchscope.runtime import health
from batchscope.runtime.kafka import client
from batchscope.runtime.kafka.client import Message
from batchscope.runtime.settings import Settings

BATCH_MESSAGES = 2000
BATCH_BYTES = 8 * 2**20
# For a moment after a topic is made, or its leader moves.
NO_LEADER_YET = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)


class Reader:
    """It looks up the offsets of `group`, and neither joins it nor commits. Any method may raise Unavailable."""

    def __init__(self, settings: Settings, group: str) -> None:
        self._settings = settings
        self._timeout = settings.kafka_timeout_seconds
        self._consumer = Consumer({**client.consumer_config(settings, group), "enable.partition.eof": True})

    def bounds(self, topic: str, partition: int) -> tuple[int, int]:
        """The first offset that is still kept, and the next to be written."""
        deadline = time.monotonic() + self._timeout
        with client.reaching(self._settings):
            while True:
                try:
                    return self._consumer.get_watermark_offsets(TopicPartition(topic, partition), self._timeout)
                except KafkaException as failure:
                    if failure.args[0].code() not in NO_LEADER_YET or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

    def committed(self, topic: str, partition: int) -> int:
        """The group's offset, or 0 if it has none."""
        with client.reaching(self._settings):
            return max(0, _offset(self._consumer.committed([TopicPartition(topic, partition)], self._timeout)))

    def notes(self, topic: str, partitions: int) -> set[str]:
        """The metadata that the group committed with its offsets."""
        with client.reaching(self._settings):
            asked = [TopicPartition(topic, number) for number in range(partitions)]
            return {answer.metadata or "" for answer in self._consumer.committed(asked, self._timeout)}

    def first_since(self, topic: str, partition: int, since: float) -> int | None:
        with client.reaching(self._settings):
            asked = [TopicPartition(topic, partition, int(since * 1000))]
            offset = _offset(self._consumer.offsets_for_times(asked, self._timeout))
        return offset if offset >= 0 else None

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[list[Message]]:
        """The messages from `start` up to but not including `end` that are still kept, in batches."""
        if start >= end:
            return
        batch: list[Message] = []
        size = 0
        for message in self._messages(topic, partition, start, end):
            health.progress()
            batch.append(message)
            size += len(message.value or b"")
            if size >= BATCH_BYTES or len(batch) >= BATCH_MESSAGES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def _messages(self, topic: str, partition: int, start: int, end: int) -> Iterator[Message]:
        with client.reaching(self._settings):
            self._consumer.assign([TopicPartition(topic, partition, start)])
            try:
                heard_at = time.monotonic()
                while time.monotonic() - heard_at < self._timeout:
                    if (raw := self._consumer.poll(0.5)) is None:
                        continue
                    if error := raw.error():
                        if error.code() == KafkaError._PARTITION_EOF:
                            return
                        raise KafkaException(error)
                    message = client.message_of(raw)
                    if message.offset < end:
                        yield message
                    if message.offset + 1 >= end:
                        return
                    heard_at = time.monotonic()
            finally:
                self._consumer.unassign()
        raise client.unavailable(self._settings, f"topic {topic} gave nothing for {self._timeout:.0f} s")

    def close(self) -> None:
        self._consumer.close()


def _offset(answer: list[TopicPartition]) -> int:
    if answer[0].error:
        raise KafkaException(answer[0].error)
    return answer[0].offset
