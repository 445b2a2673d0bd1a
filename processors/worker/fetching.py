"""Has Faust deliver messages by the bundle. Its cost for each delivery is more than that of folding a small message."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from faust.transport.drivers import aiokafka
from faust.types import TP, ConsumerMessage

from batchscope.runtime.kafka.client import OWN_HEADER, Message

# About one large message, so that a queue of bundles needs no more memory than a queue of those.
BUNDLE_BYTES = 2**18
# Messages that trickle in would otherwise cost a fetch each.
PAUSE_SECONDS = 0.05


class Bundle(ConsumerMessage):
    """To Faust, an empty message at the offset of the last one."""

    def __init__(self, messages: Sequence[Message], generation: int) -> None:
        last = messages[-1]
        super().__init__(
            last.topic, last.partition, last.offset, last.sent_at, 0, None, None, b"", None, generation_id=generation
        )
        self.messages = messages


class _NotingThread(aiokafka.AIOKafkaConsumerThread):
    """Faust has no way to commit metadata."""

    logger = logging.getLogger("faust.noting")

    def _create_worker_consumer(self, transport: Any) -> Any:
        made = super()._create_worker_consumer(transport)
        commit, notes = made.commit, cast(BundlingConsumer, self.consumer).notes
        made.commit = lambda offsets: commit({tp: (at.offset, notes[tp.topic]) for tp, at in offsets.items()})
        return made


class BundlingConsumer(aiokafka.Consumer):
    # Among Faust's loggers, which are kept quiet.
    logger = logging.getLogger("faust.bundling")
    _has_backlog = False
    # By topic, what is committed with each of its offsets.
    notes: Mapping[str, str]

    def _new_consumer_thread(self) -> aiokafka.AIOKafkaConsumerThread:
        return _NotingThread(self, loop=self.loop, beacon=self.beacon)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        if not self._has_backlog:
            await asyncio.sleep(PAUSE_SECONDS)
        fetched = await super()._getmany(active_partitions, timeout)
        bundles = {tp: list(_bundled(records)) for tp, records in fetched.items()}
        self._has_backlog = sum(len(r.value or b"") for records in fetched.values() for r in records) >= BUNDLE_BYTES
        return bundles

    def _to_message(self, tp: TP, record: Sequence[Message]) -> Bundle:
        return Bundle(record, self.app.consumer_generation_id)


def _bundled(records: Sequence[Any]) -> Iterator[list[Message]]:
    bundle: list[Message] = []
    size = 0
    for raw in records:
        is_own = OWN_HEADER in raw.headers
        bundle.append(Message(raw.topic, raw.partition, raw.offset, raw.timestamp / 1000, raw.key, raw.value, is_own))
        size += len(raw.value or b"")
        if size >= BUNDLE_BYTES:
            yield bundle
            bundle, size = [], 0
    if bundle:
        yield bundle
