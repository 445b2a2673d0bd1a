"""Feeds a sink from Kafka."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaException, TopicPartition

from batchscope.consumers.sinks import Driver
from batchscope.runtime import freshness, health, logs, telemetry
from batchscope.runtime.kafka import admin, changes, client, lag, reader
from batchscope.runtime.kafka.client import Message
from batchscope.runtime.kafka.holds import Holds, decode_until_newer
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.lifecycle import retry_until_available, stopping
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Record, Sink, UnversionedSink
from batchscope.schemas.topics import DEAD_LETTERS

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.5
# librdkafka's largest. A consumer whose sink is down does not poll, and must not be put out of its group for it.
MAX_POLL_INTERVAL_MS = 86_400_000

Offsets = dict[tuple[str, int], int]


def consume(settings: Settings, group: str, driver: Driver, sink: Sink, server: str = "its server") -> None:
    """Until the process is told to stop. What has not settled by then is written again at the next start."""
    loop, names = health.Loop("consuming"), [topic.full_name(settings.prefix) for topic in driver.topics]
    log.info("Reads %s from Kafka at %s. Writes to %s.", ", ".join(names), settings.kafka, server)
    with closing(Subscription(settings, group, driver, sink)) as subscription, health.watched(loop):
        lag.watch(settings, group, names, subscription.reached)
        while not stopping.is_set():
            subscription.checkpoint(subscription.gather())
            if telemetry.counts["records_in"]:
                logs.once(f"The first records have reached {server}.")
            if subscription.topics.is_due:
                subscription.topics.check()
            loop.progress()


class Subscription:
    def __init__(self, settings: Settings, group: str, driver: Driver, sink: Sink) -> None:
        self._settings = settings
        self._sink = sink
        self._topics = {topic.full_name(settings.prefix): topic for topic in driver.topics}
        needs = admin.Needs(driver.topics, [DEAD_LETTERS, *driver.writes], group, driver.describes)
        layout = retry_until_available(lambda: admin.ensure_topics(settings, needs))
        self._publisher = Publisher(settings, layout, retry=True, command=f"consume {group}")
        self.topics = changes.Watch(settings, layout, driver.topics)
        self._earlier = reader.Reader(settings, group)
        self._written: deque[tuple[float, Offsets]] = deque()
        self._taken_over: list[TopicPartition] = []
        self._reached: Offsets = {}
        self._holds = Holds()
        self._joining = health.NotReady().begin("joining its consumer group")
        self._consumer = Consumer(
            {
                **client.consumer_config(settings, group),
                "session.timeout.ms": int(settings.kafka_session_seconds * 1000),
                "heartbeat.interval.ms": int(min(3, settings.kafka_session_seconds / 4) * 1000),
                "max.poll.interval.ms": MAX_POLL_INTERVAL_MS,
            }
        )
        self._consumer.subscribe(list(self._topics), on_assign=self._assigned, on_revoke=self._revoked)

    def reached(self) -> Offsets:
        return self._reached.copy()

    def gather(self) -> list[Message]:
        messages: list[Message] = []
        size = 0
        deadline = time.monotonic() + GATHER_SECONDS
        while size < reader.BATCH_BYTES and len(messages) < reader.BATCH_MESSAGES:
            raw = self._consumer.poll(max(0.0, deadline - time.monotonic()))
            if raw is None:
                break
            if error := raw.error():
                client.raise_if_refused(self._settings, error)
                if error.fatal():
                    raise client.unavailable(self._settings, error.str())
                log.warning("%s", client.unavailable(self._settings, error.str()))
                break
            message = client.message_of(raw)
            # A held partition is read again from its committed offset when it is next assigned.
            if (message.topic, message.partition) not in self._holds:
                messages.append(message)
                size += len(message.value or b"")
            elif time.monotonic() > deadline:
                break
        return messages

    def checkpoint(self, messages: Sequence[Message]) -> None:
        """The only place that lets offsets advance."""
        # 1. A sink without versions learns what was written before it took over.
        while self._taken_over:
            with health.NotReady().begin("reading what was written before it took over"):
                retry_until_available(partial(self._remember, self._taken_over.pop()))
        # 2. Write. While the server is down, this waits.
        (records, letters), messages, cuts = decode_until_newer(self._decode, messages)
        for newer in cuts:
            if newer.where in self._reached:
                self._holds.add(newer.where, newer)
        letters += retry_until_available(lambda: self._sink.write(records))
        telemetry.count("records_in", len(records))
        freshness.note(records)
        # 3. What was refused is kept.
        for letter in letters:
            report(letter)
            self._publisher.send(letter)
        self._publisher.confirm()
        # 4. Commit what the server has had time to make safe.
        if messages:
            offsets = {(m.topic, m.partition): m.offset + 1 for m in messages}
            self._written.append((time.monotonic(), offsets))
            self._reached |= {where: offset for where, offset in offsets.items() if where in self._reached}
        self._commit(time.monotonic() - (self._sink.settle_seconds if isinstance(self._sink, UnversionedSink) else 0))

    def close(self) -> None:
        self._joining.end()
        self._holds.clear()
        self._consumer.close()
        self._earlier.close()
        self._sink.close()

    def _decode(self, messages: Sequence[Message], skip_newer: bool = False) -> tuple[list[Record], list[DeadLetter]]:
        return retry_until_available(
            lambda: client.decode_all(
                ((self._topics[m.topic], m) for m in messages), self._settings, skip_newer=skip_newer
            )
        )

    def _commit(self, written_before: float) -> None:
        offsets: Offsets = {}
        while self._written and self._written[0][0] <= written_before:
            offsets |= self._written.popleft()[1]
        if offsets:
            try:
                positions = [TopicPartition(*where, offset) for where, offset in offsets.items()]
                self._consumer.commit(offsets=positions, asynchronous=False)
            except KafkaException as error:
                log.info("Offsets were not committed (%s), so some records may be written again.", error.args[0].str())

    def _remember(self, where: TopicPartition) -> None:
        if not isinstance(self._sink, UnversionedSink):
            return
        # To the very end: the last owner may have written beyond its commit, and the replay must not undo that.
        end = self._earlier.bounds(where.topic, where.partition)[1]
        since = time.time() - self._sink.memory_seconds
        start = self._earlier.first_since(where.topic, where.partition, since) if end else None
        for messages in self._earlier.read(where.topic, where.partition, end if start is None else start, end):
            self._sink.remember(self._decode(messages, skip_newer=True)[0])

    def _assigned(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._taken_over = list(partitions)
        self._reached = {(where.topic, where.partition): 0 for where in partitions}
        self._joining.end()
        log.info("Reading %d partitions.", len(partitions))

    def _revoked(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._written.clear()
        self._holds.clear()
        self._reached = {}
