"""Writes what Kafka still holds to a server again. It joins no group, so the running consumers are not disturbed."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from batchscope.runtime import telemetry
from batchscope.runtime.kafka import admin, client
from batchscope.runtime.kafka.client import Message, NewerRelease
from batchscope.runtime.kafka.holds import decode_until_newer
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas import topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Record, Sink, UnversionedSink
from batchscope.schemas.topics import Topic

log = logging.getLogger(__name__)

# Each poll replaces the one before, so only a partition's last ones are worth reading.
LAST_POLLS_SECONDS = 900


class Reach(NamedTuple):
    topic: Topic
    messages: int
    # When the oldest of them was sent.
    since: float | None
    # Kafka has deleted earlier ones.
    is_cut: bool


def refill(settings: Settings, subscribed: Sequence[Topic], new_sink: Callable[[], Sink]) -> Iterator[Reach]:
    """Gives each topic's reach once it is written. Each partition gets a new sink, which bounds the memory.

    If it met a newer release's message, it writes all else and then raises NewerRelease.
    """
    cuts = []
    layout = admin.ensure_topics(settings, admin.Needs(read=subscribed))
    with closing(Reader(settings, "refill")) as reader:
        for topic in subscribed:
            count, sent_at, is_cut = 0, [], False
            for number in range(layout.partitions[topic]):
                partition = _Partition(settings, reader, topic, number)
                is_cut |= partition.first > 0
                if partition.first == partition.end:
                    continue
                log.info("Reading partition %d of %s.", number, topic.full_name(settings.prefix))
                with closing(new_sink()) as sink:
                    try:
                        for messages in partition.write_to(sink):
                            count += len(messages)
                            sent_at.append(messages[0].sent_at)
                    except NewerRelease as newer:
                        cuts.append(newer)
            yield Reach(topic, count, min(sent_at, default=None), is_cut)
    if cuts:
        raise cuts[0]


class _Partition:
    def __init__(self, settings: Settings, reader: Reader, topic: Topic, number: int) -> None:
        self._settings = settings
        self._reader = reader
        self._topic = topic
        self._where = topic.full_name(settings.prefix), number
        self.first, self.end = reader.bounds(*self._where)

    def write_to(self, sink: Sink) -> Iterator[Sequence[Message]]:
        """Gives each batch once it is written. Raises NewerRelease once all before that message is."""
        start, end = self._start(), self.end
        while start < end:
            if isinstance(sink, UnversionedSink):
                # Knowing each row's last revision, the sink sends no earlier one.
                with suppress(NewerRelease):
                    for _, records, _ in self._decoded(start, end):
                        sink.remember(records)
            for messages, records, letters in self._decoded(start, end):
                for letter in letters + sink.write(records):
                    report(letter)
                telemetry.count("records_in", len(records))
                yield messages
            # Without versions, this may have replaced what a consumer wrote meanwhile, so that is written again too.
            start, end = end, self._reader.bounds(*self._where)[1] if isinstance(sink, UnversionedSink) else end

    def _decoded(self, start: int, end: int) -> Iterator[tuple[Sequence[Message], list[Record], list[DeadLetter]]]:
        for batch in self._reader.read(*self._where, start, end):
            (records, letters), messages, cuts = decode_until_newer(
                lambda some: client.decode_all(((self._topic, each) for each in some), self._settings), batch
            )
            if messages:
                yield messages, records, letters
            if cuts:
                raise cuts[0]

    def _start(self) -> int:
        if self._topic is topics.ADS:
            for [last] in list(self._reader.read(*self._where, self.end - 1, self.end)):
                return self._reader.first_since(*self._where, last.sent_at - LAST_POLLS_SECONDS) or self.first
        return self.first
