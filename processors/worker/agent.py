"""A stage's Faust agent: it gathers messages, has the shards fold them, and commits."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from faust import App
from faust.types import TP

from batchscope.processors.stages import Stage
from batchscope.processors.worker.fetching import Bundle
from batchscope.processors.worker.shard import Connections, Shard
from batchscope.runtime import health
from batchscope.runtime.kafka.client import Message, NewerRelease
from batchscope.runtime.kafka.holds import Holds
from batchscope.runtime.lifecycle import retry_until_available

# A stage that gathers gains from large batches. The others take less, since decoded jobs need far more memory.
MAX_GATHERED_BYTES, MAX_WAITING_BYTES = 16 * 2**20, 4 * 2**20
MAX_WAITING_MESSAGES = 50_000
SHORT_WAIT_SECONDS = 1.0
# A partition that has messages and for this long gets none from Faust is read directly.
SILENCE_SECONDS = 5.0
# At a time, so that a backlog which Faust has yet to reach does not hold up the other partitions.
MAX_REFETCHED = 256


class StageAgent:
    """Faust's own acknowledgements are off: they commit past failed and dropped messages."""

    def __init__(self, app: App, stage: Stage, connections: Connections) -> None:
        self._app = app
        self._stage = stage
        self._connections = connections
        self._topic = stage.input.full_name(connections.settings.prefix)
        publish_seconds = connections.settings.publish_seconds
        self.interval = publish_seconds if stage.gathers else min(publish_seconds, SHORT_WAIT_SECONDS)
        self._most_bytes = MAX_GATHERED_BYTES if stage.gathers else MAX_WAITING_BYTES
        self._shards: dict[int, Shard] = {}
        self._owned: set[int] = set()
        self._committed: dict[int, int] = {}
        self._waiting: dict[int, list[Message]] = defaultdict(list)
        self._waiting_bytes = self._waiting_count = 0
        self._ends: dict[int, int] = {}
        self._ends_at = time.monotonic()
        self._holds = Holds()
        self._lock = asyncio.Lock()
        self.loop = health.Loop(f"the stage {stage.name}", self.interval)
        self.failure: BaseException | None = None

        channel = app.topic(self._topic, key_type=bytes, value_type=bytes, acks=False)
        app.agent(channel, name=stage.name)(self._gather)

    async def _gather(self, stream: Any) -> None:
        # The stream's channel has the same events without its per-event bookkeeping.
        async for event in stream.channel:
            bundle: Bundle = event.message
            self._waiting[bundle.partition] += bundle.messages
            self._waiting_bytes += sum(len(message.value or b"") for message in bundle.messages)
            self._waiting_count += len(bundle.messages)
            if self._waiting_bytes >= self._most_bytes or self._waiting_count >= MAX_WAITING_MESSAGES:
                # Faust may cancel an agent, and the thread that folds cannot be.
                await asyncio.shield(self.checkpoint())

    def assigned(self, partitions: set[TP]) -> int:
        self._owned = {tp.partition for tp in partitions if tp.topic == self._topic}
        return len(self._owned)

    def reached(self) -> dict[tuple[str, int], int]:
        return {(self._topic, partition): self._committed.get(partition, 0) for partition in self._owned}

    async def release(self) -> None:
        """Finish what is in hand and give up every partition. Faust revokes all of them at each rebalance."""
        await self.checkpoint()
        async with self._lock:
            for shard in self._shards.values():
                shard.close()
            self._shards, self._owned, self._committed, self._ends = {}, set(), {}, {}
            self._holds.clear()

    async def checkpoint(self) -> None:
        async with self._lock:
            waiting, self._waiting = self._waiting, defaultdict(list)
            self._waiting_bytes = self._waiting_count = 0
            if self.failure:
                return
            try:
                ends = self._overdue_ends(heard=waiting.keys())
                busy = self._owned if self._stage.timed else self._owned & (waiting.keys() | ends.keys())
                for partition in sorted(busy):
                    work = partial(self._process, partition, waiting[partition], ends.get(partition, 0))
                    with health.working_for(self.loop):
                        await asyncio.to_thread(retry_until_available, work)
                await self._commit()
                self.loop.progress()
            # Faust would restart the agent and go on without the messages. The worker ends instead.
            except Exception as error:
                self.failure = error

    def _process(self, partition: int, messages: list[Message], end: int) -> None:
        if (self._topic, partition) in self._holds:
            return
        if partition not in self._shards:
            self._shards[partition] = Shard(self._stage, partition, self._connections)
            self._committed[partition] = self._shards[partition].next_offset
        shard = self._shards[partition]
        try:
            shard.process(messages, min(end, shard.next_offset + MAX_REFETCHED))
        except NewerRelease as newer:
            self._holds.add((self._topic, partition), newer)

    def _overdue_ends(self, heard: Collection[int]) -> dict[int, int]:
        """When the last messages of a partition are the ones dropped, no later offset gives that away."""
        for partition in heard:
            self._ends.pop(partition, None)
        if time.monotonic() - self._ends_at < SILENCE_SECONDS or self._app.rebalancing:
            return {}
        overdue = {p: end for p, end in self._ends.items() if end > self._committed.get(p, 0)}
        self._ends_at = time.monotonic()
        # aiokafka asserts that the partition is assigned, and its thread may have just begun a rebalance.
        with suppress(AssertionError):
            self._ends = {p: self._app.consumer.highwater(TP(self._topic, p)) or 0 for p in self._owned}
        return overdue

    async def _commit(self) -> None:
        done = {p: shard.next_offset for p, shard in self._shards.items() if shard.next_offset > self._committed[p]}
        # Faust has no public way to commit a given offset.
        consumer: Any = self._app.consumer
        if done and await consumer._commit({TP(self._topic, partition): offset for partition, offset in done.items()}):
            self._committed |= done
