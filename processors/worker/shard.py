"""One partition of one stage: its fold, its cache of state on disk, and the order in which things become safe."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from batchscope.processors import stages
from batchscope.processors.stages import Stage
from batchscope.processors.worker.restoring import Restorer
from batchscope.runtime import database, freshness, health, logs, telemetry
from batchscope.runtime.kafka import changes, client
from batchscope.runtime.kafka.admin import Layout
from batchscope.runtime.kafka.client import Message, NewerRelease
from batchscope.runtime.kafka.publisher import Publisher
from batchscope.runtime.kafka.reader import Reader
from batchscope.runtime.pump import report
from batchscope.runtime.settings import Settings
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.errors import UnknownFormat
from batchscope.schemas.stream import LoggedFold, Record

EXPIRE_EVERY_SECONDS = 600


@dataclass(frozen=True)
class Connections:
    """Shared by the shards of one stage, which work one at a time."""

    settings: Settings
    layout: Layout
    publisher: Publisher
    reader: Reader


def cache_folder(stage: Stage, connections: Connections) -> Path:
    """Named after the topic's id, so that a topic that was made anew never meets the old one's cache."""
    topic_id = connections.layout.ids[stage.changelog or stage.input]
    first = connections.settings.data / "worker" / f"{stage.name}-{topic_id.replace('/', '_')}"
    # Version 2 has compressed hours. After a rollback release 0.1.0 would overlook them, so it must not find the cache.
    folder = first.with_name(f"{first.name}.v2")
    if first.exists():
        shutil.rmtree(folder, ignore_errors=True)
        first.rename(folder)
    return folder


class Shard:
    """Lives for one assignment. It starts from the committed offset, whatever Faust goes on to deliver."""

    def __init__(self, stage: Stage, partition: int, connections: Connections) -> None:
        self._stage = stage
        self._partition = partition
        self._settings = settings = connections.settings
        self._layout = connections.layout
        self._publisher = connections.publisher
        self._reader = connections.reader
        self._input = stage.input.full_name(settings.prefix)
        if partition >= (count := self._layout.partitions[stage.input]):
            raise changes.grown(self._input, count)
        self._state_topic = stage.changelog or stage.input
        self.next_offset = self._reader.committed(self._input, partition)

        self._database = database.connect(cache_folder(stage, connections) / f"{partition}.sqlite")
        state_name = self._state_topic.full_name(settings.prefix)
        self._restorer = Restorer(self._database, self._reader, state_name, partition, self._restore)
        self._fold = stage.fold(self._database, settings, True)
        self._sharing = [later for later in stages.ALL if later.shares and later.input in stage.outputs]
        self._database.commit()
        self._caught_up = False
        self._expired_at = 0.0

    def process(self, messages: Sequence[Message], end: int = 0) -> None:
        """Fold the partition up to the last of these messages, or to `end`. Then `next_offset` may be committed.

        Raises NewerRelease once it has folded all before a newer release's message.
        """
        try:
            if not (self._caught_up or self._stage.stateless):
                with health.NotReady().begin(f"rebuilding the state of {self._stage.name}"):
                    self._catch_up()
            for batch in self._without_gaps(messages, end):
                try:
                    self._checkpoint(batch)
                except NewerRelease as newer:
                    before = [message for message in batch if message.offset < newer.offset]
                    if before and newer.where[0] == self._input:
                        self._checkpoint(before)
                    raise
                health.progress()
            self.next_offset = max(self.next_offset, end)
            if self._stage.timed and not messages:
                self._checkpoint([])
            self._restorer.go_on()
        except BaseException:
            self._database.rollback()
            self._caught_up = False
            raise

    def close(self) -> None:
        self._database.close()

    def _checkpoint(self, messages: Sequence[Message]) -> None:
        """The only place that lets the offset advance. After a crash at any step, the input is folded again."""
        # 1. Fold, inside a transaction of the local cache.
        records, letters = self._decode(messages)
        if records and self._stage.first_minute and self._restorer.gap:
            self._restorer.reach_back_to(min(map(self._stage.first_minute, records)))
        folded = self._fold.apply(records)
        telemetry.count("records_in", len(records))
        freshness.note(records)
        # 2. The broker acknowledges the results.
        for result in (*letters, *folded.results):
            self._send(result)
        self._publisher.confirm()
        # 3. Then the changes, so that restored state never holds anything whose results were lost.
        for change in folded.changes:
            self._publisher.send_bytes(self._state_topic, change, None, self._partition)
        next_offset = messages[-1].offset + 1 if messages else self.next_offset
        if messages or folded.changes:
            self._note_state_offset(self._publisher.confirm(), next_offset)
        # 4. Only now the local cache, which is thus never ahead of Kafka.
        if time.time() - self._expired_at > EXPIRE_EVERY_SECONDS:
            self._expired_at = time.time()
            self._fold.expire(self._expired_at - self._settings.horizon_seconds)
        self._database.commit()
        # 5. The worker commits this.
        self.next_offset = next_offset
        if records:
            logs.once(f"The first records have gone through the stage {self._stage.name}.")

    def _without_gaps(self, messages: Sequence[Message], end: int) -> Iterator[Sequence[Message]]:
        """Faust can drop fetched messages around a rebalance. Offsets show that, and they are fetched again here."""
        run: list[Message] = []
        for message in messages:
            if run and message.offset > run[-1].offset + 1:
                yield run
                run = []
            if not run:
                yield from self._refetched(message.offset)
            if message.offset >= (run[-1].offset + 1 if run else self.next_offset):
                run.append(message)
        if run:
            yield run
        yield from self._refetched(end)

    def _refetched(self, end: int) -> Iterator[Sequence[Message]]:
        for batch in self._reader.read(self._input, self._partition, self.next_offset, end):
            telemetry.count("refetched_messages", len(batch))
            yield batch

    def _catch_up(self) -> None:
        """Bring the cache up to all that any worker has committed."""
        name = self._state_topic.full_name(self._settings.prefix)
        end = self._reader.bounds(name, self._partition)[1] if self._stage.changelog else self.next_offset
        self._restorer.catch_up(end, recent_only=self._stage.first_minute is not None)
        self._caught_up = True

    def _restore(self, messages: Sequence[Message]) -> None:
        if not isinstance(self._fold, LoggedFold):
            self._fold.apply(self._decode(messages)[0])
            return
        try:
            self._fold.restore([message.value or b"" for message in messages], messages[-1].sent_at)
        # Only workers write to a changelog.
        except UnknownFormat as error:
            raise NewerRelease(messages[0], error.cause) from error

    def _note_state_offset(self, logged: list[int], input_end: int) -> None:
        known = self._restorer.offset
        if not self._stage.changelog:
            self._restorer.note(max(known, input_end))
        elif logged == list(range(known, known + len(logged))):
            self._restorer.note(known + len(logged))
        else:
            # Another worker wrote in between, so one of us has lost this partition. Its changes must not be skipped.
            self._caught_up = False

    def _decode(self, messages: Sequence[Message]) -> tuple[list[Record], list[DeadLetter]]:
        return client.decode_all(((self._stage.input, message) for message in messages), self._settings)

    def _send(self, result: Record) -> None:
        if isinstance(result, DeadLetter):
            report(result)
        for later in self._sharing:
            assert later.shares
            if pieces := later.shares(result, self._partition, self._layout.partitions[later.input]):
                for piece, partition in pieces:
                    self._publisher.send(piece, partition, later.input)
                return
        self._publisher.send(result, self._partition)
