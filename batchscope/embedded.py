"""The folds and sinks of the Kafka form, joined by function calls."""

import math
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from batchscope.consumers import retention
from batchscope.consumers.graphite.sink import GraphiteSink
from batchscope.consumers.influxdb.sink import InfluxSink
from batchscope.consumers.store import StoreSink
from batchscope.processors import stages
from batchscope.processors.minutes.fold import MinuteFold
from batchscope.processors.minutes.state import MinuteState
from batchscope.runtime import database
from batchscope.runtime.lifecycle import retry_until_available
from batchscope.runtime.pump import pump, report
from batchscope.runtime.settings import Settings
from batchscope.schemas import catalogue, topics
from batchscope.schemas.dead_letters import DeadLetter
from batchscope.schemas.stream import Fold, RawRecord, Record, SavedPosition, Sink, Source
from batchscope.stores.sqlite.store import SqliteStore

EXPIRE_EVERY_SECONDS = 600
MAX_REFUSALS_KEPT = 10_000


def run(
    settings: Settings,
    make_sources: Callable[[SavedPosition], Sequence[Source]],
    other_sinks: Sequence[Sink] = (),
    *,
    retry: bool = False,
) -> list[DeadLetter]:
    """Fill the data folder and any other sinks, and return the latest refusals.

    With retry=True, a sink whose server is down is retried until it answers.
    """
    with ExitStack() as stack:
        for sink in other_sinks:
            stack.callback(sink.close)
        stack.enter_context(database.folder_lock(settings.data, "another `batchscope run`"))
        connection = stack.enter_context(closing(database.connect(settings.data / database.STORE_FILE)))
        sinks = [StoreSink(SqliteStore(connection), settings), *other_sinks]
        pipeline = Pipeline(connection, settings, sinks, retry)
        pump(make_sources(pipeline.positions.get), pipeline, settings.publish_seconds)
        return list(pipeline.refused)


def relay(settings: Settings, make_sources: Callable[[SavedPosition], Sequence[Source]], sinks: Sequence[Sink]) -> None:
    """As `run`, with no data folder: results go to the sinks alone, and the folds' state ends with the process."""
    with ExitStack() as stack:
        for sink in sinks:
            stack.callback(sink.close)
        # An empty name gives a database in a temporary file.
        pipeline = Pipeline(stack.enter_context(closing(sqlite3.connect(""))), settings, sinks, retry=False)
        pump(make_sources(pipeline.positions.get), pipeline, settings.publish_seconds)


def server_sinks(settings: Settings) -> list[Sink]:
    """A sink for each server that the settings name."""
    sinks: list[Sink] = []
    if settings.elasticsearch:
        from batchscope.stores.elasticsearch.store import ElasticsearchStore  # its client takes a second to import

        sinks.append(StoreSink(ElasticsearchStore(settings), settings))
    if settings.graphite:
        sinks.append(GraphiteSink(settings))
    if settings.influxdb:
        sinks.append(InfluxSink(settings))
    return sinks


class Pipeline:
    def __init__(self, connection: sqlite3.Connection, settings: Settings, sinks: Sequence[Sink], retry: bool) -> None:
        self._connection = connection
        self._horizon = settings.horizon_seconds
        self._sinks = sinks
        self._retry = retry
        self.positions = database.Positions(connection)
        self._expiring = {s.input: s.fold(connection, settings) for s in (stages.POLLS, stages.WORKLOADS)}
        # Minutes are kept as long as their results, so that a late file completes its roll-ups whenever it comes.
        minutes = MinuteFold(connection, settings, logged=False)
        self._folds: dict[topics.Topic, Fold[Any]] = {topics.SAMPLES: minutes, **self._expiring}
        self._expired_at = 0.0
        self._retention_days = settings.retention_days
        self._minutes_expired_at = -math.inf
        self.refused: deque[DeadLetter] = deque(maxlen=MAX_REFUSALS_KEPT)
        connection.commit()

    def checkpoint(self, records: Sequence[RawRecord | DeadLetter], positions: Mapping[str, str]) -> None:
        """State, results and positions are one transaction, committed once the other sinks have their share."""
        with self._connection:
            flowing: list[Record] = [record for record in records if not isinstance(record, DeadLetter)]
            results: list[Record] = []
            for topic, fold in self._folds.items():
                if inputs := [record for record in flowing if topics.of(record) is topic]:
                    results += fold.apply(inputs).results
            letters = [result for result in results if isinstance(result, DeadLetter)]
            flowing += [result for result in results if not isinstance(result, DeadLetter)]
            for sink in self._sinks:
                letters += retry_until_available(partial(sink.write, flowing)) if self._retry else sink.write(flowing)
            for letter in letters:
                report(letter)
            self.refused += [record for record in records if isinstance(record, DeadLetter)] + letters
            for key, value in positions.items():
                self.positions.put(key, value)
            if time.time() - self._expired_at > EXPIRE_EVERY_SECONDS:
                self._expired_at = time.time()
                for fold in self._expiring.values():
                    fold.expire(self._expired_at - self._horizon)
            self._expire_minutes()

    def _expire_minutes(self) -> None:
        """The state of a minute goes only once the store has dropped all its results."""
        if self._retention_days is None or time.monotonic() - self._minutes_expired_at < retention.EVERY_SECONDS:
            return
        self._minutes_expired_at = time.monotonic()
        sampled = [family.name for family in catalogue.FAMILIES.values() if family.sampled]
        used = SqliteStore(self._connection).minutes_in_use(sampled)
        MinuteState(self._connection).expire_unused(retention.expiry(self._retention_days).written_before, used)
